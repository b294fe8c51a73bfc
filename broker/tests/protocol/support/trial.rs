//! Setting up a promise, and reading the verdict.

use ktrial::verdict::{Finding, Kind};
use ktrial::{Builder, Cluster, Fault, Promise, Rule};
use ktrial_wire::protocol::Request;

use super::Connection;

pub(crate) const ORDERS: (&str, i32) = ("orders", 0);
pub(crate) const INVOICES: (&str, i32) = ("invoices", 0);

/// Topics `orders` and `invoices`, of one partition each.
pub(crate) fn shop() -> Builder {
    Cluster::builder().topic("orders", 1).topic("invoices", 1)
}

/// A shop with these orders, which promises one invoice for each.
pub(crate) fn shop_with_orders(orders: &[&str]) -> Cluster {
    let cluster = shop().start().unwrap();
    cluster.write("orders", orders.iter().map(|order| (order, order))).unwrap();
    cluster.promise(Promise::exactly_once("orders", "invoices")).unwrap();
    cluster
}

/// Asserts which kinds of finding the verdict has, and gives the findings.
#[track_caller]
pub(crate) fn findings<const N: usize>(cluster: &Cluster, kinds: [Kind; N]) -> [Finding; N] {
    let verdict = cluster.verdict();
    let found: Vec<_> = verdict.findings.iter().map(|finding| finding.kind).collect();
    assert_eq!(found, kinds, "\n{verdict}\n\n{}", cluster.history());
    verdict.findings.try_into().unwrap()
}

#[track_caller]
pub(crate) fn assert_held_without_findings(cluster: &Cluster) {
    let verdict = cluster.verdict();
    assert!(verdict.held() && verdict.findings.is_empty(), "{verdict}\n\n{}", cluster.history());
}

/// A finding's records, each as `label topic@offset`.
pub(crate) fn places(finding: &Finding) -> Vec<String> {
    finding.records.iter().map(|at| format!("{} {}@{}", at.label, at.topic, at.offset)).collect()
}

/// Sends a request that stays in the network, on a connection that its client then gives up on.
pub(crate) fn strand<R: Request>(cluster: &Cluster, request: &R, version: i16) -> Fault {
    let held = cluster.add_fault(Rule::hold().client_id("stranded")).unwrap();
    let mut connection = Connection::open(cluster).named("stranded");
    connection.send(request, version);
    cluster.wait(held.hit()).unwrap();
    connection.hang_up();
    held
}

/// Sends a request that is applied, and whose response is lost.
pub(crate) fn send_unheard<R: Request>(cluster: &Cluster, request: &R, version: i16) {
    cluster.add_fault(Rule::drop_response().client_id("unlucky")).unwrap();
    let mut connection = Connection::open(cluster).named("unlucky");
    connection.send(request, version);
    connection.expect_close();
}
