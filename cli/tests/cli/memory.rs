//! Large answers: that they arrive whole, and how much memory they take on the way.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use bytes::Buf;
use ktrial_raw_client::{GroupMember, Partition};
use serde_json::{Value, json};

use crate::server::Server;

const HISTORY_BYTES: usize = 8 << 20;

/// A figure of the server's memory, in bytes.
fn memory(server: &Server, name: &str) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", server.process.id())).unwrap();
    let figure = status.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix("kB"));
    figure.unwrap().trim().parse::<usize>().unwrap() << 10
}

#[test]
fn the_reports_of_a_full_history_take_less_than_twice_its_limit() {
    const RECORDS: usize = 40_000;

    let limit = format!("--set=ktrial.max.history.bytes={HISTORY_BYTES}");
    let server = Server::start(&["--topic=orders", &limit]);
    let records = Value::from_iter((0..RECORDS).map(|key| json!({"key": key.to_string()})));
    server.post("/topics/orders/records", json!({ "records": records }));
    let before = memory(&server, "VmRSS:");

    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let page = agent.get(&server.control_url).call().unwrap().body_mut().read_to_string().unwrap();
    let history = server.get("/history");

    let taken = memory(&server, "VmHWM:") - before;
    assert!(taken < 2 * HISTORY_BYTES, "{taken} bytes");
    let (steps, dropped) =
        (history["steps"].as_array().unwrap(), history["dropped"].as_u64().unwrap());
    assert!(dropped > 0 && page.ends_with("</html>\n"));
    assert_eq!(steps.len() + dropped as usize, RECORDS);
}

#[test]
fn the_state_can_leave_out_the_partitions_for_which_a_group_has_no_offset() {
    let server = Server::start(&["--topic=orders:30"]);
    let request = GroupMember::new("billing").commit_request(&Partition::new("orders", 7), 0);
    let mut frame = ktrial_wire::encode_request(&request, 8, 0, None).unwrap();
    let mut broker = TcpStream::connect(&server.bootstrap).unwrap();
    broker.write_all(&frame.copy_to_bytes(frame.remaining())).unwrap();
    broker.read_exact(&mut [0]).unwrap();

    let (all, stored) = (server.get("/state"), server.get("/state?offsets=stored"));

    let positions = all["groups"][0]["offsets"].as_array().unwrap();
    assert_eq!((positions.len(), &stored["groups"][0]["offsets"]), (30, &json!([positions[7]])));
    assert!(all["text"].as_str().unwrap().contains("29 without an offset"), "{all}");
    assert_eq!(server.send("GET /state?offsets=some", &[], "").0, 400);
}
