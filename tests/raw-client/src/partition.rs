//! Writing to one partition, and reading from it.

use bytes::Bytes;
use ktrial_wire::ErrorCode;
use ktrial_wire::messages::fetch_request::{FetchPartition, FetchTopic};
use ktrial_wire::messages::fetch_response::PartitionData;
use ktrial_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};
use ktrial_wire::messages::{
    FetchRequest, FetchResponse, ProduceRequest, ProduceResponse, TopicName,
};

use crate::{checked, text};

const READ_COMMITTED: i8 = 1;

/// A partition of a topic. Its requests share the topic's name, and do not copy it.
#[derive(Clone, Debug, PartialEq)]
pub struct Partition {
    /// The topic's name.
    pub topic: TopicName,
    /// The partition's number in the topic.
    pub index: i32,
}

impl Partition {
    /// Partition `index` of `topic`.
    pub fn new(topic: &str, index: i32) -> Self {
        Self { topic: text(topic), index }
    }

    /// A Produce with `acks=all`. The `records` need not be a sound batch.
    pub fn produce_request(&self, records: Bytes) -> ProduceRequest {
        let data =
            PartitionProduceData::default().with_index(self.index).with_records(Some(records));
        let topic = TopicProduceData::default()
            .with_name(self.topic.clone())
            .with_partition_data(vec![data]);
        ProduceRequest::default().with_acks(-1).with_timeout_ms(30_000).with_topic_data(vec![topic])
    }

    /// A read-committed Fetch that does not wait.
    pub fn fetch_request(&self, offset: i64, max_bytes: i32) -> FetchRequest {
        let partition = FetchPartition::default()
            .with_partition(self.index)
            .with_fetch_offset(offset)
            .with_partition_max_bytes(max_bytes);
        let topic =
            FetchTopic::default().with_topic(self.topic.clone()).with_partitions(vec![partition]);
        FetchRequest::default()
            .with_isolation_level(READ_COMMITTED)
            .with_min_bytes(1)
            .with_topics(vec![topic])
    }
}

/// The base offset in the response to a Produce for one partition.
pub fn produced(response: &ProduceResponse) -> Result<i64, ErrorCode> {
    let result = &response.responses[0].partition_responses[0];
    checked(result.error_code).map(|()| result.base_offset)
}

/// The result in the response to a Fetch of one partition.
pub fn fetched(mut response: FetchResponse) -> Result<PartitionData, ErrorCode> {
    let data = response.responses.remove(0).partitions.remove(0);
    checked(data.error_code).map(|()| data)
}
