//! A blocking connection to one broker.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use bytes::{Buf, Bytes};
use ktrial::Cluster;
use ktrial_wire::protocol::Request;
use ktrial_wire::{decode_response, encode_request};

use super::text;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Connection {
    stream: TcpStream,
    client_id: String,
}

impl Connection {
    /// Connects to broker 1.
    pub(crate) fn open(cluster: &Cluster) -> Self {
        Self::to_broker(cluster, 1)
    }

    pub(crate) fn to_broker(cluster: &Cluster, broker: i32) -> Self {
        Self::among(&cluster.bootstrap_servers(), broker)
    }

    /// Connects to a broker by its place in a list of bootstrap servers.
    pub(crate) fn among(addresses: &str, broker: i32) -> Self {
        let stream =
            TcpStream::connect(addresses.split(',').nth(broker as usize - 1).unwrap()).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self { stream, client_id: "test".to_owned() }
    }

    pub(crate) fn named(self, client_id: &str) -> Self {
        Self { client_id: client_id.to_owned(), ..self }
    }

    pub(crate) fn call<R: Request>(&mut self, request: &R, version: i16) -> R::Response {
        self.send(request, version);
        self.receive::<R>(version)
    }

    pub(crate) fn send<R: Request>(&mut self, request: &R, version: i16) {
        let mut frame = encode_request(request, version, 7, Some(text(&self.client_id))).unwrap();
        self.send_bytes(&frame.copy_to_bytes(frame.remaining()));
    }

    pub(crate) fn send_bytes(&mut self, bytes: &[u8]) {
        self.stream.write_all(bytes).unwrap();
    }

    /// The response to the oldest request that has not had one read.
    pub(crate) fn receive<R: Request>(&mut self, version: i16) -> R::Response {
        let frame = self.read_frame().expect("the broker should answer");
        let (correlation_id, response) =
            decode_response::<R>(frame, version, usize::MAX >> 1).unwrap();
        assert_eq!(correlation_id, 7);
        response
    }

    /// Waits for the broker to hang up, and fails if it answers instead.
    #[track_caller]
    pub(crate) fn expect_close(mut self) {
        let kind = self.read_frame().expect_err("the broker should not answer").kind();
        assert!(matches!(kind, ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset), "{kind}");
    }

    /// Closes the connection, and waits until the broker has seen that.
    pub(crate) fn hang_up(self) {
        self.stream.shutdown(Shutdown::Write).unwrap();
        self.expect_close();
    }

    pub(crate) fn read_frame(&mut self) -> io::Result<Bytes> {
        let mut size = [0; 4];
        self.stream.read_exact(&mut size)?;
        let mut frame = vec![0; u32::from_be_bytes(size) as usize];
        self.stream.read_exact(&mut frame)?;
        Ok(frame.into())
    }
}
