//! A producer that sends what it is told to, in either transaction protocol.

use arbitrary::Arbitrary;
use ktrial::Cluster;
use ktrial_raw_client::{Partition, Producer, Protocol, produced, text};
use ktrial_wire::{BatchBuilder, Outcome};

use super::{Member, PARTITIONS, Slip, call, pick};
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

    pub(super) async fn play(
        self,
        cluster: &Cluster,
        producer: &mut Producer,
        members: &[Member],
    ) -> Option<()> {
        let slipped = |slip: Slip| slip.apply(producer.epoch.into(), i16::MAX.into()) as i16;
        let protocol = |v2| if v2 { Protocol::V2 } else { Protocol::V1 };
        match self {
            Self::Initialise { claims_epoch } => {
                let mut request = producer.init_request();
                if !claims_epoch {
                    request = request.with_producer_id((-1).into()).with_producer_epoch(-1);
                }
                let granted = call(cluster, &request, 5).await?;
                adopt_if_given(producer, granted.producer_id.0, granted.producer_epoch);
            }
            Self::AddPartition(partition) => {
                let (topic, index) = pick(&PARTITIONS, partition);
                call(cluster, &producer.add_partitions_request(text(topic), &[index]), 3).await?;
            }
            Self::Produce { partition, v2, key, tombstone, epoch, sequence } => {
                let (topic, index) = pick(&PARTITIONS, partition);
                let partition = Partition::new(topic, index);
                let right = producer.sequence(&partition);
                let sequence = sequence.apply(right.into(), i32::MAX.into()) as i32;
                let mut records = BatchBuilder::new();
                records.push(-1, Some(&[key % 4]), (!tombstone).then_some(&[key]), &[]);
                records.push(-1, Some(&[key / 64]), Some(&[key]), &[]);
                let batch = records.finish(|header| {
                    producer.stamp(header, sequence);
                    header.producer_epoch = slipped(epoch);
                });
                let request = producer.produce_request(&partition, &batch);
                produced(&call(cluster, &request, protocol(v2).produce_version()).await?).ok()?;
                producer.acknowledge(&partition, sequence, 2);
            }
            Self::SendOffset { member, v2, offset } => {
                if !v2 {
                    call(cluster, &producer.add_offsets_request(GROUP), 3).await?;
                }
                let member = &members[usize::from(member) % members.len()].identity;
                let partition = Partition::new(ORDERS, 0);
                let request = producer.offset_commit_request(member, &partition, offset.into());
                call(cluster, &request, protocol(v2).end_txn_version()).await?;
            }
            Self::End { commit, v2, epoch } => {
                let outcome = if commit { Outcome::Commit } else { Outcome::Abort };
                let request = producer.end_request(outcome).with_producer_epoch(slipped(epoch));
                let next = call(cluster, &request, protocol(v2).end_txn_version()).await?;
                adopt_if_given(producer, next.producer_id.0, next.producer_epoch);
            }
        }
        Some(())
    }
}

/// A refusal has no producer id, and neither has the response to EndTxn in the first protocol.
fn adopt_if_given(producer: &mut Producer, id: i64, epoch: i16) {
    if id >= 0 {
        producer.adopt(id, epoch);
    }
}
