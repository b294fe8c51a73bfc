//! Waiting for something to happen in the cluster, in place of sleeping.

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::sync::oneshot;

use super::{Cluster, groups};
use crate::core::log::Topic;
use crate::core::txn::Phase;
use crate::engine::View;
use crate::error::{Error, Result};
use crate::text::fields::Fields;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// Something to wait for. It is checked after every request and timer, so a brief state is not missed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "pass it to `Cluster::wait` or `Cluster::wait_async`"]
pub struct Until {
    condition: Condition,
    timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Condition {
    FaultHit { id: u64, hits: u64 },
    TransactionOpen { transactional_id: String },
    TransactionEnded { transactional_id: String },
    RecordsCommitted { topic: String, records: u64 },
    GroupStable { group: String, members: usize },
    GroupDrained { group: String, topic: String },
}

impl Until {
    fn new(condition: Condition) -> Self {
        Self { condition, timeout: DEFAULT_TIMEOUT }
    }

    /// The rule with this id has struck at least `hits` requests.
    pub fn fault_hit(id: u64, hits: u64) -> Self {
        Self::new(Condition::FaultHit { id, hits })
    }

    /// This transactional id has a transaction open.
    pub fn transaction_open(transactional_id: impl Into<String>) -> Self {
        Self::new(Condition::TransactionOpen { transactional_id: transactional_id.into() })
    }

    /// This transactional id's latest transaction is committed or aborted, and its markers written.
    pub fn transaction_ended(transactional_id: impl Into<String>) -> Self {
        Self::new(Condition::TransactionEnded { transactional_id: transactional_id.into() })
    }

    /// A read-committed consumer would get at least this many records from the topic.
    pub fn records_committed(topic: impl Into<String>, records: u64) -> Self {
        Self::new(Condition::RecordsCommitted { topic: topic.into(), records })
    }

    /// The group has exactly this many members, which may be none, and is not rebalancing.
    pub fn group_stable(group: impl Into<String>, members: usize) -> Self {
        Self::new(Condition::GroupStable { group: group.into(), members })
    }

    /// The group's committed offsets have passed every committed record of the topic, and no open
    /// transaction has records in the topic or offsets for the group's place in it.
    pub fn group_drained(group: impl Into<String>, topic: impl Into<String>) -> Self {
        Self::new(Condition::GroupDrained { group: group.into(), topic: topic.into() })
    }

    /// Gives up after this long, in place of 30 seconds. Moving the cluster's clock does not count.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }
}

/// Reads the form that the control API takes, such as
/// `{"until": "transaction_open", "transactional_id": "billing", "timeout_ms": 5000}`.
impl FromStr for Until {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        const FIELDS: &[&str] = &[
            "until",
            "timeout_ms",
            "id",
            "hits",
            "transactional_id",
            "topic",
            "records",
            "group",
            "members",
        ];
        const KINDS: &[&str] = &[
            "fault_hit",
            "transaction_open",
            "transaction_ended",
            "records_committed",
            "group_stable",
            "group_drained",
        ];

        let mut fields = Fields::parse(text, FIELDS)?;
        let kind = fields.choice("until", KINDS, |kind| kind)?;
        let kind = *kind
            .ok_or_else(|| Error::field("until", format!("give one of {}", KINDS.join(", "))))?;
        let until = match kind {
            "fault_hit" => {
                Self::fault_hit(fields.required("id")?, fields.optional("hits")?.unwrap_or(1))
            }
            "transaction_open" => {
                Self::transaction_open(fields.required::<String>("transactional_id")?)
            }
            "transaction_ended" => {
                Self::transaction_ended(fields.required::<String>("transactional_id")?)
            }
            "group_stable" => {
                Self::group_stable(fields.required::<String>("group")?, fields.required("members")?)
            }
            "group_drained" => Self::group_drained(
                fields.required::<String>("group")?,
                fields.required::<String>("topic")?,
            ),
            _ => Self::records_committed(
                fields.required::<String>("topic")?,
                fields.required("records")?,
            ),
        };
        let timeout = fields.optional("timeout_ms")?.map_or(DEFAULT_TIMEOUT, Duration::from_millis);
        fields.finish(kind)?;
        Ok(until.timeout(timeout))
    }
}

/// What a wait remembers between checks, so that a check costs no more in a topic of many partitions.
#[derive(Default)]
struct Progress {
    /// The committed records of each partition when they were last counted, and their sum.
    counts: Vec<u64>,
    total: u64,
    undrained_partition: usize,
}

