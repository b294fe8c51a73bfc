//! The blame and the advice for a duplicate.

use std::time::Duration;

use ktrial::verdict::{Blame, Finding, Kind};
use ktrial::{Cluster, Identity, Rule};
use ktrial_wire::Outcome::Commit;
use ktrial_wire::messages::OffsetFetchRequest;
use ktrial_wire::messages::offset_fetch_request::OffsetFetchRequestTopic;

use super::steps::*;
use crate::support::Protocol::{V1, V2};
use crate::support::*;

#[track_caller]
fn duplicate(cluster: &Cluster) -> Finding {
    finding(cluster, Kind::Duplicated)
}

#[track_caller]
fn assert_mistake(cluster: &Cluster, advice: &str) {
    assert_advises(&duplicate(cluster), Blame::Application, advice);
}

/// A worker that has fetched these orders.
fn worker(orders: &[&str]) -> (Cluster, Member, Writer) {
    let cluster = shop_with_orders(orders);
    let (member, writer) = (Member::join(&cluster), Writer::start(&cluster, "t", V2));
    fetch(&cluster, 0);
    (cluster, member, writer)
}

#[test]
fn output_outside_a_transaction_is_blamed_only_if_its_input_was_read_again() {
    let sent_twice = |fetches| {
        let (cluster, ..) = worker(&["a"]);
        send(&cluster, &["a"]);
        (0..fetches).for_each(|_| fetch(&cluster, 0));
        send(&cluster, &["a"]);
        cluster
    };

    assert_mistake(&sent_twice(1), "not written in a transaction");
    assert_no_advice(&duplicate(&sent_twice(0)));
}

#[test]
fn offsets_outside_the_transaction_are_blamed_only_where_there_is_a_consumer() {
    let (cluster, mut member, mut writer) = worker(&["a"]);
    bill(&mut writer, &member, &["a"], None);
    fetch(&cluster, 0);
    bill(&mut writer, &member, &["a"], None);
    member.commit(1).unwrap();
    assert_mistake(&cluster, "The offsets are not committed in the transaction");

    let relay = shop_with_orders(&["a"]);
    let (nobody, mut writer) = (Member::outsider(&relay), Writer::start(&relay, "t", V2));
    (0..2).for_each(|_| bill(&mut writer, &nobody, &["a"], None));
    assert_no_advice(&duplicate(&relay));
}

#[test]
fn an_offset_is_off_by_one_only_if_it_is_that_of_the_last_record_processed() {
    let resumed_at = |offset: usize| {
        let orders = ["a", "b", "c"];
        let (cluster, member, mut writer) = worker(&orders);
        bill(&mut writer, &member, &orders, Some(offset as i64));
        fetch(&cluster, offset as i64);
        bill(&mut writer, &member, &orders[offset..], Some(3));
        cluster
    };

    assert_mistake(&resumed_at(2), "which is one more");
    assert_mistake(&resumed_at(1), "its offsets had not passed");
}

#[test]
fn a_record_that_one_transaction_holds_twice_is_not_put_down_to_offsets() {
    let (cluster, member, mut writer) = worker(&["a"]);

    writer.append(INVOICES, &["a"]).unwrap();
    bill(&mut writer, &member, &["a"], Some(0));

    assert_no_advice(&duplicate(&cluster));
}

#[test]
fn committed_input_is_said_to_be_read_again_only_if_it_was() {
    let billed_twice = |fetches| {
        let (cluster, member, mut writer) = worker(&["a"]);
        bill(&mut writer, &member, &["a"], Some(1));
        (0..fetches).for_each(|_| fetch(&cluster, 0));
        bill(&mut writer, &member, &["a"], Some(1));
        cluster
    };

    assert_mistake(&billed_twice(1), "although its offset had been committed");
    assert_no_advice(&duplicate(&billed_twice(0)));
}

