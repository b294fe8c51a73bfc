//! What becomes of a request when memory or the disk would not hold its result.

use ktrial_wire::ErrorCode;

use super::describe_configs::BROKER;
use super::serve::mentions;
use super::{Api, Request};
use crate::core::log::Logs;

const MAX_ACL_FILTERS: usize = 5000;
const MAX_REPEATS: usize = 16;
const MAX_RESOURCES_DESCRIBED: usize = 5000;

impl Request {
    /// Whether a small request asks for a huge answer, by naming one large thing over and over.
    pub(crate) fn is_excessive(&self, logs: &Logs) -> bool {
        match self {
            Self::DescribeConfigs(request) => {
                let brokers =
                    request.resources.iter().filter(|named| named.resource_type == BROKER);
                request.resources.len() > MAX_RESOURCES_DESCRIBED || brokers.count() > MAX_REPEATS
            }
            Self::DeleteAcls(request) => request.filters.len() > MAX_ACL_FILTERS,
            Self::ConsumerGroupDescribe(_)
            | Self::DescribeGroups(_)
            | Self::DescribeProducers(_)
            | Self::DescribeTransactions(_)
            | Self::OffsetFetch(_) => {
                let subject = self.subject(logs);
                let ids = mentions(subject.groups.iter().chain(&subject.transactional_ids));
                // Each of an OffsetFetch's groups may rightly name the same partition.
                let most = MAX_REPEATS * subject.groups.len().max(1);
                ids.values().any(|&count| count > MAX_REPEATS)
                    || mentions(&subject.partitions).values().any(|&count| count > most)
            }
            _ => false,
        }
    }
}

impl Api {
    /// What Kafka answers while its disk is offline. `None` for a request that needs no disk.
    pub(crate) fn error_without_storage(self) -> Option<ErrorCode> {
        use Api::*;

        match self {
            ApiVersions | DescribeCluster | FindCoordinator | Metadata => None,
            SaslAuthenticate | SaslHandshake => None,
            AddOffsetsToTxn
            | AddPartitionsToTxn
            | ConsumerGroupHeartbeat
            | EndTxn
            | Heartbeat
            | InitProducerId
            | JoinGroup
            | LeaveGroup
            | OffsetCommit
            | OffsetFetch
            | SyncGroup
            | TxnOffsetCommit => Some(ErrorCode::CoordinatorNotAvailable),
            _ => Some(ErrorCode::KafkaStorageError),
        }
    }
}
