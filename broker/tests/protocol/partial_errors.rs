//! An error for one topic or partition leaves the rest of its request alone.

use ktrial::{Api, Cluster, Rule};
use ktrial_raw_client::{GroupMember, Partition};
use ktrial_wire::ErrorCode::{self, *};
use ktrial_wire::Outcome::Commit;
use ktrial_wire::messages::create_partitions_request::CreatePartitionsTopic;
use ktrial_wire::messages::create_topics_request::CreatableTopic;
use ktrial_wire::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use ktrial_wire::messages::describe_configs_request::DescribeConfigsResource;
use ktrial_wire::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use ktrial_wire::messages::metadata_request::MetadataRequestTopic;
use ktrial_wire::messages::offset_fetch_request::OffsetFetchRequestTopic;
use ktrial_wire::messages::*;

use crate::support::Protocol::{V1, V2};
use crate::support::*;

const TOPICS: [&str; 2] = ["denied", "spared"];
const DENIED_AND_SPARED: [Result<(), ErrorCode>; 2] = [Err(TopicAuthorizationFailed), Ok(())];

/// Both topics hold one record, and each such request fails for the first of them.
fn denying(api: Api) -> (Cluster, Connection) {
    let cluster = Cluster::builder().topic("denied", 1).topic("spared", 1).start().unwrap();
    for topic in TOPICS {
        cluster.write(topic, [("key", "a")]).unwrap();
    }
    let rule = Rule::error("TOPIC_AUTHORIZATION_FAILED").api(api).topic("denied");
    cluster.add_fault(rule.until_removed()).unwrap();
    let connection = Connection::open(&cluster);
    (cluster, connection)
}

fn outcomes(codes: impl IntoIterator<Item = i16>) -> Vec<Result<(), ErrorCode>> {
    codes.into_iter().map(checked).collect()
}

fn commit_of_both() -> OffsetCommitRequest {
    let [mut request, second] =
        TOPICS.map(|topic| GroupMember::new("g").commit_request(&Partition::new(topic, 0), 1));
    request.topics.extend(second.topics);
    request
}

/// The error and the committed offset of each topic.
fn offsets(connection: &mut Connection) -> Vec<(Result<(), ErrorCode>, i64)> {
    let topics = TOPICS.map(|topic| {
        OffsetFetchRequestTopic::default().with_name(text(topic)).with_partition_indexes(vec![0])
    });
    let request = OffsetFetchRequest::default().with_group_id(text("g"));
    let response = connection.call(&request.with_topics(Some(topics.into())), 7);
    let partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
    partitions.map(|one| (checked(one.error_code), one.committed_offset)).collect()
}

#[test]
fn metadata_lists_the_brokers_and_the_other_topics_however_it_is_asked() {
    let (_cluster, mut connection) = denying(Api::Metadata);
    let described = connection.call(&DescribeTopicPartitionsRequest::default(), 0).topics;
    let ours = described.iter().filter(|topic| !topic.is_internal);
    let wanted = MetadataRequestTopic::default;
    let by_id = ours.map(|topic| wanted().with_name(None).with_topic_id(topic.topic_id)).collect();
    let by_name = TOPICS.map(|topic| wanted().with_name(Some(text(topic)))).into();

    for (topics, version) in [(Some(by_name), 12), (Some(by_id), 12), (None, 13), (Some(vec![]), 0)]
    {
        let response = connection.call(&MetadataRequest::default().with_topics(topics), version);

        assert_eq!((response.error_code, response.brokers.len()), (0, 1));
        let (failed, served): (Vec<_>, Vec<_>) =
            response.topics.iter().partition(|topic| topic.error_code != 0);
        assert_eq!(outcomes(failed.iter().map(|topic| topic.error_code)), DENIED_AND_SPARED[..1]);
        assert!(failed[0].partitions.is_empty());
        let spared = served.iter().find(|topic| topic.name == Some(text("spared"))).unwrap();
        assert_eq!(spared.partitions.len(), 1);
    }
}