impl Progress {
    /// Exact if it is `wanted` or more, or if this is the first check. A topic that is deleted and
    /// made again can leave the sum too high in between.
    fn count_committed(&mut self, view: View<'_>, topic: &Topic, wanted: u64) -> u64 {
        for id in view.changed_partitions().iter().filter(|id| id.topic == topic.name) {
            if let (Ok(log), Some(count)) =
                (topic.partition(id.index), self.counts.get_mut(id.index as usize))
            {
                self.total -= *count;
                *count = log.count_deliverable(0);
                self.total += *count;
            }
        }
        if self.total >= wanted || self.counts.len() != topic.partitions.len() {
            self.counts = topic.partitions.iter().map(|log| log.count_deliverable(0)).collect();
            self.total = self.counts.iter().sum();
        }
        self.total
    }
}

impl Condition {
    /// `Err` says how things stand instead.
    fn check(&self, view: View<'_>, progress: &mut Progress) -> Result<(), String> {
        let require =
            |holds: bool, status: &dyn Fn() -> String| if holds { Ok(()) } else { Err(status()) };
        let phase =
            |id| view.transaction(id).map(|txn| txn.phase).ok_or("that id is not initialised");
        match self {
            Self::FaultHit { id, hits } => {
                let active = view.fault(*id).map_err(|error| error.to_string())?;
                require(active.hits >= *hits, &|| {
                    format!("{} has {} hits", active.rule, active.hits)
                })
            }
            Self::TransactionOpen { transactional_id } => {
                let phase = phase(transactional_id)?;
                require(phase == Phase::Ongoing, &|| format!("its state is {}", phase.name()))
            }
            Self::TransactionEnded { transactional_id } => {
                let phase = phase(transactional_id)?;
                require(matches!(phase, Phase::Complete(_)), &|| {
                    format!("its state is {}", phase.name())
                })
            }
            Self::RecordsCommitted { topic, records } => {
                let topic = view.topic(topic).or(Err("that topic does not exist"))?;
                let count = progress.count_committed(view, topic, *records);
                require(count >= *records, &|| format!("it has {count}"))
            }
            Self::GroupStable { group, members } => groups::check_stable(view, group, *members),
            Self::GroupDrained { group, topic } => {
                groups::check_drained(view, group, topic, &mut progress.undrained_partition)
            }
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FaultHit { id, hits } => {
                write!(f, "fault rule {id} has hit {hits} of its matches")
            }
            Self::TransactionOpen { transactional_id } => {
                write!(f, "{transactional_id:?} opens a transaction")
            }
            Self::TransactionEnded { transactional_id } => {
                write!(f, "{transactional_id:?} ends its transaction")
            }
            Self::RecordsCommitted { topic, records } => {
                write!(f, "topic {topic:?} has {records} committed records")
            }
            Self::GroupStable { group, members } => {
                write!(f, "group {group:?} is stable with a member count of {members}")
            }
            Self::GroupDrained { group, topic } => {
                write!(f, "group {group:?} has drained topic {topic:?}")
            }
        }
    }
}

impl Cluster {
    /// Blocks until a condition holds, or fails with how things stood when time ran out.
    pub fn wait(&self, until: Until) -> Result<()> {
        let (sender, met) = mpsc::channel();
        let _watch = self.watch(&until, move || _ = sender.send(()))?;
        met.recv_timeout(until.timeout).or_else(|_| self.last_check(&until))
    }

    /// Like [`wait`](Self::wait), for async tests and simulations. It needs a Tokio runtime.
    pub async fn wait_async(&self, until: Until) -> Result<()> {
        let (sender, met) = oneshot::channel();
        let _watch = self.watch(&until, move || _ = sender.send(()))?;
        match tokio::time::timeout(until.timeout, met).await {
            Ok(Ok(())) => Ok(()),
            _ => self.last_check(&until),
        }
    }

    /// Calls `notify` once the condition holds, unless the returned token has been dropped by then.
    fn watch(&self, until: &Until, notify: impl FnOnce() + Send + 'static) -> Result<Arc<()>> {
        if let Condition::FaultHit { id, .. } = until.condition {
            self.fault(id)?;
        }
        let token = Arc::new(());
        let (interest, condition, mut notify) =
            (Arc::downgrade(&token), until.condition.clone(), Some(notify));
        let mut progress = Progress::default();
        self.engine.watch(move |view| {
            if let Some(notify) = notify.take_if(|_| condition.check(view, &mut progress).is_ok()) {
                notify();
            }
            notify.is_none() || interest.strong_count() == 0
        })?;
        Ok(token)
    }

    fn last_check(&self, until: &Until) -> Result<()> {
        self.engine.check_running()?;
        let outcome =
            self.engine.read(|view| until.condition.check(view, &mut Progress::default()));
        outcome.map_err(|status| Error::TimedOut {
            condition: until.condition.to_string(),
            timeout: until.timeout,
            status,
        })
    }
}
