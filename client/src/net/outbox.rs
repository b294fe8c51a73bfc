//! Requests on their way out: choosing a version, framing, and writing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use ktrial_wire::messages::api_versions_response::ApiVersion;
use ktrial_wire::{Frame, decode_response, encode_request};
use tokio::io::{AsyncWriteExt, WriteHalf};
use tokio::sync::{mpsc, oneshot};

use super::Api;
use crate::client::BoxStream;
use crate::{Client, Error};

/// Enough for the metadata of a few hundred thousand partitions.
const MAX_RESPONSE_FIELDS: usize = 4 << 20;

/// What all the connections of one producer, consumer or admin have in common.
#[derive(Debug)]
pub(super) struct Common {
    pub(super) client: Client,
    pub(super) transactions_v2: AtomicBool,
    /// How many requests were sent and never answered.
    pub(super) unanswered: AtomicU64,
}

/// Frames a request, given the broker's versions and a correlation id, and says which version it chose.
type Encode = Box<dyn FnOnce(&[ApiVersion], i32) -> Result<(Frame, i16), Error> + Send>;
type Reply = oneshot::Sender<Result<(Bytes, i16), Error>>;
/// Finds the error in the answer to a step of a login. The reader calls it, because a broker hangs
/// up straight after such an error, and the connection would seem merely lost.
type LoginCheck = fn(Bytes, i16) -> Result<(), Error>;
pub(super) type Writer = WriteHalf<BoxStream>;

pub(super) struct Queued {
    encode: Encode,
    patience: Duration,
    pub(super) reply: Reply,
    pub(super) login_check: Option<LoginCheck>,
}

pub(super) struct Sent {
    pub(super) correlation_id: i32,
    pub(super) version: i16,
    pub(super) patience: Duration,
    pub(super) reply: Reply,
    pub(super) login_check: Option<LoginCheck>,
}

/// The writing half of an open connection.
pub(super) struct Outbox {
    pub(super) writer: Writer,
    pub(super) served: Vec<ApiVersion>,
    pub(super) sent: mpsc::UnboundedSender<Sent>,
    pub(super) correlation_id: i32,
}

/// Why a connection is over.
pub(super) enum Ending {
    Lost(String),
    /// The requests that were not sent fail with this.
    Failed(Error),
}

impl Outbox {
    pub(super) async fn send(&mut self, request: Queued) -> Result<(), Ending> {
        let Queued { encode, patience, reply, login_check } = request;
        self.correlation_id = self.correlation_id.wrapping_add(1);
        let correlation_id = self.correlation_id;
        match encode(&self.served, correlation_id) {
            Ok((frame, version)) => {
                _ = self.sent.send(Sent { correlation_id, version, patience, reply, login_check });
                write(&mut self.writer, frame).await?;
            }
            Err(error) => _ = reply.send(Err(error)),
        }
        Ok(())
    }
}

impl Ending {
    pub(super) fn lost(reason: impl ToString) -> Self {
        Self::Lost(reason.to_string())
    }

    pub(super) fn by_client() -> Self {
        Self::lost("the client closed the connection")
    }
}

/// A request that is ready to be written, and its answer.
pub(super) fn prepare<R: Api>(
    request: R,
    common: &Arc<Common>,
) -> (Queued, impl Future<Output = Result<R::Response, Error>> + use<R>) {
    let (reply, answer) = oneshot::channel();
    let patience = common.client.request_timeout + request.patience();
    let common = common.clone();
    let encode: Encode = Box::new(move |served, correlation_id| {
        let version = choose_version::<R>(served, &common)?;
        Ok((frame(&request, version, correlation_id, &common.client)?, version))
    });
    let answer = async move {
        let (frame, version) = answer.await.map_err(|_| Error::Closed)??;
        parse::<R>(frame, version)
    };
    (Queued { encode, patience, reply, login_check: None }, answer)
}

fn choose_version<R: Api>(served: &[ApiVersion], common: &Common) -> Result<i16, Error> {
    let (mut oldest, mut newest) = R::USABLE.into_inner();
    match R::TRANSACTIONS_V2_FROM {
        Some(first) if common.transactions_v2.load(Ordering::Relaxed) => oldest = first,
        Some(first) => newest = first - 1,
        None => {}
    }
    let overlaps = |api: &&ApiVersion| {
        api.api_key == R::KEY && api.min_version <= newest && oldest <= api.max_version
    };
    let version = served.iter().find(overlaps).map(|api| api.max_version.min(newest));
    version.ok_or_else(|| Error::Unsupported(format!("{} versions {oldest} to {newest}", R::NAME)))
}

pub(super) fn frame<R: Api>(
    request: &R,
    version: i16,
    id: i32,
    client: &Client,
) -> Result<Frame, Error> {
    encode_request(request, version, id, Some(client.id.clone()))
        .map_err(|error| Error::usage(format!("{}: {error}", R::NAME)))
}

pub(super) fn parse<R: Api>(frame: Bytes, version: i16) -> Result<R::Response, Error> {
    let (_, response) =
        decode_response::<R>(frame, version, MAX_RESPONSE_FIELDS).map_err(Error::protocol)?;
    R::check(&response)?;
    Ok(response)
}

pub(super) async fn write(writer: &mut Writer, mut frame: Frame) -> Result<(), Ending> {
    writer.write_all_buf(&mut frame).await.map_err(Ending::lost)?;
    writer.flush().await.map_err(Ending::lost)
}
