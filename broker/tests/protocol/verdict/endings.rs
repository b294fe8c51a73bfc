//! EndTxn requests that are refused, and transactions that end in more than one way.

use std::time::Duration;

use ktrial::verdict::Kind;
use ktrial::{Api, Cluster, Rule};
use ktrial_wire::ErrorCode::{InvalidTxnState, ProducerFenced, UnknownTopicOrPartition};
use ktrial_wire::Outcome::{Abort, Commit};

use super::steps::*;
use crate::support::Protocol::V1;
use crate::support::*;

/// A transaction that has written one invoice.
fn open_transaction() -> (Cluster, Writer) {
    let cluster = shop().start().unwrap();
    let mut writer = Writer::start(&cluster, "t", V1);
    writer.append(INVOICES, &["a"]).unwrap();
    (cluster, writer)
}

#[test]
fn an_abort_after_a_commit_that_was_heard_is_no_misunderstanding() {
    let (cluster, mut writer) = open_transaction();
    writer.end(Commit).unwrap();

    assert_eq!(writer.end(Abort), Err(InvalidTxnState));

    findings(&cluster, []);
}

#[test]
fn a_commit_after_an_abort_is_empty_only_if_the_abort_was_heard() {
    let (heard, mut writer) = open_transaction();
    writer.end(Abort).unwrap();
    assert_eq!(writer.end(Commit), Err(InvalidTxnState));
    findings(&heard, [Kind::EmptyCommit]);

    let (unheard, mut writer) = open_transaction();
    send_unheard(&unheard, &writer.end_request(Abort), V1.end_txn_version());
    assert_eq!(writer.end(Commit), Err(InvalidTxnState));
    findings(&unheard, []);
}

#[test]
fn a_commit_that_a_fault_delayed_counts_only_if_its_client_still_waited() {
    let (abandoned, mut writer) = open_transaction();
    let late = strand(&abandoned, &writer.end_request(Commit), V1.end_txn_version());
    writer.end(Abort).unwrap();
    late.release().unwrap();
    findings(&abandoned, []);

    let awaited = shop().start().unwrap();
    awaited.add_fault(Rule::delay(Duration::from_millis(1)).api(Api::EndTxn)).unwrap();
    assert_eq!(Writer::start(&awaited, "t", V1).end(Commit), Err(InvalidTxnState));
    findings(&awaited, [Kind::EmptyCommit]);
}

#[test]
fn a_commit_that_is_fenced_is_neither_empty_nor_timed_out() {
    let (cluster, mut busy) = open_transaction();
    let mut idle = Writer::start(&cluster, "idle", V1);

    for id in ["t", "idle"] {
        _ = Writer::try_start(&cluster, id, V1);
    }

    assert_eq!([busy.end(Commit), idle.end(Commit)], [Err(ProducerFenced); 2]);
    findings(&cluster, []);
}

#[test]
fn a_partition_that_was_refused_opens_no_transaction() {
    let cluster = shop().start().unwrap();
    let mut writer = Writer::start(&cluster, "t", V1);

    assert_eq!(writer.add_partitions("missing", &[0]), Err(UnknownTopicOrPartition));
    assert_eq!(writer.end(Commit), Err(InvalidTxnState));

    findings(&cluster, [Kind::EmptyCommit]);
}

#[test]
fn a_client_is_not_blamed_for_aborting_what_a_late_request_has_committed() {
    let cluster = shop().start().unwrap();
    let mut writer = Writer::start(&cluster, "t", V1);
    let late = strand_an_end(&cluster, &mut writer, Commit);
    writer.append(INVOICES, &["a"]).unwrap();
    late.release().unwrap();

    assert_eq!(writer.end(Abort), Err(InvalidTxnState));

    let [torn] = findings(&cluster, [Kind::TornTransaction]);
    assert!(torn.summary.starts_with(r#"a late commit from "t" ended"#), "{torn}");
}

#[test]
fn a_misplaced_write_is_shown_with_the_end_of_the_transaction_that_it_was_sent_for() {
    let (cluster, mut writer) = open_transaction();
    let late = strand(&cluster, &writer.produce_request(INVOICES, 1, &["b"]), V1.produce_version());
    writer.end(Abort).unwrap();

    writer.add_partitions("invoices", &[0]).unwrap();
    late.release().unwrap();
    writer.end(Commit).unwrap();

    let [misplaced] = findings(&cluster, [Kind::MisplacedWrite]);
    assert_eq!(requests(&misplaced, Api::EndTxn), ["EndTxn #1"]);
}

#[test]
fn a_partition_that_an_operator_aborts_is_lost_and_no_fault_of_the_brokers() {
    let cluster = shop_with_orders(&["a"]);
    let (member, mut writer) = (Member::join(&cluster), Writer::start(&cluster, "t", V1));
    writer.append(INVOICES, &["a"]).unwrap();
    writer.send_offset(&member, 1).unwrap();

    Connection::open(&cluster).call(&writer.marker_request(INVOICES, Abort), 1);
    writer.end(Commit).unwrap();

    assert!(committed(&cluster, "invoices").is_empty());
    findings(&cluster, [Kind::Lost]);
}
