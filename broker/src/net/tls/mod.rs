//! Serving connections over TLS.

mod authority;
mod folder;

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use ktrial_wire::tls::rustls::ServerConfig;
use ktrial_wire::tls::rustls::server::WebPkiClientVerifier;
use ktrial_wire::tls::{SetupError, TlsAcceptor, provider};
use ktrial_wire::x509::Subject;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use self::folder::Folder;
use super::connection::Connection;
use super::either::{Either, either};
use crate::core::security::Mismatch;
use crate::core::settings::ClientAuth;
use crate::error::{Error, Result};

/// The first byte of a TLS handshake, and that of the size of any first Kafka request.
const TLS_FIRST_BYTE: u8 = 0x16;
const KAFKA_FIRST_BYTE: u8 = 0;

#[derive(Clone, Debug)]
pub(crate) struct Tls(Arc<ServerConfig>);

impl Tls {
    /// Serves with what a folder holds, and first fills it if it has no authority.
    pub(super) fn open(path: &Path, hosts: &[&str], client_auth: ClientAuth) -> Result<Self> {
        let config = server_config(path, hosts, client_auth);
        let failed = |SetupError(problem)| Error::Tls { path: path.to_owned(), problem };
        Ok(Self(Arc::new(config.map_err(failed)?)))
    }

    /// A connection counts against the limit, and can be closed, from before its handshake.
    pub(super) async fn serve(self, mut connection: Connection, tcp: TcpStream) {
        let engine = connection.engine.clone();
        let handshake = async {
            let mut first = [u8::MAX];
            _ = tcp.peek(&mut first).await;
            (first[0], TlsAcceptor::from(self.0).accept(tcp).into_fallible().await)
        };
        let Either::Second((first_byte, handshake)) = either(connection.closed(), handshake).await
        else {
            return;
        };
        let mut stream = match (first_byte, handshake) {
            (_, Ok(stream)) => stream,
            (KAFKA_FIRST_BYTE, Err(_open)) => return engine.note_mismatch(Mismatch::MissingTls),
            (TLS_FIRST_BYTE, Err((cause, _open))) if cause.kind() == ErrorKind::InvalidData => {
                tracing::warn!(%cause, "a TLS handshake failed");
                return engine.note_mismatch(Mismatch::FailedTls);
            }
            (_, Err((cause, _))) => return tracing::debug!(%cause, "a connection was lost"),
        };
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        if let Some(subject) = certificate.and_then(|certificate| Subject::of(certificate)) {
            engine.identify(connection.id, &subject.name);
        }
        let (reader, writer) = tokio::io::split(&mut stream);
        connection.run(reader, writer).await;
        // Kafka sends its close_notify if there is room, and does not wait for a client to make some.
        either(stream.shutdown(), async {}).await;
    }
}

fn server_config(
    path: &Path,
    hosts: &[&str],
    client_auth: ClientAuth,
) -> Result<ServerConfig, SetupError> {
    let provider = provider()?;
    let folder = Folder::open(path, &provider)?;
    let (chain, key) = folder.broker_identity(hosts)?;
    let verifier =
        WebPkiClientVerifier::builder_with_provider(folder.authorities()?.into(), provider.clone());
    let verifier = match client_auth {
        ClientAuth::None => Ok(WebPkiClientVerifier::no_client_auth()),
        ClientAuth::Requested => verifier.allow_unauthenticated().build(),
        ClientAuth::Required => verifier.build(),
    };
    let verifier = verifier.map_err(|error| SetupError(error.to_string()))?;
    let config = ServerConfig::builder_with_provider(provider.clone());
    let config = config.with_safe_default_protocol_versions()?.with_client_cert_verifier(verifier);
    Ok(config.with_single_cert(chain, key)?)
}
