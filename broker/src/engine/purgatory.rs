//! The responses that wait for replicas.

use ktrial_wire::sorted::SortedMap;

use crate::core::api::Awaiting;
use crate::core::timers::Timers;
use crate::core::types::{Millis, Ticket};

/// Their requests stay in flight, so that a rule can still let go of them.
#[derive(Debug, Default)]
pub(super) struct Purgatory {
    /// Each with the number of the event that tells of its request.
    pub(super) waiting: SortedMap<Ticket, (Awaiting, u64)>,
    pub(super) deadlines: Timers<Ticket>,
}

impl Purgatory {
    pub(super) fn next_deadline(&self) -> Option<Millis> {
        self.deadlines.next_deadline()
    }
}
