//! The requests that open, extend and end a transaction.

use std::sync::Arc;

use ktrial_wire::ErrorCode as Code;
use ktrial_wire::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use ktrial_wire::messages::{
    AddOffsetsToTxnRequest, EndTxnRequest, EndTxnResponse, InitProducerIdRequest,
    TxnOffsetCommitRequest,
};

use super::TransactionVersion;
use crate::net::{Channel, Cluster, Coordinator, text};
use crate::partition::by_topic;
use crate::producer::Identity;
use crate::{Error, GroupMetadata, Offsets, TransactionError};

/// A producer's hold on a transactional id.
#[derive(Clone, Debug)]
pub(super) struct Claim {
    pub(super) transactional_id: Arc<str>,
    pub(super) identity: Identity,
    pub(super) version: TransactionVersion,
}

/// Whether an error means that nothing this producer sends will be accepted again.
pub(super) fn is_fatal(error: &Error) -> bool {
    matches!(error, Error::Unsupported(_))
        || error.is_any(&[
            Code::ProducerFenced,
            Code::InvalidProducerIdMapping,
            Code::TransactionalIdAuthorizationFailed,
            Code::ClusterAuthorizationFailed,
        ])
}

impl Claim {
    /// A claim that has yet to be granted.
    pub(super) fn new(transactional_id: Arc<str>, version: TransactionVersion) -> Self {
        Self { transactional_id, identity: Identity { id: -1, epoch: -1 }, version }
    }

    fn coordinator(&self) -> Coordinator {
        Coordinator::Transaction(self.transactional_id.clone())
    }

    /// Gets a new epoch. A claim that was granted before is renewed only if nobody has taken it since.
    pub(super) async fn renew(&mut self, cluster: &Cluster, timeout_ms: i32) -> Result<(), Error> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(text(&self.transactional_id)))
            .with_transaction_timeout_ms(timeout_ms)
            .with_producer_id(self.identity.id.into())
            .with_producer_epoch(self.identity.epoch);
        let granted = cluster.coordinate(&self.coordinator(), request).await?;
        self.identity = Identity { id: granted.producer_id.0, epoch: granted.producer_epoch };
        Ok(())
    }

    pub(super) async fn add_offsets(
        &self,
        cluster: &Cluster,
        offsets: &Offsets,
        member: &GroupMetadata,
    ) -> Result<(), Error> {
        if self.version == TransactionVersion::V1 {
            let request = AddOffsetsToTxnRequest::default()
                .with_transactional_id(text(&self.transactional_id))
                .with_producer_id(self.identity.id.into())
                .with_producer_epoch(self.identity.epoch)
                .with_group_id(text(&member.group));
            cluster.coordinate(&self.coordinator(), request).await?;
        }
        let partitions = offsets.iter().map(|(partition, &offset)| {
            let entry = TxnOffsetCommitRequestPartition::default().with_committed_offset(offset);
            (partition, entry.with_partition_index(partition.partition))
        });
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(text(&self.transactional_id))
            .with_producer_id(self.identity.id.into())
            .with_producer_epoch(self.identity.epoch)
            .with_group_id(text(&member.group))
            .with_generation_id(member.generation)
            .with_member_id(member.member_id.clone())
            .with_group_instance_id(member.instance_id.clone())
            .with_topics(by_topic(partitions, |name, partitions| {
                TxnOffsetCommitRequestTopic::default().with_name(name).with_partitions(partitions)
            }));
        cluster.coordinate(&member.coordinator(), request).await.map(drop)
    }

    /// `asked_before` says that an earlier call may have committed the transaction already.
    pub(super) async fn commit(
        &mut self,
        cluster: &Cluster,
        asked_before: bool,
    ) -> Result<(), TransactionError> {
        let (coordinator, request) = (self.coordinator(), self.end_request(true));
        let mut attempts = 0_u32;
        let answer = cluster.retry(|| {
            attempts += 1;
            cluster.ask_coordinator(&coordinator, Channel::Control, request.clone())
        });
        let error = match answer.await {
            Ok(ended) => {
                self.follow(&ended);
                return Ok(());
            }
            Err(error) => error,
        };
        let is_first_attempt = attempts == 1;
        Err(if error.is(Code::InvalidTxnState) {
            // The coordinator still knows this epoch, and would have recognised a repeated commit.
            TransactionError::Abort(error)
        } else if is_first_attempt && is_fatal(&error) {
            TransactionError::Fatal(error)
        } else if is_first_attempt && !asked_before && error.is(Code::TransactionAbortable) {
            TransactionError::Abort(error)
        } else {
            TransactionError::OutcomeUnknown(error)
        })
    }

    pub(super) async fn abort(&mut self, cluster: &Cluster) -> Result<(), Error> {
        let ended = cluster.coordinate(&self.coordinator(), self.end_request(false)).await?;
        self.follow(&ended);
        Ok(())
    }

    fn end_request(&self, committed: bool) -> EndTxnRequest {
        EndTxnRequest::default()
            .with_transactional_id(text(&self.transactional_id))
            .with_producer_id(self.identity.id.into())
            .with_producer_epoch(self.identity.epoch)
            .with_committed(committed)
    }

    fn follow(&mut self, ended: &EndTxnResponse) {
        if self.version == TransactionVersion::V2 {
            self.identity = Identity { id: ended.producer_id.0, epoch: ended.producer_epoch };
        }
    }
}
