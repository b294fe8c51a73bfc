//! Reading a journal back.

use std::io::Read;

use super::disk::Disk;
use super::entry::Entry;
use super::file::JOURNAL;
use super::frames::{FIRST_WITH_COMMITS, Frame, Frames, could_be_unfinished};
use super::problem::Problem;
use crate::core::env::Env;
use crate::core::log::{Change, InternalTopic, TopicRecord};

/// What a replay has found.
pub(super) struct Replayed {
    pub(super) format: u32,
    /// The length of the part that was replayed.
    pub(super) length: u64,
    /// What follows that part.
    pub(super) tail: Vec<u8>,
}

/// Replays the disk's journal, if it has one, and leaves `env` at the time of its last commit.
pub(super) fn replay(disk: &mut dyn Disk, env: &mut Env) -> Result<Option<Replayed>, Problem> {
    let Some(mut frames) = disk.read(JOURNAL, 0)?.map(Frames::open).transpose()? else {
        return Ok(None);
    };
    let length = replay_commits(&mut frames, env)?;
    let (format, first_broken) = (frames.format, frames.position);
    drop(frames);
    let mut tail = Vec::new();
    if let Some(mut rest) = disk.read(JOURNAL, length)? {
        rest.read_to_end(&mut tail)?;
    }
    if !could_be_unfinished(format, length, &tail) {
        return Err(Problem::DamagedAt(first_broken));
    }
    check_internal_topics(env)?;
    Ok(Some(Replayed { format, length, tail }))
}

/// Gives the position after the last whole commit.
fn replay_commits(frames: &mut Frames<impl Read>, env: &mut Env) -> Result<u64, Problem> {
    let (mut committed, mut position) = (frames.position, frames.position);
    let mut uncommitted = Vec::new();
    while let Some(frame) = frames.next()? {
        if let Frame::Entry(payload) = frame {
            let entry = Entry::read(payload).ok_or(Problem::DamagedAt(position))?;
            let is_last = matches!(entry, Entry::Commit(_)) || frames.format < FIRST_WITH_COMMITS;
            uncommitted.push((position, entry));
            if is_last {
                // The commit goes first, because it says when the others happened.
                uncommitted.rotate_right(1);
                for (position, entry) in uncommitted.drain(..) {
                    apply(env, entry).ok_or(Problem::DamagedAt(position))?;
                }
                // What is replayed is no part of this cluster's history.
                while env.logs.next_event().is_some() {}
            }
        }
        position = frames.position;
        if uncommitted.is_empty() {
            committed = position;
        }
    }
    Ok(committed)
}

/// `None` if the entry makes no sense where it stands.
fn apply(env: &mut Env, entry: Entry) -> Option<()> {
    match entry {
        Entry::Commit(commit) => {
            (commit.now >= 0 && commit.clock_moved_by >= 0).then_some(())?;
            (env.now, env.logs.clock_moved_by) = (commit.now, commit.clock_moved_by);
            env.ids.skip_to_draw(commit.ids_drawn);
        }
        Entry::ProducerIds(next) => env.ids.skip_to_producer_id(next),
        Entry::Change(Change::Metadata(record)) => env.apply(record),
        Entry::Change(Change::Topic(topic)) => apply_topic(env, topic)?,
        Entry::Change(Change::TopicDeleted(name)) => env.logs.delete_topic(&name),
        Entry::Change(Change::Partition(id, change)) => env.logs.restore(&id, change, env.now)?,
        Entry::Change(Change::ProducersExpired { cutoff }) => _ = env.logs.expire_producers(cutoff),
        Entry::Change(Change::ProducerForgotten(id)) => _ = env.logs.forget_producer(id),
    }
    Some(())
}

/// New partitions are spread over the brokers. If they had other places, later entries say so.
fn apply_topic(env: &mut Env, topic: TopicRecord) -> Option<()> {
    let TopicRecord { name, id, partitions, replicas, overrides } = topic;
    let settings = env.settings.for_topic(&overrides);
    let known = env.logs.topic(&name).map(|topic| topic.partitions.len());
    let added = usize::try_from(partitions).ok()?.checked_sub(known.unwrap_or(0))?;
    let placement = env.spread(added, replicas.try_into().ok()?);
    match known {
        Ok(_) => {
            env.logs.add_partitions(&name, placement, &env.brokers);
            env.logs.reconfigure(&name, overrides, settings, env.now);
        }
        Err(_) => env.logs.insert_topic(&name, id, overrides, settings, placement, &env.brokers),
    }
    Some(())
}

/// Ids are placed by a hash, so with another number of partitions their state would not be found.
fn check_internal_topics(env: &Env) -> Result<(), Problem> {
    for internal in InternalTopic::ALL {
        let (topic, wanted) = (internal.name(), env.state_partition_count(internal) as usize);
        if let Ok(stored) = env.logs.topic(topic).map(|topic| topic.partitions.len())
            && stored != wanted
        {
            return Err(Problem::PartitionCount { topic, stored, wanted });
        }
    }
    Ok(())
}
