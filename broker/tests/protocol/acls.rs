//! ACLs, as a test sets them up and sees their effects. tests/conformance compares the answers to
//! every request with Kafka's.

use ktrial::Cluster;
use ktrial_wire::messages::{DescribeAclsRequest, InitProducerIdRequest, MetadataRequest};
use ktrial_wire::{ErrorCode, Outcome};

use crate::support::*;

const WRITE_ORDERS: &str = "allow=User:ANONYMOUS,operation=write,topic=orders";
const WRITE_BILLING: &str = "allow=User:ANONYMOUS,operation=write,transactional_id=billing";

fn guarded(acls: &[&str]) -> Cluster {
    let builder = Cluster::builder().topic("orders", 1).topic("secrets", 1);
    acls.iter().copied().fold(builder, ktrial::Builder::acl).start().unwrap()
}

fn write(cluster: &Cluster, topic: &str) -> Result<i64, ErrorCode> {
    Connection::open(cluster).produce(topic, 0, &batch(&["a"]))
}

#[test]
fn one_forbidden_topic_spares_the_others_in_a_request() {
    let cluster = guarded(&[WRITE_ORDERS]);
    let records = batch(&["a"]).to_bytes();
    let mut request = produce_request("secrets", 0, records.clone());
    request.topic_data.extend(produce_request("orders", 0, records).topic_data);

    let topics = Connection::open(&cluster).call(&request, 11).responses;

    let outcomes = topics.iter().map(|topic| checked(topic.partition_responses[0].error_code));
    assert_eq!(Vec::from_iter(outcomes), [Err(ErrorCode::TopicAuthorizationFailed), Ok(())]);
    assert_eq!(committed(&cluster, "orders"), ["a"]);
    assert!(committed(&cluster, "secrets").is_empty());
}

#[test]
fn a_listing_shows_only_what_may_be_described() {
    let cluster = guarded(&[WRITE_ORDERS]);

    let listed = Connection::open(&cluster).call(&MetadataRequest::default().with_topics(None), 12);

    let names = listed.topics.iter().map(|topic| topic.name.as_ref().unwrap().as_str());
    assert_eq!(Vec::from_iter(names), ["orders"]);
    assert_eq!(cluster.state().denials, []);
}

#[test]
fn a_permission_taken_away_in_a_transaction_leaves_it_open() {
    let cluster = guarded(&[WRITE_ORDERS, WRITE_BILLING]);
    let mut writer = Writer::start(&cluster, "billing", Protocol::V2);
    writer.append(("orders", 0), &["a"]).unwrap();

    cluster.delete_acl(WRITE_BILLING).unwrap();
    assert_eq!(writer.end(Outcome::Commit), Err(ErrorCode::TransactionalIdAuthorizationFailed));
    assert!(cluster.state().transactions[0].open);

    cluster.create_acl(WRITE_BILLING).unwrap();
    assert_eq!(writer.end(Outcome::Commit), Ok(()));
    assert_eq!(committed(&cluster, "orders"), ["a"]);
}

#[test]
fn the_state_says_what_was_denied_and_what_would_allow_it() {
    let cluster = guarded(&[WRITE_ORDERS]);
    assert_eq!(write(&cluster, "secrets"), Err(ErrorCode::TopicAuthorizationFailed));

    let state = cluster.state();
    let advice = "client \"test\" is denied Produce; \
                  create the ACL allow=User:ANONYMOUS,operation=write,topic=secrets";
    assert!(state.to_string().contains(advice), "{state}");

    cluster.create_acl(&state.denials[0].needs).unwrap();
    assert_eq!(write(&cluster, "secrets"), Ok(0));
    assert!(!cluster.state().to_string().contains("is denied"));
}

#[test]
fn a_denial_beats_a_permission_and_is_named() {
    let denial = "deny=User:*,operation=all,topic=ord,prefixed=true";
    let cluster = guarded(&[WRITE_ORDERS, denial]);

    assert_eq!(write(&cluster, "orders"), Err(ErrorCode::TopicAuthorizationFailed));
    assert_eq!(cluster.state().denials[0].denied_by.as_deref(), Some(denial));
}

#[test]
fn an_acl_for_a_host_holds_only_there() {
    for (host, outcome) in
        [("127.0.0.1", Ok(0)), ("192.0.2.1", Err(ErrorCode::TopicAuthorizationFailed))]
    {
        assert_eq!(write(&guarded(&[&format!("{WRITE_ORDERS},host={host}")]), "orders"), outcome);
    }
}

#[test]
fn kafkas_settings_make_exceptions() {
    let start = |name: &str, value: &str| {
        let builder = Cluster::builder().topic("orders", 1).topic("secrets", 1).set(name, value);
        builder.acl("allow=User:alice,operation=read,topic=secrets").start().unwrap()
    };
    assert_eq!(write(&start("super.users", "User:root; User:ANONYMOUS"), "secrets"), Ok(0));

    let lenient = start("allow.everyone.if.no.acl.found", "true");
    assert_eq!(write(&lenient, "orders"), Ok(0));
    assert_eq!(write(&lenient, "secrets"), Err(ErrorCode::TopicAuthorizationFailed));
}

#[test]
fn an_idempotent_producer_needs_some_topic_to_write_to() {
    let initialise = |acls: &[&str]| {
        let request = InitProducerIdRequest::default().with_transactional_id(None);
        checked(Connection::open(&guarded(acls)).call(&request, 4).error_code)
    };
    let refused = Err(ErrorCode::ClusterAuthorizationFailed);

    assert_eq!(initialise(&[WRITE_ORDERS]), Ok(()));
    assert_eq!(initialise(&[WRITE_BILLING]), refused);
    assert_eq!(
        initialise(&[WRITE_ORDERS, "deny=User:*,operation=write,topic=or,prefixed=true"]),
        refused
    );
}

#[test]
fn without_an_authorizer_there_are_no_acls() {
    let cluster = cluster();

    let described = Connection::open(&cluster).call(&DescribeAclsRequest::default(), 3);

    assert_eq!(checked(described.error_code), Err(ErrorCode::SecurityDisabled));
    let refusal = cluster.create_acl(WRITE_ORDERS).unwrap_err().to_string();
    assert!(refusal.contains("authorizer.class.name"), "{refusal}");
}

#[test]
fn a_mistyped_acl_is_explained() {
    for (acl, advice) in [
        ("allow=alice,operation=read,topic=a", "as in User:alice"),
        ("allow=User:alice,operation=reed,topic=a", "the nearest is \"read\""),
        ("allow=User:alice,operation=read,topic=a,group=b", "is about one topic, group"),
        ("allow=User:alice,operation=alter,cluster=mine", "kafka-cluster"),
    ] {
        let refusal = Cluster::builder().acl(acl).start().unwrap_err().to_string();
        assert!(refusal.contains(advice), "{refusal}");
    }
}

#[test]
fn acls_outlast_a_restart_but_not_a_reset() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("journal"), include_bytes!("samples/journal-format-1"))
        .unwrap();
    let start = || Cluster::builder().data_dir(folder.path()).acl(WRITE_ORDERS).start().unwrap();
    let certified = r#"{"allow":"User:CN=a,O=b","group":"g","operation":"read"}"#;
    let first = start();
    first.create_acl(certified).unwrap();
    first.create_acl(WRITE_BILLING).unwrap();
    first.delete_acl(WRITE_BILLING).unwrap();
    drop(first);

    let second = start();
    assert_eq!(second.state().acls, [WRITE_ORDERS, certified]);
    second.reset().unwrap();
    drop(second);
    assert_eq!(start().state().acls, [WRITE_ORDERS]);
}
