//! The versions of requests that only Kafka 3.9 serves, whose parsers are written by hand.

use bytes::BytesMut;
use ktrial_wire::FieldWriter;
use ktrial_wire::messages::ApiKey;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::stage::{GROUP, ORDERS, builder, check_aftermath, paused_runtime};

const VERSIONS: [(ApiKey, i16); 7] = [
    (ApiKey::ListOffsets, 0),
    (ApiKey::OffsetCommit, 1),
    (ApiKey::CreateTopics, 0),
    (ApiKey::CreateTopics, 1),
    (ApiKey::DeleteTopics, 0),
    (ApiKey::DescribeConfigs, 0),
    (ApiKey::DescribeLogDirs, 0),
];

/// The first byte chooses the request, and the rest is its body.
pub fn check(input: &[u8]) {
    let Some((&choice, body)) = input.split_first() else { return };
    let (key, version) = VERSIONS[usize::from(choice) % VERSIONS.len()];
    let header = written(|out| out.i16(key as i16).i16(version).i32(1).string("fuzz"));
    let size = (header.len() + body.len()) as u32;
    paused_runtime().block_on(async {
        let cluster = builder().kafka_version("3.9").simulate().unwrap();
        let mut stream = cluster.network().connect(&cluster.bootstrap_servers()).unwrap();
        _ = stream.write_all(&[&size.to_be_bytes(), &header[..], body].concat()).await;
        // The broker either answers or hangs up.
        _ = stream.read_u32().await;
        check_aftermath(&cluster);
    });
}

pub fn seeds() -> Vec<Vec<u8>> {
    vec![
        written(|out| out.i8(0).i32(-1).i32(1).string(ORDERS).i32(1).i32(0).i64(-1).i32(1)),
        written(|out| {
            out.i8(1).string(GROUP).i32(-1).string("");
            out.i32(1).string(ORDERS).i32(1).i32(0).i64(5).i64(-1).string("note")
        }),
        written(|out| out.i8(2).i32(1).string("new").i32(1).i16(1).i32(0).i32(0).i32(1000)),
        written(|out| out.i8(3).i32(1).string("new").i32(1).i16(1).i32(0).i32(0).i32(1000).i8(1)),
        written(|out| out.i8(4).i32(1).string(ORDERS).i32(1000)),
        written(|out| out.i8(5).i32(1).i8(2).string(ORDERS).i32(-1)),
        written(|out| out.i8(6).i32(-1)),
    ]
}

fn written(
    write: impl for<'a, 'b> FnOnce(&'a mut FieldWriter<'b>) -> &'a mut FieldWriter<'b>,
) -> Vec<u8> {
    let mut buffer = BytesMut::new();
    write(&mut FieldWriter::new(&mut buffer, false));
    buffer.into()
}
