//! DeleteRecords: moving the start of a log forward.

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::delete_records_request::DeleteRecordsPartition;
use ktrial_wire::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use ktrial_wire::messages::{DeleteRecordsRequest, DeleteRecordsResponse};

use super::serve::{Serve, code_of, led_partition};
use super::{Call, Subject};
use crate::core::context::Context;
use crate::core::log::{InternalTopic, Logs, NO_EPOCH};

const TO_THE_END: i64 = -1;

impl Serve for DeleteRecordsRequest {
    type Response = DeleteRecordsResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<DeleteRecordsResponse> {
        let env = &mut *context.env;
        Some(answer(self, |topic, wanted| {
            let log = led_partition(env, call, topic, wanted.partition_index, NO_EPOCH)?;
            let (id, end) = (log.id.clone(), log.high_watermark());
            if InternalTopic::named(topic).is_some() {
                return Err(ErrorCode::InvalidTopicException);
            }
            if !env.logs.topic(topic)?.settings.cleanup.delete {
                return Err(ErrorCode::PolicyViolation);
            }
            match wanted.offset {
                TO_THE_END => env.logs.delete_records(&id, end),
                offset if (0..=end).contains(&offset) => env.logs.delete_records(&id, offset),
                _ => Err(ErrorCode::OffsetOutOfRange),
            }
        }))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> DeleteRecordsResponse {
        answer(self, |_, _| Err(error))
    }

    fn error_codes(response: &DeleteRecordsResponse) -> impl Iterator<Item = i16> {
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

fn answer(
    request: &DeleteRecordsRequest,
    mut delete: impl FnMut(&str, &DeleteRecordsPartition) -> Result<i64, ErrorCode>,
) -> DeleteRecordsResponse {
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|wanted| {
            let start = delete(&topic.name, wanted);
            DeleteRecordsPartitionResult::default()
                .with_partition_index(wanted.partition_index)
                .with_low_watermark(start.unwrap_or(-1))
                .with_error_code(code_of(&start))
        });
        DeleteRecordsTopicResult::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.collect())
    });
    DeleteRecordsResponse::default().with_topics(topics.collect())
}
