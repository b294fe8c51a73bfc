//! Copying out of a request and its response the few facts that the checks need.
//!
//! Only batches share bytes with a request, and the history's limit counts those.

use std::sync::Arc;

use ktrial_wire::messages::{
    FetchRequest, ListOffsetsRequest, ListOffsetsResponse, OffsetCommitRequest, OffsetFetchRequest,
    OffsetFetchResponse, TopicName, TxnOffsetCommitRequest,
};
use ktrial_wire::sorted::{SortedMap, SortedSet};
use ktrial_wire::{Attributes, ErrorCode, Outcome};

use super::event::{
    Commit, GroupOffset, Read, Removal, RequestSummary, SentOffset, Write, WriteOutcome,
    offsets_log,
};
use crate::core::api::{Produce, Request, Response};
use crate::core::fetch::FetchReply;
use crate::core::log::{Inspected, Logs, Partition, stored_records};
use crate::core::types::{Producer, TopicPartition};

const FIRST_PRODUCE_THAT_ADDS_PARTITIONS: i16 = 12;
/// The timestamp with which ListOffsets asks for the end of a partition.
const LATEST: i64 = -1;

/// What was done with a request.
#[derive(Clone, Copy)]
pub(super) enum Handling<'a> {
    Applied(&'a Response),
    /// A fault kept it from the broker, and may have answered it with an error.
    Intercepted(Option<ErrorCode>),
}

/// The number of each event that has just stored a batch, by topic, partition and offset.
pub(super) type JustStored<'a> = SortedMap<(&'a str, i32, i64), u64>;

pub(super) fn request<'a>(
    request: &'a Request,
    version: i16,
    handling: Handling<'_>,
    just_stored: JustStored<'a>,
    logs: &'a Logs,
) -> RequestSummary {
    let response = if let Handling::Applied(response) = handling { Some(response) } else { None };
    let producer = |id, epoch| Producer { id, epoch };
    let known = |producer: Producer| Some(producer).filter(|producer| producer.id >= 0);
    match (request, response) {
        (Request::InitProducerId(init), _) => RequestSummary::InitProducerId {
            id: init.transactional_id.as_ref().map(|id| id.as_str().into()),
            claimed: known(producer(init.producer_id.0, init.producer_epoch)),
            granted: match response {
                Some(Response::InitProducerId(granted)) => {
                    known(producer(granted.producer_id.0, granted.producer_epoch))
                }
                _ => None,
            },
        },
        (Request::AddPartitionsToTxn(add), _) if add.transactions.is_empty() => {
            let named = request.subject(logs).partitions.into_iter();
            RequestSummary::AddToTransaction {
                producer: producer(add.v3_and_below_producer_id.0, add.v3_and_below_producer_epoch),
                partitions: named
                    .filter_map(|(topic, index)| Some(TopicPartition::new(topic, index?)))
                    .collect(),
            }
        }
        (Request::AddOffsetsToTxn(add), _) => RequestSummary::AddToTransaction {
            producer: producer(add.producer_id.0, add.producer_epoch),
            partitions: vec![offsets_log()],
        },
        (Request::Produce(produce), _) => RequestSummary::Produce {
            writes: writes(produce, handling, just_stored, logs),
            acks: produce.acks,
            adds_partitions: version >= FIRST_PRODUCE_THAT_ADDS_PARTITIONS,
        },
        (Request::OffsetCommit(commit), _) => {
            RequestSummary::CommitOffsets(plain_commit(commit, response))
        }
        (Request::TxnOffsetCommit(commit), _) => {
            RequestSummary::CommitOffsets(transactional_commit(commit, response))
        }
        (Request::OffsetFetch(fetch), Some(Response::OffsetFetch(found))) => {
            RequestSummary::OffsetFetch(group_offsets(fetch, found, logs))
        }
        (Request::DeleteGroups(_) | Request::OffsetDelete(_), _) => RequestSummary::DeleteOffsets {
            groups: request.subject(logs).groups.into_iter().map(Arc::from).collect(),
        },
        (Request::ListOffsets(list), Some(Response::ListOffsets(found))) => {
            RequestSummary::ListEndOffsets(end_offsets(list, found))
        }
        (Request::EndTxn(end), _) => RequestSummary::EndTxn {
            id: end.transactional_id.as_str().into(),
            producer: producer(end.producer_id.0, end.producer_epoch),
            outcome: Outcome::from_committed(end.committed),
        },
        (Request::Fetch(fetch), _) => RequestSummary::Fetch {
            committed_only: fetch.isolation_level == 1,
            reads: match response {
                Some(Response::Fetch(reply)) => reads(fetch, reply),
                _ => Vec::new(),
            },
        },
        (Request::JoinGroup(join), _) => RequestSummary::Join {
            group: join.group_id.as_str().into(),
            is_new_member: join.member_id.is_empty(),
        },
        (Request::ConsumerGroupHeartbeat(beat), _) if beat.member_epoch == 0 => {
            RequestSummary::Join { group: beat.group_id.as_str().into(), is_new_member: true }
        }
        (_, Some(Response::WriteTxnMarkers(results))) => {
            let topics = results.markers.iter().flat_map(|marker| &marker.topics);
            let partitions = topics.flat_map(|topic| &topic.partitions);
            let written = partitions.filter(|result| result.error_code == 0).count();
            RequestSummary::WriteMarkers { written: written as u64 }
        }
        _ => RequestSummary::Other,
    }
}

