//! Identities that repeat, are absent, or are shared with aborted input.

use ktrial::verdict::{Blame, Kind, Severity};
use ktrial::{Cluster, Identity, NewRecord, Promise};

use super::steps::*;
use crate::support::*;

/// Every record has the key `alice`.
fn alice(promise: Promise, inputs: &[&str], outputs: &[&str]) -> Cluster {
    let cluster = shop().start().unwrap();
    cluster.promise(promise).unwrap();
    cluster.write("orders", inputs.iter().map(|value| ("alice", value))).unwrap();
    cluster.write("invoices", outputs.iter().map(|value| ("alice", value))).unwrap();
    cluster
}

fn exactly_once() -> Promise {
    Promise::exactly_once("orders", "invoices")
}

fn at_least_once() -> Promise {
    Promise::at_least_once("orders", "invoices")
}

const CANCELLED: &str = "a loss and a duplicate may have cancelled out";

#[test]
fn outputs_that_are_more_alike_than_their_inputs_are_a_doubt() {
    assert_doubts(&alice(exactly_once(), &["1", "2", "3"], &["1", "1", "1"]), CANCELLED);
    assert_doubts(&alice(exactly_once(), &["1", "2", "3"], &["x", "x", "y"]), CANCELLED);
    assert_doubts(&alice(exactly_once(), &["1", "1", "2"], &["1", "2", "2"]), CANCELLED);
}

#[test]
fn a_header_that_is_new_each_time_does_not_disguise_repeats() {
    let cluster = alice(exactly_once(), &["1", "2"], &[]);
    let copy = |trace| NewRecord::new().key("alice").value("1").header("trace", trace);

    cluster.write("invoices", [copy("x"), copy("y")]).unwrap();

    assert_doubts(&cluster, CANCELLED);
}

#[test]
fn repeats_do_not_make_up_for_a_loss_under_at_least_once() {
    let cluster = alice(at_least_once(), &["1", "2", "3"], &["1", "2", "1", "2"]);
    assert_doubts(&cluster, CANCELLED);
    assert_eq!(cluster.verdict().promises[0].missing, 1);

    cluster.write("invoices", [("alice", "3")]).unwrap();
    assert_held_without_findings(&cluster);
    let of_two = alice(at_least_once(), &["1", "2"], &["1", "1"]);
    assert_eq!(of_two.verdict().promises[0].missing, 1);
}

#[test]
fn contents_that_pair_off_are_a_plain_pass() {
    assert_held_without_findings(&alice(exactly_once(), &["1", "2", "2"], &["2", "1", "2"]));

    let traced = alice(exactly_once(), &["1", "2"], &[]);
    let copy = |value| NewRecord::new().key("alice").value(value).header("trace", "x");
    traced.write("invoices", [copy("1"), copy("2")]).unwrap();
    assert_held_without_findings(&traced);
}

#[test]
fn outputs_that_can_only_be_counted_hold_with_a_warning() {
    let cluster = alice(exactly_once(), &["1", "2", "3"], &["1", "3", "6"]);

    let [ambiguous] = findings(&cluster, [Kind::AmbiguousIdentity]);
    assert_advises(&ambiguous, Blame::Application, "match by something that is unique");
    assert!(cluster.verdict().held());
}

#[test]
fn contents_are_compared_only_once_the_numbers_are_right() {
    let too_few = alice(exactly_once(), &["1", "2", "3"], &["x", "y"]).verdict();
    assert!(too_few.doubts.iter().all(|doubt| !doubt.contains(CANCELLED)), "{too_few}");
    findings(&alice(exactly_once(), &["1", "2"], &["x", "y", "z"]), [Kind::Duplicated]);

    let deleted = alice(exactly_once(), &["1", "2"], &["x", "y"]);
    recreate(&deleted, "invoices");
    findings(&deleted, []);
}

#[test]
fn listed_records_that_share_an_identity_are_held_to_the_same_rule() {
    let rehearsal = alice(exactly_once(), &[], &["April", "May"]);
    let listed = Promise::exactly(&rehearsal.committed_records("invoices").unwrap(), "invoices");

    assert_held_without_findings(&alice(listed.clone(), &[], &["May", "April"]));
    assert_doubts(&alice(listed.clone(), &[], &["April", "April"]), CANCELLED);
    findings(&alice(listed, &[], &["June", "July"]), [Kind::AmbiguousIdentity]);
}

