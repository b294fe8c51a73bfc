//! The client's SASL logins, in simulation. The command's tests have those over TLS.

#![cfg(test)]

use std::time::Duration;

use ktrial::{Api, Builder, Cluster, Rule};
use ktrial_client::{Client, Record, Sasl};
use tokio::time::sleep;

/// An unsigned token for `carol` that expires in 2096.
const TOKEN: &str = "eyJhbGciOiJub25lIn0.eyJzdWIiOiJjYXJvbCIsImV4cCI6NDAwMDAwMDAwMH0.";

fn guarded() -> Builder {
    let mechanisms = "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER";
    let builder = Cluster::builder().set("sasl.enabled.mechanisms", mechanisms);
    builder.topic("orders", 1).user("alice", "secret")
}

fn logins(password: &str, token: &'static str) -> [Sasl; 4] {
    [
        Sasl::plain("alice", password),
        Sasl::scram_sha_256("alice", password),
        Sasl::scram_sha_512("alice", password),
        Sasl::oauth_bearer(|| token.to_owned()),
    ]
}

#[tokio::test(start_paused = true)]
async fn each_mechanism_commits_a_transaction() {
    let cluster = guarded().simulate().unwrap();

    for sasl in logins("secret", TOKEN) {
        let client = Client::simulated(cluster.network()).sasl(sasl);
        let mut producer = client.producer().connect_transactional("shop").await.unwrap();
        let mut transaction = producer.begin().await.unwrap();
        transaction.send(Record::to("orders").value("tea")).await.unwrap();
        transaction.commit().await.unwrap();
    }

    assert_eq!(cluster.committed_records("orders").unwrap().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_refused_login_is_reported_and_not_retried() {
    let cluster = guarded().simulate().unwrap();

    for sasl in logins("hunter2", "no.token.") {
        let client = Client::simulated(cluster.network()).sasl(sasl.clone());
        let error = client.admin().list_topics().await.unwrap_err();
        assert_eq!(error.code().unwrap(), "SASL_AUTHENTICATION_FAILED", "{error}");
        assert!(!format!("{error:?}{client:?}{sasl:?}").contains("hunter2"));
    }

    assert_eq!(cluster.state().requests[&Api::SaslHandshake], 4);
}

#[tokio::test(start_paused = true)]
async fn sessions_are_renewed_on_the_same_connections() {
    let cluster = guarded().set("connections.max.reauth.ms", 5000).simulate().unwrap();
    let client = Client::simulated(cluster.network()).sasl(Sasl::scram_sha_256("alice", "secret"));
    let producer = client.producer().connect().await.unwrap();
    let send = async || producer.send(Record::to("orders").value("tea")).await.unwrap().await;
    send().await.unwrap();
    let connections = cluster.state().requests[&Api::ApiVersions];

    for _ in 0..20 {
        sleep(Duration::from_secs(1)).await;
        send().await.unwrap();
    }

    let requests = cluster.state().requests;
    assert_eq!(requests[&Api::ApiVersions], connections);
    assert!(requests[&Api::SaslHandshake] >= 5 * connections, "{requests:?}");
}

#[tokio::test(start_paused = true)]
async fn a_transaction_outlives_its_session_and_a_login_that_is_cut_short() {
    let cluster = guarded().simulate().unwrap();
    let client = Client::simulated(cluster.network()).sasl(Sasl::plain("alice", "secret"));
    let mut producer = client.producer().connect_transactional("shop").await.unwrap();
    let mut transaction = producer.begin().await.unwrap();
    transaction.send(Record::to("orders").value("tea")).await.unwrap();
    transaction.flush().await.unwrap();

    cluster.expire_sessions("alice").unwrap();
    cluster.add_fault(Rule::drop_response().api(Api::SaslAuthenticate)).unwrap();
    transaction.commit().await.unwrap();

    assert_eq!(cluster.committed_records("orders").unwrap().len(), 1);
    assert_eq!(cluster.state().faults[0].hits, 1);
}
