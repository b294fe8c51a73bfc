//! DescribeProducers: what a partition remembers of its producers.

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::describe_producers_response::{
    PartitionResponse, ProducerState, TopicResponse,
};
use ktrial_wire::messages::{DescribeProducersRequest, DescribeProducersResponse};

use super::serve::{Serve, code_of};
use super::{Call, Subject};
use crate::core::context::Context;
use crate::core::log::{Logs, NO_EPOCH, Partition, check_topic_name};

impl Serve for DescribeProducersRequest {
    type Response = DescribeProducersResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<DescribeProducersResponse> {
        Some(answer(self, |topic, index| {
            check_topic_name(topic).map_err(|refusal| refusal.error)?;
            call.check_partition(topic, index)?;
            let partition = context.env.logs.topic(topic)?.partition(index)?;
            partition.leadership.check_replica(call.broker, NO_EPOCH).map(|()| partition)
        }))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> DescribeProducersResponse {
        answer(self, |_, _| Err(error))
    }

    fn error_codes(response: &DescribeProducersResponse) -> impl Iterator<Item = i16> {
        response.topics.iter().flat_map(|topic| &topic.partitions).map(|result| result.error_code)
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        self.topics.iter().fold(Subject::default(), |subject, topic| {
            subject.with_partitions(&topic.name, topic.partition_indexes.iter().copied())
        })
    }
}

fn answer<'a>(
    request: &DescribeProducersRequest,
    find: impl Fn(&str, i32) -> Result<&'a Partition, ErrorCode>,
) -> DescribeProducersResponse {
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partition_indexes.iter().map(|&index| {
            let found = find(&topic.name, index);
            PartitionResponse::default()
                .with_partition_index(index)
                .with_error_code(code_of(&found))
                .with_active_producers(found.map(producers).unwrap_or_default())
        });
        TopicResponse::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
    });
    DescribeProducersResponse::default().with_topics(topics.collect())
}

fn producers(partition: &Partition) -> Vec<ProducerState> {
    let described = partition.producers.iter().map(|(id, state)| {
        ProducerState::default()
            .with_producer_id(id.into())
            .with_producer_epoch(state.epoch.into())
            .with_last_sequence(state.last_sequence())
            .with_last_timestamp(state.last_timestamp)
            .with_coordinator_epoch(state.coordinator_epoch)
            .with_current_txn_start_offset(state.open_since.unwrap_or(-1))
    });
    described.collect()
}