#[test]
fn a_record_without_the_identity_does_not_hide_a_duplicate() {
    let cluster = shop_with_orders(&["a"]);
    cluster.write("invoices", [NewRecord::new().value("no key")]).unwrap();

    invoice(&cluster, &["a", "a"]);

    findings(&cluster, [Kind::Duplicated]);
}

#[test]
fn an_output_without_the_identity_may_stand_for_one_input_and_no_more() {
    let cluster = shop_with_orders(&["a", "b", "c"]);
    let mut member = Member::join(&cluster);
    invoice(&cluster, &["a"]);
    cluster.write("invoices", [NewRecord::new().value("no key")]).unwrap();

    member.commit(2).unwrap();
    assert_doubts(&cluster, "1 committed record had no key");
    member.commit(3).unwrap();
    let [lost] = findings(&cluster, [Kind::Lost]);
    assert_eq!(lost.summary, "invoices is missing 1 record");
}

#[test]
fn an_open_output_without_the_identity_is_still_open() {
    let cluster = shop_with_orders(&["a"]);
    invoice(&cluster, &["a"]);

    let _open = cluster.write_open("invoices", [NewRecord::new().value("no key")]).unwrap();

    assert_doubts(&cluster, "an open transaction holds 1 record");
}

#[test]
fn a_tombstone_is_an_input_like_any_other_but_has_no_value_to_match_by() {
    let with_tombstone = |identity| {
        let cluster = shop().start().unwrap();
        cluster.promise(exactly_once().by(identity)).unwrap();
        for topic in ["orders", "invoices"] {
            let record = || NewRecord::new().key("a");
            cluster.write(topic, [record().value("1"), record()]).unwrap();
        }
        cluster
    };

    assert_held_without_findings(&with_tombstone(Identity::key()));
    let by_value = with_tombstone(Identity::value());
    assert_doubts(&by_value, "2 committed records had no value");
    let tally = &by_value.verdict().promises[0];
    assert_eq!((tally.inputs, tally.outputs), (2, 2));
}

/// The upstream aborts a draft of an order, and commits the final one.
fn redrafted(promise: Promise) -> Cluster {
    let cluster = shop().start().unwrap();
    cluster.promise(promise).unwrap();
    cluster.write_aborted("orders", [("a", "draft")]).unwrap();
    cluster.write_committed("orders", [("a", "final")]).unwrap();
    cluster
}

#[test]
fn a_copy_of_an_aborted_input_does_not_pass_for_its_committed_twin() {
    let cluster = redrafted(exactly_once());
    fetch_uncommitted(&cluster);

    cluster.write("invoices", [("a", "draft")]).unwrap();

    let [dirty] = findings(&cluster, [Kind::AbortedInput]);
    assert_advises(&dirty, Blame::Application, "isolation.level=read_committed");
    assert_eq!(cluster.verdict().promises[0].missing, 1);
}

#[test]
fn one_output_of_its_own_making_is_not_put_down_to_the_aborted_twin() {
    let cluster = redrafted(exactly_once());
    fetch_uncommitted(&cluster);

    invoice(&cluster, &["a"]);

    assert_held_without_findings(&cluster);
}

#[test]
fn an_extra_output_is_put_down_to_the_aborted_twin_only_if_that_was_fetched_uncommitted() {
    let (dirty, clean) = (redrafted(exactly_once()), redrafted(exactly_once()));
    fetch_uncommitted(&dirty);
    fetch(&clean, 0);

    invoice(&dirty, &["a", "a"]);
    invoice(&clean, &["a", "a"]);

    findings(&dirty, [Kind::AbortedInput]);
    findings(&clean, [Kind::Duplicated]);
}

#[test]
fn aborted_input_is_only_a_warning_under_at_least_once() {
    let cluster = redrafted(at_least_once());
    fetch_uncommitted(&cluster);

    cluster.write("invoices", [("a", "draft"), ("a", "final")]).unwrap();

    let [dirty] = findings(&cluster, [Kind::AbortedInput]);
    assert_eq!(dirty.severity, Severity::Warning);
    assert!(cluster.verdict().held());
}

#[test]
fn no_isolation_level_is_blamed_unless_the_fetches_show_it() {
    let billed_after = |fetches: &[fn(&Cluster)]| {
        let cluster = shop_with_orders(&[]);
        cluster.write_aborted("orders", [("a", "a")]).unwrap();
        fetches.iter().for_each(|fetch| fetch(&cluster));
        invoice(&cluster, &["a"]);
        finding(&cluster, Kind::AbortedInput)
    };

    assert_no_advice(&billed_after(&[]));
    assert_no_advice(&billed_after(&[fetch_uncommitted, |cluster| fetch(cluster, 0)]));
}
