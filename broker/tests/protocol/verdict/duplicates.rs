//! The blame and the advice for a duplicate.

use ktrial::verdict::{Blame, Finding, Kind};
use ktrial::{Api, Cluster, Identity, Rule};
use ktrial_wire::BatchBuilder;
use ktrial_wire::Outcome::{Abort, Commit};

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

    let (cluster, member, mut writer) = worker(&["a", "b"]);
    bill(&mut writer, &member, &["a", "b"], Some(0));
    bill(&mut writer, &member, &["a"], Some(2));
    assert_mistake(&cluster, "its offsets had not passed");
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
        let (cluster, member, mut writer) = worker(&["a"]);
        let markers = cluster.add_fault(Rule::hold_markers()).unwrap();
        bill(&mut writer, &member, &["a"], Some(1));
        if !during_the_commit {
            markers.release().unwrap();
        }
        resume_as(&cluster, GROUP);
        markers.release().unwrap();
        fetch(&cluster, 0);
        bill(&mut writer, &member, &["a"], Some(1));
        resume_as(&cluster, GROUP);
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

#[test]
fn a_late_abort_excuses_output_whose_offsets_it_took() {
    let billed_again = |is_late: bool| {
        let cluster = shop_with_orders(&["a"]);
        let (member, mut writer) = (Member::join(&cluster), Writer::start(&cluster, "t", V1));
        let late = strand_an_end(&cluster, &mut writer, Abort);
        writer.send_offset(&member, 1).unwrap();
        match is_late {
            true => _ = late.release().unwrap(),
            false => writer.end(Abort).unwrap(),
        }
        bill(&mut writer, &member, &["a"], None);
        bill(&mut writer, &member, &["a"], Some(1));
        duplicate(&cluster)
    };

    assert_advises(&billed_again(true), Blame::Protocol, "KAFKA-17754");
    assert_no_advice(&billed_again(false));
}

#[test]
fn a_record_that_one_unheard_batch_holds_twice_is_no_retry() {
    let cluster = shop_with_orders(&["a"]);

    send_unacknowledged(&cluster, &idempotent_batch((7, 0), 0, &["a", "a"]));

    assert_no_advice(&duplicate(&cluster));
}

#[test]
fn an_unheard_write_is_not_taken_for_the_cause_if_its_input_was_read_again() {
    let (cluster, ..) = worker(&["a"]);

    send_unacknowledged(&cluster, &batch(&["a"]));
    fetch(&cluster, 0);
    send(&cluster, &["a"]);

    assert_mistake(&cluster, "not written in a transaction");
}

#[test]
fn a_fixture_gets_no_advice() {
    let (cluster, ..) = worker(&["a"]);

    invoice(&cluster, &["a"]);
    fetch(&cluster, 0);
    invoice(&cluster, &["a"]);

    assert_no_advice(&duplicate(&cluster));
}

#[test]
fn a_listed_record_is_put_down_to_reading_again_only_if_no_commit_came_between() {
    let sent_twice = |commits: bool| {
        let cluster = shop_promising(&["a"], Identity::key());
        cluster.write("orders", [("a", "a")]).unwrap();
        for _ in 0..2 {
            fetch(&cluster, 0);
            send(&cluster, &["a"]);
            if commits {
                commit_as(&cluster, GROUP, "orders", 1);
            }
        }
        duplicate(&cluster)
    };

    assert_advises(&sent_twice(false), Blame::Application, "not written in a transaction");
    assert_no_advice(&sent_twice(true));
    assert_eq!(places(&sent_twice(true)), ["a invoices@0", "a invoices@1"]);
}

#[test]
fn of_the_records_that_share_a_key_the_steps_show_the_one_that_was_repeated() {
    let cluster = shop_with_orders(&[]);
    cluster.write("orders", ["1", "2", "3"].map(|value| ("alice", value))).unwrap();

    for value in ["1", "2", "2", "3"] {
        let mut records = BatchBuilder::new();
        records.push(TIMESTAMP, Some(b"alice"), Some(value.as_bytes()), &[]);
        Connection::open(&cluster).produce("invoices", 0, &records.finish(|_| {})).unwrap();
    }

    let [twice] = findings(&cluster, [Kind::Duplicated]);
    assert_eq!(requests(&twice, Api::Produce), ["Produce #2", "Produce #3"]);
}

#[test]
fn input_is_not_said_to_be_read_again_if_the_group_was_moved_back_or_another_reads_it() {
    let billed_twice = |between: fn(&Cluster, &mut Member)| {
        let (cluster, mut member, mut writer) = worker(&["a"]);
        (0..2).for_each(|_| resume_as(&cluster, GROUP));
        bill(&mut writer, &member, &["a"], Some(1));
        between(&cluster, &mut member);
        fetch(&cluster, 0);
        bill(&mut writer, &member, &["a"], Some(1));
        duplicate(&cluster)
    };

    assert_advises(&billed_twice(|_, _| {}), Blame::Application, "had been committed");
    assert_no_advice(&billed_twice(|cluster, _| resume_as(cluster, "audit")));
    assert_no_advice(&billed_twice(|cluster, member| {
        member.commit(0).unwrap();
        resume_as(cluster, GROUP);
    }));
}

#[test]
fn a_commit_that_an_operator_made_is_not_one_that_went_unheard() {
    let (cluster, _, mut writer) = worker(&["a"]);
    writer.append(INVOICES, &["a"]).unwrap();

    Connection::open(&cluster).call(&writer.marker_request(INVOICES, Commit), 1);
    send(&cluster, &["a"]);

    assert_no_advice(&duplicate(&cluster));
}
