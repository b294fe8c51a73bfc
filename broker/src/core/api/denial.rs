//! An error for one topic or partition of a request.
//!
//! It comes from the authorizer or from a fault rule. Each request's file asks for it where Kafka
//! asks its authorizer, and serves the rest as usual.

use ktrial_wire::ErrorCode;

use super::{Api, Call, Request};
use crate::core::acl::ResourceType;
use crate::core::log::{Logs, Topic};

/// Picks a topic, a partition number of any topic, one partition, or everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Scope {
    pub(crate) topic: Option<String>,
    pub(crate) partition: Option<i32>,
}

#[derive(Clone, Debug)]
pub(crate) struct Denial {
    pub(crate) scope: Scope,
    pub(crate) error: ErrorCode,
}

impl Scope {
    pub(crate) fn is_everything(&self) -> bool {
        self.topic.is_none() && self.partition.is_none()
    }

    /// An `index` of `None` stands for the topic as a whole.
    pub(crate) fn covers(&self, topic: &str, index: Option<i32>) -> bool {
        self.topic.as_deref().is_none_or(|wanted| wanted == topic)
            && self.partition.is_none_or(|wanted| Some(wanted) == index)
    }
}

impl Call {
    pub(super) fn check_topic(&self, topic: &str) -> Result<(), ErrorCode> {
        self.check(topic, None)
    }

    pub(super) fn check_partition(&self, topic: &str, index: i32) -> Result<(), ErrorCode> {
        self.check(topic, Some(index))
    }

    fn check(&self, topic: &str, index: Option<i32>) -> Result<(), ErrorCode> {
        self.check_access(ResourceType::Topic, topic)?;
        match &self.denial {
            Some(denial) if denial.scope.covers(topic, index) => Err(denial.error),
            _ => Ok(()),
        }
    }
}

impl Api {
    /// Whether Kafka, if it gives this error to this request, gives it to all of the request.
    pub(crate) fn fails_whole_with(self, error: ErrorCode) -> bool {
        use ErrorCode::*;

        match self {
            Self::Fetch => matches!(
                error,
                FetchSessionIdNotFound | FetchSessionTopicIdError | InvalidFetchSessionEpoch
            ),
            Self::Metadata => error == RebootstrapRequired,
            Self::AddPartitionsToTxn
            | Self::OffsetCommit
            | Self::OffsetDelete
            | Self::OffsetFetch
            | Self::TxnOffsetCommit => matches!(
                error,
                // These are about the coordinator.
                CoordinatorLoadInProgress | CoordinatorNotAvailable | NotCoordinator
                // These are about the group or its member.
                | FencedInstanceId | FencedMemberEpoch | GroupAuthorizationFailed | GroupIdNotFound
                | IllegalGeneration | InvalidGroupId | NonEmptyGroup | RebalanceInProgress
                | StaleMemberEpoch | UnknownMemberId
                // These are about the producer or its transaction.
                | ConcurrentTransactions | InvalidProducerEpoch | InvalidProducerIdMapping
                | InvalidTxnState | ProducerFenced | TransactionAbortable
                | TransactionalIdAuthorizationFailed
            ),
            _ => false,
        }
    }
}

impl Request {
    /// The existing topics that a request for metadata asks about, whether by name or not.
    pub(crate) fn described_topics<'a>(&'a self, version: i16, logs: &'a Logs) -> Vec<&'a Topic> {
        let wants_all = match self {
            Self::Metadata(request) => {
                request.topics.as_ref().is_none_or(|named| named.is_empty() && version == 0)
            }
            Self::DescribeTopicPartitions(request) => request.topics.is_empty(),
            _ => return Vec::new(),
        };
        if wants_all {
            return logs.topics().collect();
        }
        let named = self.subject(logs).partitions.into_iter();
        named.filter_map(|(name, _)| logs.topic(name).ok()).collect()
    }
}
