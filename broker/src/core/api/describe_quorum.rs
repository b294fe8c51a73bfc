//! DescribeQuorum. Every broker is described as a voter, and the first that runs as their leader.

use std::iter::once;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::describe_quorum_response::{
    Listener, Node, PartitionData, ReplicaState, TopicData,
};
use ktrial_wire::messages::{DescribeQuorumRequest, DescribeQuorumResponse};

use super::Call;
use super::create_topics::METADATA_LOG;
use super::serve::{Serve, text};
use crate::core::brokers::Broker;
use crate::core::context::Context;
use crate::core::env::Env;

const FIRST_VERSION_WITH_NODES: i16 = 2;
/// The metadata log is not kept, so it is said to hold one record.
const END_OFFSET: i64 = 1;

impl Serve for DescribeQuorumRequest {
    type Response = DescribeQuorumResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<DescribeQuorumResponse> {
        let named = self.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|it| (topic.topic_name.as_str(), it.partition_index))
        });
        if !named.eq([(METADATA_LOG, 0)]) {
            let unknown = PartitionData::default()
                .with_error_code(ErrorCode::UnknownTopicOrPartition.code())
                .with_error_message(None);
            return Some(answer(self, &unknown));
        }
        let env = &*context.env;
        let mut response = answer(self, &quorum(env, call));
        if call.version >= FIRST_VERSION_WITH_NODES {
            response.nodes = env.brokers.all().iter().map(node).collect();
        }
        Some(response)
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> DescribeQuorumResponse {
        DescribeQuorumResponse::default().with_error_code(error.code()).with_error_message(None)
    }

    fn error_codes(response: &DescribeQuorumResponse) -> impl Iterator<Item = i16> {
        let partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
        once(response.error_code).chain(partitions.map(|partition| partition.error_code))
    }
}

fn quorum(env: &Env, call: &Call) -> PartitionData {
    let voters = env.brokers.all().iter().map(|broker| {
        let last_seen = if broker.running && call.version >= 1 { env.now } else { -1 };
        ReplicaState::default()
            .with_replica_id(broker.id.into())
            .with_log_end_offset(END_OFFSET)
            .with_last_fetch_timestamp(last_seen)
            .with_last_caught_up_timestamp(last_seen)
    });
    let leader = env.brokers.running().next().map_or(call.broker, |broker| broker.id);
    PartitionData::default()
        .with_leader_id(leader.into())
        .with_leader_epoch(1)
        .with_high_watermark(END_OFFSET)
        .with_current_voters(voters.collect())
}

fn node(broker: &Broker) -> Node {
    let listener = Listener::default().with_name("CONTROLLER".into()).with_host(text(&broker.host));
    Node::default()
        .with_node_id(broker.id.into())
        .with_listeners(vec![listener.with_port(broker.port)])
}

fn answer(request: &DescribeQuorumRequest, each: &PartitionData) -> DescribeQuorumResponse {
    let topics = request.topics.iter().map(|topic| {
        let partitions =
            topic.partitions.iter().map(|it| each.clone().with_partition_index(it.partition_index));
        TopicData::default()
            .with_topic_name(topic.topic_name.clone())
            .with_partitions(partitions.collect())
    });
    DescribeQuorumResponse::default().with_topics(topics.collect())
}
