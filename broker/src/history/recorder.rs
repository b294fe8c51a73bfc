//! Keeping the latest events, within bounds.

use std::collections::VecDeque;
use std::sync::Arc;

use ktrial_wire::{Attributes, ErrorCode};

use super::History;
use super::archive::Archive;
use super::event::{Answer, Event, EventKind, Exchange, ReplicaWait};
use super::summarise::{self, Handling, JustStored};
use super::weight::weight;
use crate::core::api::{Api, Awaiting, Call, Request, Response};
use crate::core::env::Env;
use crate::core::log::{InternalTopic, LogEvent};
use crate::core::types::{ConnectionId, Millis, TopicPartition};
use crate::fault::{Action, Rule};

#[derive(Debug)]
pub(crate) struct Recorder {
    events: VecDeque<Arc<Event>>,
    pub(crate) archive: Archive,
    recorded: u64,
    bytes: usize,
    max_bytes: usize,
    started_at: Millis,
    resumed: bool,
    has_several_instances: bool,
}

/// A request on its way through the engine.
#[derive(Debug)]
pub(crate) struct Arrival {
    pub(crate) connection: ConnectionId,
    pub(crate) call: Call,
    pub(crate) request: Request,
    pub(crate) nth: u64,
    /// The rule that has struck it. No other does.
    pub(crate) fault: Option<Arc<Rule>>,
}

impl Recorder {
    pub(crate) fn new(env: &Env) -> Self {
        Self {
            events: VecDeque::new(),
            archive: Archive::new(env.settings.max_archive_bytes),
            recorded: 0,
            bytes: 0,
            max_bytes: env.settings.max_history_bytes,
            started_at: env.now,
            resumed: env.logs.partitions().any(|log| log.end_offset() > 0),
            has_several_instances: false,
        }
    }

    /// Starts over after a reset.
    pub(crate) fn restart(&mut self, env: &Env) {
        self.archive = std::mem::replace(self, Self::new(env)).archive;
        self.archive.clear();
    }

    /// A copy that shares the events, to be read outside the cluster's lock.
    pub(crate) fn snapshot(&self, env: &Env) -> History {
        History {
            events: self.events.iter().cloned().collect(),
            dropped: self.recorded - self.events.len() as u64,
            started_at: self.started_at,
            resumed: self.resumed,
            unreplicated: env.logs.unreplicated().cloned().collect(),
            has_several_instances: self.has_several_instances,
        }
    }

    pub(crate) fn record(&mut self, at: Millis, kind: EventKind) {
        self.recorded += 1;
        self.bytes += weight(&kind);
        self.events.push_back(Arc::new(Event { number: self.recorded, at, kind }));
    }

    /// Drops the oldest events until the rest are within the limit. This waits until a request has
    /// been dealt with, because its event refers to those of its batches.
    pub(crate) fn trim(&mut self) {
        while self.bytes > self.max_bytes
            && let Some(oldest) = self.events.pop_front()
        {
            self.bytes -= weight(&oldest.kind);
            self.archive.take(oldest);
        }
    }

    /// Takes back the latest event, which was an operation that then turned out to be refused.
    pub(crate) fn retract(&mut self) {
        self.recorded -= 1;
        self.bytes -= self.events.pop_back().map_or(0, |latest| weight(&latest.kind));
    }

    pub(crate) fn follow_log(&mut self, env: &Env, event: LogEvent) {
        let at = env.now;
        match event {
            // The coordinators' own records are their word, which the checks do not take.
            LogEvent::Appended(partition, batch)
                if InternalTopic::named(&partition.topic).is_none()
                    || batch.header().attributes.has(Attributes::CONTROL) =>
            {
                self.record(at, EventKind::Stored(partition, batch));
            }
            LogEvent::Cleaned(partition) if InternalTopic::named(&partition.topic).is_none() => {
                if let Ok(log) = env.logs.partition(&partition) {
                    self.record(at, EventKind::RecordsRemoved(summarise::removal(log)));
                }
            }
            LogEvent::Truncated(truncation) => {
                self.archive.foresee(&truncation);
                self.record(at, EventKind::Truncated(truncation));
            }
            LogEvent::TopicDeleted { name, .. } => self.record(at, EventKind::TopicDeleted(name)),
            _ => {}
        }
    }

    /// Records a request that a fault keeps from the broker, for now or for good.
    pub(crate) fn intercepted(&mut self, env: &Env, arrival: &Arrival, action: Action) {
        let error = if let Action::Error(error) = action { Some(error) } else { None };
        self.exchange(env, arrival, Handling::Intercepted(error), None);
    }

