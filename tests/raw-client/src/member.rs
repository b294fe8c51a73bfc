//! The requests of a member of a classic consumer group.

use bytes::Bytes;
use ktrial_wire::StrBytes;
use ktrial_wire::messages::join_group_request::JoinGroupRequestProtocol;
use ktrial_wire::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use ktrial_wire::messages::{
    GroupId, HeartbeatRequest, JoinGroupRequest, OffsetCommitRequest, SyncGroupRequest,
};

use crate::{Partition, text};

/// Version 0 of the consumer protocol's subscription: the topic `orders`, and no user data.
const SUBSCRIPTION_TO_ORDERS: &[u8] = b"\0\0\0\0\0\x01\0\x06orders\xff\xff\xff\xff";

/// Who a consumer says that it is. The fields are public, so that it can be made to lie.
#[derive(Clone, Debug)]
pub struct GroupMember {
    /// The group's id.
    pub group: GroupId,
    /// The member id, which is empty until the coordinator has given one.
    pub id: StrBytes,
    /// The generation, or the member epoch under KIP-848. It is -1 outside the group.
    pub generation: i32,
}

impl GroupMember {
    /// A consumer that has not joined `group`.
    pub fn new(group: &str) -> Self {
        Self { group: text(group), id: StrBytes::default(), generation: -1 }
    }

    /// A JoinGroup that subscribes to `orders`, with the range assignor.
    pub fn join_request(&self, session_ms: i32, rebalance_ms: i32) -> JoinGroupRequest {
        let range = JoinGroupRequestProtocol::default()
            .with_name(text("range"))
            .with_metadata(Bytes::from_static(SUBSCRIPTION_TO_ORDERS));
        JoinGroupRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_session_timeout_ms(session_ms)
            .with_rebalance_timeout_ms(rebalance_ms)
            .with_protocol_type(text("consumer"))
            .with_protocols(vec![range])
    }

    /// A SyncGroup that assigns nothing.
    pub fn sync_request(&self) -> SyncGroupRequest {
        SyncGroupRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_generation_id(self.generation)
    }

    /// A Heartbeat.
    pub fn heartbeat_request(&self) -> HeartbeatRequest {
        HeartbeatRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_generation_id(self.generation)
    }

    /// An OffsetCommit for one partition.
    pub fn commit_request(&self, partition: &Partition, offset: i64) -> OffsetCommitRequest {
        let committed = OffsetCommitRequestPartition::default()
            .with_partition_index(partition.index)
            .with_committed_offset(offset);
        let topic = OffsetCommitRequestTopic::default()
            .with_name(partition.topic.clone())
            .with_partitions(vec![committed]);
        OffsetCommitRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_generation_id_or_member_epoch(self.generation)
            .with_topics(vec![topic])
    }
}
