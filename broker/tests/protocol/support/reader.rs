//! Building the requests of consumers.

use ktrial_wire::messages::fetch_request::{FetchPartition, FetchTopic};
use ktrial_wire::messages::fetch_response::PartitionData;
use ktrial_wire::messages::{DescribeTransactionsRequest, FetchRequest, FetchResponse};
use ktrial_wire::{Batch, ErrorCode};

use super::{Connection, checked, text};

/// The last version that names topics.
pub(crate) const FETCH_VERSION: i16 = 12;

/// A read-committed fetch of one partition that does not wait.
pub(crate) fn fetch_request(topic: &str, partition: i32, offset: i64) -> FetchRequest {
    let partition = FetchPartition::default()
        .with_partition(partition)
        .with_fetch_offset(offset)
        .with_partition_max_bytes(1 << 20);
    let topic = FetchTopic::default().with_topic(text(topic)).with_partitions(vec![partition]);
    FetchRequest::default().with_isolation_level(1).with_min_bytes(1).with_topics(vec![topic])
}

/// The result in the response to a fetch of one partition.
pub(crate) fn fetched(mut response: FetchResponse) -> Result<PartitionData, ErrorCode> {
    let data = response.responses.remove(0).partitions.remove(0);
    checked(data.error_code).map(|()| data)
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
