//! Things that Kafka does, and that the protocol would let a broker do otherwise.

use std::time::Duration;

use bytes::Bytes;
use ktrial::{Cluster, Topic};
use ktrial_raw_client::{GroupMember, Partition, find_coordinator_request};
use ktrial_wire::messages::describe_configs_request::DescribeConfigsResource;
use ktrial_wire::messages::describe_configs_response::DescribeConfigsResourceResult;
use ktrial_wire::messages::sync_group_request::SyncGroupRequestAssignment;
use ktrial_wire::messages::{
    ApiVersionsRequest, ConsumerGroupHeartbeatRequest, DescribeConfigsRequest,
};
use ktrial_wire::{Batch, Compression, ErrorCode};

use crate::support::*;

#[test]
fn a_connection_is_closed_once_it_has_been_idle_for_too_long() {
    const MINUTE: Duration = Duration::from_secs(60);
    let cluster = shop().set("connections.max.idle.ms", 600_000).start().unwrap();
    let [mut busy, mut idle] = [(); 2].map(|()| Connection::open(&cluster));
    idle.call(&ApiVersionsRequest::default(), 0);

    for _ in 0..3 {
        busy.call(&ApiVersionsRequest::default(), 0);
        cluster.advance_clock(5 * MINUTE);
    }

    idle.expect_close();
    busy.call(&ApiVersionsRequest::default(), 0);
}

#[test]
fn a_fetch_is_filled_up_with_part_of_a_batch() {
    let cluster = cluster();
    let mut connection = Connection::open(&cluster);
    for value in ["a", "b"] {
        connection.produce("orders", 0, &batch(&[value])).unwrap();
    }
    let log = connection.fetch("orders", 0, 0).unwrap().records.unwrap();
    let first = batch(&["a"]).size();

    for limit in 1..log.len() + 2 {
        let request = Partition::new("orders", 0).fetch_request(0, limit as i32);
        let served = fetched(connection.call(&request, FETCH_VERSION)).unwrap().records.unwrap();
        assert_eq!(served, log[..limit.clamp(first, log.len())], "{limit}");
    }
}

/// The topics that a subscription by pattern gets.
fn matched(pattern: &str) -> Result<Vec<&'static str>, ErrorCode> {
    // Each is told from the others by its number of partitions.
    const TOPICS: [&str; 4] = ["a.b-1", "aXb", "ab", "12"];
    let topics = (1..).zip(TOPICS);
    let builder = topics.fold(Cluster::builder(), |it, (count, name)| it.topic(name, count));
    let cluster = builder.start().unwrap();
    let request = ConsumerGroupHeartbeatRequest::default()
        .with_group_id(text(GROUP))
        .with_member_id(text("member"))
        .with_rebalance_timeout_ms(300_000)
        .with_subscribed_topic_regex(Some(text(pattern)))
        .with_topic_partitions(Some(Vec::new()));
    let mut connection = Connection::open(&cluster);
    let joined = connection.call(&request, 1);
    checked(joined.error_code)?;
    let answer = connection.call(&request.with_member_epoch(joined.member_epoch), 1);
    let assigned = answer.assignment.or(joined.assignment).unwrap().topic_partitions;
    let has = |count| assigned.iter().any(|topic| topic.partitions.len() == count);
    Ok((1..).zip(TOPICS).filter(|(count, _)| has(*count)).map(|(_, name)| name).collect())
}

#[test]
fn a_pattern_has_the_syntax_of_re2() {
    for (pattern, topics) in [
        (r"\Qa.b\E.*", &["a.b-1"][..]),
        (r"a[\w-.]+", &["a.b-1", "aXb", "ab"]),
        (r"\pL+", &["aXb", "ab"]),
        (r"\p{Ll}\P{L}[^\p{Lu}]+", &["a.b-1"]),
        (r"(?i)AB|[[:digit:]]{2}", &["ab", "12"]),
        (r"(?P<first>\141)[]b&&]", &["ab"]),
        (r"ab{,1}|\<ab", &[]),
    ] {
        assert_eq!(matched(pattern).as_deref(), Ok(topics), "{pattern}");
    }
    for pattern in ["(?x)a b", "a**", "a++", "a{1001}", r"\p{Alpha}", r"(a)\1", "a)(b", "[a"] {
        assert_eq!(matched(pattern), Err(ErrorCode::InvalidRegularExpression), "{pattern}");
    }
}

