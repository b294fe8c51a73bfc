//! What has been seen outside Kafka.

use std::collections::BTreeSet;
use std::time::Duration;

use ktrial::Api;
use ktrial::harness::Request;

use super::clock::Span;
use crate::guarantee::Contents;
use crate::outside::{Checked, NoAnswer};

#[derive(Debug, Default)]
pub(super) struct Inspected {
    /// A listener that is no instance's, so that the commands' requests are not taken for the worker's.
    pub(super) bootstrap_servers: String,
    pub(super) sinks_at_start: Contents,
    pub(super) sinks: Contents,
    pub(super) checks: Vec<Checked>,
    /// Whether a check has failed at any time, even if it has passed since.
    pub(super) had_failed_check: bool,
    /// Why the last look came to nothing, if it did.
    pub(super) no_answer: Option<NoAnswer>,
    /// The groups that the commands have joined or committed to since the last look.
    pub(super) groups: BTreeSet<String>,
    pub(super) looked_at: Span,
    pub(super) took: Duration,
    /// Whether the worker has been given no time since the last look.
    pub(super) is_fresh: bool,
    /// The same, for the checks.
    pub(super) are_checks_fresh: bool,
}

impl Inspected {
    pub(super) fn has_failed_check(&self) -> bool {
        !self.checks.iter().all(Checked::has_passed)
    }

    /// Takes in a request of one of the commands.
    pub(super) fn request(&mut self, request: Request) {
        if matches!(request.api, Api::JoinGroup | Api::ConsumerGroupHeartbeat | Api::OffsetCommit) {
            self.groups.extend(request.group);
        }
    }

    pub(super) fn is_hopeless(&self) -> bool {
        self.no_answer.as_ref().is_some_and(|it| it.is_final)
    }
}
