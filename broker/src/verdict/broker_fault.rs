//! The verdict on a cluster in which ktrial itself has failed.

use ktrial_wire::sorted::SortedMap;

use super::{Blame, Finding, Kind, Outcome, Verdict, advice};
use crate::engine::Panic;
use crate::text::printable;

impl Verdict {
    /// It has no other finding, because the history may be wrong and would accuse the innocent.
    pub(crate) fn of_broker_fault(Panic(cause): &Panic) -> Self {
        let finding = Finding {
            kind: Kind::BrokerFault,
            severity: Kind::BrokerFault.usual_severity(),
            blame: Blame::Broker,
            summary: printable(&format!("ktrial failed: {cause}")),
            records: Vec::new(),
            steps: Vec::new(),
            advice: advice::BROKER.to_owned(),
            times: 1,
        };
        Self {
            outcome: Outcome::Broken,
            findings: vec![finding],
            promises: Vec::new(),
            doubts: vec!["no promise can be checked once ktrial has failed".to_owned()],
            severities: SortedMap::new(),
        }
    }
}
