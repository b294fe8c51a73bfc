//! Writing over a [`Session`], in transactions or without.

use anyhow::{Result, ensure};
use bytes::Bytes;
use ktrial_wire::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use ktrial_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};
use ktrial_wire::messages::{
    AddPartitionsToTxnRequest, EndTxnRequest, FindCoordinatorRequest, InitProducerIdRequest,
    ProduceRequest, TopicName, TransactionalId,
};
use ktrial_wire::{Attributes, BatchBuilder};

use crate::session::{Session, text};

const RECORD: [u8; 100] = [b'x'; 100];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Protocol {
    /// AddPartitionsToTxn, Produce and EndTxn.
    V1,
    /// Produce and EndTxn.
    V2,
}

/// A transactional producer of one-record transactions to a topic's first partition.
pub(crate) struct Writer {
    pub(crate) session: Session,
    protocol: Protocol,
    topic: TopicName,
    id: TransactionalId,
    producer: (i64, i16),
    sequence: i32,
}

fn produce_request(topic: TopicName, batch: Bytes) -> ProduceRequest {
    let data = PartitionProduceData::default().with_records(Some(batch));
    let topic = TopicProduceData::default().with_name(topic).with_partition_data(vec![data]);
    ProduceRequest::default().with_acks(-1).with_timeout_ms(30_000).with_topic_data(vec![topic])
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
        let request = produce_request(text(topic), batch.clone());
        for _ in 0..times {
            self.produce(&request, 7).await?;
        }
        Ok(())
    }

    pub(crate) async fn initialise(&mut self, id: &str) -> Result<(i64, i16)> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(text(id)))
            .with_transaction_timeout_ms(60_000);
        let granted = self.call(&request, 4, |response| response.error_code).await?;
        Ok((granted.producer_id.0, granted.producer_epoch))
    }

    async fn produce(&mut self, request: &ProduceRequest, version: i16) -> Result<()> {
        let response =
            self.call(request, version, |it| it.responses[0].partition_responses[0].error_code);
        response.await.map(drop)
    }
}

impl Writer {
    pub(crate) async fn start(
        mut session: Session,
        (topic, id): (&str, &str),
        protocol: Protocol,
    ) -> Result<Self> {
        ensure!(protocol == Protocol::V1 || session.serves::<EndTxnRequest>(5), "lacks version 2");
        let request = FindCoordinatorRequest::default().with_key(text(id)).with_key_type(1);
        session.call(&request, 2, |response| response.error_code).await?;
        let producer = session.initialise(id).await?;
        Ok(Self { session, protocol, topic: text(topic), id: text(id), producer, sequence: 0 })
    }

    pub(crate) async fn transact(&mut self, commit: bool) -> Result<()> {
        let (produce_version, end_version) = match self.protocol {
            Protocol::V1 => self.add_partition().await.map(|()| (7, 1))?,
            Protocol::V2 => (12, 5),
        };
        let mut batch = BatchBuilder::new();
        batch.push(now_ms(), None, Some(&RECORD), &[]);
        let batch = batch.finish(|header| {
            header.attributes.set(Attributes::TRANSACTIONAL, true);
            (header.producer_id, header.producer_epoch) = self.producer;
            header.base_sequence = self.sequence;
        });
        let request = produce_request(self.topic.clone(), batch.to_bytes());
        let request = request.with_transactional_id(Some(self.id.clone()));
        self.session.produce(&request, produce_version).await?;

        let request = EndTxnRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(self.producer.0.into())
            .with_producer_epoch(self.producer.1)
            .with_committed(commit);
        let next = self.session.call(&request, end_version, |response| response.error_code).await?;
        match self.protocol {
            Protocol::V1 => self.sequence += 1,
            Protocol::V2 => self.producer = (next.producer_id.0, next.producer_epoch),
        }
        Ok(())
    }

    pub(crate) async fn repeat(&mut self, commit: bool, times: usize) -> Result<()> {
        for _ in 0..times {
            self.transact(commit).await?;
        }
        Ok(())
    }

    async fn add_partition(&mut self) -> Result<()> {
        let topic = AddPartitionsToTxnTopic::default()
            .with_name(self.topic.clone())
            .with_partitions(vec![0]);
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.id.clone())
            .with_v3_and_below_producer_id(self.producer.0.into())
            .with_v3_and_below_producer_epoch(self.producer.1)
            .with_v3_and_below_topics(vec![topic]);
        let response = self.session.call(&request, 1, |response| {
            response.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code
        });
        response.await.map(drop)
    }
}
