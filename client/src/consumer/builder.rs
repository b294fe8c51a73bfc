//! A consumer's settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::group::Subscription;
use super::{Consumer, Rebalance};
use crate::net::bounded;
use crate::{Client, Error, Isolation, TopicPartition};

/// Where to start in a partition whose committed offset is missing or outside its log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OffsetReset {
    /// At the oldest record that is kept.
    Earliest,
    /// After the newest record.
    #[default]
    Latest,
    /// Nowhere: polling fails until the application seeks.
    None,
}

/// How a group shares out its partitions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum GroupProtocol {
    /// The classic protocol with Kafka's `range` assignor. Every rebalance revokes every partition.
    #[default]
    Range,
    /// The classic protocol with Kafka's `cooperative-sticky` assignor. A rebalance revokes only
    /// the partitions that move.
    CooperativeSticky,
    /// The `consumer` protocol of KIP-848 and Kafka 4.0. The broker assigns partitions, and decides
    /// the session timeout and heartbeat interval.
    Consumer,
}

#[derive(Clone)]
pub(super) struct Listener(pub(super) Arc<dyn Fn(&Rebalance) + Send + Sync>);

impl fmt::Debug for Listener {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Listener")
    }
}

/// Configures a [`Consumer`]. It comes from [`Client::consumer`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ConsumerBuilder {
    pub(super) client: Client,
    pub(super) group: Option<Arc<str>>,
    pub(super) instance_id: Option<String>,
    pub(super) protocol: GroupProtocol,
    pub(super) server_assignor: Option<String>,
    pub(super) isolation: Isolation,
    pub(super) offset_reset: OffsetReset,
    pub(super) auto_commit: Option<Duration>,
    pub(super) session_timeout: Duration,
    pub(super) heartbeat_interval: Duration,
    pub(super) max_poll_interval: Duration,
    pub(super) max_poll_records: usize,
    pub(super) fetch_max_wait: Duration,
    pub(super) partition_fetch_bytes: i32,
    pub(super) listener: Option<Listener>,
}

/// A timer of no length would spin.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);

impl ConsumerBuilder {
    pub(crate) fn new(client: Client) -> Self {
        Self {
            client,
            group: None,
            instance_id: None,
            protocol: GroupProtocol::Range,
            server_assignor: None,
            isolation: Isolation::ReadCommitted,
            offset_reset: OffsetReset::Latest,
            auto_commit: None,
            session_timeout: Duration::from_secs(45),
            heartbeat_interval: Duration::from_secs(3),
            max_poll_interval: Duration::from_secs(300),
            max_poll_records: 500,
            fetch_max_wait: Duration::from_millis(500),
            partition_fetch_bytes: 1 << 20,
            listener: None,
        }
    }

    /// The group to join, and whose offsets to start from and commit.
    pub fn group(mut self, id: impl Into<Arc<str>>) -> Self {
        self.group = Some(id.into());
        self
    }

    /// Makes the member static: a successor with this id takes over its partitions without a rebalance.
    pub fn instance_id(mut self, id: impl Into<String>) -> Self {
        self.instance_id = Some(id.into());
        self
    }

    /// How the group shares out its partitions. The default is [`GroupProtocol::Range`].
    pub fn protocol(mut self, protocol: GroupProtocol) -> Self {
        self.protocol = protocol;
        self
    }

    /// Uses [`GroupProtocol::Consumer`] with the broker's assignor of this name, such as `range`.
    pub fn server_assignor(mut self, name: impl Into<String>) -> Self {
        self.server_assignor = Some(name.into());
        self.protocol(GroupProtocol::Consumer)
    }

    /// Which records of transactions to deliver. The default is only committed ones.
    pub fn isolation(mut self, isolation: Isolation) -> Self {
        self.isolation = isolation;
        self
    }

    /// Where to start without a usable committed offset. The default is [`OffsetReset::Latest`].
    pub fn offset_reset(mut self, reset: OffsetReset) -> Self {
        self.offset_reset = reset;
        self
    }

    /// Commits what earlier polls delivered: at this interval while polling, before giving up a
    /// partition, and on `close`. By default only the application commits.
    pub fn auto_commit(mut self, interval: Duration) -> Self {
        self.auto_commit = Some(bounded(interval).max(SHORTEST_INTERVAL));
        self
    }

    /// How long after its last heartbeat the group gives up on this member. The default is 45 s.
    pub fn session_timeout(mut self, timeout: Duration) -> Self {
        self.session_timeout = bounded(timeout);
        self
    }

    /// The time between heartbeats, and so until a rebalance is noticed. The default is 3 s.
    pub fn heartbeat_interval(mut self, interval: Duration) -> Self {
        self.heartbeat_interval = bounded(interval).max(SHORTEST_INTERVAL);
        self
    }

    /// How long the application may go without polling before it loses its partitions. The
    /// default is 5 minutes.
    pub fn max_poll_interval(mut self, interval: Duration) -> Self {
        self.max_poll_interval = bounded(interval).max(SHORTEST_INTERVAL);
        self
    }

    /// The most messages that one poll delivers. The default is 500.
    pub fn max_poll_records(mut self, count: usize) -> Self {
        self.max_poll_records = count.max(1);
        self
    }

    /// How long a broker keeps a fetch waiting for records. The default is 500 ms.
    pub fn fetch_max_wait(mut self, wait: Duration) -> Self {
        self.fetch_max_wait = bounded(wait).max(SHORTEST_INTERVAL);
        self
    }

    /// How much one fetch takes from a partition; a larger batch still gets through. The default is 1 MiB.
    pub fn partition_fetch_bytes(mut self, bytes: usize) -> Self {
        self.partition_fetch_bytes = bytes.try_into().unwrap_or(i32::MAX).max(1);
        self
    }

    /// Calls `listener` from within a poll at each change of assignment. To commit or seek at such
    /// a change, poll with [`Consumer::next_event`] instead.
    pub fn on_rebalance(mut self, listener: impl Fn(&Rebalance) + Send + Sync + 'static) -> Self {
        self.listener = Some(Listener(Arc::new(listener)));
        self
    }

    /// Connects a consumer that joins its group at its first poll, and shares these topics with
    /// the other members.
    pub async fn subscribe(
        self,
        topics: impl IntoIterator<Item = impl Into<Arc<str>>>,
    ) -> Result<Consumer, Error> {
        let mut topics: Vec<Arc<str>> = topics.into_iter().map(Into::into).collect();
        topics.sort();
        topics.dedup();
        if topics.is_empty() {
            return Err(Error::usage("subscribe to at least one topic"));
        }
        Consumer::subscribe(self, Subscription::Topics(topics)).await
    }

    /// Like [`subscribe`](Self::subscribe), for every topic whose whole name matches an RE2
    /// pattern. The broker does the matching, so this uses [`GroupProtocol::Consumer`].
    pub async fn subscribe_matching(self, pattern: impl Into<String>) -> Result<Consumer, Error> {
        let settings = self.protocol(GroupProtocol::Consumer);
        Consumer::subscribe(settings, Subscription::Pattern(pattern.into())).await
    }

    /// Connects a consumer of exactly these partitions. It joins no group, but uses the offsets of
    /// its group if it has one.
    pub async fn assign(
        self,
        partitions: impl IntoIterator<Item = TopicPartition>,
    ) -> Result<Consumer, Error> {
        let partitions = partitions.into_iter().collect();
        Consumer::assign(self, partitions).await
    }
}
