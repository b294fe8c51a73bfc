//! Batches, and a transactional producer that writes them.

use std::ops::{Deref, DerefMut};

use bytes::Bytes;
use ktrial::Cluster;
use ktrial_raw_client::{Partition, Producer, added, find_coordinator_request};
use ktrial_wire::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use ktrial_wire::messages::write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic};
use ktrial_wire::messages::{DeleteRecordsRequest, ProduceRequest, WriteTxnMarkersRequest};
use ktrial_wire::{Batch, BatchBuilder, Compression, ErrorCode, Outcome};

use super::{Connection, Protocol, checked, produced, text};

pub(crate) const TIMESTAMP: i64 = 1_700_000_000_000;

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
    Partition::new(topic, partition).produce_request(records)
}

/// Deletes what the first partition of `topic` has below `offset`.
pub(crate) fn delete_records(cluster: &Cluster, topic: &str, offset: i64) {
    let partition = DeleteRecordsPartition::default().with_offset(offset);
    let topic =
        DeleteRecordsTopic::default().with_name(text(topic)).with_partitions(vec![partition]);
    let request = DeleteRecordsRequest::default().with_topics(vec![topic]);
    checked(Connection::open(cluster).call(&request, 2).topics[0].partitions[0].error_code)
        .unwrap();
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
        let found = self.call(&find_coordinator_request(id), 3);
        checked(found.error_code).map(|()| found.node_id.0)
    }
}

/// A transactional producer with one connection, to its coordinator. It never retries.
pub(crate) struct Writer {
    pub(crate) connection: Connection,
    pub(crate) protocol: Protocol,
    pub(crate) compression: Compression,
    pub(super) producer: Producer,
}

/// Tests read and change the producer's id and epoch as the writer's own.
impl Deref for Writer {
    type Target = Producer;

    fn deref(&self) -> &Producer {
        &self.producer
    }
}

impl DerefMut for Writer {
    fn deref_mut(&mut self) -> &mut Producer {
        &mut self.producer
    }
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
        let producer = Producer::new(Some(transactional_id));
        let mut writer = Self { connection, protocol, compression: Compression::None, producer };
        writer.initialise().map(|()| writer)
    }

    /// Sends InitProducerId with the id and epoch that the writer has, and takes the new ones.
    pub(crate) fn initialise(&mut self) -> Result<(), ErrorCode> {
        let response = self.connection.call(&self.producer.init_request(), 5);
        checked(response.error_code)?;
        self.adopt(response.producer_id.0, response.producer_epoch);
        Ok(())
    }

    pub(crate) fn add_partitions(
        &mut self,
        topic: &str,
        partitions: &[i32],
    ) -> Result<(), ErrorCode> {
        let request = self.add_partitions_request(text(topic), partitions);
        added(&self.connection.call(&request, 3))
    }

    pub(crate) fn produce_request(
        &self,
        (topic, partition): (&str, i32),
        sequence: i32,
        values: &[&str],
    ) -> ProduceRequest {
        let batch = compressed_batch(self.compression, values);
        let batch = batch.with_header(|header| self.stamp(header, sequence));
        self.producer.produce_request(&Partition::new(topic, partition), &batch)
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
        let target = Partition::new(partition.0, partition.1);
        let sequence = self.sequence(&target);
        let offset = self.write(partition, sequence, values)?;
        self.acknowledge(&target, sequence, values.len() as i32);
        Ok(offset)
    }

    /// Sends EndTxn, and under version 2 takes the id and epoch of the next transaction.
    pub(crate) fn end(&mut self, outcome: Outcome) -> Result<(), ErrorCode> {
        let response =
            self.connection.call(&self.end_request(outcome), self.protocol.end_txn_version());
        checked(response.error_code)?;
        if self.protocol == Protocol::V2 {
            self.adopt(response.producer_id.0, response.producer_epoch);
        }
        Ok(())
    }

    /// What an operator sends to end the writer's transaction in one partition.
    pub(crate) fn marker_request(
        &self,
        (topic, partition): (&str, i32),
        outcome: Outcome,
    ) -> WriteTxnMarkersRequest {
        let topic = WritableTxnMarkerTopic::default()
            .with_name(text(topic))
            .with_partition_indexes(vec![partition]);
        let marker = WritableTxnMarker::default()
            .with_producer_id(self.id.into())
            .with_producer_epoch(self.epoch)
            .with_transaction_result(outcome == Outcome::Commit)
            .with_topics(vec![topic]);
        WriteTxnMarkersRequest::default().with_markers(vec![marker])
    }

    /// The same producer on a new connection to `broker`, as after a lost one or in a zombie.
    pub(crate) fn twin(&self, cluster: &Cluster, broker: i32) -> Self {
        let client_id = self.transactional_id.as_ref().unwrap();
        let connection = Connection::to_broker(cluster, broker).named(client_id);
        Self { connection, producer: self.producer.clone(), ..*self }
    }
}
