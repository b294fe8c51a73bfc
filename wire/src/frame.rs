//! Size-prefixed frames on a byte stream.

use std::collections::VecDeque;
use std::io::{self, IoSlice};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::EncodeError;

const SIZE_LEN: usize = 4;
/// Frames up to this size are read through the connection's own buffer and copied out of it.
const READ_BUFFER_LEN: usize = 8 * 1024;
/// What a stream's first larger frame gets on its word alone. It gets more as its bytes arrive.
const FIRST_CREDIT: usize = 64 * 1024;
/// Below this size, copying costs less than another slice in a vectored write.
const SHARE_FROM_LEN: usize = 2 * 1024;

/// Why a stream gives no more frames.
#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    /// The stream failed, or ended inside a frame.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The size prefix is negative or over the limit.
    #[error(
        "a frame claims {claimed} bytes, and the limit is {limit}; is the peer speaking plain Kafka, without TLS?"
    )]
    BadSize {
        /// The size prefix.
        claimed: i32,
        /// The largest size accepted.
        limit: usize,
    },
}

/// Splits a stream into frames, each in an allocation of its own, so that keeping one pins no other.
#[derive(Debug)]
pub struct FrameReader<R> {
    stream: R,
    limit: usize,
    buffer: BytesMut,
    /// A frame too large for `buffer`: its size, and its bytes so far.
    large: Option<(usize, Vec<u8>)>,
    /// How much to reserve for such a frame. It grows with the frames that have really come, so
    /// that a busy stream is spared regrowing each, and an empty claim costs little.
    credit: usize,
}

impl<R: AsyncRead + Unpin> FrameReader<R> {
    /// Reads frames of at most `limit` bytes from `stream`.
    pub fn new(stream: R, limit: usize) -> Self {
        Self { stream, limit, buffer: BytesMut::new(), large: None, credit: FIRST_CREDIT }
    }

    /// Changes the limit for the frames that are yet to begin.
    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
    }

    /// The next frame without its size, or `None` once the stream has ended between frames.
    ///
    /// Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Option<Bytes>, FrameError> {
        while self.large.is_none() {
            match self.claimed_size()? {
                Some(size) if self.buffer.len() >= SIZE_LEN + size => {
                    let frame = Bytes::copy_from_slice(&self.buffer[SIZE_LEN..SIZE_LEN + size]);
                    self.buffer.advance(SIZE_LEN + size);
                    return Ok(Some(frame));
                }
                Some(size) if size > READ_BUFFER_LEN => {
                    let mut frame = Vec::with_capacity(size.min(self.credit));
                    frame.extend_from_slice(&self.buffer[SIZE_LEN..]);
                    self.buffer.clear();
                    self.large = Some((size, frame));
                }
                _ if self.fill_buffer().await? > 0 => {}
                _ if self.buffer.is_empty() => return Ok(None),
                _ => return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
            }
        }
        self.finish_large_frame().await
    }

    /// Resolves when the stream ends or fails, reading a bounded amount ahead to find out.
    ///
    /// Dropping the future loses nothing.
    pub async fn closed(&mut self) {
        while self.large.is_none() && self.buffer.len() < READ_BUFFER_LEN {
            if !matches!(self.fill_buffer().await, Ok(1..)) {
                return;
            }
        }
        std::future::pending().await
    }

    fn claimed_size(&self) -> Result<Option<usize>, FrameError> {
        let Some(&prefix) = self.buffer.first_chunk() else {
            return Ok(None);
        };
        let (claimed, limit) = (i32::from_be_bytes(prefix), self.limit);
        match usize::try_from(claimed) {
            Ok(size) if size <= limit => Ok(Some(size)),
            _ => Err(FrameError::BadSize { claimed, limit }),
        }
    }

    async fn fill_buffer(&mut self) -> io::Result<usize> {
        self.buffer.reserve(READ_BUFFER_LEN);
        self.stream.read_buf(&mut self.buffer).await
    }

    async fn finish_large_frame(&mut self) -> Result<Option<Bytes>, FrameError> {
        while let Some((size, frame)) = &mut self.large
            && frame.len() < *size
        {
            let missing = *size - frame.len();
            if frame.len() == frame.capacity() {
                frame.reserve_exact(missing.min(frame.len()));
            }
            if self.stream.read_buf(&mut frame.limit(missing)).await? == 0 {
                return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
            }
        }
        let frame = self.large.take().map(|(_, frame)| Bytes::from(frame));
        Ok(frame.inspect(|frame| self.credit = self.credit.max(frame.len().saturating_mul(2))))
    }
}

/// Assembles a [`Frame`] from bytes written in place and bytes shared with their owner.
#[derive(Debug)]
pub struct FrameWriter {
    /// The part that starts with the size prefix, once a shared part has cut it off.
    head: Option<BytesMut>,
    middle: VecDeque<Bytes>,
    tail: BytesMut,
}

impl FrameWriter {
    /// An empty frame.
    pub fn new() -> Self {
        let mut tail = BytesMut::with_capacity(256);
        tail.put_bytes(0, SIZE_LEN);
        Self { head: None, middle: VecDeque::new(), tail }
    }

    /// Where to append bytes.
    pub fn buffer(&mut self) -> &mut BytesMut {
        &mut self.tail
    }

    /// Appends `bytes`, without copying them if they are many.
    pub fn share(&mut self, bytes: &Bytes) {
        if bytes.len() < SHARE_FROM_LEN {
            self.tail.extend_from_slice(bytes);
            return;
        }
        let written = self.tail.split();
        if self.head.is_none() {
            self.head = Some(written);
        } else if !written.is_empty() {
            self.middle.push_back(written.freeze());
        }
        self.middle.push_back(bytes.clone());
    }

    /// Fills in the size prefix.
    pub fn finish(mut self) -> Result<Frame, EncodeError> {
        let mut head = self.head.unwrap_or_else(|| std::mem::take(&mut self.tail));
        if !self.tail.is_empty() {
            self.middle.push_back(self.tail.freeze());
        }
        let remaining = head.len() + self.middle.iter().map(Bytes::len).sum::<usize>();
        let size = i32::try_from(remaining - SIZE_LEN)
            .map_err(|_| EncodeError(format!("{remaining} bytes do not fit a frame")))?;
        head[..SIZE_LEN].copy_from_slice(&size.to_be_bytes());
        Ok(Frame { current: head.freeze(), later: self.middle, remaining })
    }
}

impl Default for FrameWriter {
    fn default() -> Self {
        Self::new()
    }
}

/// An outgoing frame, size prefix included. Send it with `write_all_buf`.
#[derive(Clone, Debug)]
pub struct Frame {
    current: Bytes,
    later: VecDeque<Bytes>,
    remaining: usize,
}

impl Buf for Frame {
    fn remaining(&self) -> usize {
        self.remaining
    }

    fn chunk(&self) -> &[u8] {
        &self.current
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        let parts = std::iter::once(&self.current).chain(&self.later);
        let parts = parts.filter(|part| !part.is_empty());
        let filled = slices.iter_mut().zip(parts);
        filled.map(|(slice, part)| *slice = IoSlice::new(part)).count()
    }

    fn advance(&mut self, mut count: usize) {
        self.remaining -= count;
        while count >= self.current.len()
            && let Some(next) = self.later.pop_front()
        {
            count -= std::mem::replace(&mut self.current, next).len();
        }
        self.current.advance(count);
    }
}
