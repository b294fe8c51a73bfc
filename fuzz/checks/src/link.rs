//! A connection on which silence and a hang-up are answers too.

use std::time::Duration;

use bytes::{Buf, Bytes};
use ktrial::Cluster;
use ktrial_raw_client::text;
use ktrial_wire::protocol::Request;
use ktrial_wire::{FrameReader, decode_response, encode_request};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

pub(crate) struct Link {
    reader: FrameReader<Box<dyn AsyncRead + Unpin>>,
    writer: Box<dyn AsyncWrite + Unpin>,
    client_id: &'static str,
}

#[derive(Debug, PartialEq)]
pub(crate) enum NoAnswer {
    Yet,
    Closed,
}

impl Link {
    pub(crate) fn open(cluster: &Cluster, client_id: &'static str) -> Self {
        let stream = cluster.network().connect(&cluster.bootstrap_servers()).unwrap();
        let (reader, writer) = tokio::io::split(stream);
        let reader: Box<dyn AsyncRead + Unpin> = Box::new(reader);
        Self { reader: FrameReader::new(reader, usize::MAX), writer: Box::new(writer), client_id }
    }

    /// A hang-up shows at the next read.
    pub(crate) async fn send_bytes(&mut self, mut bytes: impl Buf) {
        _ = self.writer.write_all_buf(&mut bytes).await;
    }

    pub(crate) async fn send<R: Request>(&mut self, request: &R, version: i16) {
        let frame = encode_request(request, version, 0, Some(text(self.client_id)));
        self.send_bytes(frame.unwrap()).await;
    }

    /// A paused clock moves only once the broker has done all that it can.
    pub(crate) async fn frame(&mut self) -> Result<Bytes, NoAnswer> {
        let frame = tokio::time::timeout(Duration::from_millis(1), self.reader.next()).await;
        frame.or(Err(NoAnswer::Yet))?.unwrap().ok_or(NoAnswer::Closed)
    }

    pub(crate) async fn receive<R: Request>(
        &mut self,
        version: i16,
    ) -> Result<R::Response, NoAnswer> {
        Ok(decode_response::<R>(self.frame().await?, version, 1 << 20).unwrap().1)
    }

    pub(crate) async fn call<R: Request>(
        &mut self,
        request: &R,
        version: i16,
    ) -> Result<R::Response, NoAnswer> {
        self.send(request, version).await;
        self.receive::<R>(version).await
    }
}
