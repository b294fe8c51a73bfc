//! ListOffsets: the ends of a partition, and offsets by timestamp.

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::list_offsets_request::ListOffsetsPartition;
use ktrial_wire::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use ktrial_wire::messages::{ListOffsetsRequest, ListOffsetsResponse};
use ktrial_wire::sorted::SortedSet;

use super::serve::{Serve, code_of, led_partition};
use super::{Call, Subject};
use crate::core::acl::ResourceType;
use crate::core::context::Context;
use crate::core::log::{Located, Logs, Partition};
use crate::core::settings::Release;
use crate::core::types::Isolation;

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const EARLIEST_LOCAL: i64 = -4;
const LATEST_TIERED: i64 = -5;

const CONSUMER_REPLICA_ID: i32 = -1;
const FIRST_VERSION_WITH_OFFSET_NOT_AVAILABLE: i16 = 5;

impl Serve for ListOffsetsRequest {
    type Response = ListOffsetsResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<ListOffsetsResponse> {
        let isolation = match Isolation::from_level(self.isolation_level) {
            None => return Some(self.refuse(call.version, ErrorCode::UnknownServerError)),
            Some(isolation) if self.replica_id == CONSUMER_REPLICA_ID => isolation,
            Some(_) => Isolation::Uncommitted,
        };
        let (mut seen, mut repeated) = (SortedSet::new(), SortedSet::new());
        for topic in &self.topics {
            let named =
                topic.partitions.iter().map(|wanted| (topic.name.as_str(), wanted.partition_index));
            repeated.extend(named.filter(|partition| !seen.insert(*partition)));
        }
        let merges_repeats = context.env.settings.release > Release::V3_9;
        Some(answer(self, call.version, merges_repeats, |topic, wanted| {
            call.check_access(ResourceType::Topic, topic)?;
            if repeated.contains(&(topic, wanted.partition_index)) {
                return Err(ErrorCode::InvalidRequest);
            }
            let first_version = match wanted.timestamp {
                EARLIEST.. => 0,
                MAX_TIMESTAMP => 7,
                EARLIEST_LOCAL => 8,
                LATEST_TIERED => 9,
                _ => i16::MAX,
            };
            if call.version < first_version {
                return Err(ErrorCode::UnsupportedVersion);
            }
            let index = wanted.partition_index;
            let partition =
                led_partition(context.env, call, topic, index, wanted.current_leader_epoch)?;
            let found = locate(partition, wanted.timestamp, isolation);
            // A new leader keeps quiet about the end until that cannot seem to have gone back (KIP-207).
            let is_unsure = partition.high_watermark() < partition.leadership.epoch_start();
            if is_unsure && (wanted.timestamp == LATEST || found.is_none()) {
                return Err(match call.version {
                    FIRST_VERSION_WITH_OFFSET_NOT_AVAILABLE.. => ErrorCode::OffsetNotAvailable,
                    _ => ErrorCode::LeaderNotAvailable,
                });
            }
            Ok(found)
        }))
    }

    fn refuse(&self, version: i16, error: ErrorCode) -> ListOffsetsResponse {
        answer(self, version, true, |_, _| Err(error))
    }

    fn error_codes(response: &ListOffsetsResponse) -> impl Iterator<Item = i16> {
        response.topics.iter().flat_map(|topic| &topic.partitions).map(|result| result.error_code)
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        self.topics.iter().fold(Subject::default(), |subject, topic| {
            subject.with_partitions(
                &topic.name,
                topic.partitions.iter().map(|wanted| wanted.partition_index),
            )
        })
    }
}

fn locate(partition: &Partition, timestamp: i64, isolation: Isolation) -> Option<Located> {
    let end = partition.extent().visible_end(isolation);
    let edge = |offset, leader_epoch| Some(Located { offset, timestamp: -1, leader_epoch });
    match timestamp {
        LATEST => edge(end, partition.leadership.epoch()),
        EARLIEST | EARLIEST_LOCAL => {
            edge(partition.start_offset(), partition.leadership.epoch_at(partition.start_offset()))
        }
        LATEST_TIERED => None,
        MAX_TIMESTAMP => partition.locate_newest().filter(|found| found.offset < end),
        _ => partition.locate(timestamp).filter(|found| found.offset < end),
    }
}

fn answer(
    request: &ListOffsetsRequest,
    version: i16,
    merges_repeats: bool,
    find: impl Fn(&str, &ListOffsetsPartition) -> Result<Option<Located>, ErrorCode>,
) -> ListOffsetsResponse {
    let mut answered = SortedSet::new();
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic
            .partitions
            .iter()
            .map(|wanted| (wanted, find(&topic.name, wanted)))
            .filter(|(wanted, found)| {
                answered.insert((&topic.name, wanted.partition_index))
                    || !merges_repeats
                    || matches!(found, Err(ErrorCode::TopicAuthorizationFailed))
            })
            .map(|(wanted, found)| {
                let result = ListOffsetsPartitionResponse::default()
                    .with_partition_index(wanted.partition_index)
                    .with_error_code(code_of(&found));
                let Ok(Some(found)) = found else { return result };
                let leader_epoch = if version >= 4 { found.leader_epoch } else { -1 };
                result
                    .with_offset(found.offset)
                    .with_timestamp(found.timestamp)
                    .with_leader_epoch(leader_epoch)
            });
        ListOffsetsTopicResponse::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.collect())
    });
    ListOffsetsResponse::default().with_topics(topics.collect())
}
