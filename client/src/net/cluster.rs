//! The connections and background tasks of one producer, consumer or admin.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use dashmap::DashMap;
use ktrial_wire::ErrorCode as Code;
use ktrial_wire::messages::FindCoordinatorRequest;
use tokio::task::{AbortHandle, JoinSet};

use super::connection::{Connection, greeting};
use super::metadata::Metadata;
use super::outbox::Common;
use super::{Address, Api, address, text};
use crate::{Client, Error, TransactionVersion, lock};

/// A broker answers a connection's requests in turn, so those that may be slow get their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Channel {
    Control,
    Records,
    Membership,
}

/// The broker in charge of a group or of a transactional id.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Coordinator {
    Group(Arc<str>),
    Transaction(Arc<str>),
}

#[derive(Debug)]
pub(crate) struct Cluster {
    common: Arc<Common>,
    connections: Mutex<BTreeMap<(Address, Channel), Connection>>,
    /// Used only by key. Its order differs between runs, so iterating would spoil a simulation.
    coordinators: DashMap<Coordinator, Address>,
    pub(super) metadata: Mutex<Metadata>,
    /// `None` once the owner has gone.
    tasks: Mutex<Option<JoinSet<()>>>,
}

/// Stops all the cluster's tasks when dropped, though they hold references to the cluster.
#[derive(Debug)]
pub(crate) struct ClusterOwner(Arc<Cluster>);

impl ClusterOwner {
    pub(crate) fn new(client: Client) -> Self {
        let common = Common { client, transactions_v2: false.into(), unanswered: 0.into() };
        Self(Arc::new(Cluster {
            common: Arc::new(common),
            connections: Mutex::default(),
            coordinators: DashMap::new(),
            metadata: Mutex::default(),
            tasks: Mutex::new(Some(JoinSet::new())),
        }))
    }
}

impl Deref for ClusterOwner {
    type Target = Arc<Cluster>;

    fn deref(&self) -> &Arc<Cluster> {
        &self.0
    }
}

impl Drop for ClusterOwner {
    fn drop(&mut self) {
        let tasks = lock(&self.0.tasks).take();
        drop(tasks);
    }
}

impl Cluster {
    pub(crate) fn client(&self) -> &Client {
        &self.common.client
    }

    /// Runs `task` for no longer than the owner lives.
    pub(crate) fn spawn(
        &self,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> Option<AbortHandle> {
        let mut tasks = lock(&self.tasks);
        let tasks = tasks.as_mut()?;
        while tasks.try_join_next().is_some() {}
        Some(tasks.spawn(task))
    }

    /// How many requests have gone unanswered. Any of them may yet reach its broker.
    pub(crate) fn unanswered_requests(&self) -> u64 {
        self.common.unanswered.load(Ordering::Relaxed)
    }

    /// The newest transaction protocol that the whole cluster has enabled.
    pub(crate) async fn finalized_transaction_version(&self) -> Result<TransactionVersion, Error> {
        let features = self.retry(|| self.ask_any(greeting())).await?.finalized_features;
        let feature = features.iter().find(|feature| &*feature.name == "transaction.version");
        Ok(match feature.map(|feature| feature.max_version_level) {
            Some(2..) => TransactionVersion::V2,
            _ => TransactionVersion::V1,
        })
    }

    /// Chooses the versions of the requests that are sent from now on.
    pub(crate) fn use_transaction_version(&self, version: TransactionVersion) {
        self.common.transactions_v2.store(version == TransactionVersion::V2, Ordering::Relaxed);
    }

    /// Queues a request for one broker before returning, and connects if need be.
    pub(crate) fn ask<R: Api>(
        &self,
        broker: &Address,
        channel: Channel,
        request: R,
    ) -> impl Future<Output = Result<R::Response, Error>> + use<R> {
        let mut connections = lock(&self.connections);
        let key = (broker.clone(), channel);
        if let Some(connection) = connections.get(&key).filter(|known| !known.is_closed()) {
            return connection.call(request);
        }
        let (connection, task) = Connection::new(broker.clone(), self.common.clone());
        let answer = connection.call(request);
        connections.retain(|_, known| !known.is_closed());
        connections.insert(key, connection);
        self.spawn(task);
        answer
    }

    /// Asks whichever broker answered last, and turns to another next time if this one fails.
    pub(crate) async fn ask_any<R: Api>(&self, request: R) -> Result<R::Response, Error> {
        let broker = lock(&self.metadata).contact(&self.client().bootstrap)?;
        let answer = self.ask(&broker, Channel::Control, request).await;
        if let Err(Error::Unreachable { .. } | Error::Unanswered { .. }) = answer {
            lock(&self.metadata).abandon_contact(&broker);
        }
        answer
    }

    /// Asks a coordinator once, and looks it up afresh next time if it seems to have moved.
    pub(crate) async fn ask_coordinator<R: Api>(
        &self,
        coordinator: &Coordinator,
        channel: Channel,
        request: R,
    ) -> Result<R::Response, Error> {
        const MOVED: &[Code] =
            &[Code::NotCoordinator, Code::CoordinatorNotAvailable, Code::RequestTimedOut];
        let broker = self.find(coordinator).await?;
        let answer = self.ask(&broker, channel, request).await;
        if let Err(error) = &answer
            && (error.is_any(MOVED) || error.code().is_none())
        {
            self.coordinators.remove(coordinator);
        }
        answer
    }

    /// Asks a coordinator until it answers or the operation times out.
    pub(crate) async fn coordinate<R: Api>(
        &self,
        coordinator: &Coordinator,
        request: R,
    ) -> Result<R::Response, Error> {
        self.retry(|| self.ask_coordinator(coordinator, Channel::Control, request.clone())).await
    }

    async fn find(&self, coordinator: &Coordinator) -> Result<Address, Error> {
        if let Some(broker) = self.coordinators.get(coordinator) {
            return Ok(broker.clone());
        }
        let (key_type, key) = match coordinator {
            Coordinator::Group(id) => (0, id),
            Coordinator::Transaction(id) => (1, id),
        };
        let request = FindCoordinatorRequest::default().with_key_type(key_type).with_key(text(key));
        let found = self.ask_any(request).await?;
        let broker = address(&found.host, found.port);
        self.coordinators.insert(coordinator.clone(), broker.clone());
        Ok(broker)
    }
}
