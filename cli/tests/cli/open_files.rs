//! More clients than the limit on open files has room for.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::server::Server;

const CLIENTS: usize = 300;
/// A request for ApiVersions, version 0, with no client id.
const API_VERSIONS: &[u8] = b"\0\0\0\x0a\0\x12\0\0\0\0\0\x01\xff\xff";

/// The connections that were served. One that is neither served nor refused fails the test.
fn connect_all(server: &Server) -> Vec<TcpStream> {
    let connect = |_| {
        let mut stream = TcpStream::connect(&server.bootstrap).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        match stream.write_all(API_VERSIONS).and_then(|()| stream.read_exact(&mut [0; 4])) {
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => panic!("it hangs"),
            answered => answered.ok().map(|()| stream),
        }
    };
    (0..CLIENTS).filter_map(connect).collect()
}

#[test]
fn a_soft_limit_is_raised() {
    let server = Server::start_after("ulimit -S -n 256", &[]);

    assert_eq!(connect_all(&server).len(), CLIENTS);
}

#[test]
fn at_the_hard_limit_clients_are_refused_and_the_control_api_still_answers() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let server = Server::start_after(&format!("ulimit -n 256; exec 2>{:?}", log.path()), &[]);

    let served = connect_all(&server);

    assert!((100..256).contains(&served.len()), "{}", served.len());
    assert!(server.get("/state")["brokers"].is_array());
    let logged = std::fs::read_to_string(log.path()).unwrap();
    assert_eq!(logged.matches("ulimit -n").count(), 1, "{logged}");
}
