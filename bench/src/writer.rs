//! Writing over a [`Session`], in transactions or without.

use anyhow::{Result, ensure};
use bytes::Bytes;
use ktrial_raw_client::{
    Partition, Producer, Protocol, added, checked, find_coordinator_request, produced,
};
use ktrial_wire::messages::EndTxnRequest;
use ktrial_wire::{BatchBuilder, Outcome};

use crate::session::Session;

const RECORD: [u8; 100] = [b'x'; 100];

/// A transactional producer of one-record transactions to a topic's first partition.
pub(crate) struct Writer {
    pub(crate) session: Session,
    protocol: Protocol,
    partition: Partition,
    producer: Producer,
}

fn now_ms() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
}

/// A batch of `records` values of `value_bytes` each.
pub(crate) fn plain_batch(records: usize, value_bytes: usize) -> Bytes {
    let (mut batch, value, now) = (BatchBuilder::new(), vec![b'x'; value_bytes], now_ms());
    (0..records).for_each(|_| _ = batch.push(now, None, Some(&value), &[]));
    batch.finish(|_| {}).to_bytes()
}

impl Session {
    pub(crate) async fn write(&mut self, topic: &str, batch: &Bytes, times: usize) -> Result<()> {
        let request = Partition::new(topic, 0).produce_request(batch.clone());
        for _ in 0..times {
            self.call(&request, 7, produced).await?;
        }
        Ok(())
    }

    pub(crate) async fn initialise(&mut self, id: &str) -> Result<Producer> {
        let mut producer = Producer::new(Some(id));
        let granted = self.call(&producer.init_request(), 4, |it| checked(it.error_code)).await?;
        producer.adopt(granted.producer_id.0, granted.producer_epoch);
        Ok(producer)
    }
}

impl Writer {
    pub(crate) async fn start(
        mut session: Session,
        (topic, id): (&str, &str),
        protocol: Protocol,
    ) -> Result<Self> {
        ensure!(protocol == Protocol::V1 || session.serves::<EndTxnRequest>(5), "lacks version 2");
        session.call(&find_coordinator_request(id), 2, |it| checked(it.error_code)).await?;
        let producer = session.initialise(id).await?;
        Ok(Self { session, protocol, partition: Partition::new(topic, 0), producer })
    }

    pub(crate) async fn transact(&mut self, outcome: Outcome) -> Result<()> {
        let Self { session, protocol, partition, producer } = self;
        // The first protocol goes by old versions, which every peer serves.
        let (produce_version, end_version) = match protocol {
            Protocol::V1 => (7, 1),
            Protocol::V2 => (protocol.produce_version(), protocol.end_txn_version()),
        };
        if *protocol == Protocol::V1 {
            let request =
                producer.add_partitions_request(partition.topic.clone(), &[partition.index]);
            session.call(&request, 1, added).await?;
        }

        let (mut batch, sequence) = (BatchBuilder::new(), producer.sequence(partition));
        batch.push(now_ms(), None, Some(&RECORD), &[]);
        let batch = batch.finish(|header| producer.stamp(header, sequence));
        let request = producer.produce_request(partition, &batch);
        session.call(&request, produce_version, produced).await?;

        let request = producer.end_request(outcome);
        let next = session.call(&request, end_version, |it| checked(it.error_code)).await?;
        match protocol {
            Protocol::V1 => producer.acknowledge(partition, sequence, 1),
            Protocol::V2 => producer.adopt(next.producer_id.0, next.producer_epoch),
        }
        Ok(())
    }

    pub(crate) async fn repeat(&mut self, outcome: Outcome, times: usize) -> Result<()> {
        for _ in 0..times {
            self.transact(outcome).await?;
        }
        Ok(())
    }
}