#[test]
fn a_set_of_seen_keys_that_a_restart_emptied_is_not_taken_for_reading_again() {
    let cluster = shop_promising(&["a", "b"], Identity::key());
    cluster.write("orders", ["a", "b", "a"].map(|key| (key, key))).unwrap();
    let (mut member, mut writer) = (Member::join(&cluster), Writer::start(&cluster, "t", V2));
    fetch(&cluster, 0);
    bill(&mut writer, &member, &["a", "b"], Some(2));

    cluster.note_restart("the worker was killed");
    fetch(&cluster, member.stable_offset().unwrap());
    bill(&mut Writer::start(&cluster, "t", V2), &member, &["a"], Some(3));

    assert_no_advice(&duplicate(&cluster));
}

#[test]
fn an_offset_is_called_unstable_only_if_it_was_given_during_the_commit() {
    let resumed = |during_the_commit: bool| {
        let (cluster, mut member, mut writer) = worker(&["a"]);
        let topic = OffsetFetchRequestTopic::default()
            .with_name(text("orders"))
            .with_partition_indexes(vec![0]);
        let unstable =
            OffsetFetchRequest::default().with_group_id(text(GROUP)).with_topics(Some(vec![topic]));
        let markers = cluster.add_fault(Rule::hold_markers()).unwrap();
        bill(&mut writer, &member, &["a"], Some(1));
        if !during_the_commit {
            markers.release().unwrap();
        }
        member.connection.call(&unstable, 7);
        markers.release().unwrap();
        fetch(&cluster, 0);
        bill(&mut writer, &member, &["a"], Some(1));
        cluster
    };

    assert_mistake(&resumed(true), "It must ask for stable offsets");
    assert_mistake(&resumed(false), "although its offset had been committed");
}

#[test]
fn an_unheard_commit_is_blamed_only_if_the_offsets_were_not_asked_for_afterwards() {
    let resent = |asks_for_offsets: bool| {
        let (cluster, mut member, mut writer) = worker(&["a"]);
        writer.append(INVOICES, &["a"]).unwrap();
        writer.send_offset(&member, 1).unwrap();
        send_unheard(&cluster, &writer.end_request(Commit), V2.end_txn_version());
        if asks_for_offsets {
            member.stable_offset().unwrap();
        }
        bill(&mut Writer::start(&cluster, "t", V2), &member, &["a"], Some(1));
        cluster
    };

    assert_mistake(&resent(false), "Repeat the commit until it is answered");
    assert_no_advice(&duplicate(&resent(true)));
}

#[test]
fn missing_member_data_is_not_blamed_where_there_is_no_zombie() {
    let (cluster, _member, mut writer) = worker(&["a"]);

    (0..2).for_each(|_| bill(&mut writer, &Member::outsider(&cluster), &["a"], Some(1)));

    assert_no_advice(&duplicate(&cluster));
}

/// Bills an order, has `lose` take the group's offset, and starts again from the earliest.
fn restart_from_earliest(lose: impl FnOnce(&Cluster)) -> Cluster {
    let cluster = shop().set("offsets.retention.minutes", 60).start().unwrap();
    cluster.promise(ktrial::Promise::exactly_once("orders", "invoices")).unwrap();
    cluster.write("orders", [("a", "a"), ("b", "b")]).unwrap();
    let mut member = Member::outsider(&cluster);
    fetch(&cluster, 0);
    bill(&mut Writer::start(&cluster, "t", V2), &member, &["a", "b"], Some(2));

    lose(&cluster);
    member = Member::outsider(&cluster);
    member.stable_offset().unwrap();
    fetch(&cluster, 0);
    bill(&mut Writer::start(&cluster, "t", V2), &member, &["a"], Some(1));
    cluster
}

#[test]
fn offsets_that_expired_are_named_whether_by_the_clock_or_by_an_operation() {
    let by_clock =
        restart_from_earliest(|cluster| cluster.advance_clock(Duration::from_secs(7200)));
    let by_operation = restart_from_earliest(|cluster| cluster.expire_offsets(GROUP).unwrap());

    for cluster in [by_clock, by_operation] {
        for finding in findings(&cluster, [Kind::Duplicated, Kind::OffsetsMovedBackwards]) {
            assert_advises(
                &finding,
                Blame::Fault,
                "had expired, so the consumer started where auto.offset.reset",
            );
        }
    }
}

