//! Managing and inspecting a cluster.

mod groups;
mod topics;
mod transactions;

use futures_util::future::try_join_all;

pub use self::groups::{GroupDescription, MemberDescription};
pub use self::topics::NewTopic;
pub use self::transactions::{TransactionDescription, TransactionListing, TransactionState};
use crate::net::{Api, Channel, ClusterOwner};
use crate::{Client, Error};

/// Manages topics, and inspects offsets, groups and transactions. It comes from [`Client::admin`].
#[derive(Debug)]
pub struct Admin {
    cluster: ClusterOwner,
}

impl Admin {
    pub(crate) fn new(client: Client) -> Self {
        Self { cluster: ClusterOwner::new(client) }
    }

    /// For lists of which each broker holds a part.
    async fn ask_all<R: Api>(&self, request: R) -> Result<Vec<R::Response>, Error> {
        let cluster = &self.cluster;
        let attempt = || async {
            cluster.refresh(&[], false).await?;
            let brokers = cluster.brokers();
            try_join_all(
                brokers.iter().map(|broker| cluster.ask(broker, Channel::Control, request.clone())),
            )
            .await
        };
        cluster.retry(attempt).await
    }
}
