//! Input and output that Kafka has deleted, compacted or expired.

use std::time::Duration;

use ktrial::verdict::{Kind, Outcome};
use ktrial::{Cluster, Promise, Topic};

use super::steps::*;
use crate::support::*;

const REMOVED: &str = "which Kafka removed from orders";

fn shop_with(setting: &str, value: &str) -> Cluster {
    let topic = |name| Topic::new(name, 1).set(setting, value);
    let cluster = Cluster::builder()
        .topic_with(topic("orders"))
        .topic_with(topic("invoices"))
        .start()
        .unwrap();
    cluster.promise(Promise::exactly_once("orders", "invoices")).unwrap();
    cluster
}

/// Compaction will take the first of these three orders out of their batch.
fn compacted_shop() -> Cluster {
    let cluster = shop_with("cleanup.policy", "compact");
    cluster.write("orders", [("a", "old"), ("b", "only"), ("a", "new")]).unwrap();
    cluster
}

fn commit(cluster: &Cluster, offset: i64) {
    Member::outsider(cluster).commit(offset).unwrap();
}

#[test]
fn input_that_went_with_its_topic_is_a_doubt() {
    let cluster = shop_with_orders(&["a", "b"]);
    recreate(&cluster, "orders");

    cluster.write("orders", [("c", "c"), ("d", "d")]).unwrap();
    invoice(&cluster, &["c", "d"]);
    commit(&cluster, 2);

    assert_doubts(&cluster, "invoices lacks 2 records, which Kafka removed from orders");
    assert_eq!(cluster.final_verdict().outcome, Outcome::Inconclusive);
    assert_eq!(cluster.verdict().promises[0].missing, 0);
}

#[test]
fn deleting_the_input_does_not_undo_a_loss_or_a_duplicate() {
    let cluster = shop_with_orders(&["a", "b"]);
    invoice(&cluster, &["a", "a"]);
    commit(&cluster, 2);

    delete_records(&cluster, "orders", 2);
    findings(&cluster, [Kind::Lost, Kind::Duplicated]);
    recreate(&cluster, "orders");
    findings(&cluster, [Kind::Lost, Kind::Duplicated]);
}

#[test]
fn input_that_was_processed_before_its_topic_went_still_accounts_for_its_output() {
    let cluster = shop_with_orders(&["a"]);
    invoice(&cluster, &["a"]);
    commit(&cluster, 1);
    recreate(&cluster, "orders");

    cluster.write("orders", [("a", "a")]).unwrap();
    invoice(&cluster, &["a"]);

    assert_held_without_findings(&cluster);
}

#[test]
fn input_that_was_compacted_before_it_was_read_is_not_expected() {
    let cluster = compacted_shop();
    cluster.clean_topic("orders").unwrap();
    fetch(&cluster, 0);

    invoice(&cluster, &["b", "a"]);
    commit(&cluster, 3);

    assert_held_without_findings(&cluster);
    assert_eq!(cluster.verdict().promises[0].missing, 0);
    invoice(&cluster, &["a"]);
    findings(&cluster, [Kind::Duplicated]);
}

#[test]
fn input_that_compaction_kept_can_be_lost() {
    let cluster = compacted_shop();
    cluster.clean_topic("orders").unwrap();
    fetch(&cluster, 0);

    invoice(&cluster, &["a"]);
    commit(&cluster, 3);

    let [lost] = findings(&cluster, [Kind::Lost]);
    assert_eq!(places(&lost), ["b orders@1"]);
}

#[test]
fn input_that_was_compacted_between_two_reads_may_or_may_not_have_output() {
    let cluster = compacted_shop();
    fetch(&cluster, 0);
    cluster.clean_topic("orders").unwrap();

    cluster.write("invoices", [("b", "only"), ("a", "new")]).unwrap();
    commit(&cluster, 3);
    assert_doubts(&cluster, REMOVED);
    cluster.write("invoices", [("a", "old")]).unwrap();
    assert_held_without_findings(&cluster);
}

