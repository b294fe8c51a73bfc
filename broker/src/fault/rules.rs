//! The rules in force, and their counts.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::rule::{Action, Rule};
use crate::core::api::{Call, Request};
use crate::core::log::Logs;
use crate::core::types::Ticket;
use crate::{Error, Result};

#[derive(Debug, Default)]
pub(crate) struct Rules {
    active: BTreeMap<u64, ActiveRule>,
    last_id: u64,
}

#[derive(Debug)]
pub(crate) struct ActiveRule {
    pub(crate) id: u64,
    pub(crate) rule: Rule,
    pub(crate) hits: u64,
    pub(crate) action: Action,
    pub(crate) holding: Vec<Held>,
    matches: u64,
}

/// What a rule keeps until it is released.
#[derive(Debug)]
pub(crate) enum Held {
    Request(Ticket),
    /// Those of a transactional id.
    Markers(Arc<str>),
}

impl ActiveRule {
    pub(crate) fn held(&self) -> usize {
        self.holding.len()
    }
}

impl Rules {
    pub(crate) fn add(&mut self, rule: Rule) -> Result<u64> {
        let action = rule.check()?;
        self.last_id += 1;
        let id = self.last_id;
        self.active
            .insert(id, ActiveRule { id, rule, action, hits: 0, holding: Vec::new(), matches: 0 });
        Ok(id)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &ActiveRule> {
        self.active.values()
    }

    pub(crate) fn get(&self, id: u64) -> Result<&ActiveRule> {
        self.active.get(&id).ok_or_else(|| Error::not_found("fault rule", id))
    }

    pub(crate) fn take_held(&mut self, id: u64) -> Result<Vec<Held>> {
        let active = self.active.get_mut(&id).ok_or_else(|| Error::not_found("fault rule", id))?;
        Ok(std::mem::take(&mut active.holding))
    }

    pub(crate) fn remove(&mut self, id: u64) {
        self.active.remove(&id);
    }

    /// Ids are not used again, so that an old handle cannot reach a new rule.
    pub(crate) fn clear(&mut self) {
        self.active.clear();
    }

    /// Counts a request against each rule that it matches, and gives the oldest that is due. Any
    /// other that is due fires on its next match. `nonempty` picks the rules for fetches that have
    /// found something; the others see a request when it arrives.
    pub(crate) fn fire(
        &mut self,
        call: &Call,
        request: &Request,
        logs: &Logs,
        nonempty: bool,
    ) -> Option<&mut ActiveRule> {
        let mut subject = None;
        let mut fired = None;
        for active in self.active.values_mut() {
            let rule = &active.rule;
            if rule.nonempty == nonempty
                && active.hits < rule.times
                && rule.matches(
                    request.api(),
                    call,
                    subject.get_or_insert_with(|| request.subject(logs)),
                )
            {
                active.matches += 1;
                if fired.is_none() && active.matches >= rule.nth {
                    active.hits += 1;
                    fired = Some(active);
                }
            }
        }
        fired
    }
}
