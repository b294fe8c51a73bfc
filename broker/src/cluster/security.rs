//! A cluster's logins and TLS.

use std::path::Path;

use super::{Builder, Cluster};
use crate::core::env::Env;
use crate::core::security::SecurityProtocol;
use crate::core::users::User;
use crate::error::Result;
use crate::fault::Operation;
use crate::net::Transport;

impl Builder {
    /// Demands a SASL login of every client, and lets this user log in by PLAIN or SCRAM.
    ///
    /// This is for testing an application's settings. It is no protection for real data.
    pub fn user(mut self, name: impl AsRef<str>, password: impl AsRef<str>) -> Self {
        self.users.push(User::new(name.as_ref(), password.as_ref()));
        self
    }

    /// Serves TLS with the certificates in this folder. If it has no `ca.pem`, starting makes that
    /// authority and a client's certificate there. Starting fails without the Cargo feature `tls`.
    pub fn tls(mut self, folder: impl AsRef<Path>) -> Self {
        // The programs that are told of it may change their directory.
        let folder = folder.as_ref();
        self.tls = Some(std::path::absolute(folder).unwrap_or_else(|_| folder.to_owned()));
        self
    }

    pub(super) fn security_protocol(&self) -> SecurityProtocol {
        match (self.users.is_empty(), &self.tls) {
            (true, None) => SecurityProtocol::Plaintext,
            (true, Some(_)) => SecurityProtocol::Ssl,
            (false, None) => SecurityProtocol::SaslPlaintext,
            (false, Some(_)) => SecurityProtocol::SaslSsl,
        }
    }

    /// A password that is given replaces one that was stored.
    pub(super) fn configure_users(&self, env: &mut Env) -> Result<()> {
        for user in &self.users {
            let credentials = env.users.configure(user)?;
            env.apply(credentials);
        }
        Ok(())
    }

    pub(super) fn transport(&self, advertised_host: &str) -> Result<Transport> {
        let Some(folder) = &self.tls else { return Ok(Transport::Plain) };
        let mut hosts =
            vec![advertised_host, self.listening_host(), "localhost", "127.0.0.1", "::1"];
        hosts.sort_unstable();
        hosts.dedup();
        Transport::tls(folder, &hosts, self.settings()?.client_auth)
    }
}

impl Cluster {
    /// The absolute path of the folder that has `ca.pem`, if the cluster serves TLS.
    pub fn tls_dir(&self) -> Option<&Path> {
        self.builder.tls.as_deref()
    }

    /// Ends the SASL sessions of a user. Each of its connections is closed at its next request,
    /// unless that request begins a new login.
    pub fn expire_sessions(&self, user: &str) -> Result<()> {
        self.perform(Operation::ExpireSessions { user: user.to_owned() })
    }

    /// Hides the users' passwords in what a program printed. This is not a stable API.
    #[doc(hidden)]
    pub fn without_passwords(&self, text: String) -> String {
        let mut passwords: Vec<_> = self.builder.users.iter().map(User::password).collect();
        // One password may be part of another.
        passwords.sort_by_key(|password| std::cmp::Reverse(password.len()));
        passwords.into_iter().fold(text, |text, password| text.replace(password, "********"))
    }
}
