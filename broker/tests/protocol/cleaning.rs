//! Retention and compaction.

use std::time::{Duration, UNIX_EPOCH};

use ktrial::{Cluster, NewRecord, Topic};
use ktrial_wire::Outcome::{Abort, Commit};
use ktrial_wire::{Attributes, Compression, ErrorCode};

use crate::support::Protocol::{V1, V2};
use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

fn with_topic(settings: &[(&str, &str)]) -> Cluster {
    let topic =
        settings.iter().fold(Topic::new("orders", 1), |it, (name, value)| it.set(*name, value));
    Cluster::builder().topic_with(topic).start().unwrap()
}

fn compacted() -> Cluster {
    with_topic(&[("cleanup.policy", "compact")])
}

/// Each stored batch as its offset and its number of records, with `m` for a marker.
fn layout(cluster: &Cluster) -> Vec<String> {
    let start = cluster.state().topics[0].partitions[0].start_offset;
    let request = fetch_request("orders", 0, start).with_isolation_level(0);
    let served = fetched(Connection::open(cluster).call(&request, FETCH_VERSION)).unwrap();
    let describe = |batch: ktrial_wire::Batch| {
        let header = batch.header();
        let marker = if header.attributes.has(Attributes::CONTROL) { "m" } else { "" };
        format!("{}:{}{marker}", header.base_offset, header.record_count)
    };
    batches(&served).into_iter().map(describe).collect()
}

#[test]
fn a_segment_goes_once_its_newest_record_is_too_old() {
    let cluster = with_topic(&[("retention.ms", "10800000"), ("segment.ms", "5400000")]);
    for value in ["a", "b", "c"] {
        cluster.write("orders", [(value, value)]).unwrap();
        cluster.advance_clock(HOUR);
    }

    cluster.advance_clock(HOUR / 2);
    assert_eq!(committed(&cluster, "orders"), ["a", "b", "c"], "b keeps a alive");
    cluster.advance_clock(HOUR);
    assert_eq!(committed(&cluster, "orders"), ["c"]);
    assert_eq!(
        Connection::open(&cluster).fetch("orders", 0, 1).err(),
        Some(ErrorCode::OffsetOutOfRange)
    );
    cluster.advance_clock(HOUR);
    let log = &cluster.state().topics[0].partitions[0];
    assert_eq!((log.start_offset, log.end_offset), (3, 3));
}

#[test]
fn retention_by_size_keeps_at_least_that_much_and_frees_room() {
    let topic =
        Topic::new("orders", 1).set("retention.bytes", 1_500_000).set("segment.bytes", 1 << 20);
    let cluster = Cluster::builder()
        .topic_with(topic)
        .set("ktrial.max.stored.bytes", 4_000_000)
        .start()
        .unwrap();
    let write = || cluster.write("orders", [NewRecord::new().value(vec![0; 400_000])]);
    (0..9).for_each(|_| write().unwrap());
    assert!(write().unwrap_err().to_string().contains("raise ktrial.max.stored.bytes"));

    cluster.advance_clock(HOUR);
    assert_eq!(committed(&cluster, "orders").len(), 5);
    cluster.clean_topic("orders").unwrap();
    assert_eq!(committed(&cluster, "orders").len(), 4);
    write().unwrap();
}

#[test]
fn a_producer_is_remembered_after_its_records_have_gone() {
    let cluster = with_topic(&[("retention.bytes", "0")]);
    let send = |sequence| {
        Connection::open(&cluster).produce("orders", 0, &idempotent_batch((7, 0), sequence, &["a"]))
    };
    send(0).unwrap();

    cluster.clean_topic("orders").unwrap();

    assert!(committed(&cluster, "orders").is_empty());
    assert_eq!(
        [send(0), send(2), send(1)],
        [Ok(0), Err(ErrorCode::OutOfOrderSequenceNumber), Ok(1)]
    );
}

