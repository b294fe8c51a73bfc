//! DescribeLogDirs. A broker has one directory, whose disk is the memory that logs may take.

use std::iter::once;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use ktrial_wire::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse};
use ktrial_wire::sorted::SortedSet;

use super::Call;
use super::serve::{Serve, text};
use crate::core::context::Context;
use crate::core::log::Partition;

impl Serve for DescribeLogDirsRequest {
    type Response = DescribeLogDirsResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<DescribeLogDirsResponse> {
        let env = &*context.env;
        let named: Option<SortedSet<_>> = self.topics.as_ref().map(|topics| {
            let topics = topics.iter();
            topics
                .flat_map(|it| it.partitions.iter().map(|&index| (it.topic.as_str(), index)))
                .collect()
        });
        let mut logs: Vec<_> = match named {
            Some(named) => {
                let find = |(topic, index)| env.logs.topic(topic)?.partition(index);
                named.into_iter().flat_map(find).collect()
            }
            None => env.logs.partitions().collect(),
        };
        logs.retain(|log| log.leadership.replicas().contains(&call.broker));
        let topics = logs.chunk_by(|one, next| one.id.topic == next.id.topic).map(|logs| {
            DescribeLogDirsTopic::default()
                .with_name(text(&logs[0].id.topic))
                .with_partitions(logs.iter().copied().map(describe).collect())
        });
        let capacity = env.settings.max_stored_bytes;
        let directory = DescribeLogDirsResult::default()
            .with_log_dir(text(env.settings.log_directory()))
            .with_topics(topics.collect())
            .with_total_bytes(capacity as i64)
            .with_usable_bytes(capacity.saturating_sub(env.logs.stored_bytes()) as i64);
        Some(DescribeLogDirsResponse::default().with_results(vec![directory]))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> DescribeLogDirsResponse {
        DescribeLogDirsResponse::default().with_error_code(error.code())
    }

    fn error_codes(response: &DescribeLogDirsResponse) -> impl Iterator<Item = i16> {
        once(response.error_code)
    }
}

fn describe(log: &Partition) -> DescribeLogDirsPartition {
    let size = log.size_of(log.start_offset()..log.end_offset());
    DescribeLogDirsPartition::default()
        .with_partition_index(log.id.index)
        .with_partition_size(size as i64)
}
