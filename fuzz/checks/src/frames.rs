//! Any bytes at all, sent to the broker on one connection.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use ktrial_wire::messages::{ApiKey, ApiVersionsRequest};

use crate::link::Link;
use crate::stage::{ORDERS, check_aftermath, simulate};
use crate::workload::{Workload, relayed_client};

pub fn check(input: &[u8]) {
    let mut input = input.to_vec();
    crate::mend_checksums(&mut input);
    simulate(async |cluster| {
        cluster.write_committed(ORDERS, [("a", "1")]).unwrap();
        let mut link = Link::open(cluster, "fuzz");
        link.send_bytes(&input[..]).await;
        while link.frame().await.is_ok() {}

        let greeting = ApiVersionsRequest::default();
        assert_eq!(
            Link::open(cluster, "bystander").call(&greeting, 0).await.unwrap().error_code,
            0
        );
        check_aftermath(cluster);
    });
}

pub fn seeds() -> Vec<Vec<u8>> {
    Workload::ALL.into_iter().map(traffic).chain(sketches()).collect()
}

/// All that the client sends during a workload.
fn traffic(workload: Workload) -> Vec<u8> {
    let sent = Arc::new(Mutex::new(Vec::new()));
    let copy = sent.clone();
    let tap = move |request: Bytes| {
        copy.lock().unwrap().extend(framed(&request));
        request
    };
    simulate(async |cluster| {
        let client = relayed_client(cluster, Arc::new(tap), Arc::new(|response| response));
        workload.run(cluster, &client).await.unwrap();
    });
    sent.lock().unwrap().clone()
}

/// For the oldest and newest version of each request, bodies of the shapes that most of them have.
fn sketches() -> Vec<Vec<u8>> {
    const CLASSIC: [&[u8]; 3] =
        [b"\0\x01g", b"\0\0\0\x01\0\x06orders\0\0\0\x01", b"\0\0\0\x01\x02\0\x06orders"];
    const FLEXIBLE: [&[u8]; 3] = [b"\0\x02g", b"\0\x02\x07orders\x02", b"\0\x02\x02\x07orders"];

    let greeting = ApiVersionsRequest::default();
    let served = simulate(async |cluster| Link::open(cluster, "seeds").call(&greeting, 0).await);
    let mut seeds = Vec::new();
    for api in served.unwrap().api_keys {
        for version in [api.min_version, api.max_version] {
            let flexible =
                ApiKey::try_from(api.api_key).unwrap().request_header_version(version) > 1;
            let header = [api.api_key, version, 0, 0, -1].map(i16::to_be_bytes).concat();
            let bodies = if flexible { FLEXIBLE } else { CLASSIC };
            seeds.extend(bodies.map(|body| framed(&[&header, body, &[0; 40]].concat())));
        }
    }
    seeds
}

fn framed(request: &[u8]) -> Vec<u8> {
    [&(request.len() as u32).to_be_bytes(), request].concat()
}
