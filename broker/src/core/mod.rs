//! The broker's whole state, with no sockets, clock, threads or randomness.
//!
//! Requests and the time go in; replies and log events come out. The same inputs give the same
//! outputs.
//!
//! Imports point down this list: [`Core`] and `sasl`; `api`, which has a file for each request; the
//! coordinators in `txn` and `group`, and `fetch`; `env`; `log`; `acl`; `settings` and the small types.

pub(crate) mod acl;
mod administration;
pub(crate) mod api;
pub(crate) mod brokers;
mod context;
pub(crate) mod controller;
pub(crate) mod env;
pub(crate) mod fetch;
pub(crate) mod group;
pub(crate) mod ids;
pub(crate) mod log;
pub(crate) mod metadata;
pub(crate) mod propagation;
pub(crate) mod quotas;
mod re2;
pub(crate) mod refusal;
pub(crate) mod sasl;
pub(crate) mod security;
pub(crate) mod settings;
pub(crate) mod timers;
pub(crate) mod txn;
pub(crate) mod types;
pub(crate) mod users;

use std::collections::VecDeque;

use ktrial_wire::Marker;

use crate::core::api::{Call, Request, Response, group_response};
use crate::core::context::Context;
use crate::core::env::Env;
use crate::core::fetch::WaitingFetches;
use crate::core::group::GroupCoordinator;
use crate::core::log::{InternalTopic, LogEvent};
use crate::core::timers::earliest;
use crate::core::txn::TxnCoordinator;
use crate::core::types::{Millis, Ticket, TopicPartition};

#[derive(Debug)]
pub(crate) struct Core {
    pub(crate) env: Env,
    pub(crate) txns: TxnCoordinator,
    pub(crate) groups: GroupCoordinator,
    pub(crate) fetches: WaitingFetches,
    outputs: VecDeque<Output>,
}

#[derive(Debug)]
pub(crate) enum Output {
    Reply(Ticket, Box<Response>),
    Log(LogEvent),
}

impl Core {
    /// The coordinators replay whatever their logs already hold.
    pub(crate) fn new(env: Env) -> Self {
        let mut core = Self {
            env,
            txns: TxnCoordinator::default(),
            groups: GroupCoordinator::default(),
            fetches: WaitingFetches::default(),
            outputs: VecDeque::new(),
        };
        core.start();
        core
    }

    /// Forgets what a restart is meant to lose, and keeps the rest without the journal's help.
    pub(crate) fn restart_in_place(&mut self) {
        (self.txns, self.groups) = Default::default();
        self.env.ids.skip_to_producer_id(self.env.ids.end_of_producer_id_block());
        self.env.brokers.start_all();
        self.start();
    }

    fn start(&mut self) {
        let env = &mut self.env;
        env.logs.resume(&env.settings, &env.brokers, env.now);
        env.propagation.start(&env.logs);
        let used = env.logs.partitions().filter(|log| log.end_offset() > 0);
        for partition in Vec::from_iter(used.map(|log| log.id.clone())) {
            self.reload(&partition);
        }
    }

    /// Applies a request. Its consequences, such as markers, wait for [`settle`](Self::settle).
    pub(crate) fn serve(&mut self, call: &Call, request: &Request) {
        let Self { env, txns, groups, fetches, .. } = self;
        let response = request.serve_if_allowed(call, &mut Context { env, txns, groups, fetches });
        self.follow_logs();
        if let Some(response) = response {
            self.reply(call.ticket, response);
        }
    }

    /// Answers a request, which may have been kept waiting.
    pub(crate) fn reply(&mut self, ticket: Ticket, response: impl Into<Response>) {
        self.outputs.push_back(Output::Reply(ticket, Box::new(response.into())));
    }

    /// Does the work that Kafka does in the background, until none is left.
    pub(crate) fn settle(&mut self) {
        self.follow_logs();
        self.txns.write_markers(&mut self.env);
        self.follow_logs();
        while let Some((ticket, response)) = self.groups.next_reply().map(group_response) {
            self.reply(ticket, response);
        }
        while let Some((ticket, reply)) = self.fetches.next_ready(&self.env) {
            self.reply(ticket, reply);
        }
    }

    /// The changes to the logs among the outputs that have not been taken.
    pub(crate) fn log_events(&self) -> impl Iterator<Item = &LogEvent> {
        self.outputs.iter().filter_map(|output| match output {
            Output::Log(event) => Some(event),
            Output::Reply(..) => None,
        })
    }

    pub(crate) fn next_output(&mut self) -> Option<Output> {
        self.outputs.pop_front()
    }

    pub(crate) fn next_deadline(&self) -> Option<Millis> {
        earliest([
            self.env.logs.next_deadline(),
            self.txns.next_deadline(),
            self.groups.next_deadline(),
            self.fetches.next_deadline(),
        ])
    }

    /// Runs the timers that are due at `env.now`.
    pub(crate) fn fire_due(&mut self) {
        self.env.logs.fire_due(&self.env.settings, self.env.now);
        self.txns.fire_due(&mut self.env);
        self.groups.fire_due(&mut self.env);
        self.settle();
    }

    /// Lets everything that depends on the logs catch up with them.
    fn follow_logs(&mut self) {
        while let Some(event) = self.env.logs.next_event() {
            self.env.propagation.follow(&event, &self.env.logs, self.env.now);
            match &event {
                LogEvent::TopicChanged(name) => {
                    self.groups.topic_created_or_changed();
                    self.env.logs.follow_settings(name, &self.env.brokers, self.env.now);
                }
                LogEvent::Cleaned(partition) => self.fetches.wake(partition),
                LogEvent::Appended(partition, batch) => {
                    self.fetches.wake(partition);
                    if &*partition.topic == InternalTopic::Offsets.name()
                        && let Some(marker) = Marker::from_batch(batch)
                    {
                        self.groups.marker_landed(&mut self.env, partition.index, &marker);
                    }
                }
                LogEvent::Truncated(_) => {}
                LogEvent::LeaderChanged(partition) => self.reload(partition),
                LogEvent::ReplicasChanged(partition) => {
                    self.fetches.wake(partition);
                    self.txns.retry_blocked(self.env.now);
                }
                LogEvent::TopicDeleted { name, partitions } => {
                    self.groups.topic_deleted(&mut self.env, name);
                    for index in 0..*partitions {
                        self.reload(&TopicPartition { topic: name.clone(), index });
                    }
                }
            }
            self.outputs.push_back(Output::Log(event));
        }
    }

    /// Drops what a partition's last leader held in memory, as when that broker crashes.
    fn reload(&mut self, partition: &TopicPartition) {
        self.fetches.wake(partition);
        self.txns.retry_blocked(self.env.now);
        match InternalTopic::named(&partition.topic) {
            Some(InternalTopic::Transactions) => self.txns.reload(&self.env, partition),
            Some(InternalTopic::Offsets) => self.groups.reload(&mut self.env, partition.index),
            None => {}
        }
    }
}
