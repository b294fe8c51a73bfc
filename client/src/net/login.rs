//! Logging in with SASL, when a connection opens and before each session ends (KIP-368).

use std::sync::Arc;
use std::time::Duration;

use ktrial_wire::messages::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
};
use ktrial_wire::scram::{ClientFirst, Hash};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, timeout_at};

use super::outbox::{Common, Ending, Outbox, Queued, parse, prepare};
use super::{Api, bounded, text};
use crate::sasl::{Account, Mechanism};
use crate::{Error, Sasl};

/// Kafka refuses to renew a session sooner.
const LEAST_RENEWAL_INTERVAL: Duration = Duration::from_secs(1);

/// A connection, for as long as it has to log in.
pub(super) struct Login<'a> {
    pub(super) outbox: &'a mut Outbox,
    pub(super) address: &'a str,
    pub(super) common: &'a Arc<Common>,
}

impl Login<'_> {
    /// Logs in, and writes requests between renewals. Returns once a session needs no renewal.
    pub(super) async fn keep_up(
        mut self,
        sasl: &Sasl,
        queued: &mut UnboundedReceiver<Queued>,
    ) -> Result<(), Ending> {
        while let Some(renewal) = self.log_in(sasl).await? {
            // A request that is ready wins over the timeout, so a busy connection checks the time.
            while Instant::now() < renewal
                && let Ok(request) = timeout_at(renewal, queued.recv()).await
            {
                self.outbox.send(request.ok_or_else(Ending::by_client)?).await?;
            }
        }
        Ok(())
    }

    /// Says when to do so again.
    async fn log_in(&mut self, sasl: &Sasl) -> Result<Option<Instant>, Ending> {
        self.call(SaslHandshakeRequest::default().with_mechanism(text(sasl.name()))).await?;
        let last = match &sasl.0 {
            Mechanism::Plain(account) => {
                self.authenticate(format!("\0{}\0{}", account.user, account.password)).await?
            }
            Mechanism::Scram(hash, account) => self.scram(*hash, account).await?,
            Mechanism::OAuthBearer(token) => self.oauth_bearer(&token()).await?,
        };
        let lifetime = u64::try_from(last.session_lifetime_ms).ok().filter(|&ms| ms > 0);
        // The margin is for requests that are written in time, and wait behind others.
        let renew_after = lifetime.map(|ms| bounded(Duration::from_millis(ms)) * 4 / 5);
        Ok(renew_after.map(|wait| Instant::now() + wait.max(LEAST_RENEWAL_INTERVAL)))
    }

    async fn scram(
        &mut self,
        hash: Hash,
        Account { user, password }: &Account,
    ) -> Result<SaslAuthenticateResponse, Ending> {
        // The client's seeded generator would let an eavesdropper foresee the nonce.
        let mut nonce = [0; 16];
        getrandom::fill(&mut nonce).map_err(Ending::lost)?;
        let first = ClientFirst::new(user, format!("{:032x}", u128::from_be_bytes(nonce)));
        let challenge = self.authenticate(first.message()).await?.auth_bytes;
        let proof = first.prove(hash, password, &challenge);
        let proof = proof.ok_or_else(|| self.distrust("its SCRAM challenge is not valid"))?;
        let last = self.authenticate(proof.message.clone()).await?;
        if !proof.is_confirmed_by(&last.auth_bytes) {
            return Err(self.distrust("it did not prove that it has the user's SCRAM credential"));
        }
        Ok(last)
    }

    /// RFC 7628.
    async fn oauth_bearer(&mut self, token: &str) -> Result<SaslAuthenticateResponse, Ending> {
        let answer = self.authenticate(format!("n,,\x01auth=Bearer {token}\x01\x01")).await?;
        if answer.auth_bytes.is_empty() {
            return Ok(answer);
        }
        // The broker has described a problem, and gives the error once that is acknowledged.
        self.authenticate("\x01".to_owned()).await?;
        Err(self.distrust("it found fault with the token, and then gave no error"))
    }

    async fn authenticate(&mut self, message: String) -> Result<SaslAuthenticateResponse, Ending> {
        self.call(SaslAuthenticateRequest::default().with_auth_bytes(message.into())).await
    }

    async fn call<R: Api>(&mut self, request: R) -> Result<R::Response, Ending> {
        let (mut request, answer) = prepare(request, self.common);
        request.login_check = Some(|frame, version| parse::<R>(frame, version).map(drop));
        self.outbox.send(request).await?;
        answer.await.map_err(Ending::Failed)
    }

    fn distrust(&self, reason: &str) -> Ending {
        let address = self.address.to_owned();
        Ending::Failed(Error::Untrusted { address, reason: reason.to_owned() })
    }
}
