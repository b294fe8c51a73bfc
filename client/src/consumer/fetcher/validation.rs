//! Finding out whether a leader's log still has a cursor's place.

use ktrial_wire::messages::OffsetForLeaderEpochRequest;
use ktrial_wire::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};

use super::{Outcome, Target, by_partition, fail, reset, update_in_place};
use crate::consumer::cursor::Cursor;
use crate::consumer::{OffsetReset, Shared};
use crate::net::{Address, Api, Channel, EARLIEST, LATEST, OffsetAndEpoch};
use crate::partition::by_topic;
use crate::{Error, Isolation};

/// Asks a new leader where the epoch of each cursor's last record ended.
pub(super) async fn validate_epochs(
    shared: &Shared,
    leader: &Address,
    targets: &[Target],
) -> Outcome {
    let partitions = targets.iter().map(|target| {
        let entry = OffsetForLeaderPartition::default()
            .with_partition(target.partition.partition)
            .with_current_leader_epoch(target.leader_epoch())
            .with_leader_epoch(target.last_epoch);
        (&target.partition, entry)
    });
    let topics = by_topic(partitions, |name, partitions| {
        OffsetForLeaderTopic::default().with_topic(name).with_partitions(partitions)
    });
    let request =
        OffsetForLeaderEpochRequest::default().with_replica_id((-1).into()).with_topics(topics);
    let response = shared.cluster.ask(leader, Channel::Control, request).await?;

    let mut unvalidated = by_partition(targets);
    let mut succeeded = true;
    for topic in &response.topics {
        for answer in &topic.partitions {
            let Some(target) = unvalidated.remove(&(topic.topic.as_str(), answer.partition)) else {
                continue;
            };
            let detail = || Some(target.partition.to_string());
            let end =
                OffsetAndEpoch { offset: answer.end_offset, leader_epoch: answer.leader_epoch };
            match Error::check(OffsetForLeaderEpochRequest::NAME, answer.error_code, detail) {
                Ok(()) => update_in_place(shared, target, |it| validate(shared, target, it, end)),
                Err(error) => {
                    fail(shared, target, error);
                    succeeded = false;
                }
            }
        }
    }
    Ok(succeeded && unvalidated.is_empty())
}

fn validate(shared: &Shared, target: &Target, cursor: &mut Cursor, leaders_end: OffsetAndEpoch) {
    let diverged_at = cursor.epochs.divergence(leaders_end);
    // A leader that knows nothing of the epoch gives no offset, and the fetch will tell.
    if (0..target.at).contains(&diverged_at) {
        let partition = &target.partition;
        if let Some(offset) = cursor.position().filter(|&position| position > diverged_at) {
            if shared.settings.offset_reset == OffsetReset::None {
                cursor.truncate(offset);
                let partition = partition.clone();
                cursor.failure = Some(Error::LogTruncated { partition, offset, diverged_at });
                return;
            }
            tracing::warn!(%partition, offset, diverged_at, "the log has lost records that were read");
        }
        cursor.truncate(diverged_at);
    }
    cursor.validated_by.clone_from(&target.leader);
}

/// Resets the cursors that a broker called out of range, if their present leader's log bears that
/// out. The broker may have been a former leader, or a replica that lags.
pub(super) async fn check_range(shared: &Shared, leader: &Address, targets: &[Target]) -> Outcome {
    let edges = async |edge| {
        let wanted = Vec::from_iter(targets.iter().map(|target| (target.partition.clone(), edge)));
        shared.cluster.list_offsets(leader, &wanted, Isolation::ReadUncommitted).await
    };
    let (starts, ends) = (edges(EARLIEST).await?, edges(LATEST).await?);
    let mut succeeded = true;
    for target @ Target { partition, at: offset, .. } in targets {
        let (Some(start), Some(end)) = (starts.get(partition), ends.get(partition)) else {
            return Err(Error::protocol(format!("it gives no offsets for {partition}")));
        };
        // The wait for a newer leader is bounded, as the epoch may be from another cluster.
        let is_outdated = offset > end && target.leader_epoch() < target.last_epoch;
        let patience = shared.cluster.client().operation_timeout;
        update_in_place(shared, target, |cursor| {
            if is_outdated && cursor.doubted_since.is_some_and(|since| since.elapsed() < patience) {
                shared.cluster.change_contact();
                shared.cluster.doubt_leader(partition);
                succeeded = false;
            } else if cursor.doubted_since.take().is_some() && !(start..=end).contains(&offset) {
                tracing::warn!(%partition, offset, start, end, "the position is outside the log");
                let error =
                    Error::OffsetOutOfRange { partition: partition.clone(), offset: *offset };
                reset(shared, cursor, error);
            }
        });
    }
    Ok(succeeded)
}
