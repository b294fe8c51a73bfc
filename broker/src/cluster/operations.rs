//! Failures that are not tied to a request. Each has had its whole effect when it returns.

use std::time::Duration;

use super::Cluster;
use crate::Result;
use crate::core::log::InternalTopic;
use crate::core::types::TopicPartition;
use crate::engine::Clock;
use crate::fault::Operation;

impl Cluster {
    /// Moves the cluster's clock forward, running each timer that falls due at its own time.
    ///
    /// Clients keep their own time, so a long move also ends their group sessions. Expiring one
    /// object is often the better tool.
    pub fn advance_clock(&self, by: Duration) {
        // This operation cannot be refused.
        _ = self.engine.perform(Operation::AdvanceClock { ms: Clock::millis(by) });
    }

    /// Times out an open transaction now: it is aborted, and its producer is fenced.
    pub fn expire_transaction(&self, transactional_id: &str) -> Result<()> {
        self.engine
            .perform(Operation::ExpireTransaction { transactional_id: transactional_id.to_owned() })
    }

    /// Forgets a transactional id that is between transactions, as after seven idle days.
    pub fn expire_transactional_id(&self, transactional_id: &str) -> Result<()> {
        self.engine.perform(Operation::ExpireTransactionalId {
            transactional_id: transactional_id.to_owned(),
        })
    }

    /// Makes partitions forget a producer's epoch and sequence numbers, as after an idle day. Those
    /// in which it has a transaction open remember it.
    pub fn expire_producer(&self, producer_id: i64) -> Result<()> {
        self.engine.perform(Operation::ExpireProducer { producer_id })
    }

    /// Applies a topic's retention and compaction now, as if each batch were a closed segment. On
    /// the clock they work as Kafka's do: by whole segments, and compaction spares the last.
    pub fn clean_topic(&self, topic: &str) -> Result<()> {
        self.engine.perform(Operation::CleanTopic { topic: topic.to_owned() })
    }

    /// Closes the connections of clients with this `client.id`, now and until [`heal`](Self::heal).
    pub fn cut_off(&self, client_id: &str) {
        // This operation cannot be refused.
        _ = self.engine.perform(Operation::CutOff { client_id: client_id.to_owned() });
    }

    /// Lets a client that was cut off connect again.
    pub fn heal(&self, client_id: &str) -> Result<()> {
        self.engine.perform(Operation::Heal { client_id: client_id.to_owned() })
    }

    /// Crashes a broker. Other replicas take over what it led and coordinated; a partition with
    /// none left is offline. No record is lost.
    pub fn stop_broker(&self, broker: i32) -> Result<()> {
        self.engine.perform(Operation::StopBroker { broker })
    }

    /// Restarts a stopped broker. It leads again only those of its partitions that were offline.
    pub fn start_broker(&self, broker: i32) -> Result<()> {
        self.engine.perform(Operation::StartBroker { broker })
    }

    /// Makes a broker lead a partition, in a new leader epoch.
    pub fn move_leader(&self, topic: &str, partition: i32, to: i32) -> Result<()> {
        self.engine
            .perform(Operation::MoveLeader { partition: TopicPartition::new(topic, partition), to })
    }

    /// Makes a broker coordinate a transactional id, and the others in its partition of the log.
    pub fn move_transaction_coordinator(&self, transactional_id: &str, to: i32) -> Result<()> {
        self.replace_coordinator(InternalTopic::Transactions, transactional_id, Some(to))
    }

    /// Makes a broker coordinate a group, and the others in its partition of the log.
    pub fn move_group_coordinator(&self, group: &str, to: i32) -> Result<()> {
        self.replace_coordinator(InternalTopic::Offsets, group, Some(to))
    }

    /// Makes a transactional id's coordinator lose its memory and replay its log. It then writes
    /// every marker of a prepared transaction, whether held or written before.
    pub fn crash_transaction_coordinator(&self, transactional_id: &str) -> Result<()> {
        self.replace_coordinator(InternalTopic::Transactions, transactional_id, None)
    }

    /// Makes a group's coordinator lose its memory and replay its log.
    pub fn crash_group_coordinator(&self, group: &str) -> Result<()> {
        self.replace_coordinator(InternalTopic::Offsets, group, None)
    }

    fn replace_coordinator(&self, topic: InternalTopic, key: &str, to: Option<i32>) -> Result<()> {
        self.engine.perform(Operation::ReplaceCoordinator { topic, key: key.to_owned(), to })
    }
}
