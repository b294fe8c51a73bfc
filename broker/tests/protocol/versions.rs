//! The requests and versions that each release serves.

use bytes::{BufMut, BytesMut};
use ktrial::{Cluster, Topic};
use ktrial_wire::messages::{ApiKey, ApiVersionsRequest, ConsumerGroupHeartbeatRequest};
use ktrial_wire::{ErrorCode, FieldWriter, Outcome};

use crate::support::*;

fn kafka_3_9() -> Cluster {
    Cluster::builder().kafka_version("3.9.1").topic("orders", 1).start().unwrap()
}

/// Asks in ListOffsets 0 for the end of `orders-0`.
fn ask_for_the_end(cluster: &Cluster) -> Connection {
    let mut body = BytesMut::new();
    let mut out = FieldWriter::new(&mut body, false);
    out.i16(ApiKey::ListOffsets as i16).i16(0).i32(7).string("test");
    out.i32(-1).i32(1).string("orders").i32(1).i32(0).i64(-1).i32(1);
    let mut frame = Vec::from((body.len() as u32).to_be_bytes());
    frame.put(body);
    let mut connection = Connection::open(cluster);
    connection.send_bytes(&frame);
    connection
}

#[test]
fn the_docs_list_what_is_advertised() {
    let [latest, older] = [cluster(), kafka_3_9()]
        .map(|cluster| Connection::open(&cluster).call(&ApiVersionsRequest::default(), 0).api_keys);
    let rows = latest.iter().zip(older).map(|(api, old)| {
        let (key, name) = (api.api_key, ApiKey::try_from(api.api_key).unwrap());
        let [latest, older] =
            [api, &old].map(|it| format!("{}–{}", it.min_version, it.max_version));
        format!("| {name:?} | {key} | {latest} | {older} |\n")
    });
    let table = format!(
        "| Request | Key | As 4.1 | As 3.9 |\n|---|---|---|---|\n{}\n",
        String::from_iter(rows)
    );

    let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/compatibility.md");
    assert!(std::fs::read_to_string(page).unwrap().contains(&table), "it should have:\n{table}");
}

#[test]
fn only_3_9_answers_the_first_version_of_list_offsets() {
    let old = kafka_3_9();
    old.write("orders", [("a", "1"), ("b", "2")]).unwrap();

    let answer = ask_for_the_end(&old).read_frame().unwrap();

    let (no_error, one_offset) = ([0; 2], 1i32.to_be_bytes());
    assert!(
        answer.ends_with(&[&no_error[..], &one_offset, &2i64.to_be_bytes()].concat()),
        "{answer:?}"
    );
    ask_for_the_end(&cluster()).expect_close();
}

#[test]
fn kafka_3_9_has_only_the_older_protocols() {
    let cluster = kafka_3_9();
    let mut writer = Writer::start(&cluster, "billing", Protocol::V1);
    writer.append(("orders", 0), &["a"]).unwrap();
    writer.end(Outcome::Commit).unwrap();
    assert_eq!(committed(&cluster, "orders"), ["a"]);

    let beat = writer.connection.call(&ConsumerGroupHeartbeatRequest::default(), 0);
    assert_eq!(checked(beat.error_code), Err(ErrorCode::UnsupportedVersion));
    let commit = writer.end_request(Outcome::Commit);
    writer.connection.send(&commit, Protocol::V2.end_txn_version());
    writer.connection.expect_close();
}

#[test]
fn each_release_has_its_own_topic_settings() {
    for (name, value) in [("segment.bytes", "1024"), ("message.format.version", "2.8")] {
        let topic = || Topic::new("small", 1).set(name, value);
        kafka_3_9().create_topic_with(topic()).unwrap();
        cluster().create_topic_with(topic()).unwrap_err();
    }
}

#[test]
fn another_release_is_refused() {
    let refusal = Cluster::builder().kafka_version("2.8").start().unwrap_err().to_string();
    assert!(refusal.contains("one of 3.9, 4.1"), "{refusal}");
}
