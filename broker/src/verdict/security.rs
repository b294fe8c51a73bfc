//! Findings about clients whose TLS or SASL settings do not fit the cluster's.

use super::finding::Blame;
use super::kind::Kind;
use super::report::{Draft, Report};
use crate::core::security::{Mismatch, SecurityProtocol};
use crate::history::{EventKind, History};

pub(super) fn check<'a>(history: &'a History, report: &mut Report<'a>) {
    for event in &history.events {
        let EventKind::SecurityMismatch(mismatch, protocol) = event.kind else { continue };
        let summary = format!("a client {mismatch}");
        report.add(Kind::SecurityMismatch, &summary, || Draft {
            blame: Blame::Application,
            summary: summary.clone(),
            records: Vec::new(),
            events: vec![event],
            advice: advice(mismatch, protocol),
        });
    }
}

fn advice(mismatch: Mismatch, protocol: SecurityProtocol) -> &'static str {
    match (mismatch, protocol) {
        (Mismatch::FailedTls, _) => {
            "Have the client trust ca.pem of the TLS folder, and connect by a name that the \
             brokers advertise. Under ssl.client.auth=required, also give it client.pem and \
             client.key."
        }
        (Mismatch::UnsupportedMechanism, _) => {
            "Set the client's sasl.mechanism to one of the cluster's sasl.enabled.mechanisms. Those \
             are PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512 unless they are set."
        }
        (Mismatch::WrongCredentials, _) => {
            "Give the client the name and password of one of the cluster's users. An OAUTHBEARER \
             token has to be unsigned, and valid on the cluster's clock."
        }
        (_, SecurityProtocol::Plaintext) => {
            "This cluster has neither TLS nor SASL. Set security.protocol=PLAINTEXT for the trial, \
             or start the cluster with --tls or --user."
        }
        (_, SecurityProtocol::Ssl) => {
            "This cluster has TLS and no SASL. Set security.protocol=SSL, or change --tls or --user."
        }
        (_, SecurityProtocol::SaslPlaintext) => {
            "This cluster has SASL and no TLS. Set security.protocol=SASL_PLAINTEXT, or change \
             --tls or --user."
        }
        (_, SecurityProtocol::SaslSsl) => {
            "This cluster has both TLS and SASL. Set security.protocol=SASL_SSL, or leave out --tls \
             or --user."
        }
    }
}
