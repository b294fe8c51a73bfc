//! The blame and the advice for a loss.

use ktrial::verdict::{Blame, Finding, Kind, Severity};
use ktrial::{Api, Cluster, Identity};
use ktrial_wire::ErrorCode;
use ktrial_wire::Outcome::{Abort, Commit};

use super::steps::*;
use crate::support::Protocol::{V1, V2};
use crate::support::*;

#[track_caller]
fn loss(cluster: &Cluster) -> Finding {
    finding(cluster, Kind::Lost)
}

#[track_caller]
fn assert_mistake(cluster: &Cluster, advice: &str) {
    assert_advises(&loss(cluster), Blame::Application, advice);
}

/// A worker that has fetched the orders `a` and `b`.
fn worker() -> (Cluster, Member, Writer) {
    let cluster = shop_with_orders(&["a", "b"]);
    let (member, writer) = (Member::join(&cluster), Writer::start(&cluster, "t", V2));
    fetch(&cluster, 0);
    (cluster, member, writer)
}

#[test]
fn after_an_abort_the_advice_depends_on_whether_the_consumer_went_back() {
    let skipped_after_abort = |fetches, sends_first: bool| {
        let (cluster, member, mut writer) = worker();
        if sends_first {
            writer.append(INVOICES, &["a"]).unwrap();
        }
        writer.end(Abort).unwrap();
        (0..fetches).for_each(|_| fetch(&cluster, 0));
        bill(&mut writer, &member, &["b"], Some(2));
        cluster
    };

    assert_mistake(&skipped_after_abort(0, true), "seek back");
    assert_mistake(&skipped_after_abort(0, false), "seek back");
    assert_mistake(&skipped_after_abort(1, true), "state outside Kafka");
    assert_no_advice(&loss(&skipped_after_abort(1, false)));
}

#[test]
fn a_record_that_is_simply_passed_over_gets_steps_and_no_advice() {
    let (in_transaction, member, mut writer) = worker();
    bill(&mut writer, &member, &["b"], Some(2));
    let (outside, mut member, _) = worker();
    send(&outside, &["b"]);
    member.commit(2).unwrap();

    for cluster in [in_transaction, outside] {
        assert_no_advice(&loss(&cluster));
        assert!(loss(&cluster).steps.iter().any(|step| step.text.contains("orders-0 to 2")));
    }
}

#[test]
fn committing_first_is_shown_by_a_record_that_did_get_through() {
    let (cluster, mut member, _) = worker();

    member.commit(1).unwrap();
    cluster.note_restart("the worker was killed");
    member.commit(2).unwrap();
    send(&cluster, &["b"]);

    assert_mistake(&cluster, "committed before the output was stored");
}

#[test]
fn an_offset_that_outlives_its_aborted_output_was_committed_outside_the_transaction() {
    let (cluster, mut member, mut writer) = worker();

    writer.append(INVOICES, &["a"]).unwrap();
    member.commit(1).unwrap();
    writer.end(Abort).unwrap();

    assert_mistake(&cluster, "The offsets are not committed in the transaction");
}

#[test]
fn a_send_is_called_refused_only_if_the_error_was_final() {
    let committed_after = |error| {
        let (cluster, mut member, _) = worker();
        send_refused(&cluster, &mut Connection::open(&cluster), &batch(&["a"]), error);
        member.commit(1).unwrap();
        cluster
    };

    assert_mistake(&committed_after("MESSAGE_TOO_LARGE"), "until its send has succeeded");
    assert_mistake(&committed_after("NOT_ENOUGH_REPLICAS"), "committed before the output");
}

#[test]
fn a_send_that_asks_for_no_answer_is_not_blamed_on_the_order_of_commits() {
    let (cluster, mut member, _) = worker();
    let request = produce_request("invoices", 0, batch(&["a"]).to_bytes()).with_acks(0);

    strand(&cluster, &request, 11).remove().unwrap();
    member.commit(1).unwrap();

    assert_mistake(&cluster, "sent with acks=0");
}

