//! The reasons, in a snapshot, why a consumer may be getting nothing.

use super::display::{list, seconds};
use super::{Denial, Group, Partition, Position, State, Writer};

impl State {
    /// Every partition, with its name.
    pub(super) fn partitions(&self) -> impl Iterator<Item = (String, &Partition)> {
        self.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|log| (format!("{}-{}", topic.name, log.partition), log))
        })
    }

    pub(super) fn obstacles(&self) -> Vec<String> {
        let mut found = Vec::from_iter(self.storage_error.clone());
        for (name, log) in self.partitions() {
            if log.leader.is_none() {
                found.push(format!("{name} has no leader; start the broker that led it last"));
            }
            if log.high_watermark < log.end_offset {
                let behind = log.replicas.iter().filter(|it| it.end_offset < log.end_offset);
                found.push(format!(
                    "consumers of {name} stop at offset {}: the rest has not reached broker {}",
                    log.high_watermark,
                    list(behind.map(|replica| replica.broker))
                ));
            }
            if let Some(writer) = &log.held_by {
                let (offset, cause) = (log.stable_offset, self.describe(writer));
                found.push(format!(
                    "read-committed consumers of {name} stop at offset {offset}: {cause}"
                ));
            }
        }
        for group in &self.groups {
            found.extend(membership_obstacle(group));
            found.extend(group.offsets.iter().filter_map(|at| self.offset_obstacle(group, at)));
        }
        found.extend(self.denials.iter().filter_map(Denial::obstacle));
        let holding = self.faults.iter().filter(|fault| fault.held > 0);
        found.extend(holding.map(|fault| format!("fault {} holds work until released", fault.id)));
        found.extend(self.cut_off.iter().map(|id| format!("client {id:?} is cut off")));
        found
    }

    fn offset_obstacle(&self, group: &Group, at: &Position) -> Option<String> {
        if at.committed.is_none() && at.pending.is_empty() {
            return None;
        }
        let (id, name) = (&group.id, format!("{}-{}", at.topic, at.partition));
        if let Some(pending) = at.pending.first() {
            let cause = self.describe(&pending.writer);
            return Some(format!("group {id:?} has no stable offset for {name}: {cause}"));
        }
        let topic = self.topics.binary_search_by(|topic| topic.name.cmp(&at.topic)).ok()?;
        let log = self.topics[topic].partitions.get(usize::try_from(at.partition).ok()?)?;
        let (start, end) = (log.start_offset, log.end_offset);
        let offset = at.committed.filter(|offset| !(start..=end).contains(offset))?;
        Some(format!(
            "group {id:?} has offset {offset} for {name}, whose log runs from {start} to {end}"
        ))
    }

    fn describe(&self, writer: &Writer) -> String {
        let id = writer.transactional_id.as_ref().filter(|_| !writer.hanging);
        let index = id.and_then(|id| {
            self.transactions.binary_search_by(|txn| txn.transactional_id.cmp(id)).ok()
        });
        match index.map(|index| &self.transactions[index]) {
            None => format!("{writer} has a transaction open that no running coordinator knows of"),
            Some(txn) if txn.state == "Ongoing" => format!(
                "{writer} has had a transaction open for {}, and times out at {}",
                seconds(txn.age_ms),
                seconds(txn.timeout_ms.into())
            ),
            Some(txn) => format!("{writer} is in {}, and its marker is not written", txn.state),
        }
    }
}

fn membership_obstacle(group: &Group) -> Option<String> {
    let id = &group.id;
    if !group.awaited.is_empty() {
        return Some(format!(
            "group {id:?} is rebalancing, and waits for {}",
            list(&group.awaited)
        ));
    }
    let idle = group.members.iter().filter(|member| member.partitions.is_empty());
    let idle: Vec<_> = idle.map(|member| &member.id).collect();
    (group.state == "Stable" && !idle.is_empty())
        .then(|| format!("group {id:?} has no partition for {}", list(idle)))
}
