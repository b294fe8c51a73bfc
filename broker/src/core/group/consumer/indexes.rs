//! Changing a consumer group's tables, and keeping up what is derived from them.

use ktrial_wire::sorted::{SortedMap, SortedSet};
use uuid::Uuid;

use super::{ConsumerGroup, CurrentAssignment, MemberMetadata, MemberState, Partitions};
use crate::core::group::roster::{Change, Counts, Roster};
use crate::core::group::vote::java_bucket;

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Indexes {
    pub(super) roster: Roster,
    /// The topics that members subscribe to by name.
    pub(super) topics: Counts<String>,
    pub(super) patterns: Counts<String>,
    pub(super) assignors: Counts<String>,
    /// Each partition that a member has or is giving up, with the member's id.
    pub(super) holders: SortedSet<((Uuid, i32), String)>,
    /// The epochs of the members that are stable.
    pub(super) stable_epochs: Counts<i32>,
    /// The size of each target, with its member's bucket and id, which is the assignor's order.
    pub(super) target_sizes: SortedSet<(usize, u32, String)>,
}

impl ConsumerGroup {
    pub(in crate::core::group) fn set_member(&mut self, id: String, new: Option<MemberMetadata>) {
        let Indexes { roster, topics, patterns, assignors, .. } = &mut self.indexes;
        set(&mut self.members, id, new, |change, id, member| {
            let protocols = member.classic.as_ref().map(|classic| &classic.protocols);
            roster.change(change, id, member.instance_id.as_deref(), protocols);
            for topic in &member.topics {
                topics.change(change, topic.clone());
            }
            if !member.pattern.is_empty() {
                patterns.change(change, member.pattern.clone());
            }
            if let Some(assignor) = &member.assignor {
                assignors.change(change, assignor.clone());
            }
        });
    }

    pub(in crate::core::group) fn set_target(&mut self, id: String, new: Option<Partitions>) {
        let sizes = &mut self.indexes.target_sizes;
        set(&mut self.targets, id, new, |change, id, target| {
            change.apply(sizes, (target.len(), java_bucket(id), id.to_owned()));
        });
    }

    pub(in crate::core::group) fn set_assignment(
        &mut self,
        id: String,
        new: Option<CurrentAssignment>,
    ) {
        let Indexes { holders, stable_epochs, .. } = &mut self.indexes;
        set(&mut self.assignments, id, new, |change, id, current| {
            for &partition in current.assigned.iter().chain(&current.revoking) {
                change.apply(holders, (partition, id.to_owned()));
            }
            if current.state == MemberState::Stable {
                stable_epochs.change(change, current.epoch);
            }
        });
    }
}

fn set<V>(
    table: &mut SortedMap<String, V>,
    id: String,
    new: Option<V>,
    mut index: impl FnMut(Change, &str, &V),
) {
    if let Some(old) = table.remove(&id) {
        index(Change::Remove, &id, &old);
    }
    if let Some(new) = new {
        index(Change::Add, &id, &new);
        table.insert(id, new);
    }
}
