//! Building the requests of producers.

use std::collections::BTreeMap;

use bytes::Bytes;
use ktrial::Cluster;
use ktrial_wire::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use ktrial_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};
use ktrial_wire::messages::{
    AddPartitionsToTxnRequest, EndTxnRequest, FindCoordinatorRequest, InitProducerIdRequest,
    ProduceRequest, ProduceResponse,
};
use ktrial_wire::{Attributes, Batch, BatchBuilder, Compression, ErrorCode, Outcome};

use super::{Connection, checked, text};

pub(crate) const TIMESTAMP: i64 = 1_700_000_000_000;
pub(crate) const TRANSACTION_TIMEOUT_MS: i32 = 60_000;

/// A batch from a producer that is not idempotent. Each value is also its record's key.
pub(crate) fn batch(values: &[&str]) -> Batch {
    compressed_batch(Compression::None, values)
}

pub(crate) fn idempotent_batch((id, epoch): (i64, i16), sequence: i32, values: &[&str]) -> Batch {
    batch(values).with_header(|header| {
        (header.producer_id, header.producer_epoch, header.base_sequence) = (id, epoch, sequence);
    })
}

pub(crate) fn compressed_batch(codec: Compression, values: &[&str]) -> Batch {
    let mut builder = BatchBuilder::new();
    for value in values {
        builder.push(TIMESTAMP, Some(value.as_bytes()), Some(value.as_bytes()), &[]);
    }
    builder.compress(codec, |_| {}).unwrap()
}

pub(crate) fn produce_request(topic: &str, partition: i32, records: Bytes) -> ProduceRequest {
    let data = PartitionProduceData::default().with_index(partition).with_records(Some(records));
    let topic = TopicProduceData::default().with_name(text(topic)).with_partition_data(vec![data]);
    ProduceRequest::default().with_acks(-1).with_timeout_ms(1000).with_topic_data(vec![topic])
}

/// The base offset in the response to a Produce for one partition.
pub(crate) fn produced(response: &ProduceResponse) -> Result<i64, ErrorCode> {
    let result = &response.responses[0].partition_responses[0];
    checked(result.error_code).map(|()| result.base_offset)
}

impl Connection {
    pub(crate) fn produce(
        &mut self,
        topic: &str,
        partition: i32,
        batch: &Batch,
    ) -> Result<i64, ErrorCode> {
        produced(&self.call(&produce_request(topic, partition, batch.to_bytes()), 11))
    }

    pub(crate) fn transaction_coordinator(&mut self, id: &str) -> Result<i32, ErrorCode> {
        let found =
            self.call(&FindCoordinatorRequest::default().with_key(text(id)).with_key_type(1), 3);
        checked(found.error_code).map(|()| found.node_id.0)
    }
}

/// The two transaction protocols.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    V1,
    V2,
}

impl Protocol {
    pub(crate) fn produce_version(self) -> i16 {
        if self == Self::V1 { 11 } else { 12 }
    }

    pub(crate) fn end_txn_version(self) -> i16 {
        if self == Self::V1 { 4 } else { 5 }
    }
}

/// A transactional producer with one connection, to its coordinator. It never retries.
pub(crate) struct Writer {
    pub(crate) connection: Connection,
    pub(crate) protocol: Protocol,
    pub(crate) transactional_id: String,
    pub(crate) id: i64,
    pub(crate) epoch: i16,
    pub(crate) compression: Compression,
    /// The next sequence number of each epoch in each partition.
    sequences: BTreeMap<(i64, i16, String, i32), i32>,
}

impl Writer {
    pub(crate) fn start(cluster: &Cluster, transactional_id: &str, protocol: Protocol) -> Self {
        Self::try_start(cluster, transactional_id, protocol).unwrap()
    }

    pub(crate) fn try_start(
        cluster: &Cluster,
        transactional_id: &str,
        protocol: Protocol,
    ) -> Result<Self, ErrorCode> {
        let coordinator = Connection::open(cluster).transaction_coordinator(transactional_id)?;
        let connection = Connection::to_broker(cluster, coordinator).named(transactional_id);
        let mut writer = Self {
            connection,
            protocol,
            transactional_id: transactional_id.to_owned(),
            id: -1,
            epoch: -1,
            compression: Compression::None,
            sequences: BTreeMap::new(),
        };
        writer.initialise().map(|()| writer)
    }