#[test]
fn metadata_can_lack_the_leader_of_one_partition() {
    let cluster = cluster();
    let rule = Rule::error("LEADER_NOT_AVAILABLE").api(Api::Metadata).topic("orders").partition(1);
    cluster.add_fault(rule).unwrap();
    let orders = MetadataRequestTopic::default().with_name(Some(text("orders")));
    let request = MetadataRequest::default().with_topics(Some(vec![orders]));

    let topic = Connection::open(&cluster).call(&request, 12).topics.remove(0);

    let leaders = topic.partitions.iter().map(|one| (checked(one.error_code), one.leader_id.0));
    assert_eq!(leaders.collect::<Vec<_>>(), [(Ok(()), 1), (Err(LeaderNotAvailable), -1)]);
}

#[test]
fn a_rule_for_any_request_does_not_count_a_request_for_all_topics() {
    let cluster = cluster();
    let fault = cluster.add_fault(Rule::error("KAFKA_STORAGE_ERROR").topic("orders")).unwrap();

    Connection::open(&cluster).call(&MetadataRequest::default().with_topics(None), 12);

    assert_eq!(fault.hits(), 0);
}

#[test]
fn a_fetch_gets_the_records_of_the_other_topic() {
    let (_cluster, mut connection) = denying(Api::Fetch);
    let mut request = fetch_request("denied", 0, 0);
    request.topics.extend(fetch_request("spared", 0, 0).topics);

    let response = connection.call(&request, FETCH_VERSION);

    let partitions = response.responses.iter().flat_map(|topic| &topic.partitions);
    let found = partitions.map(|one| (checked(one.error_code), batches(one).len()));
    assert_eq!(found.collect::<Vec<_>>(), [(Err(TopicAuthorizationFailed), 0), (Ok(()), 1)]);
}

#[test]
fn the_other_topic_has_its_offsets_listed() {
    let (_cluster, mut connection) = denying(Api::ListOffsets);
    let topics = TOPICS.map(|topic| {
        let latest = ListOffsetsPartition::default().with_timestamp(-1);
        ListOffsetsTopic::default().with_name(text(topic)).with_partitions(vec![latest])
    });

    let response = connection.call(&ListOffsetsRequest::default().with_topics(topics.into()), 7);

    let partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
    let found: Vec<_> = partitions.map(|one| (checked(one.error_code), one.offset)).collect();
    assert_eq!(found, [(Err(TopicAuthorizationFailed), -1), (Ok(()), 1)]);
}

#[test]
fn the_other_offset_is_committed() {
    let (cluster, mut connection) = denying(Api::OffsetCommit);

    let topics = connection.call(&commit_of_both(), 8).topics;

    assert_eq!(outcomes(topics.iter().map(|it| it.partitions[0].error_code)), DENIED_AND_SPARED);
    assert_eq!(offsets(&mut connection), [(Ok(()), -1), (Ok(()), 1)]);
    let told = cluster.history().steps().find(|step| step.injected).unwrap().text;
    assert!(
        told.contains("TOPIC_AUTHORIZATION_FAILED for denied, and not applied there"),
        "{told}"
    );
}

#[test]
fn the_other_offset_is_committed_with_its_transaction() {
    let (cluster, mut connection) = denying(Api::TxnOffsetCommit);
    let mut writer = Writer::start(&cluster, "t", V2);
    let [mut request, second] = TOPICS.map(|topic| {
        writer.offset_commit_request(&GroupMember::new("g"), &Partition::new(topic, 0), 1)
    });
    request.topics.extend(second.topics);

    let topics = connection.call(&request, 5).topics;
    writer.end(Commit).unwrap();

    assert_eq!(outcomes(topics.iter().map(|it| it.partitions[0].error_code)), DENIED_AND_SPARED);
    assert_eq!(offsets(&mut connection), [(Ok(()), -1), (Ok(()), 1)]);
}

#[test]
fn the_other_offset_is_fetched() {
    let (_cluster, mut connection) = denying(Api::OffsetFetch);
    connection.call(&commit_of_both(), 8);

    assert_eq!(offsets(&mut connection), [(Err(TopicAuthorizationFailed), -1), (Ok(()), 1)]);
}

#[test]
fn an_error_about_the_member_fails_the_whole_commit() {
    let (cluster, mut connection) = denying(Api::Fetch);
    cluster.add_fault(Rule::error("ILLEGAL_GENERATION").topic("denied")).unwrap();

    let topics = connection.call(&commit_of_both(), 8).topics;

    let codes = topics.iter().map(|topic| topic.partitions[0].error_code);
    assert_eq!(outcomes(codes), [Err(IllegalGeneration); 2]);
    assert_eq!(offsets(&mut connection), [(Ok(()), -1); 2]);
}

