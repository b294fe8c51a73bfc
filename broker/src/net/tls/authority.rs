//! ktrial's own certificate authority.

use std::sync::Arc;

use ktrial_wire::tls::SetupError;
use ktrial_wire::tls::rustls::SignatureScheme;
use ktrial_wire::tls::rustls::crypto::CryptoProvider;
use ktrial_wire::tls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use ktrial_wire::tls::rustls::sign::SigningKey;
use ktrial_wire::x509::{Certificate, Role, Subject, p256_private_key};

const NAME: &str = "ktrial test authority";

pub(super) struct Authority<'a> {
    provider: &'a CryptoProvider,
    key: Key,
}

/// A certificate and its private key.
pub(super) struct Identity {
    pub(super) certificate: CertificateDer<'static>,
    pub(super) key: PrivateKeyDer<'static>,
}

struct Key {
    private: PrivateKeyDer<'static>,
    public: Vec<u8>,
    signing: Arc<dyn SigningKey>,
}

impl<'a> Authority<'a> {
    /// A new authority, and what to store of it.
    pub(super) fn create(provider: &'a CryptoProvider) -> Result<(Self, Identity), SetupError> {
        let authority = Self { provider, key: Key::generate(provider)? };
        let identity = authority.certify(NAME, &authority.key, Role::Authority)?;
        Ok((authority, identity))
    }

    /// `None` unless this is what [`create`](Self::create) gave to store.
    pub(super) fn resume(provider: &'a CryptoProvider, stored: Identity) -> Option<Self> {
        let key = Key::load(provider, stored.key).ok()?;
        let expected = Subject { name: format!("CN={NAME}"), public_key: key.public.clone() };
        (Subject::of(&stored.certificate)? == expected).then_some(Self { provider, key })
    }

    /// Makes a key, and a certificate for it.
    pub(super) fn issue(&self, name: &str, role: Role<'_>) -> Result<Identity, SetupError> {
        self.certify(name, &Key::generate(self.provider)?, role)
    }

    fn certify(&self, name: &str, key: &Key, role: Role<'_>) -> Result<Identity, SetupError> {
        let signer = self.key.signing.choose_scheme(&[SignatureScheme::ECDSA_NISTP256_SHA256]);
        let signer = signer.ok_or_else(|| SetupError("the authority's key is not P-256".into()))?;
        let (public_key, issuer_key) = (&key.public, &self.key.public);
        let certificate = Certificate { name, public_key, issuer: NAME, issuer_key, role };
        let certificate = certificate.signed(|content| signer.sign(content))?.into();
        Ok(Identity { certificate, key: key.private.clone_key() })
    }
}

impl Key {
    fn generate(provider: &CryptoProvider) -> Result<Self, SetupError> {
        let mut secret = [0; 32];
        let no_randomness = |_| SetupError("the system gives no random numbers".to_owned());
        provider.secure_random.fill(&mut secret).map_err(no_randomness)?;
        // This keeps the number below the curve's order.
        secret[0] &= 0x7f;
        Self::load(provider, PrivateKeyDer::Pkcs8(p256_private_key(&secret).into()))
    }

    fn load(
        provider: &CryptoProvider,
        private: PrivateKeyDer<'static>,
    ) -> Result<Self, SetupError> {
        let signing = provider.key_provider.load_private_key(private.clone_key())?;
        let public = signing.public_key().map(|public| public.to_vec());
        let public = public.ok_or_else(|| SetupError("a key has no public half".to_owned()))?;
        Ok(Self { private, public, signing })
    }
}
