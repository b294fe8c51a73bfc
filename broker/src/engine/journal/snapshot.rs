//! The shortest journal that replays to a cluster's present state.

use std::io;
use std::iter::once;

use bytes::BytesMut;

use super::entry::{Commit, Entry};
use super::file::Sink;
use super::frames::put_heading;
use crate::core::env::Env;
use crate::core::log::Change;

const CHUNK: usize = 1 << 20;

pub(super) fn write(env: &Env, sink: Sink<'_>) -> io::Result<()> {
    let mut buffer = BytesMut::new();
    put_heading(&mut buffer);
    for entry in entries(env) {
        entry.put(&mut buffer);
        if buffer.len() >= CHUNK {
            sink(&buffer.split())?;
        }
    }
    sink(&buffer)
}

pub(super) fn size(env: &Env) -> u64 {
    entries(env).map(|entry| entry.size() as u64).sum()
}

/// Each partition has a commit of its own, so that a journal that is cut keeps those before the cut.
fn entries(env: &Env) -> impl Iterator<Item = Entry> {
    let commit = || Entry::Commit(Commit::of(env));
    let metadata = env.metadata_snapshot().map(Change::Metadata);
    let partitions = env.logs.partitions().flat_map(move |log| {
        let mut changes = log.as_changes(env.brokers.all().len()).peekable();
        let commit = changes.peek().map(|_| commit());
        changes.map(Entry::Change).chain(commit)
    });
    once(Entry::ProducerIds(env.ids.end_of_producer_id_block()))
        .chain(metadata.chain(env.logs.topics_as_changes()).map(Entry::Change))
        .chain([commit()])
        .chain(partitions)
}