#[test]
fn no_partition_is_added_to_a_transaction_if_one_fails() {
    let (cluster, mut connection) = denying(Api::AddPartitionsToTxn);
    let writer = Writer::start(&cluster, "t", V1);
    let [mut request, second] =
        TOPICS.map(|topic| writer.add_partitions_request(text(topic), &[0]));
    request.v3_and_below_topics.extend(second.v3_and_below_topics);

    let topics = connection.call(&request, 3).results_by_topic_v3_and_below;

    let codes = topics.iter().map(|topic| topic.results_by_partition[0].partition_error_code);
    assert_eq!(outcomes(codes), [Err(TopicAuthorizationFailed), Err(OperationNotAttempted)]);
    assert_eq!(connection.transaction_state("t").unwrap(), "Empty");
}

#[test]
fn only_the_other_topic_is_deleted() {
    let (cluster, mut connection) = denying(Api::DeleteTopics);
    let request = DeleteTopicsRequest::default().with_topic_names(TOPICS.map(text).into());

    let results = connection.call(&request, 5).responses;

    assert_eq!(outcomes(results.iter().map(|result| result.error_code)), DENIED_AND_SPARED);
    assert_eq!(TOPICS.map(|topic| cluster.committed_records(topic).is_ok()), [true, false]);
}

#[test]
fn only_the_other_topic_is_created() {
    let (cluster, mut connection) = denying(Api::CreateTopics);
    connection.call(&DeleteTopicsRequest::default().with_topic_names(TOPICS.map(text).into()), 5);
    let topics = TOPICS.map(|name| {
        let topic = CreatableTopic::default().with_name(text(name));
        topic.with_num_partitions(1).with_replication_factor(1)
    });

    let results = connection.call(&CreateTopicsRequest::default().with_topics(topics.into()), 7);

    assert_eq!(outcomes(results.topics.iter().map(|topic| topic.error_code)), DENIED_AND_SPARED);
    assert_eq!(TOPICS.map(|topic| cluster.committed_records(topic).is_ok()), [false, true]);
}

#[test]
fn only_the_other_topic_grows() {
    let (_cluster, mut connection) = denying(Api::CreatePartitions);
    let topics = TOPICS.map(|name| {
        CreatePartitionsTopic::default().with_name(text(name)).with_count(2).with_assignments(None)
    });

    connection.call(&CreatePartitionsRequest::default().with_topics(topics.into()), 3);

    assert_eq!(TOPICS.map(|topic| connection.fetch(topic, 1, 0).is_ok()), [false, true]);
}

#[test]
fn only_the_other_topic_loses_its_records() {
    let (cluster, mut connection) = denying(Api::DeleteRecords);
    let topics = TOPICS.map(|name| {
        let all = DeleteRecordsPartition::default().with_offset(1);
        DeleteRecordsTopic::default().with_name(text(name)).with_partitions(vec![all])
    });

    connection.call(&DeleteRecordsRequest::default().with_topics(topics.into()), 2);

    assert_eq!(TOPICS.map(|topic| committed(&cluster, topic).len()), [1, 0]);
}

#[test]
fn only_the_other_topic_has_its_settings_described_or_changed() {
    const TOPIC: i8 = 2;

    let (_cluster, mut connection) = denying(Api::DescribeConfigs);
    let resources = TOPICS.map(|name| {
        DescribeConfigsResource::default().with_resource_type(TOPIC).with_resource_name(text(name))
    });
    let request = DescribeConfigsRequest::default().with_resources(resources.into());
    let results = connection.call(&request, 4).results;
    assert_eq!(outcomes(results.iter().map(|result| result.error_code)), DENIED_AND_SPARED);

    let (_cluster, mut connection) = denying(Api::AlterConfigs);
    let resources = TOPICS.map(|name| {
        let resource = alter_configs_request::AlterConfigsResource::default();
        resource.with_resource_type(TOPIC).with_resource_name(text(name))
    });
    let request = AlterConfigsRequest::default().with_resources(resources.into());
    let results = connection.call(&request, 2).responses;
    assert_eq!(outcomes(results.iter().map(|result| result.error_code)), DENIED_AND_SPARED);
}
