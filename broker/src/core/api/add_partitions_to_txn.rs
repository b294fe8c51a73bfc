//! AddPartitionsToTxn. Clients send versions 0 to 3; the later ones are meant for brokers.

use std::iter::once;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::add_partitions_to_txn_request::{
    AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction,
};
use ktrial_wire::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult,
};
use ktrial_wire::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};
use ktrial_wire::sorted::{SortedMap, SortedSet};

use super::serve::{Serve, check_txn_coordinator, code_of, fenced_since};
use super::{Call, Subject};
use crate::core::context::Context;
use crate::core::log::{InternalTopic, Logs};
use crate::core::txn::TxnVersion;
use crate::core::types::Producer;

const FIRST_BATCHED_VERSION: i16 = 4;

impl Serve for AddPartitionsToTxnRequest {
    type Response = AddPartitionsToTxnResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<Self::Response> {
        let response = AddPartitionsToTxnResponse::default();
        if call.version < FIRST_BATCHED_VERSION {
            let only = AddPartitionsToTxnTransaction::default()
                .with_transactional_id(self.v3_and_below_transactional_id.clone())
                .with_producer_id(self.v3_and_below_producer_id)
                .with_producer_epoch(self.v3_and_below_producer_epoch)
                .with_topics(self.v3_and_below_topics.clone());
            return Some(response.with_results_by_topic_v3_and_below(add(&only, call, context)));
        }
        let results = self.transactions.iter().map(|txn| {
            AddPartitionsToTxnResult::default()
                .with_transactional_id(txn.transactional_id.clone())
                .with_topic_results(add(txn, call, context))
        });
        Some(response.with_results_by_transaction(results.collect()))
    }

    fn refuse(&self, version: i16, error: ErrorCode) -> Self::Response {
        let response = AddPartitionsToTxnResponse::default();
        match version {
            FIRST_BATCHED_VERSION.. => response.with_error_code(error.code()),
            _ => response
                .with_results_by_topic_v3_and_below(answer(&self.v3_and_below_topics, |_, _| {
                    Err(error)
                })),
        }
    }

    fn error_codes(response: &Self::Response) -> impl Iterator<Item = i16> {
        let batched = response.results_by_transaction.iter().flat_map(|txn| &txn.topic_results);
        let topics = response.results_by_topic_v3_and_below.iter().chain(batched);
        let partitions = topics.flat_map(|topic| &topic.results_by_partition);
        once(response.error_code).chain(partitions.map(|result| result.partition_error_code))
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        let single = (&self.v3_and_below_transactional_id, &self.v3_and_below_topics);
        let batched = self.transactions.iter().map(|txn| (&txn.transactional_id, &txn.topics));
        let mut subject = Subject::default();
        for (id, topics) in once(single).filter(|_| self.transactions.is_empty()).chain(batched) {
            subject = topics.iter().fold(subject.with_transactional_id(id), |subject, topic| {
                subject.with_partitions(&topic.name, topic.partitions.iter().copied())
            });
        }
        subject
    }
}

fn add(
    txn: &AddPartitionsToTxnTransaction,
    call: &Call,
    context: &mut Context<'_>,
) -> Vec<AddPartitionsToTxnTopicResult> {
    let from_client = call.version < FIRST_BATCHED_VERSION;
    let logs = &context.env.logs;
    let find = |topic: &str, index| match InternalTopic::named(topic) {
        Some(_) if from_client => Err(ErrorCode::TopicAuthorizationFailed),
        _ => {
            call.check_partition(topic, index)?;
            Ok(logs.topic(topic)?.partition(index)?.id.clone())
        }
    };
    let named = txn
        .topics
        .iter()
        .flat_map(|topic| topic.partitions.iter().map(|&index| find(&topic.name, index)));
    let Ok(partitions) = named.collect::<Result<Vec<_>, _>>() else {
        return answer(&txn.topics, |topic, index| {
            find(topic, index).and(Err(ErrorCode::OperationNotAttempted))
        });
    };

    let id = txn.transactional_id.as_str();
    let producer = Producer { id: txn.producer_id.0, epoch: txn.producer_epoch };
    let coordinated = check_txn_coordinator(context.env, call, id);
    if txn.verify_only {
        return answer(&txn.topics, |topic, index| {
            coordinated.and(context.txns.verify(context.env, id, producer, &find(topic, index)?))
        });
    }
    let version = if from_client { TxnVersion::V1 } else { TxnVersion::V2 };
    let added = coordinated.and_then(|()| {
        context.txns.add_partitions(context.env, id, producer, &partitions, version)
    });
    answer(&txn.topics, |_, _| added.map_err(fenced_since(2, call)))
}

fn answer(
    topics: &[AddPartitionsToTxnTopic],
    outcome: impl Fn(&str, i32) -> Result<(), ErrorCode>,
) -> Vec<AddPartitionsToTxnTopicResult> {
    let mut distinct = SortedMap::<_, SortedSet<i32>>::new();
    for topic in topics {
        distinct.entry(&topic.name).or_default().extend(topic.partitions.iter().copied());
    }
    let results = distinct.into_iter().map(|(name, indexes)| {
        let partitions = indexes.into_iter().map(|index| {
            AddPartitionsToTxnPartitionResult::default()
                .with_partition_index(index)
                .with_partition_error_code(code_of(&outcome(name, index)))
        });
        AddPartitionsToTxnTopicResult::default()
            .with_name(name.clone())
            .with_results_by_partition(partitions.collect())
    });
    results.collect()
}
