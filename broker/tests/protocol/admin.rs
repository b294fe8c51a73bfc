//! The requests by which tools ask about the cluster. tests/conformance compares them with Kafka.

use ktrial::Cluster;
use ktrial_wire::ErrorCode;
use ktrial_wire::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use ktrial_wire::messages::update_features_request::FeatureUpdateKey;
use ktrial_wire::messages::{
    AlterClientQuotasRequest, ApiVersionsRequest, DescribeClientQuotasRequest,
    DescribeLogDirsRequest, DescribeQuorumRequest, ListConfigResourcesRequest,
    UpdateFeaturesRequest, describe_quorum_request,
};

use crate::support::*;

#[test]
fn a_log_directory_has_the_size_of_each_partition() {
    let cluster = cluster();
    let (mut connection, batch) = (Connection::open(&cluster), batch(&["a"]));
    connection.produce("orders", 1, &batch).unwrap();

    let directories =
        connection.call(&DescribeLogDirsRequest::default().with_topics(None), 4).results;

    let orders =
        directories[0].topics.iter().find(|topic| topic.name.as_str() == "orders").unwrap();
    let sizes = orders.partitions.iter().map(|partition| partition.partition_size as usize);
    assert_eq!(Vec::from_iter(sizes), [0, batch.size()]);
}

#[test]
fn the_quorum_is_led_by_a_running_broker() {
    let cluster = Cluster::builder().brokers(3).start().unwrap();
    cluster.stop_broker(1).unwrap();
    let log = describe_quorum_request::TopicData::default()
        .with_topic_name(text("__cluster_metadata"))
        .with_partitions(vec![Default::default()]);

    let response = Connection::to_broker(&cluster, 3)
        .call(&DescribeQuorumRequest::default().with_topics(vec![log]), 2);

    let quorum = &response.topics[0].partitions[0];
    assert_eq!((quorum.leader_id.0, quorum.current_voters.len()), (2, 3));
}

#[test]
fn topics_are_listed_as_resources() {
    let request = ListConfigResourcesRequest::default().with_resource_types(vec![2]);

    let resources = Connection::open(&cluster()).call(&request, 1).config_resources;

    let names = resources.iter().map(|resource| resource.resource_name.as_str());
    assert_eq!(Vec::from_iter(names), ["__consumer_offsets", "__transaction_state", "orders"]);
}

#[test]
fn feature_levels_and_quotas_outlast_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let start = || Cluster::builder().data_dir(folder.path()).start().unwrap();
    let first = start();
    let mut connection = Connection::open(&first);
    let mut lower = |upgrade_type| {
        let update = FeatureUpdateKey::default()
            .with_feature(text("transaction.version"))
            .with_max_version_level(1)
            .with_upgrade_type(upgrade_type);
        checked(
            connection
                .call(&UpdateFeaturesRequest::default().with_feature_updates(vec![update]), 2)
                .error_code,
        )
    };
    assert_eq!([lower(1), lower(2)], [Err(ErrorCode::InvalidUpdateVersion), Ok(())]);
    let quota = EntryData::default()
        .with_entity(vec![
            EntityData::default().with_entity_type(text("user")).with_entity_name(None),
        ])
        .with_ops(vec![OpData::default().with_key(text("request_percentage")).with_value(12.5)]);
    let altered =
        connection.call(&AlterClientQuotasRequest::default().with_entries(vec![quota]), 1);
    checked(altered.entries[0].error_code).unwrap();
    drop(first);

    let second = start();
    let mut connection = Connection::open(&second);
    let request = ApiVersionsRequest::default()
        .with_client_software_name(text("a"))
        .with_client_software_version(text("1"));
    let features = connection.call(&request, 4).finalized_features;
    assert!(
        features.iter().any(|it| &*it.name == "transaction.version" && it.max_version_level == 1)
    );
    let quotas = connection.call(&DescribeClientQuotasRequest::default(), 1).entries.unwrap();
    assert_eq!(quotas[0].values[0].value, 12.5);
}

#[test]
fn a_name_that_only_collides_is_told_from_one_that_is_taken() {
    let cluster = Cluster::builder().topic("a.b", 1).start().unwrap();

    let error = cluster.create_topic("a_b", 1).unwrap_err().to_string();

    assert!(error.contains("only in '.' and '_'"), "{error}");
}
