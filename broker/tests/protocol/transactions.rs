//! The transaction coordinator and partition verification, under both protocols.

use std::time::Duration;

use ktrial::{Cluster, Rule};
use ktrial_wire::ErrorCode::*;
use ktrial_wire::Marker;
use ktrial_wire::Outcome::{Abort, Commit};
use ktrial_wire::messages::InitProducerIdRequest;

use crate::support::Protocol::{V1, V2};
use crate::support::*;

const FIRST: (&str, i32) = ("orders", 0);
const SECOND: (&str, i32) = ("orders", 1);

#[test]
fn a_commit_shows_every_partition_at_once() {
    for protocol in [V1, V2] {
        let cluster = cluster();
        let mut writer = Writer::start(&cluster, "billing", protocol);
        assert_eq!(writer.write(FIRST, 0, &["a", "b"]), Ok(0));
        assert_eq!(writer.write(SECOND, 0, &["c"]), Ok(0));
        let open = writer.connection.fetch("orders", 0, 0).unwrap();
        assert_eq!((open.high_watermark, open.last_stable_offset, batches(&open).len()), (2, 0, 0));

        assert_eq!(writer.end(Commit), Ok(()));
        assert_eq!(committed(&cluster, "orders"), ["a", "b", "c"]);
        let done = writer.connection.fetch("orders", 0, 2).unwrap();
        let marker = Marker::from_batch(&batches(&done)[0]).unwrap();
        assert_eq!((marker.outcome, marker.producer_epoch), (Commit, writer.epoch));
        assert_eq!((done.last_stable_offset, writer.epoch), (3, i16::from(protocol == V2)));
    }
}

#[test]
fn an_abort_is_served_with_its_first_offset() {
    for protocol in [V1, V2] {
        let cluster = cluster();
        cluster.write("orders", [ktrial::NewRecord::new().value("before").partition(0)]).unwrap();
        let mut writer = Writer::start(&cluster, "billing", protocol);
        writer.write(FIRST, 0, &["a"]).unwrap();
        writer.write(FIRST, 1, &["b"]).unwrap();
        writer.end(Abort).unwrap();

        let mut aborted_from = |offset| {
            let listed =
                writer.connection.fetch("orders", 0, offset).unwrap().aborted_transactions.unwrap();
            listed.iter().map(|txn| (txn.producer_id.0, txn.first_offset)).collect::<Vec<_>>()
        };
        assert_eq!([0, 3, 4].map(&mut aborted_from), [vec![(0, 1)], vec![(0, 1)], vec![]]);
        assert_eq!(committed(&cluster, "orders"), ["before"]);
    }
}

#[test]
fn the_oldest_open_transaction_holds_the_stable_offset() {
    let cluster = cluster();
    let [mut early, mut late] = ["early", "late"].map(|id| Writer::start(&cluster, id, V1));
    early.write(FIRST, 0, &["a"]).unwrap();
    late.write(FIRST, 0, &["b"]).unwrap();
    late.end(Commit).unwrap();
    assert_eq!(late.connection.fetch("orders", 0, 0).unwrap().last_stable_offset, 0);
    early.end(Abort).unwrap();
    assert_eq!(committed(&cluster, "orders"), ["b"]);
}

#[test]
fn a_takeover_aborts_and_fences_the_predecessor() {
    for (protocol, cluster_version) in [(V1, 1), (V1, 2), (V2, 2)] {
        let cluster = Cluster::builder()
            .topic("orders", 1)
            .set("transaction.version", cluster_version)
            .start()
            .unwrap();
        let mut zombie = Writer::start(&cluster, "billing", protocol);
        zombie.write(FIRST, 0, &["stale"]).unwrap();

        assert_eq!(
            Writer::try_start(&cluster, "billing", protocol).err(),
            Some(ConcurrentTransactions)
        );
        let mut successor = Writer::start(&cluster, "billing", protocol);
        assert_eq!((successor.id, successor.epoch), (zombie.id, 2));
        assert_eq!(zombie.produce(FIRST, 1, &["late"]), Err(InvalidProducerEpoch));
        assert_eq!(zombie.add_partitions("orders", &[0]), Err(ProducerFenced));
        assert_eq!(zombie.end(Commit), Err(ProducerFenced));
        assert_eq!(zombie.initialise(), Err(ProducerFenced));
        let old_version = zombie.connection.call(&zombie.end_request(Commit), 1);
        assert_eq!(checked(old_version.error_code), Err(InvalidProducerEpoch));

        successor.write(FIRST, 0, &["fresh"]).unwrap();
        successor.end(Commit).unwrap();
        assert_eq!(committed(&cluster, "orders"), ["fresh"]);
    }
}

#[test]
fn a_repeated_end_succeeds_and_a_contrary_one_does_not() {
    for protocol in [V1, V2] {
        for (outcome, contrary) in [(Commit, Abort), (Abort, Commit)] {
            let cluster = cluster();
            let mut writer = Writer::start(&cluster, "billing", protocol);
            writer.write(FIRST, 0, &["a"]).unwrap();
            let mut retry = writer.twin(&cluster, 1);
            writer.end(outcome).unwrap();

            assert_eq!(retry.end(contrary), Err(InvalidTxnState));
            assert_eq!(retry.end(outcome), Ok(()));
            assert_eq!(retry.epoch, writer.epoch);
            assert_eq!(retry.connection.fetch("orders", 0, 0).unwrap().high_watermark, 2);
        }
    }
}

