//! What a partition remembers of its producers, and for how long.

use std::time::{Duration, SystemTime};

use ktrial::{Cluster, Rule};
use ktrial_wire::ErrorCode::{self, *};
use ktrial_wire::Outcome::Commit;
use ktrial_wire::messages::DescribeProducersRequest;
use ktrial_wire::messages::describe_producers_request::TopicRequest;

use crate::support::Protocol::{V1, V2};
use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

/// A cluster whose clock starts at the time that test batches carry.
fn timely() -> Cluster {
    let start = SystemTime::UNIX_EPOCH + Duration::from_millis(TIMESTAMP as u64);
    shop().start_time(start).set("transaction.max.timeout.ms", i32::MAX).start().unwrap()
}

fn send(cluster: &Cluster, epoch: i16, sequence: i32, values: &[&str]) -> Result<i64, ErrorCode> {
    Connection::open(cluster).produce("orders", 0, &idempotent_batch((77, epoch), sequence, values))
}

fn producers(cluster: &Cluster) -> Vec<i64> {
    let topic = TopicRequest::default().with_name(text("orders")).with_partition_indexes(vec![0]);
    let request = DescribeProducersRequest::default().with_topics(vec![topic]);
    let response = Connection::open(cluster).call(&request, 0);
    response.topics[0].partitions[0].active_producers.iter().map(|it| it.producer_id.0).collect()
}

/// A writer whose first write to `orders` has been turned away, at this sequence number.
fn turned_away_at(cluster: &Cluster, sequence: i32) -> Writer {
    let mut writer = Writer::start(cluster, "t", V1);
    assert_eq!(writer.produce(ORDERS, sequence, &["early"]), Err(TransactionAbortable));
    writer
}

#[test]
fn the_last_five_batches_are_recognised() {
    let cluster = timely();
    (0..6).for_each(|sequence| _ = send(&cluster, 0, sequence, &["a"]).unwrap());

    assert_eq!(send(&cluster, 0, 1, &["a"]), Ok(1));
    assert_eq!(send(&cluster, 0, 0, &["a"]), Err(OutOfOrderSequenceNumber));
    assert_eq!(send(&cluster, 0, 4, &["a", "b"]), Err(OutOfOrderSequenceNumber));
    assert_eq!(committed(&cluster, "orders").len(), 6);
}

#[test]
fn sequence_numbers_wrap_to_zero() {
    let cluster = timely();

    assert_eq!(send(&cluster, 0, i32::MAX - 1, &["a", "b", "c"]), Ok(0));
    assert_eq!(send(&cluster, 0, 0, &["d"]), Err(OutOfOrderSequenceNumber));
    assert_eq!(send(&cluster, 0, 1, &["d"]), Ok(3));
}

#[test]
fn a_new_epoch_starts_at_zero_and_fences_the_old() {
    let cluster = timely();
    send(&cluster, 1, 0, &["a"]).unwrap();

    assert_eq!(send(&cluster, 2, 1, &["b"]), Err(OutOfOrderSequenceNumber));
    assert_eq!(send(&cluster, 2, 0, &["b"]), Ok(1));
    assert_eq!(send(&cluster, 1, 1, &["c"]), Err(InvalidProducerEpoch));
}

#[test]
fn an_idle_producer_is_forgotten_after_a_day_unless_its_transaction_is_open() {
    let cluster = timely();
    send(&cluster, 0, 0, &["a"]).unwrap();
    let _open = cluster.write_open("orders", [("b", "b")]).unwrap();

    cluster.advance_clock(23 * HOUR);
    assert_eq!(producers(&cluster), [0, 77]);
    cluster.advance_clock(HOUR + HOUR / 60);
    assert_eq!(producers(&cluster), [0]);
    assert_eq!(send(&cluster, 0, 9, &["anywhere"]), Ok(2));

    assert!(cluster.expire_producer(0).is_err());
    cluster.expire_producer(77).unwrap();
    assert_eq!(producers(&cluster), [0]);
}

#[test]
fn a_later_batch_cannot_overtake_one_that_was_turned_away() {
    let cluster = timely();
    let mut writer = turned_away_at(&cluster, 5);
    assert_eq!(writer.produce(ORDERS, 3, &["earlier"]), Err(TransactionAbortable));
    assert_eq!(writer.produce(ORDERS, 4, &["between"]), Err(TransactionAbortable));

    cluster.advance_clock(HOUR);
    assert_eq!(writer.write(ORDERS, 4, &["between"]), Err(OutOfOrderSequenceNumber));
    assert_eq!(writer.write(ORDERS, 3, &["earlier"]), Ok(0));
}

#[test]
fn a_new_epoch_a_new_leader_or_a_day_forgets_the_batch_that_was_turned_away() {
    let forgetting: [fn(&Cluster, &mut Writer); 3] = [
        |_, writer| writer.initialise().unwrap(),
        |cluster, _| cluster.move_leader("orders", 0, 1).unwrap(),
        |cluster, _| cluster.advance_clock(24 * HOUR + HOUR / 60),
    ];
    for forget in forgetting {
        let cluster = timely();
        let mut writer = turned_away_at(&cluster, 0);

        forget(&cluster, &mut writer);

        assert_eq!(writer.write(ORDERS, 7, &["a"]), Ok(0));
    }
}

#[test]
fn a_version_2_write_that_waits_for_the_last_marker_keeps_its_place() {
    let cluster = timely();
    let markers = cluster.add_fault(Rule::hold_markers()).unwrap();
    let mut writer = Writer::start(&cluster, "t", V2);
    writer.append(ORDERS, &["a"]).unwrap();
    writer.end(Commit).unwrap();
    assert_eq!(writer.produce(ORDERS, 0, &["b"]), Err(ConcurrentTransactions));

    markers.release().unwrap();

    assert_eq!(writer.produce(ORDERS, 1, &["c"]), Err(OutOfOrderSequenceNumber));
    assert_eq!(writer.produce(ORDERS, 0, &["b"]), Ok(2));
}

#[test]
fn a_marker_forgets_the_batch_that_was_turned_away() {
    let cluster = timely();
    let mut writer = Writer::start(&cluster, "t", V1);
    writer.append(ORDERS, &["a", "b"]).unwrap();
    writer.end(Commit).unwrap();
    assert_eq!(writer.produce(ORDERS, 1, &["stale"]), Err(TransactionAbortable));

    writer.add_partitions("orders", &[0]).unwrap();
    writer.end(Commit).unwrap();

    assert_eq!(writer.write(ORDERS, 2, &["c"]), Ok(4));
}