    pub(crate) fn answered(&mut self, env: &Env, arrival: &Arrival, reply: &Response, heard: bool) {
        let answer = Answer { error: reply.error(), heard };
        if arrival.fault.is_some() || !is_routine(&arrival.request, reply, answer) {
            self.exchange(env, arrival, Handling::Applied(reply), Some(answer));
        }
    }

    /// Records a request that has been applied, and whose answer waits for replicas.
    pub(crate) fn awaiting_replicas(&mut self, env: &Env, arrival: &Arrival, awaiting: &Awaiting) {
        let answer = Answer { error: awaiting.response.error(), heard: false };
        self.exchange(env, arrival, Handling::Applied(&awaiting.response), Some(answer));
        if let Some(exchange) = self.exchange_mut(self.recorded) {
            let coordinator_log = awaiting.coordinator_log();
            exchange.wait = Some(Box::new(ReplicaWait { coordinator_log, outcome: None }));
        }
    }

    /// Notes that the answer in this event waits no longer, and the error that it got instead.
    pub(crate) fn stopped_waiting(&mut self, event: u64, failure: Option<ErrorCode>) {
        if let Some(Exchange { wait: Some(wait), .. }) = self.exchange_mut(event) {
            wait.outcome = Some(failure.map_or(Ok(()), Err));
        }
    }

    /// The number of the latest event.
    pub(crate) fn latest(&self) -> u64 {
        self.recorded
    }

    /// Notes that the response that was withheld in this event has reached its client after all.
    pub(crate) fn heard_late(&mut self, event: u64) {
        if let Some(Exchange { answer: Some(answer), wait, .. }) = self.exchange_mut(event) {
            answer.heard = wait.as_ref().is_none_or(|wait| wait.outcome == Some(Ok(())));
        }
    }

    /// Notes that the response that was withheld in this event has met the fate of `rule`.
    pub(crate) fn struck_instead(&mut self, event: u64, rule: Arc<Rule>) {
        if let Some(exchange) = self.exchange_mut(event) {
            exchange.fault = Some(rule);
        }
    }

    /// Snapshots keep the event as it was.
    fn exchange_mut(&mut self, number: u64) -> Option<&mut Exchange> {
        let event = match self.events.binary_search_by_key(&number, |event| event.number) {
            Ok(index) => &mut self.events[index],
            Err(_) => self.archive.event_mut(number)?,
        };
        match &mut Arc::make_mut(event).kind {
            EventKind::Exchange(exchange) => Some(exchange),
            _ => None,
        }
    }

    /// The number of each of the latest `limit` events that stored a batch, by its place in the log.
    fn just_stored(&self, limit: usize) -> JustStored<'_> {
        let mut places = JustStored::new();
        for event in self.events.iter().rev().take(limit) {
            let EventKind::Stored(TopicPartition { topic, index }, batch) = &event.kind else {
                break;
            };
            places.insert((&**topic, *index, batch.header().base_offset), event.number);
        }
        places
    }

    fn exchange(
        &mut self,
        env: &Env,
        arrival: &Arrival,
        handling: Handling<'_>,
        answer: Option<Answer>,
    ) {
        let Arrival { connection, call, request, nth, fault } = arrival;
        let writes = if let Request::Produce(produce) = request { produce.writes.len() } else { 0 };
        let just_stored = self.just_stored(writes);
        let exchange = Exchange {
            ticket: call.ticket,
            connection: *connection,
            listener: call.listener,
            client: call.client_id.clone(),
            api: request.api(),
            nth: *nth,
            request: summarise::request(request, call.version, handling, just_stored, &env.logs),
            fault: fault.clone(),
            answer,
            wait: None,
        };
        self.has_several_instances |= call.listener > 0;
        self.record(env.now, EventKind::Exchange(exchange));
    }
}

/// Whether it is one of the requests that clients send all the time, and that tell nothing.
fn is_routine(request: &Request, response: &Response, answer: Answer) -> bool {
    match (request, response) {
        (_, Response::Fetch(reply)) => answer.error.is_none() && !reply.has_batches(),
        (Request::ConsumerGroupHeartbeat(beat), _) => {
            answer.error.is_none() && beat.member_epoch > 0
        }
        (Request::Heartbeat(_) | Request::SaslHandshake(_) | Request::SaslAuthenticate(_), _) => {
            answer.error.is_none()
        }
        _ => matches!(request.api(), Api::ApiVersions | Api::Metadata),
    }
}