    /// Sends InitProducerId with the id and epoch that the writer has, and takes the new ones.
    pub(crate) fn initialise(&mut self) -> Result<(), ErrorCode> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(text(&self.transactional_id)))
            .with_transaction_timeout_ms(TRANSACTION_TIMEOUT_MS)
            .with_producer_id(self.id.into())
            .with_producer_epoch(self.epoch);
        let response = self.connection.call(&request, 5);
        checked(response.error_code)?;
        (self.id, self.epoch) = (response.producer_id.0, response.producer_epoch);
        Ok(())
    }

    pub(crate) fn add_partitions(
        &mut self,
        topic: &str,
        partitions: &[i32],
    ) -> Result<(), ErrorCode> {
        let topic = AddPartitionsToTxnTopic::default()
            .with_name(text(topic))
            .with_partitions(partitions.to_vec());
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(text(&self.transactional_id))
            .with_v3_and_below_producer_id(self.id.into())
            .with_v3_and_below_producer_epoch(self.epoch)
            .with_v3_and_below_topics(vec![topic]);
        let response = self.connection.call(&request, 3);
        checked(
            response.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code,
        )
    }

    pub(crate) fn produce_request(
        &self,
        (topic, partition): (&str, i32),
        sequence: i32,
        values: &[&str],
    ) -> ProduceRequest {
        let batch = compressed_batch(self.compression, values).with_header(|header| {
            header.attributes.set(Attributes::TRANSACTIONAL, true);
            (header.producer_id, header.producer_epoch, header.base_sequence) =
                (self.id, self.epoch, sequence);
        });
        produce_request(topic, partition, batch.to_bytes())
            .with_transactional_id(Some(text(&self.transactional_id)))
    }

    /// Sends Produce alone.
    pub(crate) fn produce(
        &mut self,
        partition: (&str, i32),
        sequence: i32,
        values: &[&str],
    ) -> Result<i64, ErrorCode> {
        let request = self.produce_request(partition, sequence, values);
        produced(&self.connection.call(&request, self.protocol.produce_version()))
    }

    /// Sends Produce, after AddPartitionsToTxn if the protocol needs it.
    pub(crate) fn write(
        &mut self,
        partition: (&str, i32),
        sequence: i32,
        values: &[&str],
    ) -> Result<i64, ErrorCode> {
        if self.protocol == Protocol::V1 {
            self.add_partitions(partition.0, &[partition.1])?;
        }
        self.produce(partition, sequence, values)
    }

    /// Like [`write`](Self::write), with the next sequence number.
    pub(crate) fn append(
        &mut self,
        partition: (&str, i32),
        values: &[&str],
    ) -> Result<i64, ErrorCode> {
        let key = (self.id, self.epoch, partition.0.to_owned(), partition.1);
        let sequence = self.sequences.get(&key).copied().unwrap_or(0);
        let offset = self.write(partition, sequence, values)?;
        self.sequences.insert(key, sequence + values.len() as i32);
        Ok(offset)
    }

    pub(crate) fn end_request(&self, outcome: Outcome) -> EndTxnRequest {
        EndTxnRequest::default()
            .with_transactional_id(text(&self.transactional_id))
            .with_producer_id(self.id.into())
            .with_producer_epoch(self.epoch)
            .with_committed(outcome == Outcome::Commit)
    }

    /// Sends EndTxn, and under version 2 takes the id and epoch of the next transaction.
    pub(crate) fn end(&mut self, outcome: Outcome) -> Result<(), ErrorCode> {
        let response =
            self.connection.call(&self.end_request(outcome), self.protocol.end_txn_version());
        checked(response.error_code)?;
        if self.protocol == Protocol::V2 {
            (self.id, self.epoch) = (response.producer_id.0, response.producer_epoch);
        }
        Ok(())
    }

    /// The same producer on a new connection to `broker`, as after a lost one or in a zombie.
    pub(crate) fn twin(&self, cluster: &Cluster, broker: i32) -> Self {
        let connection = Connection::to_broker(cluster, broker).named(&self.transactional_id);
        Self {
            connection,
            transactional_id: self.transactional_id.clone(),
            sequences: self.sequences.clone(),
            ..*self
        }
    }
}