pub(super) fn removal(log: &Partition) -> Removal {
    let mut compacted = Vec::new();
    let mut next = log.start_offset();
    let mut keep = |first: i64, last: i64| {
        compacted.extend((next < first).then_some(next..first));
        next = next.max(last + 1);
    };
    for batch in log.batches().take_while(|batch| batch.header().base_offset < log.compacted_to) {
        let header = batch.header();
        if header.record_count > header.last_offset_delta {
            keep(header.base_offset, header.last_offset());
        } else {
            stored_records(batch).iter().for_each(|record| keep(record.offset, record.offset));
        }
    }
    keep(log.compacted_to, log.compacted_to);
    Removal {
        partition: log.id.clone(),
        start_offset: log.start_offset(),
        compacted: compacted.into(),
    }
}

fn writes<'a>(
    produce: &'a Produce,
    handling: Handling<'_>,
    mut just_stored: JustStored<'a>,
    logs: &'a Logs,
) -> Box<[Write]> {
    let (topics, injected) = match handling {
        Handling::Applied(Response::Produce(response)) => (&response.responses[..], None),
        Handling::Applied(_) => (&[][..], None),
        Handling::Intercepted(error) => (&[][..], error),
    };
    let mut results = topics.iter().flat_map(|topic| &topic.partition_responses);
    let mut writes = Vec::with_capacity(produce.writes.len());
    for write in &produce.writes {
        let result = results.next();
        let Ok(inspected @ Inspected { batch, .. }) = &write.batch else { continue };
        let name = write.topic(logs);
        let sent = || Box::new(batch.clone());
        let outcome = match result {
            Some(result) if result.error_code == 0 => {
                let offset = result.base_offset;
                match just_stored.remove(&(name, write.partition, offset)) {
                    Some(event) => WriteOutcome::Stored { offset, event },
                    None => WriteOutcome::Repeat { offset, sent: sent() },
                }
            }
            Some(result) => WriteOutcome::NotStored {
                error: ErrorCode::try_from_code(result.error_code),
                sent: inspected.is_readable().then(sent),
            },
            None => WriteOutcome::NotStored {
                error: injected,
                sent: inspected.is_readable().then(sent),
            },
        };
        let topic = logs.topic(name).map_or_else(|_| name.into(), |known| known.name.clone());
        writes.push(Write {
            partition: TopicPartition { topic, index: write.partition },
            last_offset_delta: batch.header().last_offset_delta,
            outcome,
        });
    }
    writes.into()
}

/// A reply has the request's partitions, in their order.
fn reads(request: &FetchRequest, reply: &FetchReply) -> Vec<Read> {
    let reads = request.topics.iter().zip(&reply.topics).flat_map(|(asked, topic)| {
        asked.partitions.iter().zip(&topic.partitions).filter_map(|(asked, fetched)| {
            let mut headers = fetched.excerpt.batches.iter().map(|batch| batch.header());
            Some(Read {
                first: headers.clone().next()?.base_offset,
                last: headers.clone().next_back()?.last_offset(),
                partition: TopicPartition { topic: topic.name.clone(), index: fetched.index },
                position: asked.fetch_offset,
                only_markers: headers.all(|header| header.attributes.has(Attributes::CONTROL)),
            })
        })
    });
    reads.collect()
}

/// Leaves out the topics that do not exist, whose names a client may make as long as it likes.
fn group_offsets(
    request: &OffsetFetchRequest,
    response: &OffsetFetchResponse,
    logs: &Logs,
) -> Vec<GroupOffset> {
    let mut found = Vec::new();
    let mut add = |group: &Arc<str>, topic: &str, index, offset| {
        found.extend(logs.topic(topic).map(|topic| GroupOffset {
            group: group.clone(),
            partition: TopicPartition { topic: topic.name.clone(), index },
            offset,
        }));
    };
    // The response holds one group before version 8, and a list of groups from then on.
    let group = request.group_id.as_str().into();
    for topic in response.topics.iter().filter(|_| response.error_code == 0) {
        for one in topic.partitions.iter().filter(|one| one.error_code == 0) {
            add(&group, &topic.name, one.partition_index, one.committed_offset);
        }
    }
    for answer in &response.groups {
        let group = answer.group_id.as_str().into();
        for topic in &answer.topics {
            for one in topic.partitions.iter().filter(|one| one.error_code == 0) {
                add(&group, &topic.name, one.partition_index, one.committed_offset);
            }
        }
    }
    found
}

fn end_offsets(
    request: &ListOffsetsRequest,
    response: &ListOffsetsResponse,
) -> Vec<(TopicPartition, i64)> {
    let mut asked = SortedSet::new();
    for topic in &request.topics {
        let latest = topic.partitions.iter().filter(|wanted| wanted.timestamp == LATEST);
        asked.extend(latest.map(|wanted| (&topic.name, wanted.partition_index)));
    }
    let mut ends = Vec::new();
    for topic in &response.topics {
        for found in &topic.partitions {
            if found.error_code == 0 && asked.contains(&(&topic.name, found.partition_index)) {
                ends.push((TopicPartition::new(&topic.name, found.partition_index), found.offset));
            }
        }
    }
    ends
}

/// The two requests that commit offsets, and their responses, have one shape and no common type.
macro_rules! sent_offsets {
    ($request:ident, $response:ident as $variant:path) => {{
        let mut accepted: SortedSet<(&TopicName, i32)> = SortedSet::new();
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
