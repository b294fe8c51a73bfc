//! Settings: those that a cluster starts with, and those that clients change.

use std::collections::BTreeMap;
use std::time::Duration;

use ktrial::{Builder, Cluster, Topic};
use ktrial_wire::ErrorCode;
use ktrial_wire::messages::describe_configs_request::DescribeConfigsResource;
use ktrial_wire::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use ktrial_wire::messages::{
    ConsumerGroupHeartbeatRequest, DescribeConfigsRequest, IncrementalAlterConfigsRequest,
    MetadataRequest,
};

use crate::support::*;

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const GROUP_SETTINGS: i8 = 32;
const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs");

fn describe(cluster: &Cluster, resource_type: i8, name: &str) -> BTreeMap<String, Option<String>> {
    let resource = DescribeConfigsResource::default()
        .with_resource_type(resource_type)
        .with_resource_name(text(name))
        .with_configuration_keys(None);
    let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
    let result = Connection::open(cluster).call(&request, 4).results.remove(0);
    checked(result.error_code).unwrap();
    result
        .configs
        .iter()
        .map(|it| (it.name.to_string(), it.value.as_deref().map(str::to_owned)))
        .collect()
}

fn alter(
    cluster: &Cluster,
    resource: (i8, &str),
    name: &str,
    value: &str,
) -> Result<(), ErrorCode> {
    let change = AlterableConfig::default().with_name(text(name)).with_value(Some(text(value)));
    let resource = AlterConfigsResource::default()
        .with_resource_type(resource.0)
        .with_resource_name(text(resource.1))
        .with_configs(vec![change]);
    let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
    checked(Connection::open(cluster).call(&request, 1).responses[0].error_code)
}

fn with(settings: &[(&str, &str)]) -> Builder {
    let builder = Cluster::builder().topic("orders", 1);
    settings.iter().fold(builder, |builder, (name, value)| builder.set(*name, value))
}

#[test]
fn the_docs_name_every_setting_that_has_an_effect() {
    let described = describe(&cluster(), BROKER, "1");
    let values = described.iter().filter_map(|(name, value)| Some((&**name, value.as_deref()?)));
    let values = Vec::from_iter(values);
    let without_effect = with(&values).start().unwrap().state().settings_without_effect;

    let pages = std::fs::read_dir(DOCS).unwrap().map(|page| page.unwrap().path());
    let pages = pages.filter(|page| page.extension().is_some_and(|it| it == "md"));
    let docs: String = pages.map(|page| std::fs::read_to_string(page).unwrap()).collect();
    assert!(described.len() > 300 && without_effect.len() > 150);
    for (name, _) in values {
        let is_covered =
            without_effect.iter().any(|it| it == name) || docs.contains(&format!("`{name}`"));
        assert!(is_covered, "{name} has an effect, and is not documented");
    }
}

#[test]
fn the_docs_give_each_setting_its_default() {
    let page = std::fs::read_to_string(format!("{DOCS}/settings.md")).unwrap();
    let (page, _) = page.split_once("## Settings that have no effect").unwrap();
    let rows = page.lines().filter_map(|row| {
        let (name, rest) = row.strip_prefix("| `")?.split_once("` | `")?;
        Some((name, rest.split_once('`')?.0))
    });
    let cluster = cluster();
    let of_topic = describe(&cluster, TOPIC, "orders");
    let mut defaults = describe(&cluster, BROKER, "1");
    defaults.extend(of_topic.clone());

    let rows = Vec::from_iter(rows);
    assert!(rows.len() > 50);
    for (name, default) in &rows {
        let described = defaults.get(*name).cloned().flatten();
        assert!(described.as_deref().is_none_or(|it| it == *default), "{name} is {described:?}");
    }
    let of_broker =
        Vec::from_iter(rows.into_iter().filter(|(name, _)| !of_topic.contains_key(*name)));
    assert_eq!(with(&of_broker).start().unwrap().state().settings_without_effect, [""; 0]);
}

#[test]
fn a_production_file_is_accepted_and_a_misspelling_is_not() {
    let cluster = with(&[
        ("listener.name.internal.ssl.keystore.password", "hunter2"),
        ("log.retention.hours", "1"),
        ("num.io.threads", "16"),
        ("ssl.key.password", "hunter2"),
        ("zookeeper.connect", "localhost:2181"),
    ]);
    let cluster = cluster.start().unwrap();

    let idle = [
        "listener.name.internal.ssl.keystore.password",
        "num.io.threads",
        "ssl.key.password",
        "zookeeper.connect",
    ];
    assert_eq!(cluster.state().settings_without_effect, idle);
    assert_eq!(describe(&cluster, BROKER, "1")["ssl.key.password"], None);
    for (setting, advice) in
        [(("num.io.thread", "8"), "\"num.io.threads\""), (("num.io.threads", "0"), "from 1")]
    {
        let refusal = with(&[setting]).start().unwrap_err().to_string();
        assert!(refusal.contains(advice), "{refusal}");
    }
}

