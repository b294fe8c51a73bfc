//! Sending an answer while it is being written, so that a large one is never whole in memory.

use std::convert::Infallible;
use std::io::{self, Write};

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::Serialize;
use tokio::sync::mpsc;

use super::Problem;

const CHUNK_BYTES: usize = 1 << 20;

pub(super) async fn json(report: impl Serialize + Send + 'static) -> Response {
    streamed("application/json", move |out| Ok(serde_json::to_writer(out, &report)?)).await
}

/// An answer of less than a chunk is sent with its length. `write` fails only if the caller has gone.
pub(super) async fn streamed(
    content_type: &'static str,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
) -> Response {
    let (sender, mut chunks) = mpsc::channel(1);
    let writing = tokio::task::spawn_blocking(move || {
        let mut out = Chunks { chunk: Vec::new(), sender };
        write(&mut out).and_then(|()| out.flush())
    });
    let body = match chunks.recv().await {
        Some(only) if only.len() < CHUNK_BYTES => Body::from(only),
        Some(first) => {
            let rest = stream::poll_fn(move |context| chunks.poll_recv(context));
            Body::from_stream(stream::iter([first]).chain(rest).map(Ok::<_, Infallible>))
        }
        None => {
            let message = format!("the answer could not be written: {:?}", writing.await);
            return Problem::new(StatusCode::INTERNAL_SERVER_ERROR, message).into_response();
        }
    };
    ([(CONTENT_TYPE, content_type)], body).into_response()
}

struct Chunks {
    chunk: Vec<u8>,
    sender: mpsc::Sender<Vec<u8>>,
}

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.chunk.len() >= CHUNK_BYTES {
            self.flush()?;
        }
        self.chunk.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let sent = self.sender.blocking_send(std::mem::take(&mut self.chunk));
        sent.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}
