//! What the files of the group requests share.

use ktrial_wire::messages::TopicName;
use ktrial_wire::sorted::SortedMap;
use ktrial_wire::{ErrorCode, StrBytes};

use super::Call;
use super::serve::{code_of, text};
use crate::core::context::Context;
use crate::core::env::Env;
use crate::core::group::{Claim, Client, Offset, Parked, Turn};
use crate::core::log::Logs;
use crate::core::types::TopicPartition;

/// Most requests need a group id, but for old clients' sake a few take an empty one.
pub(super) fn check_group_id(id: &str) -> Result<(), ErrorCode> {
    if id.is_empty() { Err(ErrorCode::InvalidGroupId) } else { Ok(()) }
}

/// Works on a group whose id must not be empty.
pub(super) fn with_group<T>(
    context: &mut Context<'_>,
    call: &Call,
    id: &str,
    work: impl FnOnce(&mut Turn<'_>) -> Result<T, ErrorCode>,
) -> Result<T, ErrorCode> {
    check_group_id(id)?;
    context.groups.serve(context.env, call.broker, id, work)
}

pub(super) fn claim<'a>(
    member_id: &'a str,
    instance_id: &'a Option<StrBytes>,
    generation: i32,
) -> Claim<'a> {
    Claim { member_id, instance_id: instance_id.as_deref(), generation }
}

pub(super) fn parked(call: &Call) -> Parked {
    Parked { ticket: call.ticket, version: call.version }
}

pub(super) fn client(call: &Call) -> Client {
    Client { id: call.client_id.to_string(), host: call.client_host.to_string() }
}

pub(super) fn new_offset(
    env: &Env,
    offset: i64,
    leader_epoch: i32,
    metadata: &Option<StrBytes>,
) -> Offset {
    let metadata = metadata.as_deref().unwrap_or_default().to_owned();
    Offset { offset, leader_epoch, metadata, committed_at: env.now, expires_at: None }
}

/// How each partition of a request fared.
#[derive(Default)]
pub(super) struct Outcomes(Vec<(TopicPartition, Result<(), ErrorCode>)>);

impl Outcomes {
    pub(super) fn all_failed(
        partitions: impl Iterator<Item = TopicPartition>,
        error: ErrorCode,
    ) -> Self {
        Self(partitions.map(|partition| (partition, Err(error))).collect())
    }

    /// Passes a partition that exists and is not denied, and refuses any other.
    pub(super) fn screen(&mut self, call: &Call, logs: &Logs, partition: &TopicPartition) -> bool {
        let found =
            call.check_partition(&partition.topic, partition.index).and(logs.partition(partition));
        if let Err(error) = found {
            self.push(partition.clone(), Err(error));
        }
        found.is_ok()
    }

    pub(super) fn push(&mut self, partition: TopicPartition, outcome: Result<(), ErrorCode>) {
        self.0.push((partition, outcome));
    }

    /// Each topic's partitions and error codes, in the order in which they were settled.
    pub(super) fn by_topic(self) -> impl Iterator<Item = (TopicName, Vec<(i32, i16)>)> {
        let mut places = SortedMap::new();
        let mut topics = Vec::<(TopicName, Vec<_>)>::new();
        for (TopicPartition { topic, index }, outcome) in self.0 {
            let place = *places.entry(topic.clone()).or_insert_with(|| {
                topics.push((text(&topic), Vec::new()));
                topics.len() - 1
            });
            topics[place].1.push((index, code_of(&outcome)));
        }
        topics.into_iter()
    }
}

/// Has `store` commit those offsets that can be. It is not called if none of the partitions exists.
pub(super) fn commit_offsets(
    context: &mut Context<'_>,
    call: &Call,
    mut offsets: Vec<(TopicPartition, Offset)>,
    store: impl FnOnce(&mut Context<'_>, Vec<(TopicPartition, Offset)>) -> Result<(), ErrorCode>,
) -> Outcomes {
    let mut outcomes = Outcomes::default();
    offsets.retain(|(partition, _)| outcomes.screen(call, &context.env.logs, partition));
    if offsets.is_empty() {
        return outcomes;
    }
    // Despite the setting's name, Kafka measures the metadata as a Java string.
    let limit = context.env.settings.offset_metadata_max_bytes;
    let fits = |offset: &Offset| offset.metadata.encode_utf16().count() <= limit;
    let checked: Vec<_> =
        offsets.iter().map(|(partition, offset)| (partition.clone(), fits(offset))).collect();
    offsets.retain(|(_, offset)| fits(offset));
    let stored = store(context, offsets);
    for (partition, fits) in checked {
        let own_outcome = if fits { Ok(()) } else { Err(ErrorCode::OffsetMetadataTooLarge) };
        outcomes.push(partition, stored.and(own_outcome));
    }
    outcomes
}
