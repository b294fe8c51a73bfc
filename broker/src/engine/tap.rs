//! Reporting traffic as it happens, so that a search can plan its faults and time them.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use ktrial_wire::{Attributes, error_name};

use crate::core::api::{self, Api};
use crate::core::env::Env;
use crate::fault::Moment;
use crate::history::Arrival;

/// Something that a tap reports.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each variant's sentence covers its fields")]
pub enum Traffic {
    /// The rules have seen a request. They see a Fetch again once it finds batches.
    Request(Request),
    /// An answer went to an open connection, or a Produce with `acks=0` succeeded on one.
    Response(Response),
    /// A connection ended, from either side.
    Closed { listener: usize, connection: u64 },
    /// Someone asked to create this topic, whether or not it exists.
    TopicRequested(String),
}

/// A request, as the rules saw it.
#[derive(Clone, Debug)]
pub struct Request {
    /// The listener that it came to.
    pub listener: usize,
    /// The connection that it came on.
    pub connection: u64,
    /// The broker that it came to.
    pub broker: i32,
    /// Its kind.
    pub api: Api,
    /// Whether this is the second report of a Fetch, which is the one that `nonempty` rules count.
    pub has_found_batches: bool,
    /// The id of the rule that struck it.
    pub rule: Option<u64>,
    /// The partitions that it names.
    pub partitions: Vec<(String, i32)>,
    /// The first group that it names.
    pub group: Option<String>,
    /// The first transactional id that it names.
    pub transactional_id: Option<String>,
    /// The `acks` of a Produce.
    pub acks: Option<i16>,
    /// Whether it is an EndTxn that aborts.
    pub is_abort: bool,
    /// The timeouts that it shows.
    pub timeouts: Timeouts,
}

/// A response, as the client gets it.
#[derive(Clone, Debug)]
pub struct Response {
    /// The listener that it left by.
    pub listener: usize,
    /// The connection that it left on.
    pub connection: u64,
    /// Its kind.
    pub api: Api,
    /// Kafka's name for its first error.
    pub error: Option<String>,
    /// The member id in a JoinGroup or ConsumerGroupHeartbeat response.
    pub member_id: Option<String>,
    /// Whether it is a Fetch response with a batch that is not a marker.
    pub has_records: bool,
}

/// The timeouts of a client that its requests give away.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timeouts {
    /// From Produce.
    pub request: Option<Duration>,
    /// From JoinGroup. For ConsumerGroupHeartbeat, it is the broker's setting.
    pub session: Option<Duration>,
    /// From JoinGroup or ConsumerGroupHeartbeat.
    pub rebalance: Option<Duration>,
    /// From InitProducerId with a transactional id.
    pub transaction: Option<Duration>,
}

impl Timeouts {
    /// The longer of the two, field by field.
    #[must_use]
    pub fn longest_of(self, other: Self) -> Self {
        Self {
            request: self.request.max(other.request),
            session: self.session.max(other.session),
            rebalance: self.rebalance.max(other.rebalance),
            transaction: self.transaction.max(other.transaction),
        }
    }

    fn of(request: &api::Request, env: &Env) -> Self {
        // A negative timeout stands for none, or for no change.
        let millis = |ms: i32| ms.try_into().ok().map(Duration::from_millis);
        let mut timeouts = Self::default();
        match request {
            api::Request::Produce(produce) => timeouts.request = millis(produce.timeout_ms),
            api::Request::JoinGroup(join) => {
                timeouts.session = millis(join.session_timeout_ms);
                timeouts.rebalance = millis(join.rebalance_timeout_ms).or(timeouts.session);
            }
            api::Request::ConsumerGroupHeartbeat(beat) => {
                timeouts.session =
                    millis(env.settings.consumer_timing(&beat.group_id).session_timeout_ms);
                timeouts.rebalance = millis(beat.rebalance_timeout_ms);
            }
            api::Request::InitProducerId(init) if init.transactional_id.is_some() => {
                timeouts.transaction = millis(init.transaction_timeout_ms);
            }
            _ => {}
        }
        timeouts
    }
}

/// Where traffic is reported, if anywhere.
#[derive(Debug, Default)]
pub(super) struct Tap(Option<Sender<Traffic>>);

impl Tap {
    pub(super) fn open(&mut self) -> Receiver<Traffic> {
        let (sender, receiver) = mpsc::channel();
        self.0 = Some(sender);
        receiver
    }

    /// Calls `traffic` only if someone is listening.
    pub(super) fn report(&mut self, traffic: impl FnOnce() -> Traffic) {
        self.0.take_if(|sender| sender.send(traffic()).is_err());
    }

    pub(super) fn request(
        &mut self,
        env: &Env,
        arrival: &Arrival,
        moment: Moment,
        rule: Option<u64>,
    ) {
        self.report(|| Traffic::Request(Request::of(env, arrival, moment, rule)));
        if let api::Request::CreateTopics(create) = &arrival.request {
            for topic in &create.topics {
                self.report(|| Traffic::TopicRequested(topic.name.to_string()));
            }
        }
    }

    pub(super) fn response(&mut self, arrival: &Arrival, response: &api::Response) {
        self.report(|| Traffic::Response(Response::of(arrival, response)));
    }
}

impl Request {
    fn of(env: &Env, arrival: &Arrival, moment: Moment, rule: Option<u64>) -> Self {
        let Arrival { connection, call, request, .. } = arrival;
        let subject = request.subject(&env.logs);
        let partitions = subject.partitions.iter();
        Self {
            listener: call.listener,
            connection: connection.0,
            broker: call.broker,
            api: request.api(),
            has_found_batches: moment == Moment::FetchFoundBatches,
            rule,
            partitions: partitions
                .filter_map(|&(topic, index)| Some((topic.to_owned(), index?)))
                .collect(),
            group: subject.groups.first().map(|&group| group.to_owned()),
            transactional_id: subject.transactional_ids.first().map(|&id| id.to_owned()),
            acks: match request {
                api::Request::Produce(produce) => Some(produce.acks),
                _ => None,
            },
            is_abort: matches!(request, api::Request::EndTxn(end) if !end.committed),
            timeouts: Timeouts::of(request, env),
        }
    }
}

impl Response {
    fn of(arrival: &Arrival, response: &api::Response) -> Self {
        let member_id = match response {
            api::Response::JoinGroup(joined) => Some(&joined.member_id),
            api::Response::ConsumerGroupHeartbeat(beat) => beat.member_id.as_ref(),
            _ => None,
        };
        Self {
            listener: arrival.call.listener,
            connection: arrival.connection.0,
            api: arrival.request.api(),
            error: response.error().map(|error| error_name(error).to_string()),
            member_id: member_id.filter(|id| !id.is_empty()).map(|id| id.to_string()),
            has_records: matches!(response, api::Response::Fetch(reply) if has_records(reply)),
        }
    }
}

fn has_records(reply: &api::FetchReply) -> bool {
    let partitions = reply.topics.iter().flat_map(|topic| &topic.partitions);
    let mut batches = partitions.flat_map(|fetched| &fetched.excerpt.batches);
    batches.any(|batch| !batch.header().attributes.has(Attributes::CONTROL))
}