#[test]
fn compaction_keeps_each_keys_last_record_at_its_offset_and_in_its_codec() {
    let cluster = compacted();
    let mut producer = Connection::open(&cluster);
    for values in [&["a", "b", "c"][..], &["a"], &["c", "a"]] {
        producer.produce("orders", 0, &compressed_batch(Compression::Lz4, values)).unwrap();
    }

    cluster.clean_topic("orders").unwrap();

    let records = cluster.committed_records("orders").unwrap();
    assert_eq!(records.iter().map(|record| record.offset).collect::<Vec<_>>(), [1, 4, 5]);
    assert_eq!(layout(&cluster), ["0:1", "4:2"]);
    let first = *batches(&producer.fetch("orders", 0, 0).unwrap())[0].header();
    assert_eq!((first.attributes.compression(), first.last_offset()), (Ok(Compression::Lz4), 2));
}

#[test]
fn on_the_clock_compaction_spares_the_active_segment_and_young_records() {
    let cluster = with_topic(&[
        ("cleanup.policy", "compact"),
        ("segment.ms", "1000"),
        ("min.compaction.lag.ms", "7200000"),
    ]);
    cluster.write("orders", [("key", "1"), ("key", "2")]).unwrap();
    cluster.advance_clock(HOUR);
    cluster.write("orders", [("key", "3"), ("key", "4")]).unwrap();

    cluster.advance_clock(HOUR / 2);
    assert_eq!(committed(&cluster, "orders"), ["1", "2", "3", "4"]);
    cluster.advance_clock(100 * HOUR);
    assert_eq!(committed(&cluster, "orders"), ["2", "3", "4"]);
}

#[test]
fn a_tombstone_goes_at_the_first_cleaning_that_is_a_day_after_its_first() {
    let cluster = compacted();
    cluster
        .write("orders", [("a", "1").into(), NewRecord::new().key("a"), ("b", "2").into()])
        .unwrap();
    let written = cluster.committed_records("orders").unwrap();
    cluster.advance_clock(48 * HOUR);

    cluster.clean_topic("orders").unwrap();
    cluster.advance_clock(23 * HOUR);
    cluster.clean_topic("orders").unwrap();
    assert_eq!(cluster.committed_records("orders").unwrap(), written[1..]);
    cluster.advance_clock(2 * HOUR);
    assert_eq!(cluster.committed_records("orders").unwrap(), written[1..], "the log is idle");
    cluster.clean_topic("orders").unwrap();
    assert_eq!(cluster.committed_records("orders").unwrap(), written[2..]);
}

#[test]
fn aborted_and_open_records_replace_nothing_and_markers_outlive_their_records() {
    let cluster = compacted();
    let (mut writer, mut slow) =
        (Writer::start(&cluster, "t", V1), Writer::start(&cluster, "slow", V1));
    for (value, outcome) in [("a", Commit), ("a", Abort), ("b", Commit)] {
        writer.append(ORDERS, &[value]).unwrap();
        writer.end(outcome).unwrap();
    }
    slow.append(ORDERS, &["b"]).unwrap();

    cluster.clean_topic("orders").unwrap();
    assert_eq!(layout(&cluster), ["0:1", "1:1m", "3:1m", "4:1", "5:1m", "6:1"]);
    slow.end(Commit).unwrap();
    cluster.clean_topic("orders").unwrap();
    // The batch at 4 is empty, and stays because it has its producer's last sequence number.
    assert_eq!(layout(&cluster), ["0:1", "1:1m", "3:1m", "4:0", "5:1m", "6:1", "7:1m"]);
    cluster.advance_clock(25 * HOUR);
    cluster.clean_topic("orders").unwrap();

    assert!(!layout(&cluster).contains(&"3:1m".to_owned()), "{:?}", layout(&cluster));
    assert_eq!(committed(&cluster, "orders"), ["a", "b"]);
    let served = Connection::open(&cluster).fetch("orders", 0, 0).unwrap();
    assert_eq!(served.aborted_transactions, Some(Vec::new()));
}

