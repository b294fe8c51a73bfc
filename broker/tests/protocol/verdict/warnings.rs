//! What the wire shows to be fragile, and what only looks so.

use std::time::Duration;

use ktrial::verdict::{Blame, Kind};
use ktrial::{Api, Cluster, Rule};
use ktrial_wire::ErrorCode;
use ktrial_wire::Outcome::{Abort, Commit};
use ktrial_wire::messages::SaslHandshakeRequest;

use super::steps::*;
use crate::support::Protocol::V1;
use crate::support::*;

#[test]
fn acks_other_than_all_are_weak() {
    let cluster = shop().start().unwrap();
    send(&cluster, &["a"]);
    findings(&cluster, []);

    let request = produce_request("invoices", 0, batch(&["b"]).to_bytes());
    let mut producer = Connection::open(&cluster);
    producer.send(&request.clone().with_acks(0), 11);
    producer.call(&request.with_acks(1), 11);

    let [weak] = findings(&cluster, [Kind::WeakAcks]);
    assert_eq!((&*weak.summary, weak.times), (r#""test" writes with acks=0"#, 2));
    assert_advises(&weak, Blame::Application, "acks=all");
}

#[test]
fn a_client_with_no_id_is_called_so() {
    let cluster = shop().start().unwrap();
    let request = produce_request("invoices", 0, batch(&["a"]).to_bytes());

    Connection::open(&cluster).named("").call(&request.with_acks(1), 11);

    let [weak] = findings(&cluster, [Kind::WeakAcks]);
    assert_eq!(weak.summary, "a client with no client.id writes with acks=1");
}

#[test]
fn a_retry_that_lands_behind_a_later_batch_is_a_reordering() {
    let cluster = shop().start().unwrap();
    let mut producer = Connection::open(&cluster);

    send_refused(&cluster, &mut producer, &batch(&["a"]), "NOT_ENOUGH_REPLICAS");
    for key in ["b", "a"] {
        producer.produce("invoices", 0, &batch(&[key])).unwrap();
    }

    let [reordered] = findings(&cluster, [Kind::ReorderedRecords]);
    assert_eq!(places(&reordered), ["b invoices@0", "a invoices@1"]);
    assert_advises(&reordered, Blame::Application, "enable.idempotence=true");
}

#[test]
fn retries_in_order_and_another_producers_batch_are_no_reordering() {
    let cluster = shop().start().unwrap();
    let mut producer = Connection::open(&cluster);
    let batches = [idempotent_batch((7, 0), 0, &["a"]), idempotent_batch((7, 0), 1, &["b"])];

    for batch in &batches {
        send_refused(&cluster, &mut producer, batch, "NOT_ENOUGH_REPLICAS");
    }
    send(&cluster, &["another's"]);
    for batch in &batches {
        producer.produce("invoices", 0, batch).unwrap();
    }

    findings(&cluster, []);
}

#[test]
fn an_idempotent_producer_that_reorders_is_not_told_to_be_idempotent() {
    let cluster = shop().start().unwrap();
    let mut producer = Connection::open(&cluster);

    send_refused(
        &cluster,
        &mut producer,
        &idempotent_batch((7, 0), 0, &["a"]),
        "NOT_ENOUGH_REPLICAS",
    );
    producer.produce("invoices", 0, &idempotent_batch((7, 0), 1, &["b"])).unwrap();
    producer.produce("invoices", 0, &idempotent_batch((7, 1), 0, &["a"])).unwrap();

    let [reordered, _] = findings(&cluster, [Kind::ReorderedRecords, Kind::FirstBatchOvertaken]);
    assert_no_advice(&reordered);
}

#[test]
fn a_client_that_speaks_tls_is_named() {
    let closed_after = |bytes: &[u8]| {
        let cluster = shop().start().unwrap();
        let mut client = Connection::open(&cluster);
        client.send_bytes(bytes);
        client.expect_close();
        cluster
    };

    let [tls] = findings(&closed_after(b"\x16\x03\x01\x02\x00\x01"), [Kind::SecurityMismatch]);
    assert!(tls.summary.contains("TLS"), "{tls}");
    assert_advises(&tls, Blame::Application, "security.protocol=PLAINTEXT");
    findings(&closed_after(b"GET / HTTP/1.1\r\n"), []);
}

#[test]
fn a_client_that_wants_sasl_is_refused_as_kafka_does_and_named() {
    let cluster = shop().start().unwrap();

    let request = SaslHandshakeRequest::default().with_mechanism(text("PLAIN"));
    let response = Connection::open(&cluster).call(&request, 1);

    assert_eq!(checked(response.error_code), Err(ErrorCode::IllegalSaslState));
    let [sasl] = findings(&cluster, [Kind::SecurityMismatch]);
    assert!(sasl.summary.contains("SASL"), "{sasl}");
}

#[test]
fn a_commit_that_moves_the_offset_back_is_excused_only_if_it_came_late() {
    let cluster = shop().start().unwrap();
    cluster.write("orders", [("a", "a"), ("b", "b"), ("c", "c")]).unwrap();
    let mut member = Member::join(&cluster);
    let late = strand(&cluster, &member.commit_request(1), 8);
    member.commit(2).unwrap();
    findings(&cluster, []);

    late.release().unwrap();

    assert_eq!(member.stable_offset(), Ok(1));
    let [backwards] = findings(&cluster, [Kind::OffsetsMovedBackwards]);
    assert_eq!(places(&backwards), ["b orders@1"]);
    assert_advises(&backwards, Blame::Fault, "An older commit arrived after a newer one");

    let cluster = shop().start().unwrap();
    let mut member = Member::outsider(&cluster);
    member.commit(2).unwrap();
    send_unheard(&cluster, &member.commit_request(1), 8);
    assert_no_advice(&finding(&cluster, Kind::OffsetsMovedBackwards));
}

#[test]
fn a_longer_timeout_is_advised_only_if_the_transaction_reached_its_own() {
    let committed_after = |end: fn(&Cluster)| {
        let cluster = shop().start().unwrap();
        let mut writer = Writer::start(&cluster, "t", V1);
        writer.append(INVOICES, &["a"]).unwrap();
        end(&cluster);
        writer.end(Commit).unwrap_err();
        finding(&cluster, Kind::CommitAfterTimeout).advice
    };

    let waited = committed_after(|cluster| cluster.advance_clock(Duration::from_secs(120)));
    assert!(waited.contains("transaction.timeout.ms"), "{waited}");
    assert_eq!(committed_after(|cluster| cluster.expire_transaction("t").unwrap()), "");
}

#[test]
fn a_returning_zombie_is_put_down_to_expiry_only_if_the_id_had_expired() {
    let returned = |prepare: fn(&Cluster, &mut Writer)| {
        let cluster = shop().start().unwrap();
        let mut zombie = Writer::start(&cluster, "t", V1);
        Writer::start(&cluster, "t", V1);
        prepare(&cluster, &mut zombie);
        zombie.initialise().unwrap();
        finding(&cluster, Kind::ZombieReturned)
    };

    let expired = returned(|cluster, _| cluster.expire_transactional_id("t").unwrap());
    assert_advises(&expired, Blame::Protocol, "transactional.id.expiration.ms");
    let started_over = returned(|_, zombie| zombie.adopt(-1, -1));
    assert_advises(&started_over, Blame::Application, "Exit when the producer is fenced");
}

#[test]
fn a_reused_sequence_is_put_down_to_a_timeout_only_if_there_was_one() {
    let swallowed = |timed_out: bool| {
        let cluster = shop().start().unwrap();
        if timed_out {
            cluster
                .add_fault(Rule::error_after_apply("REQUEST_TIMED_OUT").api(Api::Produce))
                .unwrap();
        }
        let mut producer = Connection::open(&cluster);
        for key in ["a", "b"] {
            _ = producer.produce("invoices", 0, &idempotent_batch((7, 0), 0, &[key]));
        }
        finding(&cluster, Kind::SwallowedWrite)
    };

    assert_advises(&swallowed(true), Blame::Application, "A write that timed out");
    assert_no_advice(&swallowed(false));
}

#[test]
fn a_write_outside_its_transaction_is_the_protocols_doing_only_if_it_came_late() {
    let cluster = shop().set("transaction.partition.verification.enable", false).start().unwrap();
    let mut writer = Writer::start(&cluster, "t", V1);

    writer.produce(INVOICES, 0, &["a"]).unwrap();
    let [hanging] = findings(&cluster, [Kind::HangingTransaction]);
    assert_advises(&hanging, Blame::Application, "verification.enable");
    writer.add_partitions("invoices", &[0]).unwrap();
    writer.end(Abort).unwrap();
    let [misplaced] = findings(&cluster, [Kind::MisplacedWrite]);
    assert_no_advice(&misplaced);
}
