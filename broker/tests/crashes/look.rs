//! Asking for what the state report does not show.

use fastrand::Rng;
use ktrial_raw_client::{Partition, text};
use ktrial_wire::messages::describe_configs_request::DescribeConfigsResource;
use ktrial_wire::messages::describe_producers_request::TopicRequest;
use ktrial_wire::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use ktrial_wire::messages::*;

use crate::admin::{BROKER, GROUP_RESOURCE, SETTINGS, TOPIC};
use crate::client::{Exchange, GROUP};
use crate::step::{INTERNAL_TOPICS, TOPICS};

pub(crate) async fn look(exchange: &mut Exchange<'_>, random: &mut Rng) {
    let state = exchange.cluster.state();
    let Some(broker) = state.brokers.iter().find(|it| it.running).map(|it| it.id) else { return };
    let metadata = exchange.call(broker, MetadataRequest::default().with_topics(None), 12).await;
    for topic in metadata.unwrap().topics {
        let name = topic.name.unwrap();
        let logs = state.topics.iter().find(|known| known.name == name.as_str());
        assert!(logs.is_some() || INTERNAL_TOPICS.contains(&name.as_str()));
        for log in topic.partitions.iter().filter(|log| log.leader_id.0 > 0) {
            let start =
                logs.map_or(0, |it| it.partitions[log.partition_index as usize].start_offset);
            let partition = Partition { topic: name.clone(), index: log.partition_index };
            let epoch = random.i32(0..=log.leader_epoch);
            look_at_log(exchange, log.leader_id.0, partition, start, epoch).await;
        }
    }
    // This costs as much as all the rest of a history.
    if random.u8(..16) == 0 {
        exchange.ask(broker, describe_settings(broker), 4).await;
    }
    exchange.ask(broker, DescribeClientQuotasRequest::default(), 1).await;
    exchange.ask(broker, DescribeUserScramCredentialsRequest::default().with_users(None), 0).await;
    exchange.ask(broker, ListPartitionReassignmentsRequest::default().with_topics(None), 0).await;
}

async fn look_at_log(
    exchange: &mut Exchange<'_>,
    leader: i32,
    partition: Partition,
    start_offset: i64,
    epoch: i32,
) {
    let whole = partition.fetch_request(start_offset, i32::MAX);
    exchange.ask(leader, whole.clone().with_isolation_level(0), 12).await;
    // Which aborted transactions a short fetch is told of depends on the log's index.
    exchange.ask(leader, whole, 12).await;
    exchange.ask(leader, partition.fetch_request(start_offset, 1), 12).await;

    let Partition { topic, index } = partition;
    let logs = TopicRequest::default().with_name(topic.clone()).with_partition_indexes(vec![index]);
    exchange.ask(leader, DescribeProducersRequest::default().with_topics(vec![logs]), 0).await;

    let log = OffsetForLeaderPartition::default().with_partition(index).with_leader_epoch(epoch);
    let logs = OffsetForLeaderTopic::default().with_topic(topic).with_partitions(vec![log]);
    exchange.ask(leader, OffsetForLeaderEpochRequest::default().with_topics(vec![logs]), 4).await;
}

fn describe_settings(broker: i32) -> DescribeConfigsRequest {
    let broker = broker.to_string();
    let others = [(BROKER, ""), (BROKER, &*broker), (GROUP_RESOURCE, GROUP)];
    let resources = TOPICS.map(|topic| (TOPIC, topic)).into_iter().chain(others);
    let resources = resources.map(|(kind, owner)| {
        let settings = SETTINGS.iter().filter(|(of, ..)| *of == kind);
        DescribeConfigsResource::default()
            .with_resource_type(kind)
            .with_resource_name(text(owner))
            .with_configuration_keys(Some(settings.map(|(_, name, _)| text(name)).collect()))
    });
    DescribeConfigsRequest::default().with_resources(resources.collect())
}
