//! A producer that sends what it is told to, in either transaction protocol.

use arbitrary::Arbitrary;
use ktrial::Cluster;
use ktrial_wire::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use ktrial_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};
use ktrial_wire::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use ktrial_wire::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, EndTxnRequest, InitProducerIdRequest,
    ProduceRequest, TxnOffsetCommitRequest,
};
use ktrial_wire::{Attributes, Batch, BatchBuilder};

use super::{Member, PARTITIONS, Slip, call, pick};
use crate::link::text;
use crate::stage::{GROUP, ORDERS};

#[derive(Arbitrary, Debug)]
pub(super) enum WriterStep {
    Initialise { claims_epoch: bool },
    AddPartition(u8),
    Produce { partition: u8, v2: bool, key: u8, tombstone: bool, epoch: Slip, sequence: Slip },
    SendOffset { member: u8, v2: bool, offset: u8 },
    End { commit: bool, v2: bool, epoch: Slip },
}

impl WriterStep {
    pub(super) const USUAL: [Self; 5] = [
        Self::Initialise { claims_epoch: false },
        Self::Initialise { claims_epoch: false },
        Self::Produce {
            partition: 0,
            v2: true,
            key: 0,
            tombstone: false,
            epoch: Slip::NONE,
            sequence: Slip::NONE,
        },
        Self::SendOffset { member: 0, v2: true, offset: 1 },
        Self::End { commit: true, v2: true, epoch: Slip::NONE },
    ];
}

pub(super) struct Writer {
    transactional_id: Option<&'static str>,
    id: i64,
    epoch: i16,
    sequences: [i32; PARTITIONS.len()],
}

pub(crate) fn produce_request(topic: &str, partition: i32, batch: &Batch) -> ProduceRequest {
    let data =
        PartitionProduceData::default().with_index(partition).with_records(Some(batch.to_bytes()));
    let topic = TopicProduceData::default().with_name(text(topic)).with_partition_data(vec![data]);
    ProduceRequest::default().with_acks(-1).with_topic_data(vec![topic])
}

impl Writer {
    pub(super) fn new(transactional_id: Option<&'static str>) -> Self {
        Self { transactional_id, id: -1, epoch: -1, sequences: Default::default() }
    }

    pub(super) async fn play(
        &mut self,
        cluster: &Cluster,
        step: WriterStep,
        members: &[Member],
    ) -> Option<()> {
        let name = self.transactional_id.unwrap_or_default();
        let slipped = |slip: Slip| slip.apply(self.epoch.into(), i16::MAX.into()) as i16;
        match step {
            WriterStep::Initialise { claims_epoch } => {
                let (id, epoch) = if claims_epoch { (self.id, self.epoch) } else { (-1, -1) };
                let request = InitProducerIdRequest::default()
                    .with_transactional_id(self.transactional_id.map(text))
                    .with_transaction_timeout_ms(60_000)
                    .with_producer_id(id.into())
                    .with_producer_epoch(epoch);
                let granted = call(cluster, &request, 5).await?;
                self.adopt(granted.producer_id.0, granted.producer_epoch);
            }
            WriterStep::AddPartition(partition) => {
                let (topic, index) = pick(&PARTITIONS, partition);
                let topic = AddPartitionsToTxnTopic::default()
                    .with_name(text(topic))
                    .with_partitions(vec![index]);
                let request = AddPartitionsToTxnRequest::default()
                    .with_v3_and_below_transactional_id(text(name))
                    .with_v3_and_below_producer_id(self.id.into())
                    .with_v3_and_below_producer_epoch(self.epoch)
                    .with_v3_and_below_topics(vec![topic]);
                call(cluster, &request, 3).await?;
            }
            WriterStep::Produce { partition, v2, key, tombstone, epoch, sequence } => {
                let slot = usize::from(partition) % PARTITIONS.len();
                let sequence = sequence.apply(self.sequences[slot].into(), i32::MAX.into()) as i32;
                let mut records = BatchBuilder::new();
                records.push(-1, Some(&[key % 4]), (!tombstone).then_some(&[key]), &[]);
                records.push(-1, Some(&[key / 64]), Some(&[key]), &[]);
                let batch = records.finish(|header| {
                    header.attributes.set(Attributes::TRANSACTIONAL, !name.is_empty());
                    (header.producer_id, header.producer_epoch) = (self.id, slipped(epoch));
                    header.base_sequence = sequence;
                });
                let (topic, index) = PARTITIONS[slot];
                let request = produce_request(topic, index, &batch)
                    .with_transactional_id(self.transactional_id.map(text));
                let response = call(cluster, &request, 11 + i16::from(v2)).await?;
                if response.responses[0].partition_responses[0].error_code == 0 {
                    self.sequences[slot] = ktrial_wire::next_sequence(sequence, 2);
                }
            }
            WriterStep::SendOffset { member, v2, offset } => {
                if !v2 {
                    let request = AddOffsetsToTxnRequest::default()
                        .with_transactional_id(text(name))
                        .with_producer_id(self.id.into())
                        .with_producer_epoch(self.epoch)
                        .with_group_id(text(GROUP));
                    call(cluster, &request, 3).await?;
                }
                let member = &members[usize::from(member) % members.len()];
                let partition =
                    TxnOffsetCommitRequestPartition::default().with_committed_offset(offset.into());
                let topic = TxnOffsetCommitRequestTopic::default()
                    .with_name(text(ORDERS))
                    .with_partitions(vec![partition]);
                let request = TxnOffsetCommitRequest::default()
                    .with_transactional_id(text(name))
                    .with_producer_id(self.id.into())
                    .with_producer_epoch(self.epoch)
                    .with_group_id(text(GROUP))
                    .with_member_id(text(&member.id))
                    .with_generation_id(member.generation.unwrap_or(-1))
                    .with_topics(vec![topic]);
                call(cluster, &request, 4 + i16::from(v2)).await?;
            }
            WriterStep::End { commit, v2, epoch } => {
                let request = EndTxnRequest::default()
                    .with_transactional_id(text(name))
                    .with_producer_id(self.id.into())
                    .with_producer_epoch(slipped(epoch))
                    .with_committed(commit);
                let next = call(cluster, &request, 4 + i16::from(v2)).await?;
                self.adopt(next.producer_id.0, next.producer_epoch);
            }
        }
        Some(())
    }

    fn adopt(&mut self, id: i64, epoch: i16) {
        if id >= 0 {
            *self = Self { id, epoch, ..Self::new(self.transactional_id) };
        }
    }
}
