//! The requests of an idempotent or transactional producer.

use ktrial_wire::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use ktrial_wire::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use ktrial_wire::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, EndTxnRequest,
    FindCoordinatorRequest, InitProducerIdRequest, ProduceRequest, TopicName, TransactionalId,
    TxnOffsetCommitRequest,
};
use ktrial_wire::{Attributes, Batch, BatchHeader, ErrorCode, Outcome, next_sequence};

use crate::{GroupMember, Partition, checked, text};

/// The timeout that every [`Producer`] asks for.
pub const TRANSACTION_TIMEOUT_MS: i32 = 60_000;

/// The two transaction protocols. A client chooses one by the versions of its requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// The client adds each partition and group to the transaction before it uses them.
    V1,
    /// The broker adds them, and each transaction has an epoch of its own (KIP-890).
    V2,
}

impl Protocol {
    /// The newest version of Produce in this protocol.
    pub fn produce_version(self) -> i16 {
        if self == Self::V1 { 11 } else { 12 }
    }

    /// The newest version of EndTxn in this protocol, which is also that of TxnOffsetCommit.
    pub fn end_txn_version(self) -> i16 {
        if self == Self::V1 { 4 } else { 5 }
    }
}

/// What a producer remembers between requests. Who it is can be changed, so that it can lie.
#[derive(Clone, Debug)]
pub struct Producer {
    /// `None` for a producer that is only idempotent.
    pub transactional_id: Option<TransactionalId>,
    /// The producer id, or -1 before it has one.
    pub id: i64,
    /// The producer epoch, or -1 before it has one.
    pub epoch: i16,
    /// The next sequence number in each partition that this epoch has written to.
    sequences: Vec<(Partition, i32)>,
}

impl Producer {
    /// A producer that has no id yet.
    pub fn new(transactional_id: Option<&str>) -> Self {
        let transactional_id = transactional_id.map(text);
        Self { transactional_id, id: -1, epoch: -1, sequences: Vec::new() }
    }

    /// Takes the id and epoch that a response gave. Sequence numbers start again with them.
    pub fn adopt(&mut self, id: i64, epoch: i16) {
        (self.id, self.epoch) = (id, epoch);
        self.sequences.clear();
    }

    /// The sequence number that the next batch for `partition` should have.
    pub fn sequence(&self, partition: &Partition) -> i32 {
        let known = self.sequences.iter().find(|(known, _)| known == partition);
        known.map_or(0, |&(_, next)| next)
    }

    /// Notes that the broker has taken `records` records, numbered from `sequence`.
    pub fn acknowledge(&mut self, partition: &Partition, sequence: i32, records: i32) {
        let next = next_sequence(sequence, records);
        match self.sequences.iter_mut().find(|(known, _)| known == partition) {
            Some((_, known)) => *known = next,
            None => self.sequences.push((partition.clone(), next)),
        }
    }

    /// Marks a batch as this producer's, with its records numbered from `sequence`.
    pub fn stamp(&self, header: &mut BatchHeader, sequence: i32) {
        header.attributes.set(Attributes::TRANSACTIONAL, self.transactional_id.is_some());
        (header.producer_id, header.producer_epoch) = (self.id, self.epoch);
        header.base_sequence = sequence;
    }

    /// An InitProducerId that claims the id and epoch that the producer has, if it has any.
    pub fn init_request(&self) -> InitProducerIdRequest {
        InitProducerIdRequest::default()
            .with_transactional_id(self.transactional_id.clone())
            .with_transaction_timeout_ms(TRANSACTION_TIMEOUT_MS)
            .with_producer_id(self.id.into())
            .with_producer_epoch(self.epoch)
    }

    /// An AddPartitionsToTxn of version 3 or lower, as clients send.
    pub fn add_partitions_request(
        &self,
        topic: TopicName,
        partitions: &[i32],
    ) -> AddPartitionsToTxnRequest {
        let topic = AddPartitionsToTxnTopic::default()
            .with_name(topic)
            .with_partitions(partitions.to_vec());
        AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.transactional_id_or_empty())
            .with_v3_and_below_producer_id(self.id.into())
            .with_v3_and_below_producer_epoch(self.epoch)
            .with_v3_and_below_topics(vec![topic])
    }

    /// A Produce of a batch that has been through [`stamp`](Self::stamp).
    pub fn produce_request(&self, partition: &Partition, batch: &Batch) -> ProduceRequest {
        let request = partition.produce_request(batch.to_bytes());
        request.with_transactional_id(self.transactional_id.clone())
    }

    /// An AddOffsetsToTxn.
    pub fn add_offsets_request(&self, group: &str) -> AddOffsetsToTxnRequest {
        AddOffsetsToTxnRequest::default()
            .with_transactional_id(self.transactional_id_or_empty())
            .with_producer_id(self.id.into())
            .with_producer_epoch(self.epoch)
            .with_group_id(text(group))
    }

    /// A TxnOffsetCommit of `member`'s offset in one partition.
    pub fn offset_commit_request(
        &self,
        member: &GroupMember,
        partition: &Partition,
        offset: i64,
    ) -> TxnOffsetCommitRequest {
        let committed = TxnOffsetCommitRequestPartition::default()
            .with_partition_index(partition.index)
            .with_committed_offset(offset);
        let topic = TxnOffsetCommitRequestTopic::default()
            .with_name(partition.topic.clone())
            .with_partitions(vec![committed]);
        TxnOffsetCommitRequest::default()
            .with_transactional_id(self.transactional_id_or_empty())
            .with_producer_id(self.id.into())
            .with_producer_epoch(self.epoch)
            .with_group_id(member.group.clone())
            .with_member_id(member.id.clone())
            .with_generation_id(member.generation)
            .with_topics(vec![topic])
    }

    /// An EndTxn.
    pub fn end_request(&self, outcome: Outcome) -> EndTxnRequest {
        EndTxnRequest::default()
            .with_transactional_id(self.transactional_id_or_empty())
            .with_producer_id(self.id.into())
            .with_producer_epoch(self.epoch)
            .with_committed(outcome == Outcome::Commit)
    }

    fn transactional_id_or_empty(&self) -> TransactionalId {
        self.transactional_id.clone().unwrap_or_default()
    }
}

/// A FindCoordinator of version 3 or lower, for a transactional id.
pub fn find_coordinator_request(transactional_id: &str) -> FindCoordinatorRequest {
    const TRANSACTION: i8 = 1;
    FindCoordinatorRequest::default().with_key(text(transactional_id)).with_key_type(TRANSACTION)
}

/// The result for the first partition in the response to an AddPartitionsToTxn.
pub fn added(response: &AddPartitionsToTxnResponse) -> Result<(), ErrorCode> {
    checked(response.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code)
}
