//! TLS, through rustls with a provider that compiles no C.

use std::path::Path;
use std::sync::Arc;

use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
pub use tokio_rustls::{TlsAcceptor, TlsConnector, rustls};

/// Why TLS cannot be set up. It says what to do.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(pub String);

impl From<rustls::Error> for SetupError {
    fn from(error: rustls::Error) -> Self {
        Self(error.to_string())
    }
}

/// The cryptography, unless this processor cannot run it. It would panic on first use there.
pub fn provider() -> Result<Arc<CryptoProvider>, SetupError> {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        let has_vectors = has!("ssse3") && has!("avx") && has!("avx2");
        let has_big_numbers = has!("adx") && has!("bmi1") && has!("bmi2");
        if has!("aes") && has!("pclmulqdq") && has_vectors && has_big_numbers {
            return Ok(Arc::new(rustls_graviola::default_provider()));
        }
    }
    #[cfg(target_arch = "aarch64")]
    {
        use std::arch::is_aarch64_feature_detected as has;
        if has!("neon") && has!("aes") && has!("pmull") && has!("sha2") {
            return Ok(Arc::new(rustls_graviola::default_provider()));
        }
    }
    Err(SetupError(
        "TLS needs an x86-64 processor with AES-NI, AVX2 and ADX, or a 64-bit ARM one with the \
         cryptography extensions; use another machine, or leave TLS out"
            .to_owned(),
    ))
}

/// The certificates in a PEM file, of which there is at least one.
pub fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, SetupError> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        Ok(_) => Err(unreadable(path, "a PEM certificate", "it has none")),
        Err(error) => Err(unreadable(path, "a PEM certificate", error)),
    }
}

/// The first private key in a PEM file.
pub fn read_key(path: &Path) -> Result<PrivateKeyDer<'static>, SetupError> {
    PrivateKeyDer::from_pem_file(path)
        .map_err(|error| unreadable(path, "a PEM private key with no passphrase", error))
}

/// The authorities in a PEM file. As in a system's bundle, some may be unusable.
pub fn read_authorities(path: &Path) -> Result<rustls::RootCertStore, SetupError> {
    let mut authorities = rustls::RootCertStore::empty();
    match authorities.add_parsable_certificates(read_certificates(path)?) {
        (0, _) => Err(unreadable(path, "a PEM certificate", "it is malformed")),
        _ => Ok(authorities),
    }
}

fn unreadable(path: &Path, wanted: &str, cause: impl std::fmt::Display) -> SetupError {
    SetupError(format!("cannot read {wanted} from {}: {cause}", path.display()))
}
