//! What consumers send and get.

use ktrial_raw_client::Partition;
use ktrial_wire::messages::fetch_response::PartitionData;
use ktrial_wire::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use ktrial_wire::messages::{DescribeTransactionsRequest, FetchRequest, ListOffsetsRequest};
use ktrial_wire::{Batch, ErrorCode};

use super::{Connection, checked, fetched, text};

/// The last version that names topics.
pub(crate) const FETCH_VERSION: i16 = 12;

/// A read-committed fetch of one partition that does not wait.
pub(crate) fn fetch_request(topic: &str, partition: i32, offset: i64) -> FetchRequest {
    Partition::new(topic, partition).fetch_request(offset, 1 << 20)
}

/// A ListOffsets for the end of `orders-0`.
pub(crate) fn end_offset_request() -> ListOffsetsRequest {
    let latest = ListOffsetsPartition::default().with_timestamp(-1);
    let topic = ListOffsetsTopic::default().with_name(text("orders")).with_partitions(vec![latest]);
    ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![topic])
}

pub(crate) fn batches(data: &PartitionData) -> Vec<Batch> {
    let mut records = data.records.clone().expect("records are never null");
    std::iter::from_fn(|| Batch::take(&mut records).unwrap())
        .inspect(|batch| batch.verify().unwrap())
        .collect()
}

pub(crate) fn values(batch: &Batch) -> Vec<String> {
    let records = batch.records(usize::MAX).unwrap().into_iter();
    records.map(|record| String::from_utf8(record.value.unwrap().into()).unwrap()).collect()
}

impl Connection {
    pub(crate) fn fetch(
        &mut self,
        topic: &str,
        partition: i32,
        offset: i64,
    ) -> Result<PartitionData, ErrorCode> {
        fetched(self.call(&fetch_request(topic, partition, offset), FETCH_VERSION))
    }

    /// The state's name, such as `Ongoing`.
    pub(crate) fn transaction_state(&mut self, id: &str) -> Result<String, ErrorCode> {
        let request = DescribeTransactionsRequest::default().with_transactional_ids(vec![text(id)]);
        let state = self.call(&request, 0).transaction_states.remove(0);
        checked(state.error_code).map(|()| state.transaction_state.to_string())
    }
}
