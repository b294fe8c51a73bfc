//! What the verdict makes of a log that was truncated.

use ktrial::Promise;
use ktrial::verdict::{Blame, Finding, Kind, Severity};
use ktrial_wire::Outcome::Commit;
use ktrial_wire::messages::{DeleteTopicsRequest, ElectLeadersRequest};

use super::admin::UNCLEAN;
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

#[track_caller]
fn final_finding(cluster: &Cluster, kind: Kind) -> Finding {
    let verdict = cluster.final_verdict();
    let found = verdict.findings.iter().find(|finding| finding.kind == kind);
    found.unwrap_or_else(|| panic!("no {kind}:\n{verdict}")).clone()
}

#[test]
fn an_unclean_election_of_the_output_excuses_only_what_it_removed() {
    let cluster = promised(three_brokers().set("unclean.leader.election.enable", true));
    (2..=3).for_each(|broker| cluster.hold_follower(broker, "orders").unwrap());
    write_to_leader(&cluster, "a").unwrap();
    cluster.advance_clock(HOUR);
    cluster.stop_broker(1).unwrap();
    cluster.start_broker(1).unwrap();
    (1..=3).for_each(|broker| _ = cluster.release_follower(broker, "orders"));
    assert_eq!(final_finding(&cluster, Kind::Lost).blame, Blame::Application, "b is not excused");

    cluster.write("orders", [("b", "b"), ("z", "z")]).unwrap();

    assert_eq!(final_finding(&cluster, Kind::Lost).blame, Blame::Fault);
    assert_eq!(final_finding(&cluster, Kind::Unexpected).blame, Blame::Application);
}

#[test]
fn a_write_whose_retry_was_acknowledged_can_be_lost() {
    let cluster = three_brokers().start().unwrap();
    cluster.hold_follower(3, "orders").unwrap();
    let batch = idempotent_batch((7, 0), 0, &["a"]);
    let request = produce_request("orders", 0, batch.to_bytes()).with_acks(1);
    send_unheard(&cluster, &request, 11);
    assert_eq!(produced(&Connection::open(&cluster).call(&request, 11)), Ok(0));

    cluster.lose_tail("orders", 0).unwrap();

    assert_eq!(places(&final_finding(&cluster, Kind::LostWrite)), ["a orders@0"]);
}

#[test]
fn an_election_takes_nothing_from_an_earlier_topic_of_the_same_name() {
    let cluster = three_brokers().start().unwrap();
    cluster.write("orders", [("old", "old")]).unwrap();
    let delete = DeleteTopicsRequest::default().with_topic_names(vec![text("orders")]);
    Connection::open(&cluster).call(&delete.with_timeout_ms(1000), 5);
    cluster.create_topic("orders", 1).unwrap();
    cluster.move_leader("orders", 0, 1).unwrap();
    cluster.hold_follower(3, "orders").unwrap();
    cluster.write("orders", [("new", "new")]).unwrap();

    cluster.lose_tail("orders", 0).unwrap();

    let lost = final_finding(&cluster, Kind::LostWrite);
    assert_eq!((places(&lost), lost.times), (vec!["new orders@0".to_owned()], 1));
}

#[test]
fn a_commit_that_was_replicated_stands_when_the_next_is_cut_off() {
    let cluster = start(three_brokers());
    cluster.write("orders", [("a", "a"), ("b", "b")]).unwrap();
    cluster.promise(Promise::exactly_once("orders", "invoices")).unwrap();
    let member = Member::outsider(&cluster);
    for offset in [1, 2] {
        (2..=3).for_each(|broker| cluster.hold_follower(broker, OFFSETS).unwrap());
        let request = member.commit_request(offset);
        send_waiting(&cluster, &mut Connection::open(&cluster), &request, 8);
        match offset {
            1 => (2..=3).for_each(|broker| cluster.release_follower(broker, OFFSETS).unwrap()),
            _ => cluster.stop_broker(1).unwrap(),
        }
    }

    let [lost] = findings(&cluster, [Kind::Lost]);
    assert_eq!(places(&lost), ["a orders@0"]);
}

#[test]
fn a_coordinator_that_an_unclean_election_made_forget_may_end_a_transaction_the_other_way() {
    let cluster = start(three_brokers().topic("invoices", 1));
    cluster.move_leader("invoices", 0, 1).unwrap();
    cluster.move_leader("orders", 0, 1).unwrap();
    let mut writer = Writer::start(&cluster, "t", Protocol::V1);
    for partition in [INVOICES, ORDERS] {
        writer.append(partition, &["a"]).unwrap();
    }
    cluster.hold_follower(3, TRANSACTIONS).unwrap();
    cluster.stop_broker(3).unwrap();
    cluster.add_fault(Rule::hold_markers_after(1)).unwrap();
    writer.end(Commit).unwrap();
    cluster.start_broker(3).unwrap();
    (1..=2).rev().for_each(|broker| cluster.stop_broker(broker).unwrap());

    let everything = ElectLeadersRequest::default().with_topic_partitions(None);
    Connection::to_broker(&cluster, 3).call(&everything.with_election_type(UNCLEAN), 2);
    (1..=2).for_each(|broker| cluster.start_broker(broker).unwrap());
    cluster.advance_clock(HOUR);

    assert_eq!(["invoices", "orders"].map(|topic| committed(&cluster, topic).len()), [1, 0]);
    findings(&cluster, []);
}
