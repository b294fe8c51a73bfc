//! Produce: verifying or adding partitions for a transaction, then appending.

mod request;

use ktrial_wire::messages::ProduceResponse;
use ktrial_wire::messages::produce_response::{
    BatchIndexAndErrorMessage, NodeEndpoint, PartitionProduceResponse, TopicProduceResponse,
};
use ktrial_wire::{Attributes, BatchHeader, ErrorCode};

pub(crate) use request::Produce;
use request::Write;

use super::awaiting::Awaited;
use super::serve::{Serve, text};
use super::{Call, Subject};
use crate::core::context::{Context, TxnSupport, TxnWrite};
use crate::core::env::Env;
use crate::core::log::{Inspected, InternalTopic, Logs, NO_EPOCH, Rejection};
use crate::core::refusal::Refusal;
use crate::core::types::{Producer, TopicPartition};

const FIRST_VERSION_WITH_LEADER_HINTS: i16 = 10;
const FIRST_VERSION_WITH_TXN_V2: i16 = 12;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 13;
const ACKS_ALL: i16 = -1;

/// A write that nothing has been found wrong with so far, or its refusal.
type Pending<'a> = Result<(TopicPartition, &'a Inspected), Refusal>;

impl Serve for Produce {
    type Response = ProduceResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<ProduceResponse> {
        // Kafka first looks for a transactional batch, and gives up on one that it cannot frame.
        for write in &self.writes {
            let error = match &write.transactional {
                Err(Refusal { error: error @ ErrorCode::CorruptMessage, .. }) => *error,
                Ok(true) if self.transactional_id.is_some() => break,
                Ok(true) => ErrorCode::TransactionalIdAuthorizationFailed,
                _ => continue,
            };
            return Some(self.refuse(call.version, error));
        }
        let mut pending: Vec<_> =
            self.writes.iter().map(|write| resolve(context.env, call, write)).collect();
        if let Err(error) = self.verify_transaction(call, context, &mut pending) {
            return Some(self.refuse(call.version, error));
        }
        let mut response = ProduceResponse::default();
        for (write, pending) in self.writes.iter().zip(pending) {
            let mut result = match pending {
                Ok((partition, batch)) => self.append(call, context.env, &partition, batch),
                Err(refusal) => failed(refusal.into()),
            };
            if result.error_code == ErrorCode::NotLeaderOrFollower.code()
                && call.version >= FIRST_VERSION_WITH_LEADER_HINTS
                // A hint at this same broker would contradict an injected error.
                && call.check_partition(write.topic(&context.env.logs), write.partition).is_ok()
            {
                hint_at_leader(context.env, call, write, &mut result, &mut response.node_endpoints);
            }
            push(&mut response, write, result);
        }
        Some(response)
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> ProduceResponse {
        let mut response = ProduceResponse::default();
        self.refuse_in(&mut response, error);
        response
    }

    fn error_codes(response: &ProduceResponse) -> impl Iterator<Item = i16> {
        response
            .responses
            .iter()
            .flat_map(|topic| &topic.partition_responses)
            .map(|result| result.error_code)
    }

    fn subject<'a>(&'a self, logs: &'a Logs) -> Subject<'a> {
        Subject {
            transactional_ids: self.transactional_id.iter().map(|id| id.as_str()).collect(),
            partitions: self
                .writes
                .iter()
                .map(|write| (write.topic(logs), Some(write.partition)))
                .collect(),
            ..Subject::default()
        }
    }
}

impl Produce {
    /// Makes every write of this request fail in `response`, in place of any result it has there.
    pub(crate) fn refuse_in(&self, response: &mut ProduceResponse, error: ErrorCode) {
        let answered = !response.responses.is_empty();
        for write in &self.writes {
            for topic in
                response.responses.iter_mut().filter(|topic| answered && is_topic_of(write, topic))
            {
                topic.partition_responses.retain(|result| result.index != write.partition);
            }
            push(response, write, failed(error.into()));
        }
    }

