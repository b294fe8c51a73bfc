//! From Kafka to Kafka, exactly once, with the input's offsets in checkpoints.

use std::path::Path;
use std::time::Duration;

use futures_util::future::try_join_all;
use ktrial_client::{Consumer, Message, OffsetReset, Offsets, Position, Record, TopicPartition};
use tokio::time::{Instant, timeout_at};

use super::checkpoint::{Checkpoint, Store};
use super::{SinkState, TwoPhaseSettings, TwoPhaseSink, broken};
use crate::Result;
use crate::offload::Offloaded;

/// Reads a topic in parallel subtasks, transforms its records, and writes them to [`TwoPhaseSink`]s.
///
/// After an error or a crash, drop it and [`restore`](Self::restore) it. Partitions that are added
/// to the input are found then too.
#[derive(Debug)]
pub struct CheckpointedJob {
    store: Offloaded<Store>,
    offsets: Offsets,
    subtasks: Vec<Subtask>,
    /// Set during a step, so that one that failed or was cancelled is not followed by another.
    interrupted: bool,
}

#[derive(Debug)]
struct Subtask {
    input: Consumer,
    sink: TwoPhaseSink,
}

impl CheckpointedJob {
    /// Resumes from the checkpoint in `folder`, or without one starts at the beginning of `input`.
    pub async fn restore(
        settings: &TwoPhaseSettings,
        input: &str,
        folder: impl AsRef<Path>,
    ) -> Result<Self> {
        let mut store = Offloaded::new(Store::new(folder.as_ref()));
        let saved = store.call(|store| store.lock().and_then(|()| store.load())).await?;
        let partitions = settings.client.admin().partitions(input).await?;
        let subtasks = (0..settings.parallelism).map(|number| {
            let share = partitions.iter().skip(number).step_by(settings.parallelism);
            Subtask::restore(settings, number, share.cloned().collect(), &saved)
        });
        let subtasks = try_join_all(subtasks).await?;
        Ok(Self { store, offsets: saved.offsets, subtasks, interrupted: false })
    }

    /// Works for `interval`, takes a checkpoint and commits it. Says how many records were read.
    pub async fn step<Records: IntoIterator<Item = Record>>(
        &mut self,
        interval: Duration,
        transform: impl Fn(&Message) -> Records,
    ) -> Result<usize> {
        if std::mem::replace(&mut self.interrupted, true) {
            return Err(broken());
        }
        let deadline = Instant::now() + interval.min(Duration::from_secs(u32::MAX.into()));
        let work = self.subtasks.iter_mut().map(|subtask| subtask.work(deadline, &transform));
        let count = try_join_all(work).await?.into_iter().sum();
        // An idle job takes no checkpoints, since each costs a transactional id.
        if count > 0 {
            self.checkpoint().await?;
        }
        self.interrupted = false;
        Ok(count)
    }

    /// Stops cleanly. Do so before a pause of days: Kafka forgets a transactional id after seven,
    /// and could then not confirm that the last checkpoint was committed.
    pub async fn close(mut self) -> Result<()> {
        if !self.interrupted {
            let sinks = self.subtasks.iter().map(|subtask| subtask.sink.state.clone()).collect();
            self.save(sinks).await?;
        }
        try_join_all(self.subtasks.into_iter().map(|subtask| subtask.sink.close())).await.map(drop)
    }

    async fn checkpoint(&mut self) -> Result<()> {
        let pre_commits = self.subtasks.iter_mut().map(|subtask| subtask.sink.pre_commit());
        let sinks = try_join_all(pre_commits).await?;
        self.offsets.extend(self.subtasks.iter().flat_map(|subtask| subtask.input.positions()));
        self.save(sinks).await?;
        let commits = self.subtasks.iter_mut().map(|subtask| subtask.sink.commit(u64::MAX));
        try_join_all(commits).await.map(drop)
    }

    async fn save(&mut self, sinks: Vec<SinkState>) -> Result<()> {
        let checkpoint = Checkpoint { offsets: self.offsets.clone(), sinks };
        self.store.call(move |store| store.save(&checkpoint)).await
    }
}

impl Subtask {
    async fn restore(
        settings: &TwoPhaseSettings,
        number: usize,
        partitions: Vec<TopicPartition>,
        saved: &Checkpoint,
    ) -> Result<Self> {
        let sink = TwoPhaseSink::restore(settings, number, &saved.sinks).await?;
        // Input that retention has taken is a loss to report, not to skip.
        let reader = settings.client.consumer().offset_reset(OffsetReset::None);
        let mut input = reader.assign(partitions.clone()).await?;
        for partition in &partitions {
            let offset = saved.offsets.get(partition).copied();
            input.seek(partition, offset.map_or(Position::Earliest, Position::Offset))?;
        }
        Ok(Self { input, sink })
    }

    async fn work<Records: IntoIterator<Item = Record>>(
        &mut self,
        deadline: Instant,
        transform: &impl Fn(&Message) -> Records,
    ) -> Result<usize> {
        let mut count = 0;
        while Instant::now() < deadline
            && let Ok(messages) = timeout_at(deadline, self.input.poll()).await
        {
            for message in messages? {
                for record in Vec::from_iter(transform(&message)) {
                    self.sink.write(record).await?;
                }
                count += 1;
            }
        }
        Ok(count)
    }
}
