//! The time that a simulated client's requests take to arrive.
//!
//! It lets the seed decide the order of requests from different connections, and lets a paused
//! clock move on under a client that asks in a loop.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncBufRead, AsyncRead, BufReader, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};

use crate::core::ids::Ids;

const LONGEST_MS: u64 = 3;

/// Holds back whatever `R` gives. Bytes on their way still arrive after their sender has gone.
pub(super) struct DelayedReader<R> {
    sent: BufReader<R>,
    /// When the bytes in `sent`'s buffer arrive.
    arrival: Pin<Box<Sleep>>,
    random: Ids,
}

impl<R: AsyncRead> DelayedReader<R> {
    pub(super) fn new(sent: R, seed: u64) -> Self {
        Self {
            sent: BufReader::new(sent),
            arrival: Box::pin(sleep(Duration::ZERO)),
            random: Ids::new(seed),
        }
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for DelayedReader<R> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { sent, arrival, random } = self.get_mut();
        if sent.buffer().is_empty() {
            if ready!(Pin::new(&mut *sent).poll_fill_buf(context))?.is_empty() {
                return Poll::Ready(Ok(()));
            }
            let latency = Duration::from_millis(1 + random.scrambled() % LONGEST_MS);
            arrival.as_mut().reset(Instant::now() + latency);
        }
        ready!(arrival.as_mut().poll(context));
        Pin::new(sent).poll_read(context, buffer)
    }
}