fn produce_with_body(codec: Compression, body: Vec<u8>) -> Result<i64, ErrorCode> {
    let batch = Batch::new(*compressed_batch(codec, &["a"]).header(), body.into());
    assert_eq!(values(&batch), ["a"], "a data folder that has such a batch can still be read");
    Connection::open(&cluster()).produce("orders", 0, &batch)
}

#[test]
fn lz4_with_linked_blocks_is_refused() {
    // The flags and the block size of a frame of linked blocks, and the checksum of those two.
    const LINKED: [u8; 3] = [0x40, 0x40, 0xc0];
    let mut body = compressed_batch(Compression::Lz4, &["a"]).body().to_vec();
    body[4..7].copy_from_slice(&LINKED);
    assert_eq!(produce_with_body(Compression::Lz4, body), Err(ErrorCode::UnknownServerError));
}

#[test]
fn zstd_must_match_its_checksum_and_may_have_skippable_frames() {
    const SKIPPABLE: &[u8] = b"\x50\x2a\x4d\x18\x03\0\0\0abc";
    let mut body = compressed_batch(Compression::Zstd, &["a"]).body().to_vec();
    assert_eq!(produce_with_body(Compression::Zstd, [SKIPPABLE, &body, SKIPPABLE].concat()), Ok(0));

    *body.last_mut().unwrap() ^= 1;
    assert_eq!(produce_with_body(Compression::Zstd, body), Err(ErrorCode::UnknownServerError));
}

#[test]
fn an_assignment_that_is_too_large_for_the_log_fails_and_the_group_rebalances() {
    let sync = |size| {
        let cluster = cluster();
        let mut connection = Connection::open(&cluster);
        let joined = connection.call(&join_request(), 3);
        let (id, generation) = (joined.member_id, joined.generation_id);
        let assignment = SyncGroupRequestAssignment::default()
            .with_member_id(id.clone())
            .with_assignment(Bytes::from(vec![0; size]));
        let member = GroupMember { id, generation, ..GroupMember::new(GROUP) };
        let synced = connection.call(&member.sync_request().with_assignments(vec![assignment]), 3);
        let beat = connection.call(&member.heartbeat_request(), 3);
        [synced.error_code, beat.error_code].map(checked)
    };
    assert_eq!(sync(1_000_000), [Ok(()), Ok(())]);
    let failed = [ErrorCode::UnknownServerError, ErrorCode::RebalanceInProgress];
    assert_eq!(sync(1_100_000), failed.map(Err));
}

#[test]
fn find_coordinator_says_none_for_no_error() {
    let cluster = cluster();
    for version in 1..=3 {
        let found = Connection::open(&cluster).call(&find_coordinator_request("t"), version);
        assert_eq!(found.error_message.as_deref(), Some("NONE"));
    }
}

fn describe_orders(cluster: &Cluster, documented: bool) -> Vec<DescribeConfigsResourceResult> {
    let orders = DescribeConfigsResource::default()
        .with_resource_type(2)
        .with_resource_name(text("orders"))
        .with_configuration_keys(None);
    let request = DescribeConfigsRequest::default()
        .with_resources(vec![orders])
        .with_include_synonyms(true)
        .with_include_documentation(documented);
    Connection::open(cluster).call(&request, 4).results.remove(0).configs
}

#[test]
fn a_topics_settings_have_the_synonyms_that_kafka_lists() {
    let orders = Topic::new("orders", 1).set("flush.ms", 5);
    let cluster = Cluster::builder().topic_with(orders).set("log.roll.ms", 9).start().unwrap();
    let settings = describe_orders(&cluster, false);
    let synonyms = |name: &str| {
        let setting = settings.iter().find(|setting| *setting.name == *name).unwrap();
        let synonyms = setting.synonyms.iter();
        Vec::from_iter(synonyms.map(|it| format!("{}={}", it.name, it.value.as_ref().unwrap())))
    };

    assert_eq!(synonyms("retention.ms"), [""; 0]);
    assert_eq!(synonyms("remote.storage.enable"), [""; 0]);
    assert_eq!(synonyms("preallocate"), ["log.preallocate=false"]);
    assert_eq!(synonyms("flush.ms"), ["flush.ms=5"]);
    assert_eq!(synonyms("segment.ms"), ["log.roll.ms=9", "log.roll.hours=168"]);
}

#[test]
fn every_setting_of_a_topic_has_documentation_for_those_who_ask() {
    let cluster = cluster();
    for documented in [false, true] {
        let settings = describe_orders(&cluster, documented);
        let texts = settings.iter().filter(|setting| setting.documentation.is_some());
        assert_eq!(texts.count(), if documented { 33 } else { 0 });
    }
}
