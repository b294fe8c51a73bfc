//! Whom a client trusts, and what certificate it shows.

use std::fmt;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use ktrial_wire::tls::rustls::client::WantsClientCert;
use ktrial_wire::tls::rustls::pki_types::ServerName;
use ktrial_wire::tls::rustls::{ClientConfig, ConfigBuilder};
use ktrial_wire::tls::{TlsConnector, provider, read_authorities, read_certificates, read_key};

use crate::Error;
use crate::client::BoxStream;

/// The settings of TLS, for [`Client::tls`](crate::Client::tls). Brokers' names are always verified.
///
/// This needs the Cargo feature `tls`.
#[derive(Clone)]
pub struct Tls {
    trust: ConfigBuilder<ClientConfig, WantsClientCert>,
    config: Arc<ClientConfig>,
}

impl Tls {
    /// Trusts the authorities in a PEM file, such as ktrial's `ca.pem` or the system's bundle.
    ///
    /// Fails if the file has none, or if this processor cannot run the cryptography.
    pub fn trusting(authorities: impl AsRef<Path>) -> Result<Self, Error> {
        let builder = ClientConfig::builder_with_provider(provider().map_err(unusable)?);
        let builder = builder.with_safe_default_protocol_versions().map_err(unusable)?;
        let authorities = read_authorities(authorities.as_ref()).map_err(unusable)?;
        let trust = builder.with_root_certificates(authorities);
        Ok(Self { config: Arc::new(trust.clone().with_no_client_auth()), trust })
    }

    /// Shows a certificate to brokers that ask for one. Both files are PEM, with no passphrase.
    pub fn identity(
        self,
        certificate: impl AsRef<Path>,
        key: impl AsRef<Path>,
    ) -> Result<Self, Error> {
        let chain = read_certificates(certificate.as_ref()).map_err(unusable)?;
        let key = read_key(key.as_ref()).map_err(unusable)?;
        let config = self.trust.clone().with_client_auth_cert(chain, key);
        Ok(Self { config: Arc::new(config.map_err(unusable)?), ..self })
    }

    pub(crate) async fn handshake(
        &self,
        address: &str,
        tcp: BoxStream,
    ) -> Result<BoxStream, Error> {
        let untrusted = |reason| Error::Untrusted { address: address.to_owned(), reason };
        let host = address.rsplit_once(':').map_or(address, |(host, _port)| host);
        let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned());
        let name = name.map_err(|error| untrusted(error.to_string()))?;
        match TlsConnector::from(self.config.clone()).connect(name, tcp).await {
            Ok(stream) => Ok(Box::pin(stream)),
            // This kind is TLS's own, and any other is the network's.
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                Err(untrusted(error.to_string()))
            }
            Err(error) => {
                Err(Error::Unreachable { address: address.to_owned(), reason: error.to_string() })
            }
        }
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Tls").finish_non_exhaustive()
    }
}

fn unusable(problem: impl ToString) -> Error {
    Error::usage(problem.to_string())
}