    /// The stored batches whose replicas the response must wait for.
    pub(super) fn awaited(
        &self,
        call: &Call,
        response: &ProduceResponse,
        logs: &Logs,
    ) -> Vec<Awaited> {
        let results = response.responses.iter().flat_map(|topic| &topic.partition_responses);
        let writes = self.writes.iter().zip(results).enumerate();
        let stored =
            writes.filter(|(_, (_, result))| self.acks == ACKS_ALL && result.error_code == 0);
        let awaited = stored.filter_map(|(place, (write, result))| {
            let log = logs.topic(write.topic(logs)).ok()?.partition(write.partition).ok()?;
            let delta = write.batch.as_ref().ok()?.batch.header().last_offset_delta;
            Awaited::new(call, log, result.base_offset + i64::from(delta) + 1, place)
        });
        awaited.collect()
    }

    /// Fails one of the writes that were [`awaited`](Self::awaited). It keeps its offset, as in Kafka.
    pub(super) fn fail_awaited(
        &self,
        call: &Call,
        env: &Env,
        response: &mut ProduceResponse,
        place: usize,
        error: ErrorCode,
    ) {
        let results =
            response.responses.iter_mut().flat_map(|topic| &mut topic.partition_responses);
        let Some((write, result)) = self.writes.iter().zip(results).nth(place) else { return };
        result.error_code = error.code();
        if error == ErrorCode::NotLeaderOrFollower
            && call.version >= FIRST_VERSION_WITH_LEADER_HINTS
        {
            hint_at_leader(env, call, write, result, &mut response.node_endpoints);
        }
    }

    /// Refuses those of the transactional writes that the coordinator does not allow.
    fn verify_transaction(
        &self,
        call: &Call,
        context: &mut Context<'_>,
        pending: &mut [Pending<'_>],
    ) -> Result<(), ErrorCode> {
        let Some(id) = &self.transactional_id else { return Ok(()) };
        let (mut writer, mut positions, mut writes) = (None, Vec::new(), Vec::new());
        for (position, write) in pending.iter().enumerate() {
            let Ok((partition, sent)) = write else { continue };
            let header = sent.batch.header();
            let Some(producer) = Producer::of(header).filter(|_| is_transactional(header)) else {
                continue;
            };
            if *writer.get_or_insert(producer) != producer {
                return Err(ErrorCode::InvalidProducerIdMapping);
            }
            positions.push(position);
            writes.push(TxnWrite {
                partition: partition.clone(),
                first_sequence: header.base_sequence,
            });
        }
        let Some(producer) = writer else { return Ok(()) };
        let support = TxnSupport::of(call.version, FIRST_VERSION_WITH_TXN_V2);
        let outcomes = context.verify_writes(id, producer, &writes, support);
        for (position, outcome) in positions.into_iter().zip(outcomes) {
            if let Err(refusal) = outcome {
                pending[position] = Err(as_produce_error(refusal, support));
            }
        }
        Ok(())
    }

    fn append(
        &self,
        call: &Call,
        env: &mut Env,
        id: &TopicPartition,
        batch: &Inspected,
    ) -> PartitionProduceResponse {
        if !(ACKS_ALL..=1).contains(&self.acks) {
            return failed(ErrorCode::InvalidRequiredAcks.into());
        }
        // Kafka lets this one client id write to the internal topics.
        if InternalTopic::named(&id.topic).is_some() && &*call.client_id != "__admin_client" {
            let message = format!("only the broker writes to {}", id.topic);
            return failed(Refusal::new(ErrorCode::InvalidTopicException, message).into());
        }
        let stored = self
            .check_replicas(env, id)
            .and_then(|()| env.logs.produce(id, batch.clone(), env.now));
        let start_offset = env.logs.partition(id).map_or(-1, |partition| partition.start_offset());
        match stored {
            Ok(stored) => PartitionProduceResponse::default()
                .with_base_offset(stored.base_offset)
                .with_log_append_time_ms(stored.append_time.unwrap_or(-1))
                .with_log_start_offset(start_offset),
            Err(rejection) => {
                let Refusal { error, message } = &rejection.refusal;
                tracing::warn!(partition = %id, %error, reason = message, "a batch was refused");
                let unreadable = matches!(
                    error,
                    ErrorCode::MessageTooLarge
                        | ErrorCode::RecordListTooLarge
                        | ErrorCode::CorruptMessage
                );
                failed(rejection).with_log_start_offset(if unreadable { -1 } else { start_offset })
            }
        }
    }

    fn check_replicas(&self, env: &Env, id: &TopicPartition) -> Result<(), Rejection> {
        if self.acks == ACKS_ALL {
            env.logs.check_in_sync(id)?;
        }
        Ok(())
    }
}

fn is_transactional(batch: &BatchHeader) -> bool {
    batch.attributes.has(Attributes::TRANSACTIONAL)
}

fn resolve<'a>(env: &Env, call: &Call, write: &'a Write) -> Pending<'a> {
    call.check_partition(write.topic(&env.logs), write.partition)?;
    let topic = match call.version {
        FIRST_VERSION_WITH_TOPIC_IDS.. => env.logs.topic_by_id(write.topic_id)?,
        _ => env.logs.topic(&write.topic_name)?,
    };
    let partition = topic.partition(write.partition)?;
    env.propagation.check(call.broker, partition, env.now)?;
    let batch = write.batch.as_ref().map_err(|Refusal { error, message }| {
        tracing::warn!(partition = %partition.id, %error, reason = message, "a batch was unreadable");
        *error
    })?;
    partition.leadership.check(call.broker, NO_EPOCH)?;
    Ok((partition.id.clone(), batch))
}

