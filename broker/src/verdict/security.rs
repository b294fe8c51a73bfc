//! Findings about clients that expect TLS or a login.

use super::advice;
use super::finding::Blame;
use super::kind::Kind;
use super::report::{Draft, Report};
use crate::core::api::Api;
use crate::history::{EventKind, History};

pub(super) fn check<'a>(history: &'a History, report: &mut Report<'a>) {
    for event in &history.events {
        let summary = match &event.kind {
            EventKind::TlsHandshake => "a client speaks TLS, and the cluster speaks plain Kafka",
            EventKind::Exchange(exchange) if exchange.api == Api::SaslHandshake => {
                "a client wants to log in with SASL, and the cluster has no logins"
            }
            _ => continue,
        };
        report.add(Kind::SecurityMismatch, summary, || Draft {
            blame: Blame::Application,
            summary: summary.to_owned(),
            records: Vec::new(),
            events: vec![event],
            advice: advice::PLAINTEXT_ONLY,
        });
    }
}
