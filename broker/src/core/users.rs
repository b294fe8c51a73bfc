//! The users, and what each logs in with.
//!
//! As in Kafka, PLAIN knows only the users that the brokers were started with. SCRAM's credentials
//! are data of the cluster, which requests change and the journal keeps.

use std::fmt;
use std::sync::Arc;

use ktrial_wire::scram::{self, Credential, Hash};
use ktrial_wire::sorted::SortedMap;

use crate::core::metadata::MetadataRecord;
use crate::error::{Error, Result};

const MAX_SCRAM_BYTES: usize = 16 << 20;

/// A user that the cluster is started with.
#[derive(Clone)]
pub(crate) struct User {
    name: Arc<str>,
    password: Arc<str>,
    credentials: [Credential; 2],
}

impl User {
    /// This is slow by SCRAM's design, so it is done once for all the clusters of a builder.
    pub(crate) fn new(name: &str, password: &str) -> Self {
        let credentials = Hash::ALL.map(|hash| {
            // The core has no randomness, and a salt only has to differ between users.
            let (salt, iterations) =
                (&hash.digest(name.as_bytes())[..16], *scram::ITERATIONS.start());
            Credential::new(
                hash,
                salt,
                iterations,
                &hash.salted_password(password, salt, iterations),
            )
        });
        Self { name: name.into(), password: password.into(), credentials }
    }

    pub(crate) fn password(&self) -> &str {
        &self.password
    }
}

impl fmt::Debug for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("User").field("name", &self.name).finish_non_exhaustive()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Users {
    configured: SortedMap<Arc<str>, User>,
    /// Each user has one credential or two.
    scram: SortedMap<String, Vec<Credential>>,
    scram_bytes: usize,
}

impl Users {
    /// Lets a user log in by PLAIN, and gives the record that lets it log in by SCRAM.
    pub(crate) fn configure(&mut self, user: &User) -> Result<MetadataRecord> {
        // Neither is quoted, since a password may have been typed in the name's place.
        if [&user.name, &user.password].iter().any(|text| text.is_empty() || text.contains('\0')) {
            return Err(Error::refused("give each user a name and a password, as in alice:secret"));
        }
        if self.configured.insert(user.name.clone(), user.clone()).is_some() {
            return Err(Error::refused(format!("user {:?} is given twice", user.name)));
        }
        Ok(MetadataRecord::ScramCredentials(user.name.to_string(), user.credentials.to_vec()))
    }

    pub(crate) fn has_password(&self, name: &str, password: &str) -> bool {
        self.configured.get(name).is_some_and(|user| *user.password == *password)
    }

    /// The names of those that have a SCRAM credential.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.scram.keys().map(|name| &**name)
    }

    pub(crate) fn credentials(&self, name: &str) -> &[Credential] {
        self.scram.get(name).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn credential(&self, name: &str, hash: Hash) -> Option<&Credential> {
        self.credentials(name).iter().find(|credential| credential.hash == hash)
    }

    pub(crate) fn has_room_for(&self, name: &str, credential: &Credential) -> bool {
        self.scram_bytes + footprint(name, std::slice::from_ref(credential)) <= MAX_SCRAM_BYTES
    }

    /// The record that replaces one of a user's credentials, or deletes it.
    pub(crate) fn alteration(
        &self,
        name: &str,
        hash: Hash,
        new: Option<Credential>,
    ) -> MetadataRecord {
        let others = self.credentials(name).iter().filter(|credential| credential.hash != hash);
        let mut credentials: Vec<_> = others.cloned().chain(new).collect();
        credentials.sort_by_key(|credential| credential.hash);
        MetadataRecord::ScramCredentials(name.to_owned(), credentials)
    }

    pub(crate) fn set_credentials(&mut self, name: &str, credentials: &[Credential]) {
        self.scram_bytes -= footprint(name, self.credentials(name));
        self.scram_bytes += footprint(name, credentials);
        if credentials.is_empty() {
            self.scram.remove(name);
        } else {
            self.scram.insert(name.to_owned(), credentials.to_vec());
        }
    }

    pub(crate) fn snapshot(&self) -> impl Iterator<Item = MetadataRecord> {
        let users = self.scram.iter();
        users.map(|(name, all)| MetadataRecord::ScramCredentials(name.clone(), all.clone()))
    }
}

/// About how much memory a user's credentials take.
fn footprint(name: &str, credentials: &[Credential]) -> usize {
    const KEYS_AND_OVERHEAD: usize = 256;

    credentials.iter().map(|it| KEYS_AND_OVERHEAD + name.len() + it.salt.len()).sum()
}