#[test]
fn offsets_that_are_there_or_were_deleted_have_not_expired() {
    let kept = restart_from_earliest(|cluster| cluster.advance_clock(Duration::from_secs(60)));

    assert_mistake(&kept, "although its offset had been committed");
    assert_no_advice(&finding(&kept, Kind::OffsetsMovedBackwards));
    assert_mistake(
        &restart_from_earliest(delete_group),
        "had deleted the group's committed offset",
    );
}

#[test]
fn an_expiry_excuses_one_repeat_of_the_input_that_it_had_passed_and_no_more() {
    let expire = |cluster: &Cluster| cluster.expire_offsets(GROUP).unwrap();
    let (third_copy, later_input) = (restart_from_earliest(expire), restart_from_earliest(expire));

    send(&third_copy, &["a"]);
    later_input.write("orders", [("c", "c")]).unwrap();
    send(&later_input, &["c", "c"]);

    for cluster in [third_copy, later_input] {
        assert_eq!(duplicate(&cluster).blame, Blame::Application);
    }
}

#[test]
fn a_clients_own_retry_is_told_to_use_idempotence() {
    let cluster = shop_with_orders(&["a"]);

    send_unacknowledged(&cluster, &batch(&["a"]));
    send(&cluster, &["a"]);

    for finding in findings(&cluster, [Kind::Duplicated, Kind::ResentRecords]) {
        assert_advises(&finding, Blame::Application, "enable.idempotence=true");
    }
}

#[test]
fn idempotence_is_not_advised_across_a_restart() {
    let noted = |cluster: &Cluster| cluster.note_restart("the worker was killed");
    let inferred = |cluster: &Cluster| _ = Member::outsider(cluster).stable_offset().unwrap();
    for restart in [noted, inferred] {
        let cluster = shop_with_orders(&["a"]);

        send_unacknowledged(&cluster, &batch(&["a"]));
        restart(&cluster);
        send(&cluster, &["a"]);

        let [twice] = findings(&cluster, [Kind::Duplicated]);
        assert_no_advice(&twice);
    }
}

#[test]
fn idempotence_is_not_advised_for_a_record_that_was_made_anew() {
    let cluster = shop().start().unwrap();
    send_unacknowledged(&cluster, &batch(&["a"]));

    let later = batch(&["a"]).with_header(|header| {
        (header.base_timestamp, header.max_timestamp) = (TIMESTAMP + 1, TIMESTAMP + 1);
    });
    Connection::open(&cluster).produce("invoices", 0, &later).unwrap();

    assert_no_advice(&finding(&cluster, Kind::ResentRecords));
}

#[test]
fn a_forgotten_producer_excuses_only_a_retry_under_the_same_numbers() {
    let retried_as = |producer| {
        let cluster = shop_with_orders(&["a"]);
        send_unacknowledged(&cluster, &idempotent_batch((7, 0), 0, &["a"]));
        cluster.expire_producer(7).unwrap();
        let retry = idempotent_batch(producer, 0, &["a"]);
        Connection::open(&cluster).produce("invoices", 0, &retry).unwrap();
        duplicate(&cluster)
    };

    assert_advises(&retried_as((7, 0)), Blame::Fault, "producer.id.expiration.ms");
    assert_advises(&retried_as((7, 1)), Blame::Application, "the client changed them");
    assert_no_advice(&retried_as((8, 0)));
}

#[test]
fn a_late_commit_excuses_only_the_copy_that_it_committed() {
    let torn = |billed_before: bool| {
        let cluster = shop_with_orders(&["a", "b"]);
        let (member, mut writer) = (Member::join(&cluster), Writer::start(&cluster, "t", V1));
        writer.append(INVOICES, if billed_before { &["a", "b"] } else { &["a"] }).unwrap();
        let late = strand(&cluster, &writer.end_request(Commit), V1.end_txn_version());
        writer.end(Commit).unwrap();
        writer.append(INVOICES, &["b"]).unwrap();
        late.release().unwrap();
        if !billed_before {
            bill(&mut writer, &member, &["b"], Some(2));
        }
        duplicate(&cluster)
    };

    assert_advises(&torn(false), Blame::Protocol, "KAFKA-17754");
    assert_no_advice(&torn(true));
}
