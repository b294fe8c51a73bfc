//! Failures that are not tied to a request. Each has had its whole effect when it returns.

use std::time::Duration;

use super::Cluster;
use crate::error::Result;
use crate::fault::Operation;

impl Cluster {
    /// Carries out an operation that is given as data, as the method of the same name would.
    pub fn perform(&self, operation: Operation) -> Result<()> {
        self.engine.perform(&operation)
    }

    /// Moves the cluster's clock forward, running each timer that falls due at its own time.
    ///
    /// Clients keep their own time, so a long move also ends their group sessions. Expiring one
    /// object is often the better tool.
    pub fn advance_clock(&self, by: Duration) {
        // This operation cannot be refused.
        _ = self
            .perform(Operation::AdvanceClock { ms: by.as_millis().try_into().unwrap_or(u64::MAX) });
    }

    /// Times out an open transaction now: it is aborted, and its producer is fenced.
    pub fn expire_transaction(&self, transactional_id: &str) -> Result<()> {
        self.perform(Operation::ExpireTransaction { transactional_id: transactional_id.to_owned() })
    }

    /// Forgets a transactional id that is between transactions, as after seven idle days.
    pub fn expire_transactional_id(&self, transactional_id: &str) -> Result<()> {
        self.perform(Operation::ExpireTransactionalId {
            transactional_id: transactional_id.to_owned(),
        })
    }

    /// Makes partitions forget a producer's epoch and sequence numbers, as after an idle day. Those
    /// in which it has a transaction open remember it.
    pub fn expire_producer(&self, producer_id: i64) -> Result<()> {
        self.perform(Operation::ExpireProducer { producer_id })
    }

    /// Applies a topic's retention and compaction now, as if each batch were a closed segment. On
    /// the clock they work as Kafka's do: by whole segments, and compaction spares the last.
    pub fn clean_topic(&self, topic: &str) -> Result<()> {
        self.perform(Operation::CleanTopic { topic: topic.to_owned() })
    }

    /// Closes the connections of clients with this `client.id`, now and until [`heal`](Self::heal).
    pub fn cut_off(&self, client_id: &str) {
        // This operation cannot be refused.
        _ = self.perform(Operation::CutOff { client_id: client_id.to_owned() });
    }

    /// Lets a client that was cut off connect again.
    pub fn heal(&self, client_id: &str) -> Result<()> {
        self.perform(Operation::Heal { client_id: client_id.to_owned() })
    }

    /// Crashes a broker. Replicas that are in sync take over what it led and coordinated, and a
    /// partition with none left is offline. Only what the new leader had not copied is lost.
    pub fn stop_broker(&self, broker: i32) -> Result<()> {
        self.perform(Operation::StopBroker { broker })
    }

    /// Restarts a stopped broker, which catches up at once. It leads again only those partitions
    /// that were offline, and for which it can be elected.
    pub fn start_broker(&self, broker: i32) -> Result<()> {
        self.perform(Operation::StartBroker { broker })
    }

    /// Stops a broker from copying the partitions of a topic that it follows. Their high watermarks
    /// stand still until it leaves the in-sync set, after `replica.lag.time.max.ms`.
    ///
    /// [`Operation::HoldFollower`] can also name one partition, or every topic.
    pub fn hold_follower(&self, broker: i32, topic: &str) -> Result<()> {
        let topic = Some(topic.to_owned());
        self.perform(Operation::HoldFollower { broker, topic, partition: None })
    }

    /// Lets a broker that was held back catch up on a topic.
    pub fn release_follower(&self, broker: i32, topic: &str) -> Result<()> {
        let topic = Some(topic.to_owned());
        self.perform(Operation::ReleaseFollower { broker, topic, partition: None })
    }

    /// Fails a partition's leader, and elects the in-sync follower that has copied least. What that
    /// one lacks is lost, and its offsets are used again. The old leader goes on as a follower.
    ///
    /// ```
    /// let cluster = ktrial::Cluster::builder().brokers(2).topic("orders", 1).start()?;
    /// cluster.write("orders", [("order-1", "copied")])?;
    /// cluster.hold_follower(2, "orders")?;
    /// cluster.write("orders", [("order-2", "only on the leader")])?;
    ///
    /// cluster.lose_tail("orders", 0)?;
    ///
    /// assert_eq!(cluster.state().topics[0].partitions[0].end_offset, 1);
    /// # Ok::<(), ktrial::Error>(())
    /// ```
    pub fn lose_tail(&self, topic: &str, partition: i32) -> Result<()> {
        self.perform(Operation::LoseTail { topic: topic.to_owned(), partition })
    }

    /// Makes a broker lead a partition, in a new leader epoch. It catches up first, so nothing is lost.
    pub fn move_leader(&self, topic: &str, partition: i32, to: i32) -> Result<()> {
        self.perform(Operation::MoveLeader { topic: topic.to_owned(), partition, to })
    }

    /// Makes a broker coordinate a transactional id, and the others in its partition of the log.
    pub fn move_transaction_coordinator(&self, transactional_id: &str, to: i32) -> Result<()> {
        self.perform(Operation::MoveTransactionCoordinator {
            transactional_id: transactional_id.to_owned(),
            to,
        })
    }

    /// Makes a broker coordinate a group, and the others in its partition of the log.
    pub fn move_group_coordinator(&self, group: &str, to: i32) -> Result<()> {
        self.perform(Operation::MoveGroupCoordinator { group: group.to_owned(), to })
    }

    /// Makes a transactional id's coordinator lose its memory and replay its log. It then writes
    /// every marker of a prepared transaction, whether held or written before.
    pub fn crash_transaction_coordinator(&self, transactional_id: &str) -> Result<()> {
        self.perform(Operation::CrashTransactionCoordinator {
            transactional_id: transactional_id.to_owned(),
        })
    }

    /// Makes a group's coordinator lose its memory and replay its log.
    pub fn crash_group_coordinator(&self, group: &str) -> Result<()> {
        self.perform(Operation::CrashGroupCoordinator { group: group.to_owned() })
    }
}
