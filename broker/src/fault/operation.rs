//! Failures that are not tied to a request.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Something to do to a cluster from outside, with [`Cluster::perform`](crate::Cluster::perform).
///
/// The method of [`Cluster`](crate::Cluster) with the same name tells more of each. As JSON, an
/// operation is its name around its fields. `POST /operations/{name}` takes the same fields.
///
/// ```
/// use ktrial::{Cluster, Operation};
///
/// let operation: Operation = serde_json::from_str(r#"{"stop_broker": {"broker": 2}}"#)?;
/// assert_eq!(operation, Operation::StopBroker { broker: 2 });
///
/// let cluster = Cluster::builder().brokers(3).start()?;
/// cluster.perform(operation)?;
/// assert!(!cluster.state().brokers[1].running);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's sentence covers its fields")]
pub enum Operation {
    /// Moves the cluster's clock forward by `ms` milliseconds.
    AdvanceClock { ms: u64 },
    /// Times out the open transaction of a transactional id.
    ExpireTransaction { transactional_id: String },
    /// Forgets a transactional id that is between transactions.
    ExpireTransactionalId { transactional_id: String },
    /// Makes partitions forget a producer's epoch and sequence numbers.
    ExpireProducer { producer_id: i64 },
    /// Drops a group's committed offsets.
    ExpireOffsets { group: String },
    /// Applies a topic's retention and compaction.
    CleanTopic { topic: String },
    /// Removes one member from a group.
    EvictMember { group: String, member_id: String },
    /// Removes every member from a group.
    EvictGroup { group: String },
    /// Removes the members with this `client.id` from every group.
    EvictClient { client_id: String },
    /// Closes the connections of clients with this `client.id`, until they are healed.
    CutOff { client_id: String },
    /// Lets a client that was cut off connect again.
    Heal { client_id: String },
    /// Ends the SASL sessions of a user.
    ExpireSessions { user: String },
    /// Crashes a broker.
    StopBroker { broker: i32 },
    /// Restarts a stopped broker.
    StartBroker { broker: i32 },
    /// Makes broker `to` lead a partition of a topic.
    MoveLeader { topic: String, partition: i32, to: i32 },
    /// Makes broker `to` coordinate a transactional id.
    MoveTransactionCoordinator { transactional_id: String, to: i32 },
    /// Makes broker `to` coordinate a group.
    MoveGroupCoordinator { group: String, to: i32 },
    /// Makes a transactional id's coordinator lose its memory and replay its log.
    CrashTransactionCoordinator { transactional_id: String },
    /// Makes a group's coordinator lose its memory and replay its log.
    CrashGroupCoordinator { group: String },
    /// Adds an ACL, such as `allow=User:alice,operation=write,topic=orders`.
    CreateAcl { acl: String },
    /// Removes an ACL, which is given in the same form.
    DeleteAcl { acl: String },
    /// Adds `text` to the history, for a fault that the cluster cannot see.
    Note { text: String },
    /// Stops a broker from copying the partitions that it follows: all of them, those of `topic`,
    /// or one `partition` of it.
    HoldFollower { broker: i32, topic: Option<String>, partition: Option<i32> },
    /// Lets a broker that was held back catch up on the same choice of partitions.
    ReleaseFollower { broker: i32, topic: Option<String>, partition: Option<i32> },
    /// Replaces a partition's leader with the in-sync follower that has least. The rest is lost.
    LoseTail { topic: String, partition: i32 },
}

/// The operation as the history tells of it, in words that may change between releases.
impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AdvanceClock { ms } => write!(f, "the clock was moved on by {ms} ms"),
            Self::ExpireTransaction { transactional_id } => {
                write!(f, "the transaction of {transactional_id:?} was timed out")
            }
            Self::ExpireTransactionalId { transactional_id } => {
                write!(f, "transactional id {transactional_id:?} was expired")
            }
            Self::ExpireProducer { producer_id } => write!(f, "producer {producer_id} was expired"),
            Self::ExpireOffsets { group } => write!(f, "the offsets of {group:?} were expired"),
            Self::CleanTopic { topic } => write!(f, "topic {topic} was cleaned"),
            Self::EvictMember { group, member_id } => {
                write!(f, "member {member_id:?} was evicted from {group:?}")
            }
            Self::EvictGroup { group } => write!(f, "the members of {group:?} were evicted"),
            Self::EvictClient { client_id } => write!(f, "client {client_id:?} was evicted"),
            Self::CutOff { client_id } => write!(f, "client {client_id:?} was cut off"),
            Self::Heal { client_id } => write!(f, "client {client_id:?} was let back in"),
            Self::ExpireSessions { user } => {
                write!(f, "the sessions of user {user:?} were expired")
            }
            Self::StopBroker { broker } => write!(f, "broker {broker} was stopped"),
            Self::StartBroker { broker } => write!(f, "broker {broker} was started"),
            Self::MoveLeader { topic, partition, to } => {
                write!(f, "{topic}-{partition} was moved to broker {to}")
            }
            Self::MoveTransactionCoordinator { transactional_id: key, to }
            | Self::MoveGroupCoordinator { group: key, to } => {
                write!(f, "the coordinator of {key:?} was moved to broker {to}")
            }
            Self::CrashTransactionCoordinator { transactional_id: key }
            | Self::CrashGroupCoordinator { group: key } => {
                write!(f, "the coordinator of {key:?} was crashed")
            }
            Self::CreateAcl { acl } => write!(f, "the ACL {acl} was created"),
            Self::DeleteAcl { acl } => write!(f, "the ACL {acl} was deleted"),
            Self::Note { text } => f.write_str(text),
            Self::HoldFollower { broker, topic, partition } => {
                write!(f, "broker {broker} stopped copying {}", followed(topic, *partition))
            }
            Self::ReleaseFollower { broker, topic, partition } => {
                write!(f, "broker {broker} went on copying {}", followed(topic, *partition))
            }
            Self::LoseTail { topic, partition } => {
                write!(f, "the leader of {topic}-{partition} failed, and a follower took over")
            }
        }
    }
}

fn followed(topic: &Option<String>, partition: Option<i32>) -> String {
    match (topic, partition) {
        (Some(topic), Some(partition)) => format!("{topic}-{partition}"),
        (Some(topic), None) => topic.clone(),
        (None, _) => "from its leaders".to_owned(),
    }
}
