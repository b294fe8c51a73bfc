//! The folder of certificates and keys. docs/security.md lists its files.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use ktrial_wire::tls::rustls::RootCertStore;
use ktrial_wire::tls::rustls::crypto::CryptoProvider;
use ktrial_wire::tls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use ktrial_wire::tls::{SetupError, read_authorities, read_certificates, read_key};
use ktrial_wire::x509::{Role, pem, trust_store};

use super::authority::{Authority, Identity};

const AUTHORITY: &str = "ca.pem";
const AUTHORITY_KEY: &str = "ca.key";
const BROKER: &str = "broker.pem";
const BROKER_KEY: &str = "broker.key";
const LOCK: &str = ".lock";

const OWNER_ONLY: u32 = 0o600;
const READABLE: u32 = 0o644;

pub(super) struct Folder<'a> {
    path: &'a Path,
    provider: &'a CryptoProvider,
}

impl<'a> Folder<'a> {
    /// Nothing is written to a folder that has an authority, so that one may be read-only.
    pub(super) fn open(path: &'a Path, provider: &'a CryptoProvider) -> Result<Self, SetupError> {
        let folder = Self { path, provider };
        if !folder.has(AUTHORITY) {
            // Clusters that start together must all end up with the one authority.
            let _lock = folder.lock().map_err(unwritable)?;
            if !folder.has(AUTHORITY) {
                folder.fill()?;
            }
        }
        Ok(folder)
    }

    pub(super) fn authorities(&self) -> Result<RootCertStore, SetupError> {
        read_authorities(&self.path.join(AUTHORITY))
    }

    /// The user's own certificates if there are any. Otherwise one is issued at every start, since
    /// the hosts may have changed.
    pub(super) fn broker_identity(
        &self,
        hosts: &[&str],
    ) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>), SetupError> {
        if self.has(BROKER) {
            let chain = read_certificates(&self.path.join(BROKER))?;
            return Ok((chain, read_key(&self.path.join(BROKER_KEY))?));
        }
        let broker = self.authority()?.issue("ktrial broker", Role::Server(hosts))?;
        Ok((vec![broker.certificate], broker.key))
    }

    fn authority(&self) -> Result<Authority<'a>, SetupError> {
        let certificate = read_certificates(&self.path.join(AUTHORITY))?.swap_remove(0);
        let key_path = self.path.join(AUTHORITY_KEY);
        let key = key_path.exists().then(|| read_key(&key_path)).transpose()?;
        key.and_then(|key| Authority::resume(self.provider, Identity { certificate, key }))
            .ok_or_else(|| {
                SetupError(format!(
                    "its {AUTHORITY} and {AUTHORITY_KEY} are not a pair that ktrial made; add a \
                     {BROKER} and {BROKER_KEY} of your own, or choose an empty folder"
                ))
            })
    }

    fn fill(&self) -> Result<(), SetupError> {
        const DRAFT: &str = "ca.pem.new";

        let (authority, own) = Authority::create(self.provider)?;
        let client = authority.issue("client", Role::Client)?;
        let certificate = |of: &Identity| pem("CERTIFICATE", &of.certificate).into_bytes();
        let key = |of: &Identity| pem("PRIVATE KEY", of.key.secret_der()).into_bytes();
        let files = [
            (AUTHORITY_KEY, OWNER_ONLY, key(&own)),
            ("client.key", OWNER_ONLY, key(&client)),
            ("client.pem", READABLE, certificate(&client)),
            ("client-keystore.pem", OWNER_ONLY, [key(&client), certificate(&client)].concat()),
            ("truststore.p12", READABLE, trust_store(&own.certificate)),
            (DRAFT, READABLE, certificate(&own)),
        ];
        let mut names = files.iter().map(|&(name, ..)| name).chain([BROKER]);
        if let Some(name) = names.find(|name| self.has(name)) {
            let problem = format!("it has {name} and no {AUTHORITY}; choose an empty folder");
            return Err(SetupError(problem));
        }
        for (name, mode, content) in files {
            create(&self.path.join(name), mode, &content).map_err(unwritable)?;
        }
        // Whoever sees this file does not take the lock, so it comes last and whole.
        fs::rename(self.path.join(DRAFT), self.path.join(AUTHORITY)).map_err(unwritable)
    }

    fn lock(&self) -> io::Result<File> {
        fs::create_dir_all(self.path)?;
        let lock = File::options().create(true).append(true).open(self.path.join(LOCK))?;
        lock.lock().map(|()| lock)
    }

    fn has(&self, name: &str) -> bool {
        self.path.join(name).exists()
    }
}

/// On Windows the file takes its folder's permissions.
fn create(path: &Path, #[allow(unused_variables)] mode: u32, content: &[u8]) -> io::Result<()> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode);
    options.write(true).create_new(true).open(path)?.write_all(content)
}

fn unwritable(error: io::Error) -> SetupError {
    SetupError(format!("{error}; choose a folder that you can write to"))
}
