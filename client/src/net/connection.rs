//! One connection to a broker, with any number of requests in flight.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use ktrial_wire::FrameReader;
use ktrial_wire::messages::ApiVersionsRequest;
use ktrial_wire::messages::api_versions_response::ApiVersion;
use tokio::io::ReadHalf;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::outbox::{Common, Ending, Outbox, Queued, Sent, Writer, frame, parse, prepare, write};
use super::{Address, Api, text};
use crate::client::BoxStream;
use crate::{Client, Error};

const MAX_RESPONSE_LEN: usize = 256 << 20;

type Reader = FrameReader<ReadHalf<BoxStream>>;

#[derive(Debug)]
pub(super) struct Connection {
    address: Address,
    common: Arc<Common>,
    queue: mpsc::UnboundedSender<Queued>,
}

impl Connection {
    /// A connection that accepts requests at once, and the task that will make it and serve them.
    pub(super) fn new(address: Address, common: Arc<Common>) -> (Self, impl Future<Output = ()>) {
        let (queue, queued) = mpsc::unbounded_channel();
        (
            Self { address: address.clone(), common: common.clone(), queue },
            run(address, common, queued),
        )
    }

    pub(super) fn is_closed(&self) -> bool {
        self.queue.is_closed()
    }

    /// Queues the request before returning, so that requests go out in the order of these calls.
    pub(super) fn call<R: Api>(
        &self,
        request: R,
    ) -> impl Future<Output = Result<R::Response, Error>> + use<R> {
        let (request, answer) = prepare(request, &self.common);
        if let Err(refused) = self.queue.send(request) {
            _ = refused.0.reply.send(Err(unreachable(&self.address, "the connection has closed")));
        }
        answer
    }
}

fn unreachable(address: &str, reason: &str) -> Error {
    Error::Unreachable { address: address.to_owned(), reason: reason.to_owned() }
}

async fn run(address: Address, common: Arc<Common>, mut queued: mpsc::UnboundedReceiver<Queued>) {
    let (sent, mut awaited) = mpsc::unbounded_channel();
    let mut oldest = None;
    let patience = common.client.request_timeout;
    let ending = match timeout(patience, open(&address, &common.client)).await {
        Ok(Ok((reader, writer, served))) => {
            let outbox = Outbox { writer, served, sent, correlation_id: 0 };
            tokio::select! {
                biased;
                ending = read_answers(reader, &mut awaited, &mut oldest) => ending,
                Err(ending) = write_requests(outbox, &address, &common, &mut queued) => ending,
            }
        }
        Ok(Err(ending)) => ending,
        Err(_) => Ending::Lost(format!("connecting took more than {patience:?}")),
    };
    let (reason, never_sent) = match ending {
        Ending::Lost(reason) => (reason.clone(), unreachable(&address, &reason)),
        Ending::Failed(error) => (error.to_string(), error),
    };
    tracing::debug!(%address, reason, "connection closed");

    queued.close();
    for request in oldest.into_iter().chain(std::iter::from_fn(|| awaited.try_recv().ok())) {
        // A login that is cut short can have no late effect.
        common.unanswered.fetch_add(request.login_check.is_none().into(), Ordering::Relaxed);
        let error = Error::Unanswered { address: address.to_string(), reason: reason.clone() };
        _ = request.reply.send(Err(error));
    }
    while let Some(request) = queued.recv().await {
        _ = request.reply.send(Err(never_sent.clone()));
    }
}

async fn open(address: &str, client: &Client) -> Result<(Reader, Writer, Vec<ApiVersion>), Ending> {
    let stream = (client.connector)(address.to_owned()).await.map_err(Ending::lost)?;
    #[cfg(feature = "tls")]
    let stream = match &client.tls {
        Some(tls) => tls.handshake(address, stream).await.map_err(Ending::Failed)?,
        None => stream,
    };
    let (reader, mut writer) = tokio::io::split(stream);
    let mut reader = FrameReader::new(reader, MAX_RESPONSE_LEN);

    let version = *ApiVersionsRequest::USABLE.end();
    write(&mut writer, frame(&greeting(), version, 0, client).map_err(Ending::lost)?).await?;
    let answer = parse::<ApiVersionsRequest>(read(&mut reader, 0).await?, version);
    Ok((reader, writer, answer.map_err(Ending::lost)?.api_keys))
}

/// Introduces this client to a broker.
pub(super) fn greeting() -> ApiVersionsRequest {
    ApiVersionsRequest::default()
        .with_client_software_name(text(env!("CARGO_PKG_NAME")))
        .with_client_software_version(text(env!("CARGO_PKG_VERSION")))
}

const HUNG_UP: &str = "the broker closed the connection";

async fn read(reader: &mut Reader, correlation_id: i32) -> Result<Bytes, Ending> {
    let frame = reader.next().await.map_err(Ending::lost)?.ok_or_else(|| Ending::lost(HUNG_UP))?;
    if !frame.starts_with(&correlation_id.to_be_bytes()) {
        return Err(Ending::lost("the broker answered some other request"));
    }
    Ok(frame)
}

/// Returns only when it has to stop.
#[cfg_attr(not(feature = "sasl"), expect(unused_variables, reason = "only a login needs them"))]
async fn write_requests(
    mut outbox: Outbox,
    address: &str,
    common: &Arc<Common>,
    queued: &mut mpsc::UnboundedReceiver<Queued>,
) -> Result<Infallible, Ending> {
    #[cfg(feature = "sasl")]
    if let Some(sasl) = &common.client.sasl {
        super::login::Login { outbox: &mut outbox, address, common }.keep_up(sasl, queued).await?;
    }
    loop {
        outbox.send(queued.recv().await.ok_or_else(Ending::by_client)?).await?;
    }
}

/// Returns why it had to stop, leaving in `oldest` the request whose answer was due.
async fn read_answers(
    mut reader: Reader,
    awaited: &mut mpsc::UnboundedReceiver<Sent>,
    oldest: &mut Option<Sent>,
) -> Ending {
    loop {
        let &mut Sent { correlation_id, patience, version, login_check, .. } = tokio::select! {
            biased;
            Some(request) = awaited.recv() => oldest.insert(request),
            () = reader.closed() => return Ending::lost(HUNG_UP),
        };
        // A broker serves one request at a time, so each one's wait starts when its turn comes.
        let frame = match timeout(patience, read(&mut reader, correlation_id)).await {
            Ok(Ok(frame)) => frame,
            Ok(Err(ending)) => return ending,
            Err(_) => return Ending::Lost(format!("it was silent for {patience:?}")),
        };
        if let Some(Err(error)) = login_check.map(|check| check(frame.clone(), version)) {
            return Ending::Failed(error);
        }
        if let Some(request) = oldest.take() {
            _ = request.reply.send(Ok((frame, version)));
        }
    }
}
