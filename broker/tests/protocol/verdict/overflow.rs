//! Promises, once the history has dropped steps.

use std::hash::{DefaultHasher, Hash, Hasher};

use ktrial::verdict::{Blame, Kind, Outcome, Severity, Verdict};
use ktrial::{Builder, Cluster, Identity, NewRecord, Promise, Rule, Topic};
use ktrial_raw_client::{Partition, Producer};
use ktrial_wire::Outcome::{Abort, Commit};
use ktrial_wire::{BatchBuilder, ErrorCode};

use super::steps::*;
use crate::support::Protocol::{V1, V2};
use crate::support::*;

const HISTORY_BYTES: &str = "ktrial.max.history.bytes";

fn forgetful_shop(history_bytes: usize) -> Builder {
    shop().set(HISTORY_BYTES, history_bytes)
}

fn promised(builder: Builder) -> Cluster {
    let cluster = builder.start().unwrap();
    cluster.promise(Promise::exactly_once("orders", "invoices")).unwrap();
    cluster
}

/// Too large for the archive to keep whole once Kafka has removed it.
fn large(name: &str) -> String {
    format!("{name:.<1000}")
}

/// Bills 30 orders, one to a transaction. `invoices_for` gives the orders to bill in each.
fn bill_thirty(cluster: &Cluster, invoices_for: impl Fn(i64) -> Vec<i64>) {
    let (member, mut writer) = (Member::join(cluster), Writer::start(cluster, "t", V1));
    for order in 0..30 {
        cluster.write("orders", [(order.to_string(), "due")]).unwrap();
        writer.connection.fetch("orders", 0, order).unwrap();
        for billed in invoices_for(order) {
            writer.append(INVOICES, &[&billed.to_string()]).unwrap();
        }
        writer.send_offset(&member, order + 1).unwrap();
        writer.end(Commit).unwrap();
    }
    assert!(cluster.history().dropped() > 100);
}

#[test]
fn a_kept_promise_holds_wherever_the_history_is_cut() {
    for limit in (0..6000).step_by(450) {
        let cluster = promised(forgetful_shop(limit));

        bill_thirty(&cluster, |order| vec![order]);

        assert_held_without_findings(&cluster);
        let verdict = cluster.verdict();
        assert_eq!((verdict.promises[0].inputs, verdict.promises[0].outputs), (30, 30));
        let dropped = cluster.history().dropped();
        assert_eq!(serde_json::to_value(&verdict).unwrap()["dropped_steps"], dropped);
        assert!(verdict.to_string().contains(&format!("has dropped {dropped} steps")));
    }
}

#[test]
fn a_loss_is_found_on_either_side_of_the_limit() {
    for skipped in [0, 15, 29] {
        let cluster = promised(forgetful_shop(12_000));

        bill_thirty(&cluster, |order| Vec::from_iter((order != skipped).then_some(order)));

        let [lost] = findings(&cluster, [Kind::Lost]);
        assert_eq!(places(&lost), [format!("{skipped} orders@{skipped}")]);
        assert_eq!(lost.advice.contains("has dropped the steps"), skipped < 29, "{lost}");
    }
}

#[test]
fn a_duplicate_is_found_before_the_limit_across_it_and_after_it() {
    for (repeated, during) in [(0, 1), (0, 29), (28, 29)] {
        let cluster = promised(forgetful_shop(12_000));

        bill_thirty(&cluster, |order| match order == during {
            true => vec![repeated, order],
            false => vec![order],
        });

        let [duplicate] = findings(&cluster, [Kind::Duplicated]);
        assert_eq!(duplicate.records[0].label, repeated.to_string());
        assert_eq!(duplicate.advice.contains("has dropped the steps"), repeated == 0);
    }
}

