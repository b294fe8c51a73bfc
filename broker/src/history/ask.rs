//! Copying out of a request and its response the few facts that the checks need.
//!
//! Nothing here shares bytes with a request, so the history keeps no read buffer alive.

use std::collections::BTreeSet;
use std::sync::Arc;

use ktrial_wire::messages::{
    OffsetCommitRequest, ProduceResponse, TopicName, TxnOffsetCommitRequest,
};
use ktrial_wire::{Attributes, Outcome};

use super::event::{Ask, Commit, Read, SentOffset, Write, Written};
use super::{Recorder, offsets_log};
use crate::core::api::{FetchReply, Produce, Request, Response};
use crate::core::log::{Inspected, Logs};
use crate::core::types::{Producer, TopicPartition};

const FIRST_PRODUCE_THAT_ADDS_PARTITIONS: i16 = 12;

impl Recorder {
    pub(super) fn ask(
        &self,
        (request, version): (&Request, i16),
        response: Option<&Response>,
        logs: &Logs,
    ) -> Ask {
        let producer = |id, epoch| Producer { id, epoch };
        let known = |producer: Producer| Some(producer).filter(|producer| producer.id >= 0);
        match request {
            Request::InitProducerId(init) => Ask::Init {
                id: init.transactional_id.as_ref().map(|id| id.as_str().into()),
                claimed: known(producer(init.producer_id.0, init.producer_epoch)),
                granted: match response {
                    Some(Response::InitProducerId(granted)) => {
                        known(producer(granted.producer_id.0, granted.producer_epoch))
                    }
                    _ => None,
                },
            },
            Request::AddPartitionsToTxn(add) if add.transactions.is_empty() => {
                let named = request.subject(logs).partitions.into_iter();
                Ask::Add {
                    producer: producer(
                        add.v3_and_below_producer_id.0,
                        add.v3_and_below_producer_epoch,
                    ),
                    partitions: named
                        .filter_map(|(topic, index)| Some(TopicPartition::new(topic, index?)))
                        .collect(),
                }
            }
            Request::AddOffsetsToTxn(add) => Ask::Add {
                producer: producer(add.producer_id.0, add.producer_epoch),
                partitions: vec![offsets_log()],
            },
            Request::Produce(produce) => Ask::Produce {
                adds_partitions: version >= FIRST_PRODUCE_THAT_ADDS_PARTITIONS,
                writes: match response {
                    Some(Response::Produce(results)) => self.writes(produce, Some(results), logs),
                    _ => self.writes(produce, None, logs),
                },
            },
            Request::OffsetCommit(commit) => Ask::Commit(plain_commit(commit, response)),
            Request::TxnOffsetCommit(commit) => Ask::Commit(transactional_commit(commit, response)),
            Request::EndTxn(end) => Ask::End {
                id: end.transactional_id.as_str().into(),
                producer: producer(end.producer_id.0, end.producer_epoch),
                outcome: Outcome::from_committed(end.committed),
            },
            Request::Fetch(fetch) => Ask::Fetch {
                committed_only: fetch.isolation_level == 1,
                reads: match response {
                    Some(Response::Fetch(reply)) => reads(reply),
                    _ => Vec::new(),
                },
            },
            Request::JoinGroup(join) => Ask::Join { group: join.group_id.as_str().into() },
            Request::ConsumerGroupHeartbeat(beat) if beat.member_epoch == 0 => {
                Ask::Join { group: beat.group_id.as_str().into() }
            }
            _ => Ask::Other,
        }
    }

    fn writes(
        &self,
        produce: &Produce,
        response: Option<&ProduceResponse>,
        logs: &Logs,
    ) -> Box<[Write]> {
        let topics = response.into_iter().flat_map(|response| &response.responses);
        let mut results = topics.flat_map(|topic| &topic.partition_responses);
        let mut just_stored = self.just_stored(produce.writes.len());
        let mut writes = Vec::with_capacity(produce.writes.len());
        for sent in &produce.writes {
            let acknowledged = results.next().filter(|result| result.error_code == 0);
            let Ok(Inspected { batch, .. }) = &sent.batch else { continue };
            let name = sent.topic(logs);
            let result = acknowledged.map_or(Written::No, |result| {
                let offset = result.base_offset;
                match just_stored.remove(&(name, sent.partition, offset)) {
                    Some(event) => Written::Stored { offset, event },
                    None => Written::Repeat { offset, sent: batch.clone().into() },
                }
            });
            let topic = logs.topic(name).map_or_else(|_| name.into(), |known| known.name.clone());
            writes.push(Write {
                partition: TopicPartition { topic, index: sent.partition },
                last_offset_delta: batch.header().last_offset_delta,
                result,
            });
        }
        writes.into()
    }
}

fn reads(reply: &FetchReply) -> Vec<Read> {
    let reads = reply.topics.iter().flat_map(|topic| {
        topic.partitions.iter().filter_map(|fetched| {
            let mut headers = fetched.excerpt.batches.iter().map(|batch| batch.header());
            Some(Read {
                partition: TopicPartition { topic: topic.name.clone(), index: fetched.index },
                first: headers.clone().next()?.base_offset,
                last: headers.clone().next_back()?.last_offset(),
                only_markers: headers.all(|header| header.attributes.has(Attributes::CONTROL)),
            })
        })
    });
    reads.collect()
}

/// The two requests that commit offsets, and their responses, have one shape and no common type.
macro_rules! sent_offsets {
    ($request:ident, $response:ident as $variant:path) => {{
        let mut accepted: BTreeSet<(&TopicName, i32)> = BTreeSet::new();
        if let Some($variant(response)) = $response {
            for topic in &response.topics {
                let results = topic.partitions.iter().filter(|result| result.error_code == 0);
                accepted.extend(results.map(|result| (&topic.name, result.partition_index)));
            }
        }
        let mut offsets = Vec::new();
        for topic in &$request.topics {
            let name: Arc<str> = topic.name.as_str().into();
            offsets.extend(topic.partitions.iter().map(|sent| SentOffset {
                partition: TopicPartition { topic: name.clone(), index: sent.partition_index },
                offset: sent.committed_offset,
                accepted: accepted.contains(&(&topic.name, sent.partition_index)),
            }));
        }
        offsets
    }};
}

fn plain_commit(request: &OffsetCommitRequest, response: Option<&Response>) -> Commit {
    Commit {
        group: request.group_id.as_str().into(),
        names_member: !request.member_id.is_empty(),
        producer: None,
        offsets: sent_offsets!(request, response as Response::OffsetCommit),
    }
}

fn transactional_commit(request: &TxnOffsetCommitRequest, response: Option<&Response>) -> Commit {
    Commit {
        group: request.group_id.as_str().into(),
        names_member: !request.member_id.is_empty(),
        producer: Some(Producer { id: request.producer_id.0, epoch: request.producer_epoch }),
        offsets: sent_offsets!(request, response as Response::TxnOffsetCommit),
    }
}
