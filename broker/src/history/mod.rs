//! What has happened on the wire and in the logs. The verdict is drawn from this alone.

mod archive;
mod event;
mod narrate;
mod recorder;
mod summarise;
mod weight;

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

pub(crate) use archive::{Archived, ArchivedBatch, Digest, Digests, Gap, Needs};
pub(crate) use event::{
    Commit, Event, EventKind, Exchange, GroupOffset, Read, Removal, RequestSummary, Write,
    WriteOutcome, offsets_log,
};
pub(crate) use narrate::verb;
pub(crate) use recorder::{Arrival, Recorder};

use crate::core::api::Api;
use crate::core::types::{Millis, TopicPartition};
use crate::text::printable;

/// The latest requests, stored batches, faults and operations. Print it to read them.
///
/// Metadata requests, heartbeats and empty fetches are left out, unless a fault struck them.
#[derive(Clone, Debug)]
pub struct History {
    pub(crate) events: Vec<Arc<Event>>,
    dropped: u64,
    pub(crate) started_at: Millis,
    /// Whether the cluster started with stored data, of which this tells nothing.
    pub(crate) resumed: bool,
    /// The partitions whose latest batches were not yet committed when this copy was made.
    pub(crate) unreplicated: Vec<TopicPartition>,
    /// Whether a request has come to a further listener. Each instance of a worker has its own.
    has_several_instances: bool,
}

/// One thing that happened.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// Its place in the history, from 1.
    pub number: u64,
    /// Milliseconds on the cluster's clock since it started or was reset.
    pub at_ms: i64,
    /// The instance of the worker that sent it, from 1, if an exploration ran more than one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<usize>,
    /// The `client.id` of the sender, if the step is a request.
    pub client: Option<String>,
    /// The kind of request, if it is one.
    pub api: Option<Api>,
    /// Whether a fault rule or an operation is behind it.
    pub injected: bool,
    /// What happened, in words that are safe to print and may change between releases.
    pub text: String,
}

impl History {
    /// The steps, oldest first.
    pub fn steps(&self) -> impl DoubleEndedIterator<Item = Step> + ExactSizeIterator {
        self.events.iter().map(|event| self.step(event))
    }

    /// How many older steps have made room for these. See `ktrial.max.history.bytes`.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// This history, with what the archive has of the steps that it has dropped.
    pub(crate) fn preceded_by(&self, archived: &Archived) -> Self {
        let batches = archived.batches.iter().map(|batch| &batch.stored);
        let mut events: Vec<_> = batches.chain(&archived.events).cloned().collect();
        events.sort_by_key(|event| event.number);
        events.dedup_by_key(|event| event.number);
        events.extend_from_slice(&self.events);
        Self { events, unreplicated: self.unreplicated.clone(), ..*self }
    }

    pub(crate) fn step(&self, event: &Event) -> Step {
        Step {
            number: event.number,
            at_ms: self.elapsed(event),
            instance: event
                .exchange()
                .filter(|_| self.has_several_instances)
                .map(|exchange| exchange.listener + 1),
            client: event.exchange().map(|exchange| exchange.client.to_string()),
            api: event.exchange().map(|exchange| exchange.api),
            injected: event.is_injected(),
            text: printable(&narrate::narrate(&event.kind)),
        }
    }

    pub(crate) fn elapsed(&self, event: &Event) -> Millis {
        event.at.saturating_sub(self.started_at)
    }

    /// The events whose numbers are from `first` to `last`.
    pub(crate) fn between(&self, first: u64, last: u64) -> &[Arc<Event>] {
        let start = self.events.partition_point(|event| event.number < first);
        let end = self.events.partition_point(|event| event.number <= last);
        self.events.get(start..end).unwrap_or_default()
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.steps().try_for_each(|step| writeln!(f, "{step}"))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (seconds, millis) = (self.at_ms / 1000, self.at_ms % 1000);
        write!(f, "{seconds:>3}.{millis:03} s {} ", if self.injected { '!' } else { ' ' })?;
        if let Some(instance) = self.instance {
            write!(f, "[instance {instance}] ")?;
        }
        match &self.client {
            Some(client) if !client.is_empty() => write!(f, "{}: {}", printable(client), self.text),
            _ => f.write_str(&self.text),
        }
    }
}
