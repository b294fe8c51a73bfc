//! A member of a consumer group, and its offsets in transactions.

use ktrial::Cluster;
use ktrial_raw_client::{GroupMember, Partition};
use ktrial_wire::ErrorCode;
use ktrial_wire::messages::offset_fetch_request::OffsetFetchRequestTopic;
use ktrial_wire::messages::{
    AddOffsetsToTxnRequest, JoinGroupRequest, OffsetCommitRequest, OffsetFetchRequest,
};

use super::{Connection, Protocol, Writer, checked, text};

pub(crate) const GROUP: &str = "billing";
pub(crate) const SESSION_TIMEOUT_MS: i32 = 45_000;

/// The only member of a classic group, whose offsets are for `orders-0`.
pub(crate) struct Member {
    pub(crate) connection: Connection,
    identity: GroupMember,
}

pub(crate) fn join_request() -> JoinGroupRequest {
    GroupMember::new(GROUP).join_request(SESSION_TIMEOUT_MS, 300_000)
}

/// An OffsetFetch for `orders-0`, of version 7 or lower.
pub(crate) fn offset_request(group: &str) -> OffsetFetchRequest {
    let topic = OffsetFetchRequestTopic::default()
        .with_name(text("orders"))
        .with_partition_indexes(vec![0]);
    OffsetFetchRequest::default().with_group_id(text(group)).with_topics(Some(vec![topic]))
}

impl Member {
    /// A consumer that assigns its own partitions, and so joins nothing.
    pub(crate) fn outsider(cluster: &Cluster) -> Self {
        Self { connection: Connection::open(cluster), identity: GroupMember::new(GROUP) }
    }

    pub(crate) fn join(cluster: &Cluster) -> Self {
        let mut connection = Connection::open(cluster).named("member");
        let joined = connection.call(&join_request(), 3);
        checked(joined.error_code).unwrap();
        let identity = GroupMember {
            group: text(GROUP),
            id: joined.member_id,
            generation: joined.generation_id,
        };
        checked(connection.call(&identity.sync_request(), 3).error_code).unwrap();
        Self { connection, identity }
    }

    pub(crate) fn heartbeat(&mut self) -> Result<(), ErrorCode> {
        checked(self.connection.call(&self.identity.heartbeat_request(), 3).error_code)
    }

    pub(crate) fn commit_request(&self, offset: i64) -> OffsetCommitRequest {
        self.identity.commit_request(&Partition::new("orders", 0), offset)
    }

    pub(crate) fn commit(&mut self, offset: i64) -> Result<(), ErrorCode> {
        let response = self.connection.call(&self.commit_request(offset), 8);
        checked(response.topics[0].partitions[0].error_code)
    }

    /// The committed offset, asked for with `require_stable`.
    pub(crate) fn stable_offset(&mut self) -> Result<i64, ErrorCode> {
        let response = self.connection.call(&offset_request(GROUP).with_require_stable(true), 7);
        checked(response.error_code)?;
        let result = &response.topics[0].partitions[0];
        checked(result.error_code).map(|()| result.committed_offset)
    }
}

impl Writer {
    pub(crate) fn add_offsets_request(&self) -> AddOffsetsToTxnRequest {
        self.producer.add_offsets_request(GROUP)
    }

    /// Sends TxnOffsetCommit, after AddOffsetsToTxn if the protocol needs it.
    pub(crate) fn send_offset(&mut self, member: &Member, offset: i64) -> Result<(), ErrorCode> {
        if self.protocol == Protocol::V1 {
            checked(self.connection.call(&self.add_offsets_request(), 3).error_code)?;
        }
        let request =
            self.offset_commit_request(&member.identity, &Partition::new("orders", 0), offset);
        let response = self.connection.call(&request, self.protocol.end_txn_version());
        checked(response.topics[0].partitions[0].error_code)
    }
}
