//! The evidence for an application that stands still.

use ktrial_wire::sorted::SortedMap;

use super::finding::{Blame, Finding};
use super::kind::Kind;
use crate::history::History;

const LAST_FAULTS_SHOWN: usize = 3;
const LAST_REQUESTS_SHOWN: usize = 5;

pub(super) fn finding(history: &History, summary: &str, advice: String) -> Finding {
    let latest_first = || history.events.iter().rev();
    let faults = latest_first().filter(|event| event.is_injected()).take(LAST_FAULTS_SHOWN);
    let requests = latest_first().filter(|event| event.exchange().is_some());
    let events = faults.chain(requests.take(LAST_REQUESTS_SHOWN));
    let steps: SortedMap<_, _> = events.map(|event| (event.number, history.step(event))).collect();
    Finding {
        steps: steps.into_values().collect(),
        advice,
        ..Finding::new(Kind::Stuck, Blame::Application, summary)
    }
}