/// Producers do not expect a coordinator's errors from Produce, so they get one that they retry.
fn as_produce_error(refusal: Refusal, support: TxnSupport) -> Refusal {
    match refusal.error {
        ErrorCode::ConcurrentTransactions if support == TxnSupport::V2 => refusal,
        error @ (ErrorCode::ConcurrentTransactions
        | ErrorCode::CoordinatorLoadInProgress
        | ErrorCode::CoordinatorNotAvailable) => {
            let message = format!(
                "the transaction cannot be verified yet: {}",
                ktrial_wire::error_name(error)
            );
            Refusal::new(ErrorCode::NotEnoughReplicas, message)
        }
        _ => refusal,
    }
}

fn hint_at_leader(
    env: &Env,
    call: &Call,
    write: &Write,
    result: &mut PartitionProduceResponse,
    endpoints: &mut Vec<NodeEndpoint>,
) {
    let topic = env.logs.find_topic(&write.topic_name, write.topic_id);
    let Ok(partition) = topic.and_then(|topic| topic.partition(write.partition)) else { return };
    let Some(election) = env.propagation.known_to(call.broker, partition, env.now) else { return };
    result.current_leader.leader_epoch = election.epoch;
    let Some(leader) = election.leader.and_then(|id| env.brokers.get(id)) else { return };
    result.current_leader.leader_id = leader.id.into();
    if endpoints.iter().all(|endpoint| endpoint.node_id != leader.id) {
        let endpoint = NodeEndpoint::default().with_node_id(leader.id.into());
        endpoints.push(endpoint.with_host(text(&leader.host)).with_port(leader.port.into()));
    }
}

fn failed(Rejection { refusal, records }: Rejection) -> PartitionProduceResponse {
    let records = records.into_iter().map(|(index, fault)| {
        BatchIndexAndErrorMessage::default()
            .with_batch_index(index)
            .with_batch_index_error_message(Some(fault.into()))
    });
    PartitionProduceResponse::default()
        .with_error_code(refusal.error.code())
        .with_error_message(refusal.message.map(Into::into))
        .with_record_errors(records.collect())
        .with_base_offset(-1)
}

fn is_topic_of(write: &Write, topic: &TopicProduceResponse) -> bool {
    topic.name == write.topic_name && topic.topic_id == write.topic_id
}

fn push(response: &mut ProduceResponse, write: &Write, result: PartitionProduceResponse) {
    let result = result.with_index(write.partition);
    match response.responses.last_mut().filter(|topic| is_topic_of(write, topic)) {
        Some(topic) => topic.partition_responses.push(result),
        None => response.responses.push(
            TopicProduceResponse::default()
                .with_name(write.topic_name.clone())
                .with_topic_id(write.topic_id)
                .with_partition_responses(vec![result]),
        ),
    }
}
