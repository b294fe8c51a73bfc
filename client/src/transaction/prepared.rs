//! A transaction that can outlive its process.

use super::{Claim, TransactionVersion, retry_or_give_up};
use crate::net::ClusterOwner;
use crate::producer::Identity;
use crate::{Client, TransactionError};

/// All that is needed to commit a flushed transaction from another process: the first phase of a
/// two-phase commit. Store it with serde.
///
/// The transaction's timeout keeps running, and connecting a producer with its transactional id
/// aborts it. Once that id has been used for another transaction, discard the handle: under
/// version 1 it would end the newer one.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct PreparedTransaction {
    transactional_id: String,
    producer_id: i64,
    epoch: i16,
    version: TransactionVersion,
    empty: bool,
}

impl PreparedTransaction {
    pub(super) fn new(claim: &Claim, empty: bool) -> Self {
        let Identity { id: producer_id, epoch } = claim.identity;
        let transactional_id = claim.transactional_id.to_string();
        Self { transactional_id, producer_id, epoch, version: claim.version, empty }
    }

    /// The transactional id that it was written under.
    pub fn transactional_id(&self) -> &str {
        &self.transactional_id
    }

    /// The producer id that it was written under.
    pub fn producer_id(&self) -> i64 {
        self.producer_id
    }

    /// The epoch that it was written under.
    pub fn epoch(&self) -> i16 {
        self.epoch
    }

    /// Whether it holds neither records nor offsets, so that ending it takes no request.
    pub fn is_empty(&self) -> bool {
        self.empty
    }

    pub(crate) async fn commit(&self, client: &Client) -> Result<(), TransactionError> {
        let Some((mut claim, cluster)) = self.resume(client) else { return Ok(()) };
        claim.commit(&cluster, true).await
    }

    pub(crate) async fn abort(&self, client: &Client) -> Result<(), TransactionError> {
        let Some((mut claim, cluster)) = self.resume(client) else { return Ok(()) };
        claim.abort(&cluster).await.map_err(retry_or_give_up)
    }

    /// Takes the producer's place, on connections of its own that speak the producer's version.
    fn resume(&self, client: &Client) -> Option<(Claim, ClusterOwner)> {
        if self.empty {
            return None;
        }
        let cluster = ClusterOwner::new(client.clone());
        cluster.use_transaction_version(self.version);
        let identity = Identity { id: self.producer_id, epoch: self.epoch };
        let transactional_id = self.transactional_id.as_str().into();
        Some((Claim { transactional_id, identity, version: self.version }, cluster))
    }
}
