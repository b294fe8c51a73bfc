//! The requests that the client sends: their versions, and where their answers report errors.

use std::ops::RangeInclusive;
use std::time::Duration;

use ktrial_wire::messages::*;
use ktrial_wire::protocol::Request;
use ktrial_wire::{ErrorCode as Code, StrBytes};

use super::duration;
use crate::Error;

pub(crate) trait Api: Request<Response: Send> + Clone + Send + Sync + 'static {
    const NAME: &'static str;
    /// The versions in which the fields that the client uses mean the same.
    const USABLE: RangeInclusive<i16>;
    /// The first version that tells the broker to apply transaction version 2.
    const TRANSACTIONS_V2_FROM: Option<i16> = None;

    /// The error that fails the whole request, if the response has one.
    fn check(response: &Self::Response) -> Result<(), Error>;

    /// How long a healthy broker may keep the request before it answers.
    fn patience(&self) -> Duration {
        Duration::ZERO
    }
}

type Status<'a> = (i16, Option<&'a StrBytes>);

/// The first error among the parts of a response, leaving out those that only follow from another.
fn first<'a>(parts: impl IntoIterator<Item = Status<'a>>) -> Status<'a> {
    let is_cause = |(code, _): &Status| ![0, Code::OperationNotAttempted.code()].contains(code);
    parts.into_iter().find(is_cause).unwrap_or((0, None))
}

fn unless(expected: Code, code: i16) -> i16 {
    if code == expected.code() { 0 } else { code }
}

macro_rules! api {
    ($name:literal, $request:ty, $versions:expr, |$response:pat_param| $status:expr $(, $extra:item)*) => {
        impl Api for $request {
            const NAME: &'static str = $name;
            const USABLE: RangeInclusive<i16> = $versions;

            fn check($response: &Self::Response) -> Result<(), Error> {
                let (code, detail): Status = $status;
                Error::check($name, code, || detail.map(StrBytes::to_string))
            }

            $($extra)*
        }
    };
}

api!("ApiVersions", ApiVersionsRequest, 3..=3, |r| (r.error_code, None));
api!("SaslHandshake", SaslHandshakeRequest, 1..=1, |r| (r.error_code, None));
api!("SaslAuthenticate", SaslAuthenticateRequest, 1..=2, |r| {
    (r.error_code, r.error_message.as_ref())
});
api!("Metadata", MetadataRequest, 10..=12, |_| (0, None));
api!("FindCoordinator", FindCoordinatorRequest, 1..=3, |r| (r.error_code, None));
api!("ListOffsets", ListOffsetsRequest, 4..=7, |r| first(r.topics.iter().flat_map(|topic| {
    topic.partitions.iter().map(|partition| (partition.error_code, Some(&topic.name.0)))
})));
api!("OffsetForLeaderEpoch", OffsetForLeaderEpochRequest, 3..=4, |_| (0, None));
api!(
    "Produce",
    ProduceRequest,
    7..=12,
    |_| (0, None),
    const TRANSACTIONS_V2_FROM: Option<i16> = Some(12);
);
api!(
    "Fetch",
    FetchRequest,
    10..=12,
    |r| (r.error_code, None),
    fn patience(&self) -> Duration {
        duration(self.max_wait_ms)
    }
);

api!("InitProducerId", InitProducerIdRequest, 3..=5, |r| (r.error_code, None));
api!("AddPartitionsToTxn", AddPartitionsToTxnRequest, 1..=3, |r| {
    first(r.results_by_topic_v3_and_below.iter().flat_map(|topic| {
        let partitions = topic.results_by_partition.iter();
        partitions.map(|partition| (partition.partition_error_code, Some(&topic.name.0)))
    }))
});
api!("AddOffsetsToTxn", AddOffsetsToTxnRequest, 1..=4, |r| (r.error_code, None));
api!(
    "TxnOffsetCommit",
    TxnOffsetCommitRequest,
    3..=5,
    |r| first(r.topics.iter().flat_map(|t| &t.partitions).map(|p| (p.error_code, None))),
    const TRANSACTIONS_V2_FROM: Option<i16> = Some(5);
);
api!(
    "EndTxn",
    EndTxnRequest,
    2..=5,
    |r| (r.error_code, None),
    const TRANSACTIONS_V2_FROM: Option<i16> = Some(5);
);

api!(
    "JoinGroup",
    JoinGroupRequest,
    5..=9,
    |r| (unless(Code::MemberIdRequired, r.error_code), None),
    fn patience(&self) -> Duration {
        duration(self.rebalance_timeout_ms)
    }
);
api!("SyncGroup", SyncGroupRequest, 3..=5, |r| (r.error_code, None));
api!("Heartbeat", HeartbeatRequest, 3..=4, |r| (r.error_code, None));
api!("LeaveGroup", LeaveGroupRequest, 3..=5, |r| (r.error_code, None));
api!("ConsumerGroupHeartbeat", ConsumerGroupHeartbeatRequest, 1..=1, |r| {
    (r.error_code, r.error_message.as_ref())
});
api!("OffsetCommit", OffsetCommitRequest, 7..=9, |r| {
    first(r.topics.iter().flat_map(|t| &t.partitions).map(|p| (p.error_code, None)))
});
api!("OffsetFetch", OffsetFetchRequest, 8..=9, |r| first(r.groups.iter().flat_map(|group| {
    let partitions = group.topics.iter().flat_map(|topic| &topic.partitions);
    let codes = [group.error_code].into_iter().chain(partitions.map(|p| p.error_code));
    codes.map(|code| (code, None))
})));

api!("CreateTopics", CreateTopicsRequest, 4..=7, |r| {
    first(r.topics.iter().map(|topic| (topic.error_code, topic.error_message.as_ref())))
});
api!("DeleteTopics", DeleteTopicsRequest, 1..=5, |r| {
    first(r.responses.iter().map(|topic| (topic.error_code, topic.error_message.as_ref())))
});
api!("ListGroups", ListGroupsRequest, 0..=5, |r| (r.error_code, None));
api!("DescribeGroups", DescribeGroupsRequest, 4..=5, |r| {
    first(r.groups.iter().map(|group| (group.error_code, None)))
});
api!("ConsumerGroupDescribe", ConsumerGroupDescribeRequest, 0..=1, |r| {
    first(r.groups.iter().map(|group| (group.error_code, group.error_message.as_ref())))
});
api!("ListTransactions", ListTransactionsRequest, 0..=1, |r| (r.error_code, None));
api!("DescribeTransactions", DescribeTransactionsRequest, 0..=0, |r| {
    first(r.transaction_states.iter().map(|transaction| (transaction.error_code, None)))
});
