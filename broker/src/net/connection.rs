//! One client connection. As in Kafka, it has one request served at a time, in order.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use ktrial_wire::messages::{ApiKey, SaslAuthenticateRequest};
use ktrial_wire::{
    DecodeError, EncodeError, Frame, FrameError, FrameReader, FrameWriter, decode_request_header,
};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

use super::either::{Either, either};
use super::task::catching_panics;
use crate::core::api::{Api, Request, Response, unsupported_version};
use crate::core::sasl::Expected;
use crate::core::security::Mismatch;
use crate::core::types::{BrokerId, ConnectionId, ListenerId};
use crate::engine::{Delivery, Engine, Mailbox};

/// How a TLS handshake begins. A Kafka frame has its size there.
const TLS_HANDSHAKE: [u8; 2] = [0x16, 0x03];

/// Why the broker gave up on a connection.
#[derive(Debug, thiserror::Error)]
enum Hangup {
    #[error(transparent)]
    Frame(#[from] FrameError),
    #[error("bad request header: {0}")]
    Header(#[from] DecodeError),
    #[error("{0:?} version {1} is not served")]
    Unsupported(ApiKey, i16),
    #[error("{0:?} came before the login")]
    BeforeLogin(ApiKey),
    #[error("bad {0} request of version {1}: {2}")]
    Body(Api, i16, DecodeError),
    #[error(transparent)]
    Encode(#[from] EncodeError),
}

pub(super) struct Connection {
    pub(super) engine: Arc<Engine>,
    pub(super) id: ConnectionId,
    mailbox: Mailbox,
    /// Rules match on it, and the bare tokens that follow a handshake do not repeat it.
    handshake_client_id: String,
}

/// A request that has been taken, and how to address its response.
struct Accepted {
    version: i16,
    correlation_id: i32,
    /// Set if the connection can answer without the core.
    answer: Option<Delivery>,
    latency: Duration,
}

impl Connection {
    /// `None` if the broker is stopped.
    pub(super) fn open(
        engine: &Arc<Engine>,
        listener: ListenerId,
        broker: BrokerId,
        host: &str,
    ) -> Option<Self> {
        let (id, mailbox) = engine.connect(listener, broker, host)?;
        Some(Self { engine: engine.clone(), id, mailbox, handshake_client_id: String::new() })
    }

    /// Resolves when the engine closes a connection that is not yet running.
    #[cfg(feature = "tls")]
    pub(super) async fn closed(&mut self) {
        self.mailbox.deliveries.recv().await;
    }

    /// The streams outlive a panic, so a client that sees them close finds it in the verdict.
    pub(super) async fn run(
        mut self,
        mut reader: impl AsyncRead + Unpin,
        mut writer: impl AsyncWrite + Unpin,
    ) {
        let engine = self.engine.clone();
        let serve = async {
            match self.serve(&mut reader, &mut writer).await {
                Ok(()) => {}
                Err(Hangup::Frame(FrameError::Io(cause))) => {
                    tracing::debug!(%cause, "a connection was lost")
                }
                Err(Hangup::Frame(FrameError::BadSize { claimed, .. }))
                    if claimed.to_be_bytes().starts_with(&TLS_HANDSHAKE) =>
                {
                    engine.note_mismatch(Mismatch::UnexpectedTls);
                }
                Err(Hangup::BeforeLogin(_)) => engine.note_mismatch(Mismatch::MissingLogin),
                Err(cause) => tracing::warn!(%cause, "closing a connection"),
            }
        };
        catching_panics(&engine, serve).await;
    }

    /// Outside the wait for an answer, the only possible delivery is the order to close.
    async fn serve(
        &mut self,
        reader: impl AsyncRead + Unpin,
        mut writer: impl AsyncWrite + Unpin,
    ) -> Result<(), Hangup> {
        let mut frames = FrameReader::new(reader, self.engine.max_frame_bytes);
        while let Some(expected) = self.engine.expected(self.id) {
            frames.set_limit(match expected {
                Expected::AnyRequest => self.engine.max_frame_bytes,
                _ => self.engine.max_login_frame_bytes,
            });
            let next_frame = async {
                // This fails only once the engine has sent the order to close.
                _ = self.mailbox.muted.wait_for(|muted| !muted).await;
                frames.next().await
            };
            let frame = match either(self.mailbox.deliveries.recv(), next_frame).await {
                Either::First(_) => None,
                Either::Second(frame) => frame?,
            };
            let Some(frame) = frame else { return Ok(()) };
            let Accepted { version, correlation_id, answer, latency } =
                self.accept(frame, expected)?;
            let delivery = match answer {
                Some(answer) => Some(answer),
                None => self.await_delivery(&mut frames).await,
            };
            let mut frame = match delivery {
                Some(Delivery::Reply(response)) if expected == Expected::BareToken => {
                    let Some(token) = bare_token(&response)? else { return Ok(()) };
                    token
                }
                Some(Delivery::Reply(response)) => response.encode(version, correlation_id)?,
                Some(Delivery::Nothing) => continue,
                Some(Delivery::Close) | None => return Ok(()),
            };
            if !latency.is_zero() {
                // The history says that this answer was sent, so not even the order to close stops it.
                tokio::time::sleep(latency).await;
            }
            let write = async {
                match frame.chunk() {
                    // A vectored write takes a longer way through the kernel.
                    whole if whole.len() == frame.remaining() => writer.write_all(whole).await?,
                    _ => writer.write_all_buf(&mut frame).await?,
                }
                writer.flush().await
            };
            match either(write, self.mailbox.deliveries.recv()).await {
                Either::First(written) => written.map_err(FrameError::Io)?,
                Either::Second(_) => return Ok(()),
            }
        }
        Ok(())
    }

    /// `None` if the client leaves first.
    async fn await_delivery(
        &mut self,
        frames: &mut FrameReader<impl AsyncRead + Unpin>,
    ) -> Option<Delivery> {
        // An answer that is ready goes out even to a client that has closed its sending half.
        if let Ok(delivery) = self.mailbox.deliveries.try_recv() {
            return Some(delivery);
        }
        match either(self.mailbox.deliveries.recv(), frames.closed()).await {
            Either::First(delivery) => delivery,
            Either::Second(()) => None,
        }
    }

    fn accept(&mut self, mut frame: Bytes, expected: Expected) -> Result<Accepted, Hangup> {
        if expected == Expected::BareToken {
            let request = SaslAuthenticateRequest::default().with_auth_bytes(frame);
            self.engine.submit(
                self.id,
                &self.handshake_client_id,
                0,
                Request::SaslAuthenticate(request),
            );
            return Ok(Accepted {
                version: 0,
                correlation_id: 0,
                answer: None,
                latency: Duration::ZERO,
            });
        }
        let (key, header) = decode_request_header(&mut frame)?;
        let may_come_first = matches!(key, ApiKey::ApiVersions | ApiKey::SaslHandshake);
        if expected == Expected::Handshake && !may_come_first {
            return Err(Hangup::BeforeLogin(key));
        }
        if key == ApiKey::SaslHandshake {
            self.handshake_client_id = header.client_id.as_deref().unwrap_or_default().to_owned();
        }
        let (version, correlation_id) = (header.request_api_version, header.correlation_id);
        let served = |api: &Api| api.versions_in(self.engine.release).contains(&version);
        let Some(api) = Api::with_key(key).filter(served) else {
            if key != ApiKey::ApiVersions {
                return Err(Hangup::Unsupported(key, version));
            }
            let answer = Some(Delivery::Reply(Response::ApiVersions(unsupported_version()).into()));
            return Ok(Accepted { version: 0, correlation_id, answer, latency: Duration::ZERO });
        };
        let request = api.decode(frame, version, self.engine.decode_limits);
        let request = request.map_err(|cause| Hangup::Body(api, version, cause))?;
        let client_id = header.client_id.as_deref().unwrap_or_default();
        tracing::trace!(%api, version, client_id, "a request arrived");
        let latency = self.engine.latency.of(&request);
        self.engine.submit(self.id, client_id, version, request);
        Ok(Accepted { version, correlation_id, answer: None, latency })
    }
}

/// The token alone from the answer to one. `None` for a failure, which a bare token cannot express.
fn bare_token(response: &Response) -> Result<Option<Frame>, EncodeError> {
    match response {
        Response::SaslAuthenticate(answer) if answer.error_code == 0 => {
            let mut frame = FrameWriter::new();
            frame.share(&answer.auth_bytes);
            frame.finish().map(Some)
        }
        _ => Ok(None),
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.engine.disconnect(self.id);
    }
}
