//! A panic inside the broker can never end in "held".
//!
//! These tests have a process of their own, because they install a global subscriber. The broker
//! calls it from its own code, so a panic there is a real one.
#![cfg(test)]

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Once;
use std::time::Duration;

use bytes::Buf;
use ktrial::verdict::{Kind, Outcome};
use ktrial::{Builder, Cluster, Promise, Rule, Until};
use ktrial_raw_client::text;
use ktrial_wire::encode_request;
use ktrial_wire::messages::ApiVersionsRequest;
use tracing::field::Field;
use tracing::{Event, Metadata, Subscriber, span};

/// A client with this id causes a panic in its connection's task, outside the lock.
const PANICS_ON_ARRIVAL: &str = "panic when a request arrived";
/// A client with this id causes a panic under the lock, if a rule strikes it.
const PANICS_WHEN_STRUCK: &str = "panic when a fault fired";

/// Panics on an event if a field of it has "panic when" before the event's message.
struct Saboteur;

impl Subscriber for Saboteur {
    fn event(&self, event: &Event<'_>) {
        let mut fields = BTreeMap::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            fields.insert(field.name(), format!("{value:?}"));
        });
        let trigger = format!("panic when {}", fields["message"]);
        assert!(!fields.values().any(|value| value.contains(&trigger)), "sabotage");
    }

    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

fn shop() -> Builder {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| tracing::subscriber::set_global_default(Saboteur).unwrap());
    Cluster::builder().topic("orders", 1).topic("invoices", 1)
}

fn keep_a_promise(cluster: &Cluster) {
    cluster.promise(Promise::exactly_once("orders", "invoices")).unwrap();
    for topic in ["orders", "invoices"] {
        cluster.write(topic, [("order-1", "two coffees")]).unwrap();
    }
}

fn shop_that_held() -> Cluster {
    let cluster = shop().start().unwrap();
    keep_a_promise(&cluster);
    assert!(cluster.verdict().held());
    cluster
}

/// Whether a request gets an answer before its connection closes.
fn is_answered(cluster: &Cluster, client_id: &str) -> bool {
    let mut frame =
        encode_request(&ApiVersionsRequest::default(), 0, 0, Some(text(client_id))).unwrap();
    let mut stream = TcpStream::connect(cluster.bootstrap_servers()).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    stream.write_all(&frame.copy_to_bytes(frame.remaining())).is_ok()
        && stream.read_exact(&mut [0; 4]).is_ok()
}

#[track_caller]
fn assert_broker_fault(cluster: &Cluster, cause: &str) {
    assert_eq!(cluster.verdict().outcome, Outcome::Broken);
    let verdict = cluster.verdict().allow(Kind::BrokerFault);
    assert_eq!(verdict.outcome, Outcome::Broken, "{verdict}");
    assert!(verdict.findings.iter().map(|finding| finding.kind).eq([Kind::BrokerFault]));
    assert!(verdict.findings[0].summary.contains(cause), "{verdict}");
    assert!(verdict.findings[0].advice.contains("Please report it"), "{verdict}");
    assert!(verdict.doubts[0].starts_with("no promise can be checked"), "{verdict}");
}

#[test]
fn a_panic_under_the_lock_is_a_broker_fault_and_halts_the_cluster() {
    let cluster = shop_that_held();
    cluster.add_fault(Rule::drop_response().client_id(PANICS_WHEN_STRUCK)).unwrap();

    assert!(!is_answered(&cluster, PANICS_WHEN_STRUCK));

    assert_broker_fault(&cluster, "sabotage");
    assert!(!is_answered(&cluster, "bystander"));
    let write = cluster.write("orders", [("order-2", "tea")]);
    let wait = cluster.wait(Until::records_committed("orders", 2).timeout(Duration::MAX));
    for refusal in [write.unwrap_err(), wait.unwrap_err()] {
        assert!(refusal.to_string().contains("sabotage"), "{refusal}");
    }
    assert!(cluster.history().to_string().contains("invoices-0@0"), "the evidence can be read");
}

#[test]
fn a_panic_in_a_connection_outlives_the_history_and_a_reset() {
    let cluster = shop().set("ktrial.max.history.bytes", 1 << 16).start().unwrap();
    keep_a_promise(&cluster);
    assert!(cluster.verdict().held());

    assert!(!is_answered(&cluster, PANICS_ON_ARRIVAL));

    assert_broker_fault(&cluster, "sabotage");
    cluster.note("x".repeat(1 << 17));
    assert!(cluster.history().dropped() > 0);
    assert_broker_fault(&cluster, "sabotage");
    cluster.reset().unwrap();
    keep_a_promise(&cluster);
    assert_broker_fault(&cluster, "sabotage");
}

#[test]
fn after_a_reset_a_halted_cluster_serves_again_and_still_cannot_hold() {
    let cluster = shop_that_held();
    cluster.note("panic when performing an operation");
    assert_broker_fault(&cluster, "sabotage");

    cluster.reset().unwrap();

    assert!(is_answered(&cluster, "bystander"));
    keep_a_promise(&cluster);
    assert_broker_fault(&cluster, "sabotage");
}

#[test]
fn a_panic_in_the_timer_task_is_a_broker_fault() {
    // Tokio panics in a task that sleeps on a runtime with no timers.
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(async {
        let cluster = shop().simulate().unwrap();
        keep_a_promise(&cluster);
        assert!(cluster.verdict().held());

        tokio::task::yield_now().await;

        assert_broker_fault(&cluster, "timers are disabled");
    });
}
