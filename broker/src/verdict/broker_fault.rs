//! The verdict on a cluster in which ktrial itself has failed.

use super::{Blame, Finding, Kind, Outcome, Verdict, advice};
use crate::engine::Panic;

impl Verdict {
    /// It has no other finding, because the history may be wrong and would accuse the innocent.
    pub(crate) fn of_broker_fault(Panic(cause): &Panic) -> Self {
        let finding = Finding {
            advice: advice::BROKER.to_owned(),
            ..Finding::new(Kind::BrokerFault, Blame::Broker, &format!("ktrial failed: {cause}"))
        };
        Self {
            outcome: Outcome::Broken,
            findings: vec![finding],
            doubts: vec!["no promise can be checked once ktrial has failed".to_owned()],
            ..Self::empty()
        }
    }
}
