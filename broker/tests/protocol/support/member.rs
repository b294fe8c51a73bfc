//! Building the requests of group members.

use bytes::Bytes;
use ktrial::Cluster;
use ktrial_wire::ErrorCode;
use ktrial_wire::messages::join_group_request::JoinGroupRequestProtocol;
use ktrial_wire::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use ktrial_wire::messages::offset_fetch_request::OffsetFetchRequestTopic;
use ktrial_wire::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use ktrial_wire::messages::{
    AddOffsetsToTxnRequest, HeartbeatRequest, JoinGroupRequest, OffsetCommitRequest,
    OffsetFetchRequest, SyncGroupRequest, TxnOffsetCommitRequest,
};

use super::{Connection, Protocol, Writer, checked, text};

pub(crate) const GROUP: &str = "billing";
pub(crate) const SESSION_TIMEOUT_MS: i32 = 45_000;

/// The only member of a classic group, whose offsets are for `orders-0`.
pub(crate) struct Member {
    pub(crate) connection: Connection,
    id: String,
    generation: i32,
}

pub(crate) fn join_request() -> JoinGroupRequest {
    let subscription = Bytes::from_static(b"\0\0\0\0\0\x01\0\x06orders\xff\xff\xff\xff");
    let range =
        JoinGroupRequestProtocol::default().with_name(text("range")).with_metadata(subscription);
    JoinGroupRequest::default()
        .with_group_id(text(GROUP))
        .with_session_timeout_ms(SESSION_TIMEOUT_MS)
        .with_rebalance_timeout_ms(300_000)
        .with_protocol_type(text("consumer"))
        .with_protocols(vec![range])
}

impl Member {
    /// A consumer that assigns its own partitions, and so joins nothing.
    pub(crate) fn outsider(cluster: &Cluster) -> Self {
        Self { connection: Connection::open(cluster), id: String::new(), generation: -1 }
    }

    pub(crate) fn join(cluster: &Cluster) -> Self {
        let mut connection = Connection::open(cluster).named("member");
        let joined = connection.call(&join_request(), 3);
        checked(joined.error_code).unwrap();
        let sync = SyncGroupRequest::default()
            .with_group_id(text(GROUP))
            .with_member_id(joined.member_id.clone())
            .with_generation_id(joined.generation_id);
        checked(connection.call(&sync, 3).error_code).unwrap();
        Self { connection, id: joined.member_id.to_string(), generation: joined.generation_id }
    }

    pub(crate) fn heartbeat(&mut self) -> Result<(), ErrorCode> {
        let request = HeartbeatRequest::default()
            .with_group_id(text(GROUP))
            .with_member_id(text(&self.id))
            .with_generation_id(self.generation);
        checked(self.connection.call(&request, 3).error_code)
    }

    pub(crate) fn commit_request(&self, offset: i64) -> OffsetCommitRequest {
        let partition = OffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic = OffsetCommitRequestTopic::default()
            .with_name(text("orders"))
            .with_partitions(vec![partition]);
        OffsetCommitRequest::default()
            .with_group_id(text(GROUP))
            .with_member_id(text(&self.id))
            .with_generation_id_or_member_epoch(self.generation)
            .with_topics(vec![topic])
    }

    pub(crate) fn commit(&mut self, offset: i64) -> Result<(), ErrorCode> {
        let response = self.connection.call(&self.commit_request(offset), 8);
        checked(response.topics[0].partitions[0].error_code)
    }

    /// The committed offset, asked for with `require_stable`.
    pub(crate) fn stable_offset(&mut self) -> Result<i64, ErrorCode> {
        let topic = OffsetFetchRequestTopic::default()
            .with_name(text("orders"))
            .with_partition_indexes(vec![0]);
        let request = OffsetFetchRequest::default()
            .with_group_id(text(GROUP))
            .with_require_stable(true)
            .with_topics(Some(vec![topic]));
        let response = self.connection.call(&request, 7);
        checked(response.error_code)?;
        let result = &response.topics[0].partitions[0];
        checked(result.error_code).map(|()| result.committed_offset)
    }
}

impl Writer {
    pub(crate) fn add_offsets_request(&self) -> AddOffsetsToTxnRequest {
        AddOffsetsToTxnRequest::default()
            .with_transactional_id(text(&self.transactional_id))
            .with_producer_id(self.id.into())
            .with_producer_epoch(self.epoch)
            .with_group_id(text(GROUP))
    }

    /// Sends TxnOffsetCommit, after AddOffsetsToTxn if the protocol needs it.
    pub(crate) fn send_offset(&mut self, member: &Member, offset: i64) -> Result<(), ErrorCode> {
        if self.protocol == Protocol::V1 {
            checked(self.connection.call(&self.add_offsets_request(), 3).error_code)?;
        }
        let partition = TxnOffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic = TxnOffsetCommitRequestTopic::default()
            .with_name(text("orders"))
            .with_partitions(vec![partition]);
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(text(&self.transactional_id))
            .with_producer_id(self.id.into())
            .with_producer_epoch(self.epoch)
            .with_group_id(text(GROUP))
            .with_member_id(text(&member.id))
            .with_generation_id(member.generation)
            .with_topics(vec![topic]);
        let response = self.connection.call(&request, self.protocol.end_txn_version());
        checked(response.topics[0].partitions[0].error_code)
    }
}
