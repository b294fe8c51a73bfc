//! The steps that these tests' applications take, and assertions on what comes of them.

use ktrial::verdict::{Blame, Finding, Kind, Outcome};
use ktrial::{Api, Cluster, Fault, Identity, Promise, Rule};
use ktrial_raw_client::{GroupMember, Partition};
use ktrial_wire::messages::{DeleteGroupsRequest, DeleteTopicsRequest};
use ktrial_wire::{Batch, Outcome as End};

use crate::support::*;

#[track_caller]
pub(super) fn assert_doubts(cluster: &Cluster, doubt: &str) {
    let verdict = cluster.verdict();
    assert_eq!(verdict.outcome, Outcome::Inconclusive, "{verdict}");
    assert!(verdict.doubts.iter().any(|given| given.contains(doubt)), "{verdict}");
}

/// The finding of this kind, whatever others there are.
#[track_caller]
pub(super) fn finding(cluster: &Cluster, kind: Kind) -> Finding {
    let verdict = cluster.verdict();
    let found = verdict.findings.iter().find(|finding| finding.kind == kind);
    found.unwrap_or_else(|| panic!("no {kind}:\n{verdict}\n\n{}", cluster.history())).clone()
}

#[track_caller]
pub(super) fn assert_advises(finding: &Finding, blame: Blame, advice: &str) {
    assert!(finding.blame == blame && finding.advice.contains(advice), "{finding}");
}

#[track_caller]
pub(super) fn assert_no_advice(finding: &Finding) {
    assert!(finding.blame == Blame::Application && finding.advice.is_empty(), "{finding}");
}

/// A finding's steps that are requests of one kind, each as its name and number.
pub(super) fn requests(finding: &Finding, api: Api) -> Vec<String> {
    let steps = finding.steps.iter().filter(|step| step.api == Some(api));
    steps.map(|step| step.text.split(' ').take(2).collect::<Vec<_>>().join(" ")).collect()
}

/// A shop that promises just these invoices, each with its value as its key.
pub(super) fn shop_promising(invoices: &[&str], identity: Identity) -> Cluster {
    let rehearsal = shop().start().unwrap();
    send(&rehearsal, invoices);
    let promise = Promise::exactly(&rehearsal.committed_records("invoices").unwrap(), "invoices");
    let cluster = shop().start().unwrap();
    cluster.promise(promise.by(identity)).unwrap();
    cluster
}

/// Writes invoices as a fixture.
pub(super) fn invoice(cluster: &Cluster, keys: &[&str]) {
    cluster.write("invoices", keys.iter().map(|key| (key, "paid"))).unwrap();
}

/// Writes invoices as a producer without idempotence.
pub(super) fn send(cluster: &Cluster, keys: &[&str]) {
    Connection::open(cluster).produce("invoices", 0, &batch(keys)).unwrap();
}

/// Has a batch of invoices stored, and its acknowledgement lost.
pub(super) fn send_unacknowledged(cluster: &Cluster, batch: &Batch) {
    send_unheard(cluster, &produce_request("invoices", 0, batch.to_bytes()), 11);
}

/// Has a batch of invoices refused with `error`.
pub(super) fn send_refused(
    cluster: &Cluster,
    connection: &mut Connection,
    batch: &Batch,
    error: &str,
) {
    cluster.add_fault(Rule::error(error).api(Api::Produce)).unwrap();
    connection.produce("invoices", 0, batch).unwrap_err();
}

/// Fetches orders from `offset` on.
pub(super) fn fetch(cluster: &Cluster, offset: i64) {
    Connection::open(cluster).fetch("orders", 0, offset).unwrap();
}

pub(super) fn fetch_uncommitted(cluster: &Cluster) {
    let request = fetch_request("orders", 0, 0).with_isolation_level(0);
    fetched(Connection::open(cluster).call(&request, FETCH_VERSION)).unwrap();
}

/// Asks where the orders end, as `auto.offset.reset=latest` does.
pub(super) fn seek_to_end(cluster: &Cluster) {
    let response = Connection::open(cluster).call(&end_offset_request(), 5);
    checked(response.topics[0].partitions[0].error_code).unwrap();
}

/// Asks for a group's offset of the orders, as a consumer does when it starts.
pub(super) fn resume_as(cluster: &Cluster, group: &str) {
    checked(Connection::open(cluster).call(&offset_request(group), 7).error_code).unwrap();
}

/// Commits the invoices in a transaction, together with the offset if there is one.
pub(super) fn bill(writer: &mut Writer, member: &Member, orders: &[&str], offset: Option<i64>) {
    writer.append(INVOICES, orders).unwrap();
    if let Some(offset) = offset {
        writer.send_offset(member, offset).unwrap();
    }
    writer.end(End::Commit).unwrap();
}

/// Ends an empty transaction of version 1, and leaves a first attempt at that in the network.
pub(super) fn strand_an_end(cluster: &Cluster, writer: &mut Writer, outcome: End) -> Fault {
    writer.add_partitions("invoices", &[0]).unwrap();
    let late = strand(cluster, &writer.end_request(outcome), Protocol::V1.end_txn_version());
    writer.end(outcome).unwrap();
    late
}

/// Commits an offset for a group that has no members.
pub(super) fn commit_as(cluster: &Cluster, group: &str, topic: &str, offset: i64) {
    let request = GroupMember::new(group).commit_request(&Partition::new(topic, 0), offset);
    checked(Connection::open(cluster).call(&request, 8).topics[0].partitions[0].error_code)
        .unwrap();
}

pub(super) fn delete_group(cluster: &Cluster) {
    let request = DeleteGroupsRequest::default().with_groups_names(vec![text(GROUP)]);
    checked(Connection::open(cluster).call(&request, 2).results[0].error_code).unwrap();
}

pub(super) fn recreate(cluster: &Cluster, topic: &str) {
    let request =
        DeleteTopicsRequest::default().with_topic_names(vec![text(topic)]).with_timeout_ms(1000);
    checked(Connection::open(cluster).call(&request, 5).responses[0].error_code).unwrap();
    cluster.create_topic(topic, 1).unwrap();
}
