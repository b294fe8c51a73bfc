//! What the verdict makes of a log that was truncated.

use ktrial::Promise;
use ktrial::verdict::{Blame, Kind, Severity};

use super::elections::only_a_stale_replica_runs;
use super::*;

/// `requests` is the input, with records `a` and `b`, and `orders` is the output.
fn promised(builder: Builder) -> Cluster {
    let cluster = builder.start().unwrap();
    cluster.create_topic("requests", 1).unwrap();
    cluster.write("requests", [("a", "a"), ("b", "b")]).unwrap();
    cluster.promise(Promise::exactly_once("requests", "orders")).unwrap();
    cluster
}

#[test]
fn a_write_that_is_lost_under_acks_1_is_blamed_on_that() {
    let cluster = promised(three_brokers());
    cluster.hold_follower(3, "orders").unwrap();
    write_to_leader(&cluster, "a").unwrap();
    cluster.lose_tail("orders", 0).unwrap();
    assert_eq!(write_to_leader(&cluster, "b"), Ok(0), "the offset is used again");

    let verdict = cluster.final_verdict();

    let kinds: Vec<_> = verdict.findings.iter().map(|it| (it.kind, it.severity)).collect();
    let [lost, _, write] = &verdict.findings[..] else { panic!("{verdict}") };
    let warning = Severity::Warning;
    assert_eq!(
        kinds,
        [(Kind::Lost, Severity::Violation), (Kind::WeakAcks, warning), (Kind::LostWrite, warning)]
    );
    assert_eq!([places(lost), places(write)], [["a requests@0"], ["a orders@0"]]);
    assert!(lost.blame == Blame::Application && lost.advice.contains("acks=all"), "{verdict}");
    assert!(write.summary.contains("acknowledged under acks=1"), "{verdict}");
}

#[test]
fn a_promise_has_not_held_while_its_output_could_still_be_lost() {
    let cluster = promised(three_brokers());
    cluster.hold_follower(3, "orders").unwrap();
    for value in ["a", "b"] {
        write_to_leader(&cluster, value).unwrap();
    }

    let verdict = cluster.verdict();
    assert!(
        !verdict.held() && verdict.doubts[0].contains("orders-0 is not replicated"),
        "{verdict}"
    );
    cluster.release_follower(3, "orders").unwrap();
    assert!(cluster.verdict().held());
}

#[test]
fn a_lost_write_that_is_made_again_is_no_duplicate() {
    let cluster = promised(three_brokers());
    cluster.hold_follower(3, "orders").unwrap();
    write_to_leader(&cluster, "a").unwrap();
    cluster.lose_tail("orders", 0).unwrap();

    for value in ["a", "b"] {
        write_to_leader(&cluster, value).unwrap();
    }

    assert!(cluster.verdict().held(), "{}", cluster.verdict());
}

#[test]
fn a_write_that_is_lost_under_acks_all_is_blamed_on_the_unclean_election() {
    let cluster =
        only_a_stale_replica_runs(three_brokers().set("unclean.leader.election.enable", true));

    let [lost] = findings(&cluster, [Kind::LostWrite]);

    assert_eq!((lost.severity, lost.blame), (Severity::Violation, Blame::Fault));
    assert_eq!(places(&lost), ["b orders@1"]);
    assert!(lost.advice.contains("unclean.leader.election.enable"));
}

#[test]
fn input_that_is_skipped_because_its_offset_was_used_twice_is_blamed_on_the_election() {
    let cluster = start(three_brokers().set("unclean.leader.election.enable", true));
    cluster.create_topic("invoices", 1).unwrap();
    cluster.promise(Promise::exactly_once("orders", "invoices")).unwrap();
    cluster.write("orders", [("a", "a")]).unwrap();
    (2..=3).for_each(|broker| cluster.hold_follower(broker, "orders").unwrap());
    cluster.write("orders", [("b", "b")]).unwrap();
    cluster.advance_clock(HOUR);
    cluster.write("invoices", [("a", "a"), ("b", "b")]).unwrap();
    Member::outsider(&cluster).commit(2).unwrap();
    cluster.stop_broker(1).unwrap();
    cluster.write("orders", [("c", "c")]).unwrap();

    let verdict = cluster.final_verdict();

    let lost = verdict.findings.iter().find(|finding| finding.kind == Kind::Lost).unwrap();
    assert_eq!((places(lost), lost.blame), (vec!["c orders@1".to_owned()], Blame::Fault));
    let orphan = verdict.findings.iter().find(|finding| finding.kind == Kind::Unexpected).unwrap();
    assert_eq!((places(orphan), orphan.blame), (vec!["b invoices@1".to_owned()], Blame::Fault));
}
