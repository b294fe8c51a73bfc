//! N topics, each with a group and a promise.

use anyhow::Result;
use ktrial::{Cluster, Promise};
use ktrial_raw_client::{GroupMember, Partition, text};
use ktrial_wire::messages::*;

use super::{Results, Scene};

const TOPIC_RESOURCE: i8 = 2;

fn name<T: From<ktrial_wire::StrBytes>>(number: usize) -> T {
    text(&format!("topic-{number}"))
}

pub(super) async fn measure(size: usize, results: &mut Results) -> Result<()> {
    let scene = &mut Scene::start(Cluster::builder(), size, results).await?;
    let create = |number| {
        let topic = create_topics_request::CreatableTopic::default().with_name(name(number));
        let topic = topic.with_num_partitions(1).with_replication_factor(1);
        CreateTopicsRequest::default().with_topics(vec![topic])
    };
    scene.each("CreateTopics", 4, create).await?;
    let grow = |number| {
        let topic = create_partitions_request::CreatePartitionsTopic::default();
        let topic = topic.with_name(name(number)).with_count(2).with_assignments(None);
        CreatePartitionsRequest::default().with_topics(vec![topic])
    };
    scene.each("CreatePartitions", 2, grow).await?;
    describe(scene).await?;
    configure(scene).await?;
    replicate(scene).await?;

    let fill = |cluster: &Cluster, number| {
        let (input, output) = (format!("topic-{number}"), format!("topic-{}", number + size / 2));
        cluster.promise(Promise::exactly_once(&input, &output))?;
        cluster.write_committed(&input, [("key", "value")])?;
        Ok(cluster.write_committed(&output, [("key", "value")])?)
    };
    scene.calls("promises and fixtures", size / 2, fill)?;
    let commit = |number| {
        let partition = Partition { topic: name(number), index: 0 };
        GroupMember::new(&format!("group-{number}")).commit_request(&partition, 1)
    };
    scene.each("OffsetCommit, a topic to a group", 8, commit).await?;
    scene.reports("N topics and N/2 promises")?;
    let delete = |number| DeleteTopicsRequest::default().with_topic_names(vec![name(number)]);
    scene.each("DeleteTopics, each with a group", 5, delete).await?;
    scene.reports("N deleted topics")
}

async fn describe(scene: &mut Scene<'_>) -> Result<()> {
    let metadata = |number| {
        let topic = metadata_request::MetadataRequestTopic::default().with_name(Some(name(number)));
        MetadataRequest::default().with_topics(Some(vec![topic]))
    };
    scene.each("Metadata", 9, metadata).await?;
    scene.listing("Metadata of all", 9, MetadataRequest::default().with_topics(None)).await?;
    let partitions = |number| {
        let topic = describe_topic_partitions_request::TopicRequest::default();
        DescribeTopicPartitionsRequest::default().with_topics(vec![topic.with_name(name(number))])
    };
    scene.each("DescribeTopicPartitions", 0, partitions).await?;
    let log_dirs = |number| {
        let topic = describe_log_dirs_request::DescribableLogDirTopic::default();
        let topic = topic.with_topic(name(number)).with_partitions(vec![0]);
        DescribeLogDirsRequest::default().with_topics(Some(vec![topic]))
    };
    scene.each("DescribeLogDirs", 2, log_dirs).await?;
    scene.each("DescribeCluster", 0, |_| DescribeClusterRequest::default()).await?;
    scene.each("ApiVersions", 0, |_| ApiVersionsRequest::default()).await?;
    let log = describe_quorum_request::TopicData::default()
        .with_topic_name(text("__cluster_metadata"))
        .with_partitions(vec![Default::default()]);
    let quorum = DescribeQuorumRequest::default().with_topics(vec![log]);
    scene.each("DescribeQuorum", 0, |_| quorum.clone()).await?;
    scene.each("UpdateFeatures", 1, |_| UpdateFeaturesRequest::default()).await.map(drop)
}

async fn configure(scene: &mut Scene<'_>) -> Result<()> {
    let replace = |number| {
        let setting = alter_configs_request::AlterableConfig::default();
        let resource = alter_configs_request::AlterConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(name(number))
            .with_configs(vec![
                setting.with_name(text("retention.ms")).with_value(Some(text("-1"))),
            ]);
        AlterConfigsRequest::default().with_resources(vec![resource])
    };
    scene.each("AlterConfigs", 2, replace).await?;
    let change = |number| {
        let setting = incremental_alter_configs_request::AlterableConfig::default();
        let setting = setting.with_name(text("retention.bytes")).with_value(Some(text("-1")));
        let resource = incremental_alter_configs_request::AlterConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(name(number))
            .with_configs(vec![setting]);
        IncrementalAlterConfigsRequest::default().with_resources(vec![resource])
    };
    scene.each("IncrementalAlterConfigs", 1, change).await?;
    let describe = |number| {
        let resource = describe_configs_request::DescribeConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(name(number))
            .with_configuration_keys(Some(vec![text("retention.ms")]));
        DescribeConfigsRequest::default().with_resources(vec![resource])
    };
    scene.each("DescribeConfigs", 2, describe).await?;
    let list = ListConfigResourcesRequest::default().with_resource_types(vec![TOPIC_RESOURCE]);
    scene.listing("ListConfigResources", 1, list).await
}

async fn replicate(scene: &mut Scene<'_>) -> Result<()> {
    let reassign = |number| {
        let partition = alter_partition_reassignments_request::ReassignablePartition::default();
        let topic = alter_partition_reassignments_request::ReassignableTopic::default()
            .with_name(name(number))
            .with_partitions(vec![partition.with_replicas(Some(vec![1.into()]))]);
        AlterPartitionReassignmentsRequest::default().with_topics(vec![topic])
    };
    scene.each("AlterPartitionReassignments", 0, reassign).await?;
    let list = ListPartitionReassignmentsRequest::default().with_topics(None);
    scene.listing("ListPartitionReassignments", 0, list).await?;
    let elect = ElectLeadersRequest::default().with_topic_partitions(None);
    scene.listing("ElectLeaders", 1, elect).await
}
