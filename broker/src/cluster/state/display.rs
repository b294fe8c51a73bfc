//! The snapshot as text.

use std::fmt::{self, Display};

use super::{PartitionId, Position, State, Writer};
use crate::text::printable;

/// Tables, and then what is in a consumer's way. Control characters in names are escaped, so the
/// text is safe to print on a terminal.
impl Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sections = [
            self.broker_table(),
            self.partition_table(),
            self.group_table(),
            self.member_table(),
            self.offset_table(),
            self.transaction_table(),
            table(["ACL"], self.acls.iter().map(|acl| [acl.clone()])),
            self.denial_table(),
            self.fault_table(),
            table(["IN THE WAY"], self.obstacles().into_iter().map(|obstacle| [obstacle])),
        ];
        f.write_str(&sections.into_iter().flatten().collect::<Vec<_>>().join("\n\n"))
    }
}

macro_rules! row {
    ($($cell:expr),+ $(,)?) => { [$($cell.to_string()),+] };
}

impl State {
    fn broker_table(&self) -> Option<String> {
        let rows = self.brokers.iter().map(|broker| {
            row![broker.id, broker.address, if broker.running { "running" } else { "stopped" }]
        });
        table(["BROKER", "ADDRESS", "STATE"], rows)
    }

    fn partition_table(&self) -> Option<String> {
        let rows = self.partitions().map(|(name, log)| {
            let (leader, holder) = (list(log.leader), list(&log.held_by));
            row![name, leader, log.start_offset, log.stable_offset, log.end_offset, holder]
        });
        table(["PARTITION", "LEADER", "START", "STABLE", "END", "HELD BY"], rows)
    }

    fn group_table(&self) -> Option<String> {
        let rows = self.groups.iter().map(|group| {
            row![group.id, group.coordinator, group.protocol, group.state, group.generation]
        });
        table(["GROUP", "COORDINATOR", "PROTOCOL", "STATE", "GENERATION"], rows)
    }

    fn member_table(&self) -> Option<String> {
        let rows = self.groups.iter().flat_map(|group| {
            group.members.iter().map(|member| {
                let session = list(member.session_left_ms.map(seconds));
                row![group.id, member.id, member.client_id, session, list(&member.partitions)]
            })
        });
        table(["GROUP", "MEMBER", "CLIENT", "SESSION LEFT", "PARTITIONS"], rows)
    }

    fn offset_table(&self) -> Option<String> {
        // A group with more partitions than this that have no offset gets one row for all of them.
        const MOST_ROWS_WITHOUT_OFFSET: usize = 20;

        let is_bare = |at: &&Position| at.committed.is_none() && at.pending.is_empty();
        let rows = self.groups.iter().flat_map(|group| {
            let bare = || group.offsets.iter().filter(is_bare);
            let (count, lag) = (bare().count(), bare().map(|at| at.lag).sum::<u64>());
            let is_long = count > MOST_ROWS_WITHOUT_OFFSET;
            let rest = is_long
                .then(|| row![group.id, format!("{count} without an offset"), "-", lag, "-"]);
            let shown = group.offsets.iter().filter(move |at| !(is_long && is_bare(at)));
            let rows = shown.map(|at| {
                let name = format!("{}-{}", at.topic, at.partition);
                let pending =
                    at.pending.iter().map(|one| format!("{} by {}", one.offset, one.writer));
                row![group.id, name, list(at.committed), at.lag, list(pending)]
            });
            rows.chain(rest)
        });
        table(["GROUP", "PARTITION", "COMMITTED", "LAG", "PENDING"], rows)
    }

    fn transaction_table(&self) -> Option<String> {
        let rows = self.transactions.iter().map(|txn| {
            let (id, age, partitions) =
                (&txn.transactional_id, seconds(txn.age_ms), list(&txn.partitions));
            row![id, txn.coordinator, txn.state, txn.producer_id, txn.epoch, age, partitions]
        });
        table(
            ["TRANSACTIONAL ID", "COORDINATOR", "STATE", "PRODUCER", "EPOCH", "AGE", "PARTITIONS"],
            rows,
        )
    }

    fn denial_table(&self) -> Option<String> {
        let rows = self.denials.iter().map(|it| row![it.request, it.client_id, it.count, it.needs]);
        table(["DENIED", "CLIENT", "TIMES", "NEEDS"], rows)
    }

    fn fault_table(&self) -> Option<String> {
        let rows =
            self.faults.iter().map(|fault| row![fault.id, fault.hits, fault.held, fault.rule]);
        table(["FAULT", "HITS", "HELD", "RULE"], rows)
    }
}

/// The form `topic-partition`.
impl Display for PartitionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.partition)
    }
}

/// The transactional id in quotes, or else the producer id.
impl Display for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.transactional_id {
            Some(id) => write!(f, "{id:?}"),
            None => write!(f, "producer {}", self.producer_id),
        }
    }
}

pub(super) fn seconds(ms: i64) -> String {
    format!("{:.1} s", ms as f64 / 1000.0)
}

/// The items between commas, or a dash for none.
pub(super) fn list(items: impl IntoIterator<Item: Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "-".to_owned() } else { items.join(", ") }
}

/// Aligned columns, or `None` if there are no rows.
fn table<const N: usize>(
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Option<String> {
    // One very long name must not widen every row.
    const MAX_PADDING: usize = 80;

    let rows = rows.map(|row| row.map(|cell| printable(&cell)));
    let rows: Vec<_> = [heading.map(str::to_owned)].into_iter().chain(rows).collect();
    let widths: [_; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).fold(0, usize::max).min(MAX_PADDING)
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    (rows.len() > 1).then(|| rows.iter().map(line).collect::<Vec<_>>().join("\n"))
}
