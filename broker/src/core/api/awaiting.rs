//! Answers that are sent only once replicas have what they tell of.
//!
//! A Produce with `acks=all` waits for its batches. A coordinator's answer waits for all of the
//! coordinator's log, so that no client learns of state that an election could take back.

use ktrial_wire::ErrorCode;

use super::{Api, Call, Request, Response};
use crate::core::env::Env;
use crate::core::log::{InternalTopic, Partition};
use crate::core::types::{BrokerId, Millis, TopicPartition};

/// Kafka's default for `request.timeout.ms`, for which a broker waits for the replicas of a marker.
const MARKER_TIMEOUT_MS: i32 = 30_000;

/// A response that is ready, and what it waits for.
#[derive(Debug)]
pub(crate) struct Awaiting {
    pub(crate) response: Response,
    pub(crate) deadline: Millis,
    /// The error that some part of the response has got by waiting.
    pub(crate) failure: Option<ErrorCode>,
    parts: Vec<Awaited>,
}

/// An offset that a partition's high watermark has yet to reach.
#[derive(Debug)]
pub(super) struct Awaited {
    /// The place of its result in a Produce response. Other responses fail as a whole.
    place: usize,
    partition: TopicPartition,
    end_offset: i64,
    leader: BrokerId,
    leader_epoch: i32,
}

impl Awaited {
    /// `None` if the replicas are there already, or `call` did not go to the leader.
    pub(super) fn new(call: &Call, log: &Partition, end_offset: i64, place: usize) -> Option<Self> {
        let must_wait =
            log.high_watermark() < end_offset && log.leadership.leader() == Some(call.broker);
        must_wait.then(|| Self {
            place,
            partition: log.id.clone(),
            end_offset,
            leader: call.broker,
            leader_epoch: log.leadership.epoch(),
        })
    }

    /// `None` while the wait goes on.
    fn outcome(&self, env: &Env, deadline: Millis) -> Option<Result<(), ErrorCode>> {
        let is_coordinator = InternalTopic::named(&self.partition.topic).is_some();
        let log = match env.logs.partition(&self.partition) {
            Ok(log) => log,
            Err(error) => return Some(Err(error)),
        };
        // A coordinator starts afresh in each epoch, even on the same broker.
        let has_restarted = is_coordinator && log.leadership.epoch() != self.leader_epoch;
        if log.leadership.leader() != Some(self.leader) || has_restarted {
            Some(Err(ErrorCode::NotLeaderOrFollower))
        } else if log.high_watermark() >= self.end_offset {
            Some(Ok(()))
        } else {
            (env.now >= deadline).then_some(Err(ErrorCode::RequestTimedOut))
        }
    }
}

impl Request {
    /// What the response to this request has to wait for, if anything.
    pub(crate) fn awaiting(&self, call: &Call, response: &Response, env: &Env) -> Option<Awaiting> {
        if !env.logs.has_unreplicated() {
            return None;
        }
        let whole = |log: &Partition| Awaited::new(call, log, log.end_offset(), 0);
        let subject = self.subject(&env.logs);
        let (parts, timeout_ms): (Vec<_>, _) = match (self, response) {
            (Self::Produce(produce), Response::Produce(results)) => {
                (produce.awaited(call, results, &env.logs), produce.timeout_ms)
            }
            (Self::OffsetFetch(fetch), _) if !fetch.require_stable => return None,
            (Self::WriteTxnMarkers(_), _) => {
                let logs = subject.partitions.iter().filter_map(|&(topic, index)| {
                    env.logs.topic(topic).ok()?.partition(index?).ok()
                });
                (logs.filter_map(whole).collect(), MARKER_TIMEOUT_MS)
            }
            _ => {
                let topic = self.api().coordinator().filter(|_| self.took_effect(response))?;
                let (keys, timeout_ms) = match topic {
                    InternalTopic::Offsets => (subject.groups, env.settings.offsets_timeout_ms),
                    InternalTopic::Transactions => {
                        (subject.transactional_ids, env.settings.transaction_max_timeout_ms)
                    }
                };
                let logs = keys.into_iter().filter_map(|key| env.state_partition(topic, key).ok());
                (logs.filter_map(whole).collect(), timeout_ms)
            }
        };
        let deadline = env.now.saturating_add(timeout_ms.into());
        (!parts.is_empty()).then(|| Awaiting {
            response: response.clone(),
            deadline,
            failure: None,
            parts,
        })
    }

    /// Whether a coordinator may have logged or read anything in giving this answer.
    fn took_effect(&self, response: &Response) -> bool {
        use Api::*;

        let Some(error) = response.error() else { return true };
        match self.api() {
            // It has aborted its predecessor's transaction.
            InitProducerId => error == ErrorCode::ConcurrentTransactions,
            DeleteGroups | LeaveGroup => error != ErrorCode::CoordinatorLoadInProgress,
            api @ (OffsetCommit | OffsetDelete | OffsetFetch | TxnOffsetCommit) => {
                !api.fails_whole_with(error)
            }
            _ => false,
        }
    }
}

impl Api {
    /// The log of the coordinator that this kind of request writes to, or takes offsets from.
    fn coordinator(self) -> Option<InternalTopic> {
        use Api::*;

        match self {
            AddOffsetsToTxn | AddPartitionsToTxn | EndTxn | InitProducerId => {
                Some(InternalTopic::Transactions)
            }
            ConsumerGroupHeartbeat
            | DeleteGroups
            | Heartbeat
            | LeaveGroup
            | OffsetCommit
            | OffsetDelete
            | OffsetFetch
            | SyncGroup
            | TxnOffsetCommit => Some(InternalTopic::Offsets),
            _ => None,
        }
    }
}

impl Awaiting {
    /// The coordinator's log that it waits for, and where that ended.
    pub(crate) fn coordinator_log(&self) -> Option<(TopicPartition, i64)> {
        let is_internal = |part: &&Awaited| InternalTopic::named(&part.partition.topic).is_some();
        self.parts.iter().find(is_internal).map(|part| (part.partition.clone(), part.end_offset))
    }

    /// Puts into the response whatever has been decided, and says whether all of it has.
    pub(crate) fn poll(&mut self, request: &Request, call: &Call, env: &Env) -> bool {
        let Self { response, deadline, failure, parts } = self;
        parts.retain(|part| {
            let outcome = part.outcome(env, *deadline);
            let Some(Err(error)) = outcome else { return outcome.is_none() };
            let error = match (request.api().coordinator(), error) {
                (None, _) => error,
                (Some(_), ErrorCode::NotLeaderOrFollower) => ErrorCode::NotCoordinator,
                // Older consumers do not retry an OffsetFetch that fails with the usual error.
                (Some(_), _) if request.api() == Api::OffsetFetch => ErrorCode::NotCoordinator,
                (Some(_), _) => ErrorCode::CoordinatorNotAvailable,
            };
            match (request, &mut *response) {
                (Request::Produce(produce), Response::Produce(results)) => {
                    produce.fail_awaited(call, env, results, part.place, error);
                }
                _ => *response = request.refuse(call.version, error),
            }
            *failure = Some(error);
            false
        });
        parts.is_empty()
    }
}