#[test]
fn only_version_2_can_abort_nothing() {
    let cluster = cluster();
    let mut old = Writer::start(&cluster, "old", V1);
    assert_eq!([old.end(Commit), old.end(Abort)], [Err(InvalidTxnState); 2]);
    let mut new = Writer::start(&cluster, "new", V2);
    assert_eq!(
        [new.end(Commit), new.end(Abort), new.end(Abort)],
        [Err(InvalidTxnState), Ok(()), Ok(())]
    );
    assert_eq!((new.end(Commit), new.epoch), (Err(InvalidTxnState), 2));
}

#[test]
fn version_1_must_add_a_partition_before_writing_to_it() {
    let cluster = cluster();
    let mut writer = Writer::start(&cluster, "billing", V1);
    writer.add_partitions("orders", &[1]).unwrap();
    assert_eq!(writer.produce(FIRST, 0, &["a"]), Err(TransactionAbortable));
    let request = writer.produce_request(FIRST, 0, &["a"]);
    assert_eq!(produced(&writer.connection.call(&request, 10)), Err(InvalidTxnState));

    // The refused batch must not be overtaken by the next one.
    assert_eq!(writer.write(FIRST, 1, &["b"]), Err(OutOfOrderSequenceNumber));
    assert_eq!(writer.write(FIRST, 0, &["a"]), Ok(0));
}

#[test]
fn version_2_starts_each_partition_at_sequence_0() {
    let cluster = cluster();
    let mut writer = Writer::start(&cluster, "billing", V2);
    assert_eq!(writer.write(FIRST, 3, &["a"]), Err(OutOfOrderSequenceNumber));
    assert_eq!(writer.write(FIRST, 0, &["a"]), Ok(0));
    assert_eq!(Writer::start(&cluster, "old", V1).write(FIRST, 3, &["b"]), Ok(1));
}

#[test]
fn one_unknown_partition_stops_all_from_being_added() {
    let cluster = cluster();
    let mut writer = Writer::start(&cluster, "billing", V1);
    assert_eq!(writer.add_partitions("orders", &[0, 9]), Err(OperationNotAttempted));
    assert_eq!(writer.add_partitions("orders", &[9]), Err(UnknownTopicOrPartition));
    assert_eq!(writer.add_partitions("__consumer_offsets", &[0]), Err(TopicAuthorizationFailed));
    assert_eq!(writer.connection.transaction_state("billing").unwrap(), "Empty");
}

#[test]
fn a_producer_can_bump_its_own_epoch_and_retry_the_bump() {
    let cluster = cluster();
    let mut writer = Writer::start(&cluster, "billing", V1);
    let [mut retry, mut stale] = [(); 2].map(|()| writer.twin(&cluster, 1));
    assert_eq!((writer.initialise(), writer.epoch), (Ok(()), 1));
    assert_eq!((retry.initialise(), retry.epoch), (Ok(()), 1));
    assert_eq!((writer.initialise(), writer.epoch), (Ok(()), 2));
    assert_eq!(stale.initialise(), Err(ProducerFenced));
    writer.id += 1;
    assert_eq!(writer.initialise(), Err(ProducerFenced));
}

#[test]
fn an_exhausted_epoch_gets_a_new_producer_id() {
    for protocol in [V1, V2] {
        let cluster = cluster();
        let mut writer = Writer::start(&cluster, "billing", protocol);
        // What lets it recognise a retry must not date from the id's first record.
        cluster.crash_transaction_coordinator("billing").unwrap();
        while writer.epoch < i16::MAX - 1 {
            writer.initialise().unwrap();
        }
        let mut retry = writer.twin(&cluster, 1);
        writer.write(FIRST, 0, &["last"]).unwrap();
        writer.end(Commit).unwrap();
        let next_step = |writer: &mut Writer| {
            if protocol == V1 { writer.initialise() } else { writer.end(Commit) }
        };
        if protocol == V1 {
            writer.initialise().unwrap();
        }
        assert_eq!((writer.id, writer.epoch), (1, 0));
        let mut ancient = retry.twin(&cluster, 1);
        ancient.epoch = 0;
        assert_eq!(ancient.initialise(), Err(ProducerFenced));
        assert_eq!((next_step(&mut retry), retry.id, retry.epoch), (Ok(()), 1, 0));

        writer.write(FIRST, 0, &["first"]).unwrap();
        writer.end(Commit).unwrap();
        assert_eq!(committed(&cluster, "orders"), ["last", "first"]);
    }
}

