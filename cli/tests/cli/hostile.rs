//! Hostile input, against a server with 2 GB of address space.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use bytes::{Buf, Bytes};
use ktrial_raw_client::{Partition, text};
use ktrial_wire::messages::{self as wire, create_partitions_request, create_topics_request};
use ktrial_wire::protocol::Request;
use ktrial_wire::{Batch, BatchBuilder, Compression};
use serde_json::json;

use crate::server::Server;

fn frame<R: Request>(request: &R, version: i16) -> Vec<u8> {
    let mut frame = ktrial_wire::encode_request(request, version, 1, None).unwrap();
    frame.copy_to_bytes(frame.remaining()).into()
}

/// A request with no client id, and these bytes for a body.
fn raw(key: i16, version: i16, body: &[u8]) -> Vec<u8> {
    let size = (10 + body.len() as u32).to_be_bytes();
    [&size[..], &key.to_be_bytes(), &version.to_be_bytes(), &[0, 0, 0, 1, 0xff, 0xff], body]
        .concat()
}

fn produce(codec: Compression, body: Vec<u8>) -> Vec<u8> {
    let mut builder = BatchBuilder::new();
    builder.push(0, None, None, &[]);
    let header = *builder.finish(|header| header.attributes.set_compression(codec)).header();
    let records = Batch::new(header, body.into()).to_bytes();
    frame(&Partition::new("orders", 0).produce_request(records).with_acks(1), 9)
}

/// Three gigabytes of zeros, as one small piece many times over.
fn bomb(codec: Compression) -> Vec<u8> {
    const SNAPPY_HEADING: usize = 16;
    let mut builder = BatchBuilder::new();
    builder.push(0, None, Some(&vec![0; 4 << 20]), &[]);
    let piece = builder.compress(codec, |_| {}).unwrap().body().clone();
    let (heading, rest) =
        piece.split_at(if codec == Compression::Snappy { SNAPPY_HEADING } else { 0 });
    produce(codec, [heading, &rest.repeat(750.min((40 << 20) / rest.len()))].concat())
}

fn attacks() -> Vec<(&'static str, Vec<u8>)> {
    let huge_topic = create_topics_request::CreatableTopic::default()
        .with_name(text("huge"))
        .with_num_partitions(2_000_000_000)
        .with_replication_factor(1);
    let growth = create_partitions_request::CreatePartitionsTopic::default()
        .with_name(text("orders"))
        .with_count(2_000_000_000)
        .with_assignments(None);
    let subscription = wire::join_group_request::JoinGroupRequestProtocol::default()
        .with_name(text("range"))
        .with_metadata(Bytes::from_static(b"\0\0\x7f\xff\xff\xff"));
    let join = wire::JoinGroupRequest::default()
        .with_group_id(text("g"))
        .with_session_timeout_ms(10_000)
        .with_protocol_type(text("consumer"))
        .with_protocols(vec![subscription]);
    let resource = wire::describe_configs_request::DescribeConfigsResource::default()
        .with_resource_type(2)
        .with_resource_name(text("orders"));
    let empty_names =
        |count: u32| [&count.to_be_bytes()[..], &vec![0; 2 * count as usize]].concat();
    vec![
        ("a huge count", raw(3, 0, b"\x7f\xff\xff\xff")),
        ("a huge compact count", raw(3, 9, b"\0\xff\xff\xff\xff\x07")),
        ("a frame of two bytes", b"\0\0\0\x02\0\x03".to_vec()),
        ("a frame of two gigabytes", b"\x7f\xff\xff\xff".to_vec()),
        ("a frame of negative size", b"\xff\xff\xff\xff".to_vec()),
        ("the largest frame", raw(3, 0, &vec![0xff; (100 << 20) - 10])),
        ("many names, within the limit", raw(3, 0, &empty_names(490_000))),
        ("many groups, within the limit", raw(15, 0, &empty_names(490_000))),
        ("many names, past the limit", raw(3, 0, &empty_names(20_000_000))),
        ("a huge subscription", frame(&join, 3)),
        (
            "two billion partitions",
            frame(&wire::CreateTopicsRequest::default().with_topics(vec![huge_topic]), 7),
        ),
        (
            "two billion more",
            frame(&wire::CreatePartitionsRequest::default().with_topics(vec![growth]), 3),
        ),
        (
            "one topic's settings, often",
            frame(
                &wire::DescribeConfigsRequest::default().with_resources(vec![resource; 100_000]),
                4,
            ),
        ),
        (
            "snappy that claims 4 GB",
            produce(Compression::Snappy, b"\xff\xff\xff\xff\x0f\0".to_vec()),
        ),
        (
            "zstd with a huge window",
            produce(Compression::Zstd, b"\x28\xb5\x2f\xfd\0\xf8\x01\0\0".to_vec()),
        ),
        ("a gzip bomb", bomb(Compression::Gzip)),
        ("a snappy bomb", bomb(Compression::Snappy)),
        ("an lz4 bomb", bomb(Compression::Lz4)),
        ("a zstd bomb", bomb(Compression::Zstd)),
    ]
}

fn kilobytes(server: &Server, measure: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.process.id())).unwrap();
    let size = status.lines().find_map(|line| line.strip_prefix(measure)).expect("it has died");
    size.trim_end_matches("kB").trim().parse().unwrap()
}

/// Sends `bytes` behind an ApiVersions request, and waits for the answer to that.
fn greet(server: &Server, bytes: &[u8]) -> TcpStream {
    let mut client = TcpStream::connect(&server.bootstrap).unwrap();
    client.write_all(&[&raw(18, 0, b""), bytes].concat()).unwrap();
    client.read_exact(&mut [0; 8]).unwrap();
    client
}

#[test]
fn frames_that_never_arrive_reserve_little() {
    let server = Server::start_after("ulimit -v 2097152", &[]);
    greet(&server, b"");
    let before = kilobytes(&server, "VmSize:");

    let claim = (100_u32 << 20).to_be_bytes();
    let stalled: Vec<_> = (0..500).map(|_| greet(&server, &claim)).collect();

    let each = (kilobytes(&server, "VmSize:") - before) / stalled.len() as u64;
    assert!(each < 300, "{each} kB for each connection");
}

#[test]
fn the_broker_goes_on_serving_in_under_300_mb() {
    let server = Server::start_after("ulimit -v 2097152", &["--topic", "orders"]);
    server.post("/topics/orders/records", json!({"records": [{"value": "earlier"}]}));

    for (name, bytes) in attacks() {
        let mut connection = TcpStream::connect(&server.bootstrap).unwrap();
        // The broker may hang up before it has read everything.
        _ = connection.write_all(&bytes).and_then(|()| connection.shutdown(Shutdown::Write));
        _ = connection.read_to_end(&mut Vec::new());

        let peak_kb = kilobytes(&server, "VmHWM:");
        println!("{:>4} MB after {name}", peak_kb / 1000);
        assert!(peak_kb < 300_000, "{name}");
    }

    greet(&server, b"");
    assert_eq!(server.get("/topics/orders/records")["records"].as_array().unwrap().len(), 1);
}