#[test]
fn a_relay_gets_no_advice_about_offsets() {
    let relay = || {
        let cluster = shop_promising(&["a", "b"], Identity::key());
        send(&cluster, &["b"]);
        cluster
    };
    let (killed, aborted, refused) = (relay(), relay(), relay());

    strand(&killed, &produce_request("invoices", 0, batch(&["a"]).to_bytes()), 11)
        .remove()
        .unwrap();
    let mut writer = Writer::start(&aborted, "t", V2);
    writer.append(INVOICES, &["a"]).unwrap();
    writer.end(Abort).unwrap();
    send_refused(&refused, &mut Connection::open(&refused), &batch(&["a"]), "MESSAGE_TOO_LARGE");

    assert_no_advice(&loss(&killed));
    assert_eq!(loss(&killed).steps.len(), 1, "the write that never arrived");
    assert_no_advice(&loss(&aborted));
    assert_mistake(&refused, "until its send has succeeded");
    assert!(!loss(&refused).advice.contains("offset"));
}

#[test]
fn a_record_that_was_never_fetched_is_told_from_one_that_a_reset_skipped() {
    let started_at_b = |asks_for_end: bool| {
        let cluster = shop_with_orders(&["a"]);
        let mut member = Member::join(&cluster);
        member.stable_offset().unwrap();
        if asks_for_end {
            seek_to_end(&cluster);
        }
        cluster.write("orders", [("b", "b")]).unwrap();
        fetch(&cluster, 1);
        send(&cluster, &["b"]);
        member.commit(2).unwrap();
        cluster
    };

    assert_mistake(&started_at_b(true), "auto.offset.reset=earliest");
    assert_mistake(&started_at_b(false), "No consumer ever fetched the record");
}

/// Three batches of an idempotent producer are in flight to a new partition.
fn refuse_the_first_batch(error: &str) -> (Cluster, Connection) {
    let cluster = shop_with_orders(&["a", "b", "c"]);
    let mut producer = Connection::open(&cluster);
    fetch(&cluster, 0);
    send_refused(&cluster, &mut producer, &idempotent_batch((7, 0), 0, &["a"]), error);
    for (sequence, key) in [(1, "b"), (2, "c")] {
        producer.produce("invoices", 0, &idempotent_batch((7, 0), sequence, &[key])).unwrap();
    }
    (cluster, producer)
}

/// KAFKA-14359.
#[test]
fn a_first_batch_that_later_ones_overtake_is_lost_by_the_protocol() {
    let (cluster, mut producer) = refuse_the_first_batch("NOT_LEADER_OR_FOLLOWER");

    let retry = producer.produce("invoices", 0, &idempotent_batch((7, 0), 0, &["a"]));
    Member::join(&cluster).commit(3).unwrap();

    assert_eq!(retry, Err(ErrorCode::OutOfOrderSequenceNumber));
    let [lost, overtaken] = findings(&cluster, [Kind::Lost, Kind::FirstBatchOvertaken]);
    assert_advises(&lost, Blame::Protocol, "KAFKA-14359");
    assert_advises(&overtaken, Blame::Protocol, "KAFKA-14359");
    assert_eq!(overtaken.severity, Severity::Warning);
}

#[test]
fn a_first_batch_that_was_refused_for_good_is_not_the_protocols_loss() {
    let (cluster, _) = refuse_the_first_batch("MESSAGE_TOO_LARGE");

    Member::join(&cluster).commit(3).unwrap();

    let [lost] = findings(&cluster, [Kind::Lost]);
    assert_advises(&lost, Blame::Application, "until its send has succeeded");
}

#[test]
fn the_protocols_loss_does_not_excuse_another() {
    let (cluster, _) = refuse_the_first_batch("NOT_LEADER_OR_FOLLOWER");
    cluster.write("orders", [("d", "d")]).unwrap();

    Member::join(&cluster).commit(4).unwrap();

    assert_eq!(loss(&cluster).blame, Blame::Application);
}

