//! What the verdict concludes, and what it refuses to.

use ktrial::verdict::{Kind, Outcome, Severity, Verdict};
use ktrial::{Api, Identity, NewRecord, Promise, Rule};
use ktrial_wire::Outcome::Commit;

use super::steps::*;
use crate::support::Protocol::V2;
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
    assert_doubts(&cluster, "still lacks 1 of 2 records");
    member.commit(2).unwrap();
    let [lost] = findings(&cluster, [Kind::Lost]);
    assert_eq!(places(&lost), ["b orders@1"]);
}

#[test]
fn another_groups_offsets_do_not_make_a_loss() {
    let cluster = shop().start().unwrap();
    cluster.write("orders", [("a", "a")]).unwrap();
    cluster.promise(Promise::exactly_once("orders", "invoices").group("other")).unwrap();

    Member::join(&cluster).commit(1).unwrap();

    assert_doubts(&cluster, "still lacks");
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
fn what_clients_send_cannot_steer_the_terminal() {
    let cluster = shop_with_orders(&["\u{1b}[2J"]);
    let mut connection = Connection::open(&cluster).named("\u{1b}]0;title\u{7}");
    connection.produce("invoices", 0, &batch(&["\u{1b}[2J", "\u{1b}[2J"])).unwrap();
    cluster.note("\u{9b}31m");

    let printed = format!("{}{}", cluster.verdict(), cluster.history());

    assert!(printed.contains(r#""\u{1b}[2J" at orders-0@0"#), "{printed}");
    assert!(!printed.contains(|letter: char| letter.is_control() && letter != '\n'));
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
    cluster.reset().unwrap();
    assert_doubts(&cluster, "no promise");
    assert_eq!(cluster.history().steps().len(), 0);
}

#[test]
fn a_promise_that_cannot_be_checked_is_refused() {
    for (text, problem) in [
        ("exactly_once=orders", "name two topics"),
        ("exactly_once=orders:orders", "must be different"),
        ("exactly_once=orders:in voices", "not a valid topic name"),
        ("at_least_once=a:b,by=id", "give key, value, header:NAME or json:POINTER"),
        ("at_least_once=a:b,by=json:id", "starts with a slash"),
        ("at_least_once=a:b,exactly_once=a:b", "does not take it"),
        ("exactlyonce=a:b", "the nearest is \"exactly_once\""),
    ] {
        let error = text.parse::<Promise>().unwrap_err().to_string();
        assert!(error.contains(problem), "{text}: {error}");
    }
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
fn a_stuck_application_is_shown_with_its_last_fault_and_requests() {
    let cluster = shop_with_orders(&["a"]);
    invoice(&cluster, &["a"]);
    cluster.note_restart("the worker was killed");
    let mut member = Member::outsider(&cluster);
    (0..9).for_each(|_| member.commit(1).unwrap());
    let stuck = |mut verdict: Verdict| {
        verdict.add_stuck(&cluster.history(), "it stands still".into(), String::new());
        verdict
    };

    let verdict = stuck(cluster.verdict());

    assert_eq!((verdict.outcome, verdict.findings[0].kind), (Outcome::Broken, Kind::Stuck));
    let steps = &verdict.findings[0].steps;
    assert_eq!((steps.len(), &*steps[0].text), (6, "the worker was killed"));
    assert!(steps[5].text.starts_with("OffsetCommit #9"), "{verdict}");
    assert!(stuck(cluster.verdict().allow(Kind::Stuck)).held());
}

#[test]
fn a_kind_is_parsed_by_its_name() {
    assert_eq!("aborted_input".parse::<Kind>().unwrap(), Kind::AbortedInput);
    let error = "duplicate".parse::<Kind>().unwrap_err().to_string();
    assert!(error.contains(r#"the nearest is "duplicated""#), "{error}");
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
fn a_group_that_has_yet_to_commit_is_waited_for_whatever_another_has_read() {
    let cluster = shop_with_orders(&["a"]);
    let mut worker = Member::join(&cluster);
    worker.stable_offset().unwrap();

    commit_as(&cluster, "audit", "orders", 1);
    assert_doubts(&cluster, r#"not all of the groups "audit", "billing" have passed"#);
    worker.commit(1).unwrap();
    findings(&cluster, [Kind::Lost]);
}

#[test]
fn an_offset_says_nothing_of_input_that_was_written_after_it() {
    let cluster = shop_with_orders(&["a"]);
    let mut member = Member::join(&cluster);
    invoice(&cluster, &["a"]);
    member.commit(2).unwrap();

    cluster.write("orders", [("b", "b")]).unwrap();
    assert_doubts(&cluster, "still lacks 1");
    member.commit(2).unwrap();
    findings(&cluster, [Kind::Lost]);
}

#[test]
fn input_that_waits_between_two_stages_is_not_lost() {
    let cluster = shop_with_orders(&["a"]);
    cluster.create_topic("repartition", 1).unwrap();
    commit_as(&cluster, GROUP, "repartition", 0);
    let (member, mut writer) = (Member::join(&cluster), Writer::start(&cluster, "t", V2));

    writer.append(("repartition", 0), &["a"]).unwrap();
    writer.send_offset(&member, 1).unwrap();
    writer.end(Commit).unwrap();
    assert_doubts(&cluster, "have not reached the end of repartition");
    cluster.evict_group(GROUP).unwrap();
    commit_as(&cluster, GROUP, "repartition", 1);
    findings(&cluster, [Kind::Lost]);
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
fn listed_records_are_not_lost_before_the_consumer_has_fetched_anything() {
    let cluster = shop_promising(&["a"], Identity::key());
    cluster.write("orders", [("a", "a")]).unwrap();
    let mut member = Member::join(&cluster);

    member.stable_offset().unwrap();

    assert_doubts(&cluster, "have not reached the end of orders");
}

#[test]
fn a_topic_that_is_read_without_offsets_does_not_hide_the_loss_of_a_listed_record() {
    let cluster = shop_promising(&["a", "b"], Identity::key());
    cluster.create_topic("changelog", 1).unwrap();
    for topic in ["orders", "changelog", "invoices"] {
        cluster.write(topic, [("a", "a")]).unwrap();
        Connection::open(&cluster).fetch(topic, 0, 0).unwrap();
    }

    Member::join(&cluster).commit(1).unwrap();

    findings(&cluster, [Kind::Lost]);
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
