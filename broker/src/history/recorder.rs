//! Keeping the latest events, within bounds.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use ktrial_wire::Attributes;

use super::History;
use super::event::{Answer, Ask, Event, Exchange, What, Written};
use crate::core::api::{Api, Call, Request, Response};
use crate::core::env::Env;
use crate::core::log::{InternalTopic, LogEvent};
use crate::core::types::{ConnectionId, Millis, TopicPartition};
use crate::fault::{Operation, Rule};

#[derive(Debug)]
pub(crate) struct Recorder {
    events: VecDeque<Arc<Event>>,
    recorded: u64,
    bytes: usize,
    max_bytes: usize,
    started_at: Millis,
    resumed: bool,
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
            recorded: 0,
            bytes: 0,
            max_bytes: env.settings.max_history_bytes,
            started_at: env.now,
            resumed: env.logs.partitions().any(|log| log.end_offset() > 0),
        }
    }

    /// A copy that shares the events, to be read outside the cluster's lock.
    pub(crate) fn snapshot(&self) -> History {
        History {
            events: self.events.iter().cloned().collect(),
            dropped: self.recorded - self.events.len() as u64,
            started_at: self.started_at,
            resumed: self.resumed,
        }
    }

    pub(crate) fn record(&mut self, at: Millis, what: What) {
        self.recorded += 1;
        self.bytes += weight(&what);
        self.events.push_back(Arc::new(Event { number: self.recorded, at, what }));
        while self.bytes > self.max_bytes
            && let Some(oldest) = self.events.pop_front()
        {
            self.bytes -= weight(&oldest.what);
        }
    }

    /// Takes back the latest event, which was an operation that then turned out to be refused.
    pub(crate) fn retract(&mut self) {
        self.recorded -= 1;
        self.bytes -= self.events.pop_back().map_or(0, |latest| weight(&latest.what));
    }

    pub(crate) fn follow_log(&mut self, at: Millis, event: LogEvent) {
        match event {
            // The coordinators' own records are their word, which the checks do not take.
            LogEvent::Appended(partition, batch)
                if InternalTopic::named(&partition.topic).is_none()
                    || batch.header().attributes.has(Attributes::CONTROL) =>
            {
                self.record(at, What::Stored(partition, batch));
            }
            LogEvent::TopicDeleted { name, .. } => self.record(at, What::TopicDeleted(name)),
            _ => {}
        }
    }

    /// Records a request that a fault keeps from the broker, for now or for good.
    pub(crate) fn intercepted(&mut self, env: &Env, arrival: &Arrival) {
        self.exchange(env, arrival, None, None);
    }

    pub(crate) fn answered(&mut self, env: &Env, arrival: &Arrival, reply: &Response, heard: bool) {
        let answer = Answer { error: reply.error(), heard };
        if arrival.fault.is_some() || !is_routine(&arrival.request, reply, answer) {
            self.exchange(env, arrival, Some(reply), Some(answer));
        }
    }

    /// The number of the latest event.
    pub(crate) fn latest(&self) -> u64 {
        self.recorded
    }

    /// Notes that the response that was withheld in this event has reached its client after all.
    pub(crate) fn heard_late(&mut self, event: u64) {
        if let Some(Exchange { answer: Some(answer), .. }) = self.exchange_mut(event) {
            answer.heard = true;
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
        let index = self.events.binary_search_by_key(&number, |event| event.number).ok()?;
        match &mut Arc::make_mut(&mut self.events[index]).what {
            What::Exchange(exchange) => Some(exchange),
            _ => None,
        }
    }

    /// The number of each of the latest `limit` events that stored a batch, by its place in the log.
    pub(super) fn just_stored(&self, limit: usize) -> BTreeMap<(&str, i32, i64), u64> {
        let mut places = BTreeMap::new();
        for event in self.events.iter().rev().take(limit) {
            let What::Stored(TopicPartition { topic, index }, batch) = &event.what else { break };
            places.insert((&**topic, *index, batch.header().base_offset), event.number);
        }
        places
    }

    fn exchange(
        &mut self,
        env: &Env,
        arrival: &Arrival,
        response: Option<&Response>,
        answer: Option<Answer>,
    ) {
        let Arrival { connection, call, request, nth, fault } = arrival;
        let exchange = Exchange {
            ticket: call.ticket,
            connection: *connection,
            client: call.client_id.clone(),
            api: request.api(),
            nth: *nth,
            ask: self.ask((request, call.version), response, &env.logs),
            fault: fault.clone(),
            answer,
        };
        self.record(env.now, What::Exchange(exchange));
    }
}

/// Whether it is one of the requests that clients send all the time, and that tell nothing.
fn is_routine(request: &Request, response: &Response, answer: Answer) -> bool {
    match (request, response) {
        (_, Response::Fetch(reply)) => answer.error.is_none() && !reply.has_batches(),
        (Request::ConsumerGroupHeartbeat(beat), _) => {
            answer.error.is_none() && beat.member_epoch > 0
        }
        (Request::Heartbeat(_), _) => answer.error.is_none(),
        _ => matches!(request.api(), Api::ApiVersions | Api::Metadata),
    }
}

/// About how much memory an event keeps alive.
fn weight(what: &What) -> usize {
    const NAMED_PART: usize = 192;

    let parts = |count: usize| count * NAMED_PART;
    let owned = match what {
        What::Stored(_, batch) => batch.size(),
        What::Operation(Operation::Note { text }) | What::Restart(text) => text.len(),
        What::TopicDeleted(_) | What::Operation(_) => parts(1),
        What::Exchange(Exchange { ask, client, .. }) => {
            let asked = match ask {
                Ask::Produce { writes, .. } => {
                    let repeats = writes.iter().map(|write| match &write.result {
                        Written::Repeat { sent, .. } => sent.size(),
                        _ => write.partition.topic.len(),
                    });
                    parts(writes.len()) + repeats.sum::<usize>()
                }
                Ask::Add { partitions, .. } => {
                    partitions.iter().map(|partition| parts(1) + partition.topic.len()).sum()
                }
                Ask::Commit(commit) => commit.group.len() + parts(commit.offsets.len()),
                Ask::Fetch { reads, .. } => parts(reads.len()),
                Ask::Init { id: Some(name), .. }
                | Ask::End { id: name, .. }
                | Ask::Join { group: name } => name.len(),
                Ask::Init { .. } | Ask::Other => 0,
            };
            client.len() + asked
        }
    };
    size_of::<Event>() + owned
}
