//! Promises with several inputs or outputs, and several promises at once.

use ktrial::verdict::Kind;
use ktrial::{Cluster, Promise};

use super::steps::*;
use crate::support::*;

/// Orders `a` and `b` have been dealt with, and may be in `invoices` or in `rejects`.
fn routed(invoices: &[&str], rejects: &[&str]) -> Cluster {
    let cluster = shop().topic("rejects", 1).start().unwrap();
    cluster.write("orders", [("a", "fine"), ("b", "poison")]).unwrap();
    cluster.promise(Promise::exactly_once("orders", "invoices").or_to("rejects")).unwrap();
    invoice(&cluster, invoices);
    cluster.write("rejects", rejects.iter().map(|key| (key, "poison"))).unwrap();
    commit_as(&cluster, GROUP, "orders", 2);
    cluster
}

#[test]
fn each_input_is_in_exactly_one_output() {
    assert_held_without_findings(&routed(&["a"], &["b"]));

    let [lost] = findings(&routed(&["a"], &[]), [Kind::Lost]);
    assert_eq!(lost.summary, "invoices or rejects is missing 1 record");
    let [twice] = findings(&routed(&["a", "b"], &["b"]), [Kind::Duplicated]);
    assert_eq!(places(&twice), ["b orders@1", "b invoices@1", "b rejects@0"]);
}

fn merged(promises: &[Promise], invoices: &[&str]) -> Cluster {
    let cluster = shop().topic("refunds", 1).start().unwrap();
    for (topic, key) in [("orders", "a"), ("refunds", "b")] {
        cluster.write(topic, [(key, key)]).unwrap();
        commit_as(&cluster, GROUP, topic, 1);
    }
    promises.iter().for_each(|promise| cluster.promise(promise.clone()).unwrap());
    invoice(&cluster, invoices);
    cluster
}

#[test]
fn every_input_is_owed_its_output() {
    let both = [Promise::exactly_once("orders", "invoices").also_from("refunds")];

    assert_held_without_findings(&merged(&both, &["b", "a"]));
    let [lost] = findings(&merged(&both, &["a"]), [Kind::Lost]);
    assert_eq!(places(&lost), ["b refunds@0"]);
}

#[test]
fn output_that_another_promise_accounts_for_is_expected() {
    let each = ["orders", "refunds"].map(|input| Promise::exactly_once(input, "invoices"));

    assert_held_without_findings(&merged(&each, &["a", "b"]));
    findings(&merged(&each, &["a"]), [Kind::Lost]);
    findings(&merged(&each[..1], &["a", "b"]), [Kind::Unexpected]);
}

#[test]
fn json_names_several_topics_between_commas() {
    let text = r#"{"at_least_once": "orders, refunds:invoices,rejects", "ordered": true}"#;
    let built = Promise::at_least_once("orders", "invoices").also_from("refunds").or_to("rejects");

    assert_eq!(text.parse::<Promise>().unwrap(), built.ordered());
    assert!(r#"{"exactly_once": "a:b,b"}"#.parse::<Promise>().is_err());
}
