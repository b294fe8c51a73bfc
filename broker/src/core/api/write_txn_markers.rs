//! WriteTxnMarkers, by which an operator aborts a hanging transaction (KIP-664).

use ktrial_wire::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use ktrial_wire::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};
use ktrial_wire::{ErrorCode, Marker, Outcome};

use super::serve::{Serve, code_of, led_partition};
use super::{Call, Subject};
use crate::core::context::Context;
use crate::core::log::{Logs, NO_EPOCH};

impl Serve for WriteTxnMarkersRequest {
    type Response = WriteTxnMarkersResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<WriteTxnMarkersResponse> {
        let env = &mut *context.env;
        Some(answer(self, |marker, topic, index| {
            let partition = led_partition(env, call, topic, index, NO_EPOCH)?.id.clone();
            env.logs.append_marker(&partition, marker, env.now)
        }))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> WriteTxnMarkersResponse {
        answer(self, |_, _, _| Err(error))
    }

    fn error_codes(response: &WriteTxnMarkersResponse) -> impl Iterator<Item = i16> {
        let topics = response.markers.iter().flat_map(|marker| &marker.topics);
        topics.flat_map(|topic| &topic.partitions).map(|result| result.error_code)
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        self.markers.iter().flat_map(|marker| &marker.topics).fold(
            Subject::default(),
            |subject, topic| {
                subject.with_partitions(&topic.name, topic.partition_indexes.iter().copied())
            },
        )
    }
}

fn answer(
    request: &WriteTxnMarkersRequest,
    mut write: impl FnMut(&Marker, &str, i32) -> Result<i64, ErrorCode>,
) -> WriteTxnMarkersResponse {
    let markers = request.markers.iter().map(|wanted| {
        let marker = Marker {
            producer_id: wanted.producer_id.0,
            producer_epoch: wanted.producer_epoch,
            coordinator_epoch: wanted.coordinator_epoch,
            outcome: Outcome::from_committed(wanted.transaction_result),
        };
        let topics = wanted.topics.iter().map(|topic| {
            let partitions = topic.partition_indexes.iter().map(|&index| {
                WritableTxnMarkerPartitionResult::default()
                    .with_partition_index(index)
                    .with_error_code(code_of(&write(&marker, &topic.name, index)))
            });
            WritableTxnMarkerTopicResult::default()
                .with_name(topic.name.clone())
                .with_partitions(partitions.collect())
        });
        WritableTxnMarkerResult::default()
            .with_producer_id(wanted.producer_id)
            .with_topics(topics.collect())
    });
    WriteTxnMarkersResponse::default().with_markers(markers.collect())
}
