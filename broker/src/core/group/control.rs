//! What a test may do to a group from outside.

use super::{Group, GroupCoordinator};
use crate::core::env::Env;
use crate::core::log::InternalTopic;
use crate::{Error, Result};

impl GroupCoordinator {
    /// A group, if it exists. That cannot be known while its coordinator is stopped.
    pub(crate) fn get(&self, env: &Env, id: &str) -> Result<Option<&Group>> {
        let offline = |_| format!("group {id:?} has no coordinator; start a broker first");
        env.coordinator(InternalTopic::Offsets, id).map_err(offline).map_err(Error::refused)?;
        Ok(self.groups.get(id))
    }

    pub(crate) fn evict_member(&mut self, env: &mut Env, id: &str, member_id: &str) -> Result<()> {
        self.existing(env, id)?;
        match self.take_turn(env, id, |turn| turn.evict(member_id)) {
            Ok(true) => Ok(()),
            _ => Err(Error::not_found("member", member_id)),
        }
    }

    pub(crate) fn evict_group(&mut self, env: &mut Env, id: &str) -> Result<()> {
        self.existing(env, id)?;
        self.evict_where(env, id, |_| true);
        Ok(())
    }

    pub(crate) fn evict_client(&mut self, env: &mut Env, client_id: &str) {
        for id in Vec::from_iter(self.groups.keys().cloned()) {
            self.evict_where(env, &id, |client| client == client_id);
        }
    }

    /// Expires committed offsets whatever their age and whoever reads them.
    pub(crate) fn expire_offsets(&mut self, env: &mut Env, id: &str) -> Result<()> {
        self.existing(env, id)?;
        self.maintain(env, id, |turn| turn.expire_all());
        Ok(())
    }

    fn existing(&self, env: &Env, id: &str) -> Result<&Group> {
        self.get(env, id)?.ok_or_else(|| Error::not_found("group", id))
    }

    /// Picks members by their client ids.
    fn evict_where(&mut self, env: &mut Env, id: &str, select: impl Fn(&str) -> bool) {
        self.maintain(env, id, |turn| {
            let clients = turn.membership().clients().into_iter();
            let selected =
                clients.filter(|(_, client)| select(client)).map(|(id, _)| id.to_owned());
            for member_id in selected.collect::<Vec<_>>() {
                turn.evict(&member_id);
            }
        });
    }
}
