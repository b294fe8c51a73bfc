//! Reading and steering consumer groups.

use std::collections::BTreeMap;

use super::Cluster;
use crate::engine::View;
use crate::error::Result;
use crate::fault::Operation;

impl Cluster {
    /// A group's committed offsets, by topic and partition. Those of open transactions are left
    /// out, and a group that does not exist has none. Fails if its coordinator is stopped.
    pub fn group_offsets(&self, group: &str) -> Result<BTreeMap<(String, i32), i64>> {
        self.engine.read(|view| {
            let found = view.group(group)?;
            let committed = found.into_iter().flat_map(|group| group.offsets().committed());
            Ok(committed.map(|(id, at)| ((id.topic.to_string(), id.index), at.offset)).collect())
        })
    }

    /// Removes a member from its group, as if its session had timed out. It learns of that at its
    /// next request. [`state`](Self::state) gives the member ids.
    pub fn evict_member(&self, group: &str, member_id: &str) -> Result<()> {
        let (group, member_id) = (group.to_owned(), member_id.to_owned());
        self.perform(Operation::EvictMember { group, member_id })
    }

    /// Evicts all the members that a group has, and any that are halfway through joining, so that
    /// the successor of a killed worker need not wait for their sessions to end.
    pub fn evict_group(&self, group: &str) -> Result<()> {
        self.perform(Operation::EvictGroup { group: group.to_owned() })
    }

    /// Like [`evict_group`](Self::evict_group), for the members with this `client.id` in any group.
    pub fn evict_client(&self, client_id: &str) {
        // This operation cannot be refused.
        _ = self.perform(Operation::EvictClient { client_id: client_id.to_owned() });
    }

    /// Drops a group's committed offsets, as after seven idle days, but for those that an open
    /// transaction may replace. A group with neither offsets nor members is then gone.
    pub fn expire_offsets(&self, group: &str) -> Result<()> {
        self.perform(Operation::ExpireOffsets { group: group.to_owned() })
    }
}

/// `Err` says how things stand instead.
pub(super) fn check_stable(view: View<'_>, group: &str, members: usize) -> Result<(), String> {
    let found = view.group(group).map_err(|error| error.to_string())?;
    let (state, count) = found
        .map(|group| (group.membership().state(), group.membership().len()))
        .ok_or("that group does not exist")?;
    match matches!(state, "Stable" | "Empty") && count == members {
        true => Ok(()),
        false => Err(format!("its state is {state}, and its member count {count}")),
    }
}

/// `Err` says how things stand instead. The check starts at partition `obstacle`, and leaves there
/// the one that is not drained, which is likeliest to settle the next check too.
pub(super) fn check_drained(
    view: View<'_>,
    group: &str,
    topic: &str,
    obstacle: &mut usize,
) -> Result<(), String> {
    let found = view.group(group).map_err(|error| error.to_string())?;
    let offsets = found.map(|group| group.offsets());
    let topic = view.topic(topic).map_err(|error| error.to_string())?;
    let (earlier, later) = topic.partitions.split_at(topic.partitions.len().min(*obstacle));
    later.iter().chain(earlier).try_for_each(|log| {
        let id = &log.id;
        *obstacle = id.index as usize;
        let committed = offsets.and_then(|offsets| offsets.get(id)).map(|at| at.offset);
        if offsets.is_some_and(|offsets| offsets.is_pending(id)) {
            Err(format!("its offset for {id} is in an open transaction"))
        } else if log.high_watermark() < log.end_offset() {
            Err(format!("{id} is replicated only to offset {}", log.high_watermark()))
        } else if log.stable_offset() < log.end_offset() {
            Err(format!("{id} has a transaction open from offset {}", log.stable_offset()))
        } else if !log.has_deliverable(committed.unwrap_or(0)) {
            Ok(())
        } else if let Some(offset) = committed {
            Err(format!(
                "its offset for {id} is {offset}, and the log ends at {}",
                log.end_offset()
            ))
        } else {
            Err(format!("it has no offset for {id}"))
        }
    })
}
