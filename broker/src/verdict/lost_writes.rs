//! Findings about writes that were acknowledged, and that an election then removed.

use super::advice;
use super::finding::{Blame, RecordRef};
use super::kind::Kind;
use super::ledger::{FailedWrite, Ledger, LostTail};
use super::promise::Promise;
use super::report::{Draft, MAX_RECORDS, Report};
use crate::core::log::stored_records;
use crate::history::{Event, History, RequestSummary};
use crate::text::{listed, preview};

const ALL_REPLICAS: i16 = -1;

/// Why an acknowledged write is gone.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reason {
    WeakAcks(i16),
    UncleanElection,
    /// A fixture waits for no replica.
    Fixture,
    /// A write with `acks=all` was acknowledged before it was committed.
    BrokerFault,
}

pub(super) struct LostWrite<'a> {
    reason: Reason,
    /// The write, and the truncation.
    pub(super) events: Vec<&'a Event>,
}

impl<'a> LostWrite<'a> {
    /// `None` unless the write's producer was told that it had been stored.
    pub(super) fn of(write: &FailedWrite<'a>) -> Option<Self> {
        let LostTail { event, truncation } = write.cut_off.filter(|_| write.was_acknowledged)?;
        let reason = match write.sent.exchange().map(|exchange| &exchange.request) {
            _ if truncation.lost_committed(write.batch.header().last_offset()) => {
                Reason::UncleanElection
            }
            Some(RequestSummary::Produce { acks: ALL_REPLICAS, .. }) => Reason::BrokerFault,
            Some(RequestSummary::Produce { acks, .. }) => Reason::WeakAcks(*acks),
            _ => Reason::Fixture,
        };
        Some(Self { reason, events: vec![write.sent, event] })
    }

    pub(super) fn cause(&self) -> (Blame, &'static str) {
        match self.reason {
            Reason::WeakAcks(_) => (Blame::Application, advice::WEAK_ACKS),
            Reason::UncleanElection => (Blame::Fault, advice::UNCLEAN_ELECTION),
            Reason::Fixture => (Blame::Fault, advice::NONE),
            Reason::BrokerFault => (Blame::Broker, advice::BROKER),
        }
    }

    fn story(&self) -> String {
        match self.reason {
            Reason::WeakAcks(0) => "was sent with acks=0, and lost with its leader".to_owned(),
            Reason::WeakAcks(acks) => {
                format!("was acknowledged under acks={acks}, and then lost with its leader")
            }
            Reason::UncleanElection => {
                "was acknowledged, and then lost in an unclean election".to_owned()
            }
            Reason::Fixture => "came from a fixture, and was lost with its leader".to_owned(),
            Reason::BrokerFault => {
                "was acknowledged under acks=all, and lost in a clean election".to_owned()
            }
        }
    }
}

/// A promise says which losses matter, so if one can be checked, these findings only explain.
pub(super) fn check<'a>(ledger: &Ledger<'a>, has_promise: bool, report: &mut Report<'a>) {
    for write in &ledger.failed_writes {
        let Some(lost) = LostWrite::of(write) else { continue };
        let kind =
            if lost.reason == Reason::BrokerFault { Kind::BrokerFault } else { Kind::LostWrite };
        let (partition, (blame, advice)) = (write.partition, lost.cause());
        let subject = format!("{partition} {}", lost.story());
        report.add(kind, &subject, || {
            let records = stored_records(write.batch).into_iter().map(|record| RecordRef {
                topic: partition.topic.to_string(),
                partition: partition.index,
                offset: record.offset,
                label: preview(record.key.as_deref().unwrap_or_default()),
            });
            let offset = write.batch.header().base_offset;
            Draft {
                blame,
                summary: format!("the write at {partition}@{offset} {}", lost.story()),
                records: records.take(MAX_RECORDS).collect(),
                events: lost.events,
                advice,
            }
        });
        if has_promise {
            report.soften(Kind::LostWrite, &subject);
        }
    }
}

/// The doubt about output that is stored, and that a clean election could still remove.
pub(super) fn output_at_risk(history: &History, promises: &[Promise]) -> Option<String> {
    let is_output = |topic: &str| promises.iter().any(|promise| promise.has_output(topic));
    let at_risk = history.unreplicated.iter().filter(|partition| is_output(&partition.topic));
    let names: Vec<_> = at_risk.map(ToString::to_string).collect();
    (!names.is_empty()).then(|| {
        format!(
            "the end of {} is not replicated, so it cannot be read and may yet be lost",
            listed(names)
        )
    })
}
