//! The task that looks up positions and keeps the cursors' buffers filled.

mod validation;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use ktrial_wire::ErrorCode as Code;
use ktrial_wire::messages::FetchRequest;
use ktrial_wire::messages::fetch_request::{FetchPartition, FetchTopic};
use ktrial_wire::messages::fetch_response::PartitionData;
use tokio::time::Instant;

use super::cursor::{Cursor, Position};
use super::message::decode;
use super::{OffsetReset, Shared};
use crate::net::{Address, Api, Backoff, Channel, EARLIEST, LATEST, Leader, NO_EPOCH, millis};
use crate::partition::by_topic;
use crate::{Error, Isolation, TopicPartition, lock};

const MAX_FETCH_BYTES: i32 = 50 << 20;

/// A request on behalf of some partitions. One of each runs at a time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Job {
    FindLeaders,
    FindCommitted,
    ListOffsets(Address),
    ValidateEpochs(Address),
    CheckRange(Address),
    Fetch(Address),
}

/// A cursor as it was when a job began.
struct Target {
    partition: TopicPartition,
    version: u64,
    /// The offset to fetch from, or the timestamp to look up.
    at: i64,
    /// The epoch of the last record that was fetched.
    last_epoch: i32,
    /// Every job that goes to a leader has one.
    leader: Option<Leader>,
}

impl Target {
    fn leader_epoch(&self) -> i32 {
        self.leader.as_ref().map_or(NO_EPOCH, |leader| leader.epoch)
    }
}

pub(super) async fn run(shared: Arc<Shared>) {
    let mut running = BTreeSet::new();
    let mut backoffs = BTreeMap::<Job, Backoff>::new();
    let mut jobs = FuturesUnordered::new();
    for round in 0_usize.. {
        for (job, mut targets) in plan(&shared, &running) {
            if let Job::Fetch(_) = job {
                // The broker fills a response from the front, so each partition gets a turn there.
                let first = round % targets.len();
                targets.rotate_left(first);
            }
            running.insert(job.clone());
            jobs.push(attempt(&shared, backoffs.remove(&job).unwrap_or_default(), job, targets));
        }
        tokio::select! {
            biased;
            Some((job, backoff)) = jobs.next() => {
                running.remove(&job);
                backoffs.insert(job, backoff);
            }
            () = shared.wake_fetcher.notified() => {}
        }
    }
}

fn plan(shared: &Shared, running: &BTreeSet<Job>) -> BTreeMap<Job, Vec<Target>> {
    let mut jobs = BTreeMap::<Job, Vec<Target>>::new();
    let mut held_back = BTreeSet::new();
    for (partition, cursor) in &mut lock(&shared.state).cursors {
        let leader = shared.cluster.describe_leader(partition).ok();
        if let Some(leader) = &leader {
            cursor.follow_topic(leader);
        }
        let Some((job, at)) = next_job(cursor, leader.as_ref()) else { continue };
        if cursor.is_full() && matches!(job, Job::Fetch(_)) {
            // A fetch without this partition could wait long for the others, and stall it meanwhile.
            held_back.insert(job);
        } else if !running.contains(&job) {
            let (version, last_epoch) = (cursor.version, cursor.epochs.last());
            let target = Target { partition: partition.clone(), version, at, last_epoch, leader };
            jobs.entry(job).or_default().push(target);
        }
    }
    jobs.retain(|job, _| !held_back.contains(job));
    jobs
}

fn next_job(cursor: &Cursor, leader: Option<&Leader>) -> Option<(Job, i64)> {
    let (job, at): (fn(Address) -> Job, i64) = match cursor.next {
        _ if cursor.failure.is_some() => return None,
        Position::Offset(_) if cursor.paused => return None,
        Position::Committed => return Some((Job::FindCommitted, 0)),
        Position::Offset(offset) if leader.is_some_and(|it| cursor.needs_validation(it)) => {
            (Job::ValidateEpochs, offset)
        }
        Position::Offset(offset) if cursor.doubted_since.is_some() => (Job::CheckRange, offset),
        Position::Offset(offset) => (Job::Fetch, offset),
        Position::Earliest => (Job::ListOffsets, EARLIEST),
        Position::Latest => (Job::ListOffsets, LATEST),
        Position::Timestamp(timestamp) => (Job::ListOffsets, timestamp.max(0)),
    };
    Some((leader.map_or(Job::FindLeaders, |leader| job(leader.address.clone())), at))
}

/// Runs a job once. After a failure it pauses, since the next plan will hold the same job again.
async fn attempt(
    shared: &Shared,
    mut backoff: Backoff,
    job: Job,
    targets: Vec<Target>,
) -> (Job, Backoff) {
    let outcome = match &job {
        Job::FindLeaders => find_leaders(shared, &targets).await,
        Job::FindCommitted => find_committed(shared, &targets).await,
        Job::ListOffsets(leader) => list_offsets(shared, leader, &targets).await,
        Job::ValidateEpochs(leader) => validation::validate_epochs(shared, leader, &targets).await,
        Job::CheckRange(leader) => validation::check_range(shared, leader, &targets).await,
        Job::Fetch(leader) => fetch(shared, leader, &targets).await,
    };
    let succeeded = outcome.unwrap_or_else(|error| {
        for target in &targets {
            fail(shared, target, error.clone());
        }
        false
    });
    shared.wake_application.notify_one();
    if succeeded {
        return (job, Backoff::default());
    }
    // The pause must not keep the plan from looking for new leaders.
    shared.wake_fetcher.notify_one();
    backoff.pause(shared.cluster.client()).await;
    (job, backoff)
}

/// An error fails all of a job's partitions. `false` says that some failed, and have been dealt with.
type Outcome = Result<bool, Error>;