#[test]
fn removed_records_take_little_room_and_are_still_compared() {
    let cluster = promised(forgetful_shop(0).set("ktrial.max.archive.bytes", 1 << 20));
    for order in 0..100 {
        for topic in ["orders", "invoices"] {
            cluster.write(topic, [(order.to_string(), "x".repeat(100_000))]).unwrap();
            delete_records(&cluster, topic, order + 1);
        }
    }
    assert_held_without_findings(&cluster);

    invoice(&cluster, &["7"]);

    let [twice] = findings(&cluster, [Kind::Duplicated]);
    assert_eq!(places(&twice), ["7 orders@7", "7 invoices@7", "7 invoices@100"]);
}

#[test]
fn removed_output_is_kept_whole_for_a_promise_about_its_values() {
    let cluster = forgetful_shop(0).start().unwrap();
    cluster.promise(Promise::final_values([("alice", large("3"))], "invoices")).unwrap();

    cluster.write("invoices", [("alice", large("3"))]).unwrap();
    delete_records(&cluster, "invoices", 1);

    assert_held_without_findings(&cluster);
}

#[test]
fn a_finding_among_the_latest_steps_keeps_its_advice_and_is_counted_once() {
    let cluster = promised(forgetful_shop(12_000));
    bill_thirty(&cluster, |order| vec![order]);
    cluster.write("orders", [("a", "1"), ("a", "2")]).unwrap();
    cluster.write("invoices", [("a", "x"), ("a", "y")]).unwrap();

    cluster.create_topic("audit", 1).unwrap();
    for key in ["one", "two"] {
        Connection::open(&cluster)
            .produce("audit", 0, &idempotent_batch((7, 0), 0, &[key]))
            .unwrap();
    }

    let [swallowed, ambiguous] =
        findings(&cluster, [Kind::SwallowedWrite, Kind::AmbiguousIdentity]);
    assert_no_advice(&swallowed);
    assert_eq!(swallowed.times, 1);
    assert_advises(&ambiguous, Blame::Application, "match by something that is unique");
}

#[test]
fn a_loss_that_no_step_explains_may_have_had_its_cause_among_the_dropped_ones() {
    let cluster = promised(forgetful_shop(12_000));
    bill_thirty(&cluster, |order| vec![order]);

    cluster.write("orders", [("unread", "due")]).unwrap();

    assert!(cluster.final_verdict().findings[0].advice.contains("has dropped the steps"));
}

#[test]
fn a_write_is_not_taken_for_a_stray_because_the_adding_of_its_partition_was_dropped() {
    for limit in (0..3000).step_by(150) {
        let cluster = forgetful_shop(limit).start().unwrap();
        let mut writer = Writer::start(&cluster, "t", V1);

        for topic in ["invoices", "orders"] {
            writer.add_partitions(topic, &[0]).unwrap();
        }
        writer.produce(INVOICES, 0, &["a"]).unwrap();

        findings(&cluster, []);
    }
}

#[test]
fn a_promise_is_in_doubt_if_it_came_after_the_overflow_or_the_archive_is_full() {
    let late = forgetful_shop(0).start().unwrap();
    invoice(&late, &["a"]);
    late.promise(Promise::exactly_once("orders", "invoices")).unwrap();
    let full = promised(forgetful_shop(0).set("ktrial.max.archive.bytes", 100));
    invoice(&full, &["a"]);

    for (cluster, doubt) in [(late, "make a promise sooner"), (full, "ktrial.max.archive.bytes")] {
        cluster.write("orders", [("a", "a")]).unwrap();
        invoice(&cluster, &["a"]);
        assert_doubts(&cluster, doubt);
    }
}

#[test]
fn a_later_promise_is_judged_unless_it_needs_what_is_gone() {
    let cluster = promised(forgetful_shop(0));
    for topic in ["orders", "invoices"] {
        let record = NewRecord::new().key("a").value(large("a")).header("order", "1");
        cluster.write(topic, [record]).unwrap();
    }
    let promise = Promise::exactly_once("orders", "invoices");
    cluster.promise(promise.clone().by(Identity::header("order"))).unwrap();
    delete_records(&cluster, "invoices", 1);
    assert_held_without_findings(&cluster);

    cluster.promise(promise.by(Identity::value())).unwrap();

    assert_doubts(&cluster, "too little was kept");
    assert_eq!(cluster.verdict().promises.len(), 2);
}