#[test]
fn a_transaction_times_out_from_its_first_partition() {
    let cluster = cluster();
    let mut writer = Writer::start(&cluster, "billing", V1);
    cluster.advance_clock(Duration::from_secs(3600));
    writer.write(FIRST, 0, &["a"]).unwrap();
    cluster.advance_clock(Duration::from_secs(40));
    writer.write(SECOND, 0, &["b"]).unwrap();
    cluster.advance_clock(Duration::from_secs(20));

    assert_eq!(writer.connection.transaction_state("billing").unwrap(), "CompleteAbort");
    assert_eq!(writer.end(Commit), Err(ProducerFenced));
    assert_eq!(writer.connection.fetch("orders", 0, 0).unwrap().last_stable_offset, 2);
}

#[test]
fn an_idle_id_expires_after_seven_days() {
    let cluster = cluster();
    let mut writer = Writer::start(&cluster, "billing", V1);
    cluster.advance_clock(Duration::from_secs(7 * 86_400 - 600));
    assert_eq!(writer.connection.transaction_state("billing").unwrap(), "Empty");
    cluster.advance_clock(Duration::from_secs(600));
    assert_eq!(writer.add_partitions("orders", &[0]), Err(InvalidProducerIdMapping));
    assert_ne!(Writer::start(&cluster, "billing", V1).id, writer.id);
}

#[test]
fn init_producer_id_checks_its_arguments() {
    let cluster = cluster();
    let mut connection = Connection::open(&cluster);
    let mut init = |id, timeout_ms, epoch| {
        let request = InitProducerIdRequest::default().with_transactional_id(Some(text(id)));
        checked(
            connection
                .call(
                    &request.with_transaction_timeout_ms(timeout_ms).with_producer_epoch(epoch),
                    4,
                )
                .error_code,
        )
    };
    assert_eq!(init("", 1000, -1), Err(InvalidRequest));
    assert_eq!(init("billing", 1000, 3), Err(InvalidRequest));
    assert_eq!(init("billing", 0, -1), Err(InvalidTransactionTimeout));
    assert_eq!(init("billing", 900_001, -1), Err(InvalidTransactionTimeout));
    assert_eq!(init("billing", 900_000, -1), Ok(()));
}

#[test]
fn a_deleted_topic_does_not_stop_a_commit() {
    let cluster = cluster();
    cluster.create_topic("audit", 1).unwrap();
    let mut writer = Writer::start(&cluster, "billing", V2);
    writer.write(("audit", 0), 0, &["gone"]).unwrap();
    writer.write(FIRST, 0, &["kept"]).unwrap();
    writer.connection.call(
        &ktrial_wire::messages::DeleteTopicsRequest::default()
            .with_topic_names(vec![text("audit")]),
        5,
    );
    writer.end(Commit).unwrap();
    assert_eq!(writer.connection.transaction_state("billing").unwrap(), "CompleteCommit");
    assert_eq!(committed(&cluster, "orders"), ["kept"]);
}

#[test]
fn under_version_2_only_the_epoch_that_ended_it_may_ask_about_a_prepared_transaction() {
    let cluster = cluster();
    let mut writer = Writer::start(&cluster, "billing", V2);
    let mut retry = writer.twin(&cluster, 1);
    cluster.add_fault(ktrial::Rule::hold_markers()).unwrap();
    writer.write(FIRST, 0, &["a"]).unwrap();
    writer.end(Commit).unwrap();

    assert_eq!(retry.end(Commit), Err(ConcurrentTransactions));
    assert_eq!(retry.end(Abort), Err(InvalidTxnState));
    assert_eq!([writer.end(Commit), writer.end(Abort)], [Err(ProducerFenced); 2]);
}

#[test]
fn under_version_2_a_strangers_last_epoch_is_not_taken_for_a_replaced_id() {
    let cluster = cluster();
    let mut stranger = Writer::start(&cluster, "billing", V2);
    (stranger.id, stranger.epoch) = (stranger.id + 1, i16::MAX - 1);

    assert_eq!(stranger.end(Commit), Err(InvalidProducerIdMapping));
}

#[test]
fn an_id_that_is_in_use_does_not_expire() {
    let cluster = cluster();
    let mut writer = Writer::start(&cluster, "billing", V1);

    for _ in 0..3 {
        cluster.advance_clock(Duration::from_secs(5 * 86_400));
        writer.append(FIRST, &["a"]).unwrap();
        writer.end(Commit).unwrap();
    }

    assert_eq!(writer.connection.transaction_state("billing").unwrap(), "CompleteCommit");
}

#[test]
fn a_new_coordinator_logs_the_clients_version_as_the_old_one_would_have() {
    /// One tagged field, with tag 2 and two bytes, that says 2.
    const VERSION_2: &[u8] = &[1, 2, 2, 0, 2];

    let cluster = cluster();
    let mut writer = Writer::start(&cluster, "billing", V2);
    writer.append(FIRST, &["a"]).unwrap();
    cluster.add_fault(Rule::hold_markers()).unwrap();
    writer.end(Commit).unwrap();

    cluster.crash_transaction_coordinator("billing").unwrap();

    assert_eq!(writer.connection.transaction_state("billing").unwrap(), "CompleteCommit");
    let last = cluster.committed_records("__transaction_state").unwrap().pop().unwrap();
    assert!(last.value.unwrap().ends_with(VERSION_2));
}