#[test]
fn input_that_expired_or_was_deleted_unread_is_a_doubt() {
    let expire = |cluster: &Cluster| cluster.advance_clock(Duration::from_secs(7200));
    for remove in [expire, |cluster: &Cluster| delete_records(cluster, "orders", 1)] {
        let cluster = shop_with("retention.ms", "3600000");
        cluster.write("orders", [("a", "a")]).unwrap();
        remove(&cluster);

        cluster.write("orders", [("b", "b")]).unwrap();
        fetch(&cluster, 1);
        invoice(&cluster, &["b"]);
        commit(&cluster, 2);

        assert_doubts(&cluster, REMOVED);
    }
}

#[test]
fn records_that_expire_after_they_were_processed_were_delivered() {
    let cluster = shop_with("retention.ms", "3600000");
    cluster.write("orders", [("a", "a")]).unwrap();
    fetch(&cluster, 0);
    invoice(&cluster, &["a"]);

    cluster.advance_clock(Duration::from_secs(7200));

    assert!(committed(&cluster, "orders").is_empty() && committed(&cluster, "invoices").is_empty());
    assert_held_without_findings(&cluster);
}

#[test]
fn output_that_went_with_its_topic_is_a_doubt_and_may_be_written_again() {
    let cluster = shop_with_orders(&["a"]);
    invoice(&cluster, &["a"]);
    commit(&cluster, 1);

    recreate(&cluster, "invoices");
    assert_doubts(&cluster, "invoices was deleted, and with it the only output of 1 record");
    invoice(&cluster, &["a"]);
    assert_held_without_findings(&cluster);
    invoice(&cluster, &["a"]);
    findings(&cluster, [Kind::Duplicated]);
}

#[test]
fn deleting_the_output_does_not_undo_a_duplicate() {
    let cluster = shop_with_orders(&["a"]);
    invoice(&cluster, &["a", "a"]);

    recreate(&cluster, "invoices");
    invoice(&cluster, &["a"]);

    findings(&cluster, [Kind::Duplicated]);
}

#[test]
fn a_second_round_on_new_topics_is_judged_like_the_first() {
    let cluster = shop_with_orders(&["a"]);
    invoice(&cluster, &["a"]);
    commit(&cluster, 1);
    recreate(&cluster, "invoices");
    recreate(&cluster, "orders");

    cluster.write("orders", [("a", "a")]).unwrap();
    assert_doubts(&cluster, "still lacks 1");
    invoice(&cluster, &["a"]);
    assert_held_without_findings(&cluster);
    invoice(&cluster, &["a"]);
    findings(&cluster, [Kind::Duplicated]);
}

#[test]
fn a_closed_round_does_not_use_up_the_right_to_write_deleted_output_again() {
    let cluster = shop_with_orders(&["a"]);
    invoice(&cluster, &["a"]);
    recreate(&cluster, "invoices");
    recreate(&cluster, "orders");
    cluster.write("orders", [("a", "a")]).unwrap();
    invoice(&cluster, &["a"]);

    recreate(&cluster, "invoices");
    invoice(&cluster, &["a"]);

    findings(&cluster, []);
}

#[test]
fn deleted_output_excuses_no_repeat_of_an_input_that_it_was_not_for() {
    let came_later = shop_with_orders(&["a"]);
    invoice(&came_later, &["a", "a"]);
    recreate(&came_later, "invoices");
    came_later.write("orders", [("a", "a")]).unwrap();

    let was_unbilled = shop_with_orders(&["a"]);
    invoice(&was_unbilled, &["a"]);
    commit(&was_unbilled, 1);
    recreate(&was_unbilled, "orders");
    was_unbilled.write("orders", [("a", "a")]).unwrap();
    recreate(&was_unbilled, "invoices");

    for cluster in [came_later, was_unbilled] {
        invoice(&cluster, &["a", "a"]);
        findings(&cluster, [Kind::Duplicated]);
    }
}

#[test]
fn a_transaction_that_went_with_its_topic_is_not_open_and_the_next_one_counts() {
    let cluster = shop_with_orders(&["a"]);
    let _abandoned = cluster.write_open("invoices", [("a", "a")]).unwrap();

    recreate(&cluster, "invoices");
    cluster.write_committed("invoices", [("a", "a")]).unwrap();

    assert_held_without_findings(&cluster);
}