#[test]
fn the_finest_unit_of_a_period_holds() {
    let retention = |settings: &[(&str, &str)]| {
        describe(&with(settings).start().unwrap(), TOPIC, "orders")["retention.ms"].clone().unwrap()
    };
    assert_eq!(retention(&[("log.retention.hours", "2")]), "7200000");
    assert_eq!(retention(&[("log.retention.hours", "-1")]), "-1");
    assert_eq!(retention(&[("log.retention.minutes", "1"), ("log.retention.hours", "2")]), "60000");
}

#[test]
fn retention_in_hours_deletes_records() {
    let cluster = with(&[("log.retention.hours", "1")]).start().unwrap();
    cluster.write("orders", [("a", "1")]).unwrap();

    cluster.advance_clock(Duration::from_secs(2 * 3600));

    assert!(committed(&cluster, "orders").is_empty());
}

#[test]
fn without_the_cleaner_nothing_is_compacted() {
    for (has_cleaner, kept) in [("true", 2), ("false", 3)] {
        let topic = Topic::new("totals", 1)
            .set("cleanup.policy", "compact")
            .set("segment.ms", 1000)
            .set("min.cleanable.dirty.ratio", 0);
        let cluster =
            with(&[("log.cleaner.enable", has_cleaner)]).topic_with(topic).start().unwrap();
        for value in ["1", "2", "3"] {
            cluster.write("totals", [("a", value)]).unwrap();
            cluster.advance_clock(Duration::from_secs(60));
        }
        assert_eq!(committed(&cluster, "totals").len(), kept);
    }
}

#[test]
fn brokers_are_numbered_from_the_node_id_and_have_the_rack() {
    let cluster = with(&[("node.id", "0"), ("broker.rack", "east")]).brokers(2).start().unwrap();
    let mut first = Connection::open(&cluster);

    let brokers = first.call(&MetadataRequest::default(), 12).brokers;

    let brokers = brokers.iter().map(|broker| (broker.node_id.0, broker.rack.as_deref()));
    assert_eq!(Vec::from_iter(brokers), [(0, Some("east")), (1, Some("east"))]);
    assert_eq!(cluster.state().topics[0].partitions[0].leader, Some(0));
    assert_eq!(first.produce("orders", 0, &batch(&["a"])), Ok(0));
}

#[test]
fn an_address_has_only_so_many_connections() {
    let cluster = with(&[("max.connections.per.ip", "1")]).start().unwrap();
    let mut first = Connection::open(&cluster);
    first.call(&MetadataRequest::default(), 12);

    Connection::open(&cluster).expect_close();
}

#[test]
fn topics_follow_a_new_default_and_it_outlasts_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let start = || with(&[]).data_dir(folder.path()).start().unwrap();
    let write = |cluster: &Cluster| Connection::open(cluster).produce("orders", 0, &batch(&["a"]));
    for broker in ["", "1"] {
        let first = start();
        assert_eq!(write(&first), Ok(0));
        alter(&first, (BROKER, broker), "message.max.bytes", "10").unwrap();
        assert_eq!(write(&first), Err(ErrorCode::MessageTooLarge));
        drop(first);

        let second = start();
        assert_eq!(write(&second), Err(ErrorCode::MessageTooLarge));
        assert_eq!(
            alter(&second, (BROKER, broker), "num.partitions", "2"),
            Err(ErrorCode::InvalidRequest)
        );
        second.reset().unwrap();
    }
}

#[test]
fn a_group_has_its_own_heartbeat_interval() {
    let cluster = cluster();
    let interval = |group: &str| {
        let request = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(text(group))
            .with_member_id(text("member"))
            .with_rebalance_timeout_ms(1000)
            .with_subscribed_topic_names(Some(vec![text("orders")]))
            .with_topic_partitions(Some(Vec::new()));
        Connection::open(&cluster).call(&request, 1).heartbeat_interval_ms
    };
    let set =
        |value| alter(&cluster, (GROUP_SETTINGS, "slow"), "consumer.heartbeat.interval.ms", value);

    assert_eq!(set("100"), Err(ErrorCode::InvalidConfig));
    set("9000").unwrap();

    assert_eq!([interval("slow"), interval("other")], [9000, 5000]);
}
