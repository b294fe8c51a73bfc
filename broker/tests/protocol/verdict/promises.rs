//! What the verdict concludes, and what it refuses to.

use ktrial::verdict::{Kind, Outcome, Severity, Verdict};
use ktrial::{Api, Identity, NewRecord, Promise, Rule};
use ktrial_wire::Outcome::Commit;
use tempfile::TempDir;

use super::steps::*;
use crate::support::*;

#[test]
fn nothing_holds_without_a_promise_or_an_input() {
    assert_doubts(&cluster(), "no promise");
    assert_doubts(&shop_with_orders(&[]), "orders has no committed record");
}

#[test]
fn an_input_is_lost_only_once_the_offsets_have_passed_it() {
    let cluster = shop_with_orders(&["a", "b"]);
    let mut member = Member::join(&cluster);
    invoice(&cluster, &["a"]);

    member.commit(1).unwrap();
    assert_doubts(&cluster, "still lacks 1 of 2 records, and committed offsets have not passed");
    member.commit(2).unwrap();
    let [lost] = findings(&cluster, [Kind::Lost]);
    assert_eq!(places(&lost), ["b orders@1"]);
}

#[test]
fn open_output_is_neither_lost_nor_delivered() {
    let cluster = shop_with_orders(&["a"]);
    Member::join(&cluster).commit(1).unwrap();

    let open = cluster.write_open("invoices", [("a", "paid")]).unwrap();
    assert_doubts(&cluster, "an open transaction holds 1 record");
    open.commit().unwrap();
    assert_held_without_findings(&cluster);
}

#[test]
fn inputs_that_share_an_identity_are_counted() {
    let cluster = shop_with_orders(&["a", "a"]);

    invoice(&cluster, &["a"]);
    assert_doubts(&cluster, "still lacks 1");
    invoice(&cluster, &["a"]);
    assert_held_without_findings(&cluster);
    invoice(&cluster, &["a"]);
    let [twice] = findings(&cluster, [Kind::Duplicated]);
    assert_eq!(twice.summary, "invoices has 1 record too many");
}

#[test]
fn at_least_once_allows_repeats() {
    let cluster = shop().start().unwrap();
    cluster.promise(Promise::at_least_once("orders", "invoices")).unwrap();
    cluster.write("orders", [("a", "a")]).unwrap();

    invoice(&cluster, &["a", "a"]);

    assert_held_without_findings(&cluster);
}

