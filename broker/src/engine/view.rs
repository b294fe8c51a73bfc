//! Looking at the cluster without changing it.

use std::collections::BTreeMap;

use super::dispatcher::Dispatcher;
use crate::core::Core;
use crate::core::api::Api;
use crate::core::brokers::Broker;
use crate::core::group::Group;
use crate::core::log::Topic;
use crate::core::txn::Txn;
use crate::core::types::TopicPartition;
use crate::error::{Error, Result};
use crate::fault::FaultStatus;
use crate::history::{Archived, Gap, History};

/// The cluster between two steps.
#[derive(Clone, Copy)]
pub(crate) struct View<'a>(pub(super) &'a Dispatcher);

impl<'a> View<'a> {
    pub(crate) fn brokers(self) -> &'a [Broker] {
        self.0.core.env.brokers.all()
    }

    pub(crate) fn topic(self, name: &str) -> Result<&'a Topic> {
        self.0.core.env.logs.topic(name).map_err(|_| Error::not_found("topic", name))
    }

    /// For a watcher, the partitions whose logs or replicas have changed since it last looked.
    pub(crate) fn changed_partitions(self) -> &'a [TopicPartition] {
        &self.0.changed_partitions
    }

    /// Fails if the group's coordinator is stopped.
    pub(crate) fn group(self, id: &str) -> Result<Option<&'a Group>> {
        self.0.core.groups.get(&self.0.core.env, id)
    }

    pub(crate) fn transaction(self, transactional_id: &str) -> Option<&'a Txn> {
        self.0.core.txns.get(transactional_id)
    }

    /// For the report that describes all of it.
    pub(crate) fn core(self) -> &'a Core {
        &self.0.core
    }

    pub(crate) fn fault(self, id: u64) -> Result<FaultStatus> {
        self.0.rules.status(id)
    }

    pub(crate) fn faults(self) -> Vec<FaultStatus> {
        self.0.rules.statuses()
    }

    pub(crate) fn history(self) -> History {
        self.0.recorder.snapshot(&self.0.core.env)
    }

    pub(crate) fn archive(self) -> Result<Archived, Gap> {
        self.0.recorder.archive.snapshot()
    }

    /// Fails if the last attempt to write to the data folder did.
    pub(crate) fn check_journal(self) -> Result<()> {
        self.0.check_journal()
    }

    pub(crate) fn connection_count(self) -> usize {
        self.0.connections.count()
    }

    pub(crate) fn cut_off_clients(self) -> Vec<String> {
        self.0.connections.cut_off_clients().iter().cloned().collect()
    }

    pub(crate) fn request_counts(self) -> BTreeMap<Api, u64> {
        self.0.requests.counts().clone()
    }
}