#[test]
fn a_denied_warning_cannot_be_ruled_out() {
    let cluster = promised(forgetful_shop(0));
    bill_thirty(&cluster, |order| vec![order]);

    assert!(cluster.verdict().deny(Kind::Unexpected).held());
    let verdict = cluster.verdict().deny(Kind::WeakAcks);
    assert_eq!(verdict.outcome, Outcome::Inconclusive, "{verdict}");
}

#[test]
fn a_swallowed_write_is_found_or_else_doubted() {
    for is_removed_first in [false, true] {
        let cluster = promised(forgetful_shop(0));
        cluster.write("orders", [(large("a"), "due")]).unwrap();
        cluster.create_topic("audit", 1).unwrap();
        send(&cluster, &[&large("a")]);
        let mut connection = Connection::open(&cluster);
        connection.produce("audit", 0, &idempotent_batch((7, 0), 0, &[&large("one")])).unwrap();
        if is_removed_first {
            delete_records(&cluster, "audit", 1);
        }
        connection.produce("audit", 0, &idempotent_batch((7, 0), 0, &[&large("two")])).unwrap();
        delete_records(&cluster, "audit", 1);

        match is_removed_first {
            true => assert_doubts(&cluster, "taken for a retry of audit-0@0"),
            false => _ = findings(&cluster, [Kind::SwallowedWrite]),
        }
    }
}

#[test]
fn an_election_is_followed_unless_it_undoes_what_was_archived() {
    for (limit, is_followed) in [(0, false), (3000, true)] {
        let cluster = promised(forgetful_shop(limit).brokers(2));
        let invoices = cluster.state().topics.remove(0).partitions.remove(0);
        cluster.write("orders", [("a", "a")]).unwrap();
        cluster.hold_follower(invoices.replicas[1].broker, "invoices").unwrap();
        invoice(&cluster, &["a"]);
        cluster.lose_tail("invoices", 0).unwrap();
        cluster.note("x".repeat(3000));

        let verdict = cluster.final_verdict();

        let kinds: Vec<_> = verdict.findings.iter().map(|finding| finding.kind).collect();
        match is_followed {
            true => assert_eq!(kinds, [Kind::Lost, Kind::LostWrite], "{verdict}"),
            false => assert_doubts(&cluster, "an election then undid"),
        }
    }
}

#[test]
fn a_fetch_that_is_answered_after_it_was_archived_counts_as_read() {
    let orders = Topic::new("orders", 1).set("cleanup.policy", "compact");
    let builder = Cluster::builder().topic_with(orders).topic("invoices", 1);
    let cluster = promised(builder.set(HISTORY_BYTES, 0));
    cluster.write("orders", [("a", "old"), ("a", "new")]).unwrap();
    let held = cluster.add_fault(Rule::hold_response()).unwrap();
    let mut connection = Connection::open(&cluster);
    connection.send(&fetch_request("orders", 0, 0), FETCH_VERSION);
    cluster.wait(held.hit()).unwrap();
    held.release().unwrap();
    cluster.clean_topic("orders").unwrap();

    invoice(&cluster, &["a"]);

    assert_doubts(&cluster, "which Kafka removed from orders");
}

/// All that a verdict says of its promises, apart from the causes.
fn judgement(verdict: Verdict) -> String {
    let of_promise = [Kind::AbortedInput, Kind::Unexpected, Kind::AmbiguousIdentity];
    let findings = verdict.findings.iter().filter(|finding| {
        finding.severity == Severity::Violation || of_promise.contains(&finding.kind)
    });
    let findings: Vec<_> = findings.map(|it| (it.kind, &it.summary, places(it))).collect();
    format!("{} {:?} {:?} {findings:?}", verdict.outcome, verdict.promises, verdict.doubts)
}

