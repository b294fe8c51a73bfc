//! Asking a simulated cluster, and keeping what it says.

use std::fmt::Debug;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use ktrial::Cluster;
use ktrial::state::State;
use ktrial_raw_client::{GroupMember, Producer, text};
use ktrial_wire::protocol::Request;
use ktrial_wire::{FrameReader, decode_response, encode_request};
use tokio::io::AsyncWriteExt;

pub(crate) const GROUP: &str = "g";

/// What the cluster's clients remember between steps.
#[derive(Clone)]
pub(crate) struct Client {
    /// Two that are transactional, and one that is only idempotent.
    pub(crate) producers: [Producer; 3],
    pub(crate) member: GroupMember,
    /// The last id that the idempotent producer was given.
    pub(crate) newest_producer_id: Option<i64>,
}

impl Default for Client {
    fn default() -> Self {
        let producers = [Some("t"), Some("u"), None].map(Producer::new);
        Self { producers, member: GroupMember::new(GROUP), newest_producer_id: None }
    }
}

/// All that the cluster says in one step, and its state afterwards.
pub(crate) struct Heard {
    pub(crate) answers: Vec<Answer>,
    pub(crate) state: State,
}

pub(crate) struct Answer {
    bytes: Option<Bytes>,
    describe: Box<dyn Fn() -> String>,
}

impl Heard {
    pub(crate) fn only_state(cluster: &Cluster) -> Self {
        let mut state = cluster.state();
        // These tell of the process's own traffic.
        state.requests.clear();
        state.connections = 0;
        Self { answers: Vec::new(), state }
    }

    pub(crate) fn difference(&self, expected: &Self) -> Option<String> {
        let mut answers = self.answers.iter().zip(&expected.answers);
        let (got, expected) = match answers.find(|(got, expected)| got.bytes != expected.bytes) {
            Some((got, expected)) => ((got.describe)(), (expected.describe)()),
            None if self.state == expected.state => return None,
            None => (format!("{:?}", self.state), format!("{:?}", expected.state)),
        };
        Some(format!("the resumed cluster said\n{got}\nand its twin said\n{expected}"))
    }

    pub(crate) fn summary(&self) -> String {
        let first = self.answers.first().map(|answer| (answer.describe)()).unwrap_or_default();
        first.chars().take(400).collect()
    }
}

/// The requests of one step.
pub(crate) struct Exchange<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) answers: Vec<Answer>,
}

impl Exchange<'_> {
    /// Keeps the outcome of something that is no request.
    pub(crate) fn note(&mut self, outcome: impl Debug) {
        let said = format!("{outcome:?}");
        let bytes = Some(said.clone().into());
        self.answers.push(Answer { bytes, describe: Box::new(move || said.clone()) });
    }

    /// `None` if the broker is stopped, or keeps the request waiting.
    pub(crate) async fn call<R>(
        &mut self,
        broker: i32,
        request: R,
        version: i16,
    ) -> Option<R::Response>
    where
        R: Request<Response: Debug> + Debug + 'static,
    {
        let bytes = self.ask(broker, request, version).await?;
        Some(decode_response::<R>(bytes, version, 1 << 20).unwrap().1)
    }

    /// Like [`call`](Self::call), for an answer that is only to be compared.
    pub(crate) async fn ask<R>(&mut self, broker: i32, request: R, version: i16) -> Option<Bytes>
    where
        R: Request<Response: Debug> + Debug + 'static,
    {
        let frame = encode_request(&request, version, 0, Some(text("client"))).unwrap();
        let bytes = send(self.cluster, broker, frame).await;
        let answer = bytes.clone();
        let describe = move || {
            let decode = |bytes| decode_response::<R>(bytes, version, 1 << 20).unwrap().1;
            format!("{request:?} => {:?}", answer.clone().map(decode))
        };
        self.answers.push(Answer { bytes: bytes.clone(), describe: Box::new(describe) });
        bytes
    }
}

async fn send(cluster: &Cluster, broker: i32, mut frame: impl bytes::Buf) -> Option<Bytes> {
    let servers = cluster.bootstrap_servers();
    let mut stream =
        cluster.network().connect(servers.split(',').nth(broker as usize - 1)?).ok()?;
    stream.write_all_buf(&mut frame).await.unwrap();
    let mut reader = FrameReader::new(stream, usize::MAX);
    let mut answer = pin!(reader.next());
    // A timeout would move the paused clock, which only steps may do.
    for _ in 0..8 {
        tokio::task::yield_now().await;
        if let Poll::Ready(frame) = answer.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return frame.unwrap();
        }
    }
    None
}