#[test]
fn the_coordinators_recover_from_their_compacted_logs() {
    let cluster = cluster();
    let (mut member, mut writer) = (Member::join(&cluster), Writer::start(&cluster, "t", V2));
    for (offset, outcome) in [(1, Commit), (2, Commit), (3, Abort)] {
        writer.send_offset(&member, offset).unwrap();
        writer.end(outcome).unwrap();
    }
    writer.send_offset(&member, 4).unwrap();

    for (topic, records) in [("__transaction_state", 1), ("__consumer_offsets", 2)] {
        cluster.clean_topic(topic).unwrap();
        assert_eq!(cluster.committed_records(topic).unwrap().len(), records, "{topic}");
    }
    cluster.crash_transaction_coordinator("t").unwrap();
    cluster.crash_group_coordinator(GROUP).unwrap();

    assert_eq!(
        (member.heartbeat(), writer.end(Abort), member.stable_offset()),
        (Ok(()), Ok(()), Ok(2))
    );
}

#[test]
fn the_marker_with_a_producers_latest_epoch_stays_though_empty() {
    let cluster = with_topic(&[("cleanup.policy", "compact"), ("delete.retention.ms", "0")]);
    let mut writer = Writer::start(&cluster, "t", V2);
    for _ in 0..2 {
        writer.append(ORDERS, &["a"]).unwrap();
        writer.end(Commit).unwrap();
    }
    cluster.write("orders", [("a", "later")]).unwrap();

    // The records go, then the markers are stamped, and then they go.
    (0..3).for_each(|_| cluster.clean_topic("orders").unwrap());

    assert_eq!(layout(&cluster), ["3:0m", "4:1"]);
}

#[test]
fn the_markers_of_superseded_offsets_do_not_pile_up() {
    let cluster = shop().set("offsets.topic.num.partitions", 1).start().unwrap();
    let (member, mut writer) = (Member::outsider(&cluster), Writer::start(&cluster, "t", V2));
    for offset in 0..20 {
        writer.send_offset(&member, offset).unwrap();
        writer.end(Commit).unwrap();
    }

    cluster.clean_topic("__consumer_offsets").unwrap();
    cluster.clean_topic("__consumer_offsets").unwrap();
    cluster.advance_clock(Duration::from_secs(120));

    let kept = batches(&Connection::open(&cluster).fetch("__consumer_offsets", 0, 0).unwrap());
    assert_eq!(kept.len(), 2, "the last offset and its marker");
}

#[test]
fn records_age_from_when_they_are_written_though_their_producers_clock_was_not_moved() {
    let start = UNIX_EPOCH + Duration::from_millis(TIMESTAMP as u64);
    let cluster = shop().start_time(start).start().unwrap();
    let send = |sequence| {
        Connection::open(&cluster).produce("orders", 0, &idempotent_batch((7, 0), sequence, &["a"]))
    };
    cluster.advance_clock(8 * 24 * HOUR);
    send(0).unwrap();

    cluster.advance_clock(HOUR);
    cluster.clean_topic("orders").unwrap();
    assert_eq!(committed(&cluster, "orders"), ["a"]);
    assert_eq!(send(5), Err(ErrorCode::OutOfOrderSequenceNumber), "the producer is remembered");

    cluster.advance_clock(7 * 24 * HOUR);
    assert!(committed(&cluster, "orders").is_empty());
}

#[test]
fn compaction_keeps_an_aborted_transaction_that_it_has_not_reached_from_consumers() {
    let cluster = compacted();
    cluster.write("orders", [("a", "old"), ("a", "new")]).unwrap();
    cluster.clean_topic("orders").unwrap();
    let open = cluster.write_open("orders", [("b", "open")]).unwrap();
    cluster.write_aborted("orders", [("c", "aborted")]).unwrap();

    cluster.clean_topic("orders").unwrap();
    open.commit().unwrap();

    assert_eq!(committed(&cluster, "orders"), ["new", "open"]);
}