#[test]
fn a_late_abort_does_not_excuse_a_worker_that_aborts_as_well_and_does_not_rewind() {
    let cluster = shop_with_orders(&["a", "b"]);
    let (member, mut writer) = (Member::join(&cluster), Writer::start(&cluster, "t", V1));
    let late = strand_an_end(&cluster, &mut writer, Abort);

    writer.append(INVOICES, &["a"]).unwrap();
    late.release().unwrap();
    writer.send_offset(&member, 1).unwrap();
    writer.end(Abort).unwrap();
    bill(&mut writer, &member, &["b"], Some(2));

    assert_mistake(&cluster, "seek back");
}

#[test]
fn a_late_commit_excuses_the_input_whose_offset_it_took_ahead_of_the_output() {
    let cluster = shop_with_orders(&["a"]);
    let (member, mut writer) = (Member::join(&cluster), Writer::start(&cluster, "t", V1));
    let late = strand_an_end(&cluster, &mut writer, Commit);

    writer.send_offset(&member, 1).unwrap();
    late.release().unwrap();

    assert_advises(&loss(&cluster), Blame::Protocol, "KAFKA-17754");
}

#[test]
fn an_attempt_is_known_by_its_identity_or_among_namesakes_by_its_value() {
    for (orders, billed) in
        [([("a", "due"), ("b", "due")], ("b", "paid")), ([("a", "a"), ("a", "z")], ("a", "z"))]
    {
        let cluster = shop_with_orders(&[]);
        cluster.write("orders", orders).unwrap();
        let mut writer = Writer::start(&cluster, "t", V2);
        fetch(&cluster, 0);
        writer.append(INVOICES, &["a"]).unwrap();
        writer.end(Abort).unwrap();

        fetch(&cluster, 0);
        cluster.write("invoices", [billed]).unwrap();
        commit_as(&cluster, GROUP, "orders", 2);

        assert_mistake(&cluster, "state outside Kafka");
    }
}

#[test]
fn a_listed_record_is_put_down_to_an_abort_unless_the_work_was_resumed() {
    let skipped_after_abort = |resumes: bool| {
        let cluster = shop_promising(&["a", "b"], Identity::key());
        cluster.write("orders", [("a", "a"), ("b", "b")]).unwrap();
        let (member, mut writer) = (Member::join(&cluster), Writer::start(&cluster, "t", V2));
        writer.append(INVOICES, &["a"]).unwrap();
        writer.end(Abort).unwrap();
        if resumes {
            resume_as(&cluster, GROUP);
        }
        bill(&mut writer, &member, &["b"], Some(2));
        loss(&cluster)
    };

    assert_advises(&skipped_after_abort(false), Blame::Application, "seek back");
    assert_no_advice(&skipped_after_abort(true));
}

#[test]
fn an_attempt_after_the_commit_shows_that_the_commit_came_first() {
    let (aborted, mut member, mut writer) = worker();
    member.commit(1).unwrap();
    writer.append(INVOICES, &["a"]).unwrap();
    writer.end(Abort).unwrap();

    let (refused, mut member, _) = worker();
    member.commit(1).unwrap();
    send_refused(&refused, &mut Connection::open(&refused), &batch(&["a"]), "MESSAGE_TOO_LARGE");

    for cluster in [aborted, refused] {
        assert_mistake(&cluster, "committed before the output was stored");
    }
}

#[test]
fn a_transaction_may_send_its_offsets_first_but_not_commit_after_a_refusal() {
    let (cluster, member, mut writer) = worker();

    writer.send_offset(&member, 1).unwrap();
    send_refused(&cluster, &mut writer.connection, &batch(&["a"]), "MESSAGE_TOO_LARGE");
    writer.end(Commit).unwrap();

    assert_mistake(&cluster, "until its send has succeeded");
}