fn update(shared: &Shared, target: &Target, change: impl FnOnce(&mut Cursor)) {
    if let Some(cursor) = lock(&shared.state).cursor_at_version(&target.partition, target.version) {
        change(cursor);
    }
}

/// Like [`update`], unless the cursor has left the target's offset. After a change of leader, the
/// new one may have answered first.
fn update_in_place(shared: &Shared, target: &Target, change: impl FnOnce(&mut Cursor)) {
    update(shared, target, |cursor| {
        if cursor.next == Position::Offset(target.at) {
            change(cursor);
        }
    });
}

fn fail(shared: &Shared, target: &Target, error: Error) {
    tracing::debug!(partition = %target.partition, %error, "cannot read");
    if error.is_retriable() {
        shared.cluster.doubt_leader(&target.partition);
    } else {
        update(shared, target, |cursor| cursor.failure = Some(error));
    }
}

fn reset(shared: &Shared, cursor: &mut Cursor, otherwise: Error) {
    match shared.settings.offset_reset {
        OffsetReset::Earliest => cursor.jump(Position::Earliest),
        OffsetReset::Latest => cursor.jump(Position::Latest),
        OffsetReset::None => cursor.failure = Some(otherwise),
    }
}

async fn find_leaders(shared: &Shared, targets: &[Target]) -> Outcome {
    let mut topics: Vec<_> = targets.iter().map(|target| target.partition.topic.clone()).collect();
    topics.dedup();
    shared.cluster.refresh_paced(&topics, false).await?;
    let mut succeeded = true;
    for target in targets {
        if let Err(error) = shared.cluster.leader(&target.partition) {
            fail(shared, target, error);
            succeeded = false;
        }
    }
    Ok(succeeded)
}

async fn find_committed(shared: &Shared, targets: &[Target]) -> Outcome {
    let partitions: Vec<_> = targets.iter().map(|target| target.partition.clone()).collect();
    let committed = match &shared.settings.group {
        Some(group) => shared.cluster.fetch_offsets(group, Some(&partitions), true).await?,
        None => BTreeMap::new(),
    };
    for target in targets {
        update(shared, target, |cursor| match committed.get(&target.partition) {
            Some(&commit) => cursor.resume_from(commit),
            None => reset(shared, cursor, Error::NoOffset(target.partition.clone())),
        });
    }
    Ok(shared.settings.offset_reset != OffsetReset::None || committed.len() == targets.len())
}

async fn list_offsets(shared: &Shared, leader: &Address, targets: &[Target]) -> Outcome {
    let timestamps: Vec<_> =
        targets.iter().map(|target| (target.partition.clone(), target.at)).collect();
    let found = shared.cluster.list_offsets(leader, &timestamps, shared.settings.isolation).await?;
    for target in targets {
        let next = found
            .get(&target.partition)
            .map_or(Position::Latest, |&offset| Position::Offset(offset));
        update(shared, target, |cursor| {
            // After a change of leader two lookups may be under way, and only the first counts.
            if !matches!(cursor.next, Position::Offset(_)) {
                cursor.next = next;
            }
        });
    }
    Ok(found.len() == targets.len())
}

async fn fetch(shared: &Shared, leader: &Address, targets: &[Target]) -> Outcome {
    let settings = &shared.settings;
    let partitions = targets.iter().map(|target| {
        let entry = FetchPartition::default()
            .with_partition(target.partition.partition)
            .with_current_leader_epoch(target.leader_epoch())
            .with_fetch_offset(target.at)
            .with_partition_max_bytes(settings.partition_fetch_bytes);
        (&target.partition, entry)
    });
    let request = FetchRequest::default()
        .with_max_wait_ms(millis(settings.fetch_max_wait))
        .with_min_bytes(1)
        .with_max_bytes(MAX_FETCH_BYTES)
        .with_isolation_level(settings.isolation as i8)
        .with_topics(by_topic(partitions, |name, partitions| {
            FetchTopic::default().with_topic(name).with_partitions(partitions)
        }));
    let response = shared.cluster.ask(leader, Channel::Records, request).await?;

    let targets = by_partition(targets);
    let mut succeeded = true;
    for topic in response.responses {
        for data in topic.partitions {
            if let Some(target) = targets.get(&(topic.topic.as_str(), data.partition_index)) {
                succeeded &= store(shared, target, data);
            }
        }
    }
    Ok(succeeded)
}

fn by_partition(targets: &[Target]) -> BTreeMap<(&str, i32), &Target> {
    targets.iter().map(|it| ((it.partition.topic(), it.partition.partition), it)).collect()
}

/// Buffers one partition's records, and says whether they came without an error.
fn store(shared: &Shared, target: &Target, data: PartitionData) -> bool {
    let Target { partition, at: offset, .. } = target;
    let is_filtered = shared.settings.isolation == Isolation::ReadCommitted;
    let aborted = data.aborted_transactions.filter(|_| is_filtered).unwrap_or_default();
    let fetched = Error::check(FetchRequest::NAME, data.error_code, || Some(partition.to_string()))
        .and_then(|()| decode(partition, *offset, data.records.unwrap_or_default(), aborted));
    let succeeded = fetched.is_ok();
    match fetched {
        Ok(fetched) => update_in_place(shared, target, |cursor| {
            cursor.validated_by.clone_from(&target.leader);
            cursor.store(fetched);
        }),
        Err(error) if error.is(Code::OffsetOutOfRange) => {
            shared.cluster.doubt_leader(partition);
            update_in_place(shared, target, |cursor| cursor.doubted_since = Some(Instant::now()));
        }
        Err(error) => fail(shared, target, error),
    }
    succeeded
}
