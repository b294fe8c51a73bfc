//! One scenario's view of the cluster, and its transcript.
//!
//! ```text
//! > 2 Heartbeat 4 {"group_id":"$g1"}   a request to broker 2, in version 4
//! < {"error_code":25}                  its answer
//! # ThirdStopped                       the next act
//! ```

use std::fmt::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ktrial_wire::ErrorCode;
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::acts::{Act, INTERNAL_PARTITIONS};
use crate::link::Broker;
use crate::normal::Symbols;
use crate::transcript::error_codes;

/// Only a failure waits this long.
const PATIENCE: Duration = Duration::from_secs(90);
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A transcript has only the start of a longer request.
const MAX_REQUEST_CHARS: usize = 1000;

#[derive(Clone)]
pub(super) struct Request {
    broker: usize,
    api: &'static str,
    version: i16,
    fields: Value,
    /// It becomes part of a new member's id.
    client_id: String,
}

impl Request {
    pub(super) fn new(broker: usize, api: &'static str, version: i16, fields: Value) -> Self {
        Self { broker, api, version, fields, client_id: "test".into() }
    }

    pub(super) fn in_version(self, version: i16) -> Self {
        Self { version, ..self }
    }

    pub(super) fn sent_to(self, broker: usize) -> Self {
        Self { broker, ..self }
    }

    pub(super) fn sent_by(self, client_id: &str) -> Self {
        Self { client_id: client_id.into(), ..self }
    }

    /// Sets a field, which is given as a JSON pointer such as `/topics/0/name`.
    pub(super) fn with(mut self, pointer: &str, value: impl Into<Value>) -> Self {
        let field = pointer.split('/').skip(1).fold(&mut self.fields, |parent, name| {
            match name.parse::<usize>() {
                Ok(index) => &mut parent[index],
                Err(_) => &mut parent[name],
            }
        });
        *field = value.into();
        self
    }

    /// Asks until the answer is the awaited one, or patience ends. How long a coordinator takes to
    /// load is a matter of timing, so that error is always waited out.
    pub(super) async fn poll(
        &self,
        cluster: &Broker,
        is_awaited: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let answer = self.clone().send(cluster).await?.answer().await?;
            let is_loading =
                error_codes(&answer).contains(&ErrorCode::CoordinatorLoadInProgress.code());
            if !is_loading && is_awaited(&answer) || Instant::now() >= deadline {
                return Ok(answer);
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn send(self, cluster: &Broker) -> Result<Pending> {
        let mut link = cluster.connect_to(self.broker).await?;
        let Self { api, version, fields, client_id, .. } = self;
        Ok(Pending(tokio::spawn(async move { link.call(&client_id, api, version, &fields).await })))
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { broker, api, version, fields, .. } = self;
        write!(f, "{broker} {api} {version} {:.MAX_REQUEST_CHARS$}", fields.to_string())
    }
}

/// A request that awaits its answer.
pub(super) struct Pending(JoinHandle<Result<Value>>);

impl Pending {
    async fn answer(self) -> Result<Value> {
        timeout(PATIENCE, self.0).await.context("no answer came")??
    }
}

pub(super) struct Stage<'a> {
    cluster: &'a Broker,
    symbols: Symbols,
    transcript: String,
    present: watch::Receiver<Act>,
    awaited: watch::Sender<Act>,
}

impl<'a> Stage<'a> {
    pub(super) fn new(
        cluster: &'a Broker,
        name: &str,
        present: watch::Receiver<Act>,
        awaited: watch::Sender<Act>,
    ) -> Self {
        let symbols = Symbols::new(crc32c::crc32c(name.as_bytes()).into());
        Self { cluster, symbols, transcript: String::new(), present, awaited }
    }

    pub(super) fn into_transcript(self) -> String {
        self.transcript
    }

    pub(super) async fn reach(&mut self, act: Act) -> Result<()> {
        self.awaited.send_replace(act);
        self.present.wait_for(|present| *present == act).await?;
        Ok(writeln!(self.transcript, "# {act:?}")?)
    }

    pub(super) fn running(&self) -> &'static [usize] {
        self.present.borrow().running()
    }

    /// A group id or transactional id that `broker` coordinates at first.
    pub(super) fn id_on(&self, broker: usize, stem: &str) -> String {
        self.id_in(broker - 1, stem)
    }

    /// An id in one partition of the internal topics. A record that is not replicated holds up every
    /// group in its partition, so a script that meets that takes one of its own, from 3 up.
    pub(super) fn id_in(&self, partition: usize, stem: &str) -> String {
        let is_there = |id: &String| {
            self.symbols.partition_of(id, INTERNAL_PARTITIONS as i32) == partition as i32
        };
        (0..).map(|number| format!("${stem}{number}")).find(is_there).unwrap_or_default()
    }

    pub(super) async fn ask(&mut self, request: Request) -> Result<Value> {
        self.ask_until(request, |_| true).await
    }

    /// Repeats a request while Kafka does something in the background, and records the last answer.
    pub(super) async fn ask_until(
        &mut self,
        request: Request,
        is_awaited: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        let answer = self.resolved(&request).poll(self.cluster, &is_awaited).await?;
        let has_come = is_awaited(&answer);
        let answer = self.record(request, answer)?;
        ensure!(has_come, "the awaited answer did not come");
        Ok(answer)
    }

    /// Like [`ask_until`](Self::ask_until), but records nothing, and gives the answer as it came.
    pub(super) async fn wait_until(
        &self,
        request: Request,
        is_awaited: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        let answer = self.resolved(&request).poll(self.cluster, &is_awaited).await?;
        ensure!(is_awaited(&answer), "{request} went on being answered with {answer}");
        Ok(answer)
    }

    /// Sends a request whose answer comes only after later steps.
    pub(super) async fn begin(&self, request: Request) -> Result<(Request, Pending)> {
        let pending = self.resolved(&request).send(self.cluster).await?;
        Ok((request, pending))
    }

    pub(super) async fn finish(&mut self, (request, pending): (Request, Pending)) -> Result<Value> {
        self.record(request, pending.answer().await?)
    }

    pub(super) fn record(
        &mut self,
        question: impl fmt::Display,
        mut answer: Value,
    ) -> Result<Value> {
        // Kafka names any running broker as its controller.
        answer.as_object_mut().map(|fields| fields.remove("controller_id"));
        self.symbols.normalise("", &mut answer);
        writeln!(self.transcript, "> {question}\n< {answer}")?;
        Ok(answer)
    }

    fn resolved(&self, request: &Request) -> Request {
        let mut request = request.clone();
        self.symbols.resolve("", &mut request.fields);
        request
    }
}

/// The items of a list. An answer leaves out one that is empty.
pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The value of a number. An answer leaves out one that has its default, which is 0 for most.
pub(super) fn number(value: &Value) -> i64 {
    value.as_i64().unwrap_or(0)
}