#[test]
fn the_steps_show_the_first_commit_that_passed_a_record_and_the_next_two_faults() {
    let cluster = shop_with_orders(&["a"]);
    let mut member = Member::outsider(&cluster);
    send_unheard(&cluster, &member.commit_request(1), 8);

    for offset in [0, 0, 0, 1] {
        cluster.note(format!("going to {offset}"));
        member.commit(offset).unwrap();
    }

    let lost = loss(&cluster);
    assert_eq!(requests(&lost, Api::OffsetCommit), ["OffsetCommit #1"]);
    assert_eq!(lost.steps.iter().filter(|step| step.text == "going to 0").count(), 2, "{lost}");
}

#[test]
fn a_consumer_started_at_the_end_only_if_it_had_no_offset_and_then_went_past_the_record() {
    let passed_after = |start: fn(&Cluster)| {
        let cluster = shop_with_orders(&["a"]);
        start(&cluster);
        commit_as(&cluster, GROUP, "orders", 1);
        loss(&cluster)
    };

    assert_no_advice(&passed_after(|cluster| {
        commit_as(cluster, GROUP, "orders", 0);
        resume_as(cluster, GROUP);
        seek_to_end(cluster);
    }));
    assert_no_advice(&passed_after(|cluster| {
        seek_to_end(cluster);
        resume_as(cluster, GROUP);
    }));

    let came_later = shop_with_orders(&[]);
    resume_as(&came_later, GROUP);
    seek_to_end(&came_later);
    came_later.write("orders", [("a", "a")]).unwrap();
    commit_as(&came_later, GROUP, "orders", 1);
    assert_no_advice(&loss(&came_later));
}

/// Writes running totals that should be 1, 3, 6 and 10, with a restart between the two lists.
fn totals(before: &[&str], after: &[&str]) -> Cluster {
    let cluster = shop_promising(&["1", "3", "6", "10"], Identity::value());
    cluster.write("orders", ["1", "2", "3", "4"].map(|amount| ("alice", amount))).unwrap();
    let member = Member::join(&cluster);
    bill(&mut Writer::start(&cluster, "t", V2), &member, before, Some(2));
    bill(&mut Writer::start(&cluster, "t", V2), &member, after, Some(4));
    cluster
}

#[test]
fn output_that_goes_wrong_at_a_restart_points_to_state() {
    let cluster = totals(&["1", "3"], &["3", "7"]);

    for finding in findings(&cluster, [Kind::Lost, Kind::Duplicated, Kind::Unexpected]) {
        assert_advises(&finding, Blame::Application, "state was not restored");
    }
}

#[test]
fn output_that_was_wrong_before_the_restart_or_is_only_extra_does_not_point_to_state() {
    for cluster in [totals(&["1", "4"], &["7", "11"]), totals(&["1", "3"], &["hello", "6", "10"])] {
        assert_no_advice(&finding(&cluster, Kind::Unexpected));
    }
}

#[test]
fn repeats_point_to_state_only_if_there_is_one_for_each_missing_record() {
    let one_each = loss(&totals(&["1", "3"], &["3", "6"]));
    assert_advises(&one_each, Blame::Application, "state was not restored");
    assert_eq!(requests(&one_each, Api::Produce), ["Produce #1", "Produce #2"]);
    assert_eq!(requests(&one_each, Api::EndTxn), ["EndTxn #1"], "the last that was right");

    assert_no_advice(&loss(&totals(&["1", "3"], &["1", "3", "6"])));
}

#[test]
fn output_that_should_match_its_input_does_not_point_to_state() {
    let (cluster, mut member, _) = worker();

    send(&cluster, &["a"]);
    cluster.note_restart("the worker was killed");
    send(&cluster, &["z"]);
    member.commit(2).unwrap();

    assert_no_advice(&loss(&cluster));
}