/// Writes a record whose value is large, in the writer's transaction.
fn append(writer: &mut Writer, (topic, index): (&str, i32), key: &str) -> Result<(), ErrorCode> {
    let partition = Partition::new(topic, index);
    let (mut batch, sequence) = (BatchBuilder::new(), writer.sequence(&partition));
    batch.push(TIMESTAMP, Some(key.as_bytes()), Some(large(key).as_bytes()), &[]);
    let batch = batch.finish(|header| writer.stamp(header, sequence));
    if writer.protocol == V1 {
        writer.add_partitions(topic, &[index])?;
    }
    let request = Producer::produce_request(writer, &partition, &batch);
    produced(&writer.connection.call(&request, writer.protocol.produce_version()))?;
    writer.acknowledge(&partition, sequence, 1);
    Ok(())
}

/// Has a careless application take some steps that `seed` chooses, and judges it after each.
fn judgements(seed: u64, history_bytes: usize) -> Vec<String> {
    let mut dice = DefaultHasher::new();
    let mut roll = |sides: usize| {
        seed.hash(&mut dice);
        dice.finish() as usize % sides
    };
    let builder = forgetful_shop(history_bytes).set("log.cleanup.policy", "compact,delete");
    let cluster = promised(builder.topic("middle", 1));
    cluster.promise(Promise::at_least_once("orders", "invoices").ordered()).unwrap();
    let mut member = Member::outsider(&cluster);
    let mut writers = [("one", V1), ("two", V2)].map(|(id, it)| Writer::start(&cluster, id, it));
    let (mut ordered, mut billed) = (0, 0);
    let step = |_| {
        let writer = &mut writers[roll(2)];
        let topic = ["orders", "orders", "invoices"][roll(3)];
        let state = cluster.state().topics.into_iter().find(|it| it.name == topic);
        let log = state.unwrap().partitions.remove(0);
        let offset = log.end_offset - roll(log.end_offset.min(3) as usize + 1) as i64;
        let mut next = |count: &mut usize| {
            *count += usize::from(roll(8) > 0);
            count.to_string()
        };
        let (mut order, mut bill) = (ordered, billed);
        let (new_order, new_bill) = (next(&mut order), next(&mut bill));
        // Some of these are refused, and in the same way under any limit.
        match roll(24) {
            0..=2 => {
                cluster.write("orders", [(&new_order, large(&new_order))]).unwrap();
                ordered = order;
            }
            3 => ordered = append(writer, ORDERS, &new_order).map_or(ordered, |_| order),
            4..=7 if billed < ordered => {
                billed = append(writer, INVOICES, &new_bill).map_or(billed, |_| bill);
            }
            8 | 9 => _ = writer.send_offset(&member, offset),
            10..=13 => _ = writer.end(Commit),
            14 => _ = writer.end(Abort),
            15 => _ = member.commit(offset),
            16 => commit_as(&cluster, "audit", ["orders", "middle"][roll(2)], offset),
            17 => _ = writer.connection.fetch("orders", 0, offset),
            18 if log.start_offset == 0 && topic == "orders" => fetch_uncommitted(&cluster),
            19 if offset <= log.stable_offset => delete_records(&cluster, topic, offset),
            20 => cluster.clean_topic(topic).unwrap(),
            21 => _ = writer.append(("middle", 0), &["passing"]),
            22 if roll(3) == 0 => recreate(&cluster, topic),
            23 if roll(2) == 0 => _ = writer.initialise().or_else(|_| writer.initialise()),
            _ => _ = member.stable_offset(),
        }
        format!("{}\n{}", judgement(cluster.verdict()), judgement(cluster.final_verdict()))
    };
    (0..50).map(step).collect()
}

/// `KTRIAL_SEEDS` says how many applications to try.
#[test]
fn the_limit_changes_nothing_that_is_said_of_a_promise() {
    let seeds = std::env::var("KTRIAL_SEEDS").map_or(12, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let unlimited = judgements(seed, 1 << 30);
        for limit in [0, 1000 + 997 * (seed as usize % 12)] {
            for (step, (limited, whole)) in
                judgements(seed, limit).iter().zip(&unlimited).enumerate()
            {
                assert_eq!(limited, whole, "seed {seed}, limit {limit}, step {step}");
            }
        }
    }
}