#[test]
fn records_are_matched_by_value_header_or_json() {
    let record = |key: &str, id: u32, rest: &str| {
        let value = format!(r#"{{"order": {{"id": {id}}}{rest}}}"#);
        NewRecord::new().key(key).value(value).header("order", id.to_string())
    };
    for (identity, rest) in [
        (Identity::value(), ""),
        (Identity::header("order"), r#", "paid": true"#),
        (Identity::json("/order/id"), r#", "paid": true"#),
    ] {
        let cluster = shop().start().unwrap();
        cluster.promise(Promise::exactly_once("orders", "invoices").by(identity)).unwrap();
        cluster.write("orders", [record("x", 1, ""), record("x", 2, "")]).unwrap();

        cluster.write("invoices", [record("y", 2, rest), record("y", 1, rest)]).unwrap();
        assert_held_without_findings(&cluster);
        cluster.write("invoices", [record("z", 2, rest)]).unwrap();
        let [twice] = findings(&cluster, [Kind::Duplicated]);
        assert_eq!(twice.records.iter().map(|at| at.offset).collect::<Vec<_>>(), [1, 0, 2]);
    }
}

#[test]
fn the_wrong_identity_accuses_nobody() {
    let cluster = shop_with_orders(&["a"]);
    Member::join(&cluster).commit(1).unwrap();

    invoice(&cluster, &["invoice-a"]);
    assert_doubts(&cluster, "no record of invoices has the key of an input");
    cluster.write("invoices", [NewRecord::new().value("no key")]).unwrap();
    assert_doubts(&cluster, "1 committed record had no key");
}

#[test]
fn a_promise_of_given_records_suits_a_filter() {
    let rehearsal = shop().start().unwrap();
    invoice(&rehearsal, &["a", "c"]);
    let promise = Promise::exactly(&rehearsal.committed_records("invoices").unwrap(), "invoices");
    let cluster = shop().start().unwrap();
    cluster.promise(promise).unwrap();
    cluster.write("orders", ["a", "b", "c"].map(|key| (key, key))).unwrap();
    let mut member = Member::join(&cluster);
    member.connection.fetch("orders", 0, 0).unwrap();

    invoice(&cluster, &["a"]);
    assert_doubts(&cluster, "still lacks 1");
    member.commit(3).unwrap();
    findings(&cluster, [Kind::Lost]);
    invoice(&cluster, &["c"]);
    assert_held_without_findings(&cluster);
    invoice(&cluster, &["b"]);
    findings(&cluster, [Kind::Unexpected]);
}

#[test]
fn a_rule_that_never_fired_is_a_doubt() {
    let cluster = shop_with_orders(&["a"]);
    invoice(&cluster, &["a"]);

    let idle = cluster.add_fault(Rule::drop_response().api(Api::EndTxn)).unwrap();
    assert_doubts(&cluster, "rule 1 never fired: api=EndTxn,action=drop_response");
    idle.remove().unwrap();
    assert_held_without_findings(&cluster);
}

#[test]
fn a_history_that_overflowed_before_the_promise_never_holds_and_accuses_nobody() {
    // Each limit cuts the history at another point of a transaction.
    for limit in (0..6000).step_by(150) {
        let cluster = shop().set("ktrial.max.history.bytes", limit).start().unwrap();
        let (member, mut writer) =
            (Member::join(&cluster), Writer::start(&cluster, "t", Protocol::V1));
        for next in 1..=10 {
            cluster.write("orders", [("a", "a")]).unwrap();
            writer.append(INVOICES, &["a"]).unwrap();
            writer.append(INVOICES, &[&format!("extra-{next}")]).unwrap();
            writer.send_offset(&member, next).unwrap();
            writer.end(Commit).unwrap();
            writer.connection.fetch("invoices", 0, 0).unwrap();
        }

        assert!(cluster.history().dropped() > 0);
        cluster.promise(Promise::exactly_once("orders", "invoices")).unwrap();
        assert_doubts(&cluster, "raise ktrial.max.history.bytes");
        findings(&cluster, []);
    }
}

#[test]
fn a_verdict_has_a_json_form_and_does_not_survive_a_reset() {
    let cluster = shop_with_orders(&["a"]);
    invoice(&cluster, &["a", "a"]);
    let verdict = cluster.verdict();

    let json = serde_json::to_value(&verdict).unwrap();
    assert_eq!(
        (&json["outcome"], &json["findings"][0]["kind"]),
        (&"broken".into(), &"duplicated".into())
    );
    assert_eq!(json.get("dropped_steps"), None);
    cluster.reset().unwrap();
    assert_doubts(&cluster, "no promise");
    assert_eq!(cluster.history().steps().len(), 0);
}

#[test]
fn allowing_and_denying_change_the_order_and_the_outcome() {
    let cluster = shop_with_orders(&["a", "b"]);
    invoice(&cluster, &["a", "a-retry"]);
    Member::outsider(&cluster).commit(2).unwrap();
    let kinds = |verdict: &Verdict| verdict.findings.iter().map(|it| it.kind).collect::<Vec<_>>();

    let verdict = cluster.verdict();
    assert_eq!(verdict.outcome, Outcome::Broken);
    let verdict = verdict.allow(Kind::Lost);
    assert!(verdict.held(), "{verdict}");
    assert_eq!(kinds(&verdict), [Kind::Lost, Kind::Unexpected]);
    let verdict = verdict.deny(Kind::Unexpected);
    assert_eq!(verdict.outcome, Outcome::Broken);
    assert_eq!(kinds(&verdict), [Kind::Unexpected, Kind::Lost]);
}

#[test]
fn a_finished_application_has_lost_whatever_is_missing() {
    let cluster = shop_with_orders(&["a", "b"]);
    invoice(&cluster, &["a"]);
    assert_eq!(cluster.verdict().promises[0].missing, 1);
    findings(&cluster, []);

    let verdict = cluster.final_verdict();

    let [lost] = &verdict.findings[..] else { panic!("{verdict}") };
    assert_eq!((lost.kind, &*lost.advice), (Kind::Lost, ""));
    assert!(verdict.doubts.is_empty() && !lost.to_string().contains("help"), "{verdict}");
}

#[test]
fn an_output_that_no_input_accounts_for_is_a_warning() {
    let cluster = shop_with_orders(&["a", "b"]);

    invoice(&cluster, &["a", "b", "a-retry"]);

    let [extra] = findings(&cluster, [Kind::Unexpected]);
    assert_eq!(
        (extra.severity, places(&extra)),
        (Severity::Warning, vec!["a-retry invoices@2".into()])
    );
    assert!(cluster.verdict().held());
}

#[test]
fn input_behind_an_open_transaction_cannot_be_lost() {
    let cluster = shop_with_orders(&[]);
    let open = cluster.write_open("orders", [("a", "a")]).unwrap();
    cluster.write("orders", [("b", "b")]).unwrap();

    assert_eq!(cluster.final_verdict().outcome, Outcome::Inconclusive);
    open.abort().unwrap();
    assert_eq!(cluster.final_verdict().findings[0].kind, Kind::Lost);
}

#[test]
fn a_refused_batch_that_cannot_be_decoded_does_not_upset_the_verdict() {
    let cluster = shop_with_orders(&["a"]);
    let short = batch(&["a"]).with_header(|header| {
        (header.record_count, header.last_offset_delta) = (2, 1);
    });

    Connection::open(&cluster).produce("invoices", 0, &short).unwrap_err();
    send(&cluster, &["a"]);

    assert_held_without_findings(&cluster);
}

#[test]
fn output_without_any_input_is_unexpected_and_proves_nothing() {
    let cluster = shop_with_orders(&[]);

    invoice(&cluster, &["a"]);

    assert_doubts(&cluster, "orders has no committed record");
    findings(&cluster, [Kind::Unexpected]);
}

#[test]
fn a_cluster_that_started_from_stored_data_never_holds() {
    let folder = TempDir::new().unwrap();
    let start = || shop().data_dir(folder.path()).start().unwrap();
    invoice(&start(), &["a"]);

    let cluster = start();
    cluster.promise(Promise::exactly_once("orders", "invoices")).unwrap();
    cluster.write("orders", [("a", "a")]).unwrap();
    invoice(&cluster, &["a"]);

    assert_doubts(&cluster, "started from stored data");
}

#[test]
fn a_denied_warning_that_is_absent_from_a_whole_history_changes_nothing() {
    let cluster = shop_with_orders(&["a"]);

    send(&cluster, &["a"]);

    assert!(cluster.verdict().deny(Kind::WeakAcks).held());
}
