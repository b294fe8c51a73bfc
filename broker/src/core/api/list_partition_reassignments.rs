//! ListPartitionReassignments. What does not exist, or is not being reassigned, is left out.

use std::iter::once;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::list_partition_reassignments_response::{
    OngoingPartitionReassignment, OngoingTopicReassignment,
};
use ktrial_wire::messages::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
};

use super::serve::{Serve, text};
use super::{Call, Subject};
use crate::core::context::Context;
use crate::core::log::{Logs, Partition};
use crate::core::types::BrokerId;

impl Serve for ListPartitionReassignmentsRequest {
    type Response = ListPartitionReassignmentsResponse;

    fn serve(&self, _: &Call, context: &mut Context<'_>) -> Option<Self::Response> {
        let logs = &context.env.logs;
        let topics = match &self.topics {
            None => {
                logs.topics().filter_map(|it| describe(&it.name, it.partitions.iter())).collect()
            }
            Some(wanted) => {
                let topics = wanted.iter().filter_map(|wanted| {
                    let topic = logs.topic(&wanted.name).ok()?;
                    let indexes = wanted.partition_indexes.iter();
                    describe(&topic.name, indexes.filter_map(|&index| topic.partition(index).ok()))
                });
                topics.collect()
            }
        };
        Some(Self::Response::default().with_error_message(None).with_topics(topics))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> Self::Response {
        Self::Response::default().with_error_code(error.code()).with_error_message(None)
    }

    fn error_codes(response: &Self::Response) -> impl Iterator<Item = i16> {
        once(response.error_code)
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        self.topics.iter().flatten().fold(Subject::default(), |subject, topic| {
            subject.with_partitions(&topic.name, topic.partition_indexes.iter().copied())
        })
    }
}

fn describe<'a>(
    topic: &str,
    logs: impl Iterator<Item = &'a Partition>,
) -> Option<OngoingTopicReassignment> {
    let brokers = |ids: &[BrokerId]| ids.iter().copied().map(Into::into).collect();
    let ongoing = logs.filter_map(|log| {
        let replicas = log.leadership.replicas();
        let reassignment = replicas.reassignment()?;
        let described = OngoingPartitionReassignment::default()
            .with_partition_index(log.id.index)
            .with_replicas(brokers(replicas))
            .with_adding_replicas(brokers(&reassignment.adding))
            .with_removing_replicas(brokers(&reassignment.removing));
        Some(described)
    });
    let ongoing: Vec<_> = ongoing.collect();
    (!ongoing.is_empty()).then(|| {
        OngoingTopicReassignment::default().with_name(text(topic)).with_partitions(ongoing)
    })
}
