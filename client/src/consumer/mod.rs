//! Reading records.
//!
//! The `fetcher` task fills a `cursor` for each assigned partition, and a `group` task keeps up the
//! membership. A poll only takes from their shared `state`, so cancelling it loses nothing.

mod builder;
mod cursor;
mod epochs;
mod fetcher;
mod group;
mod message;
mod state;

use std::sync::{Arc, Mutex};

use futures_util::Stream;
use ktrial_wire::ErrorCode as Code;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};

pub use self::builder::{ConsumerBuilder, GroupProtocol, OffsetReset};
pub use self::cursor::Position;
pub(crate) use self::group::decode_assignment;
pub use self::group::{GroupMetadata, Rebalance};
use self::group::{Member, Subscription};
pub use self::message::Message;
use self::state::State;
use crate::net::{Cluster, ClusterOwner, Commits};
use crate::{Error, Offsets, TopicPartition, lock};

/// What [`Consumer::next_event`] gives.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// At least one message, in order within each partition.
    Messages(Vec<Message>),
    /// A change of assignment.
    Rebalance(Rebalance),
}

/// Reads records from partitions that it was given, or that it shares with a group.
///
/// [`poll`](Self::poll), [`recv`](Self::recv), [`stream`](Self::stream) and
/// [`next_event`](Self::next_event) all count as polling, and dropping their futures loses nothing.
/// Dropping the consumer commits nothing, and leaves its group to notice by the session timeout.
///
/// An unclean election can remove records that have been read. The consumer notices by their leader
/// epochs, logs a warning and goes on from where the logs part. With [`OffsetReset::None`], it fails
/// with [`Error::LogTruncated`] instead.
#[derive(Debug)]
pub struct Consumer {
    shared: Arc<Shared>,
    member: Option<(Arc<Member>, Option<tokio::task::AbortHandle>)>,
    next_auto_commit: Option<Instant>,
    _owner: ClusterOwner,
}

#[derive(Debug)]
struct Shared {
    settings: ConsumerBuilder,
    cluster: Arc<Cluster>,
    state: Mutex<State>,
    /// Held during a commit, so that an older one cannot overwrite a newer.
    committing: Arc<tokio::sync::Mutex<()>>,
    wake_application: Notify,
    wake_fetcher: Notify,
    wake_member: Notify,
}

impl Consumer {
    async fn connect(settings: ConsumerBuilder) -> Result<Self, Error> {
        if settings.auto_commit.is_some() && settings.group.is_none() {
            return Err(no_group());
        }
        let cluster = ClusterOwner::new(settings.client.clone());
        cluster.bootstrap().await?;
        let next_auto_commit = settings.auto_commit.map(|interval| Instant::now() + interval);
        let shared = Arc::new(Shared {
            settings,
            cluster: cluster.clone(),
            state: Mutex::default(),
            committing: Arc::default(),
            wake_application: Notify::new(),
            wake_fetcher: Notify::new(),
            wake_member: Notify::new(),
        });
        cluster.spawn(fetcher::run(shared.clone()));
        Ok(Self { shared, member: None, next_auto_commit, _owner: cluster })
    }

    async fn subscribe(settings: ConsumerBuilder, topics: Subscription) -> Result<Self, Error> {
        let group = settings.group.clone().ok_or_else(no_group)?;
        let mut consumer = Self::connect(settings).await?;
        let member = Arc::new(Member::new(consumer.shared.clone(), group, topics));
        let task = consumer.shared.cluster.spawn(member.clone().run());
        consumer.member = Some((member, task));
        Ok(consumer)
    }

    async fn assign(
        settings: ConsumerBuilder,
        partitions: Vec<TopicPartition>,
    ) -> Result<Self, Error> {
        let membership = settings.group.clone().map(GroupMetadata::outsider);
        let consumer = Self::connect(settings).await?;
        consumer.shared.change(|state| {
            state.membership = membership;
            for partition in partitions {
                state.place(partition, Position::Committed);
            }
        });
        Ok(consumer)
    }

    /// Waits for messages, and gives at least one. For a bounded wait, use `tokio::time::timeout`.
    pub async fn poll(&mut self) -> Result<Vec<Message>, Error> {
        loop {
            if let Event::Messages(messages) = self.next_event().await? {
                return Ok(messages);
            }
        }
    }

    /// Waits for one message.
    pub async fn recv(&mut self) -> Result<Message, Error> {
        loop {
            if let Event::Messages(mut messages) = self.next(1).await?
                && let Some(message) = messages.pop()
            {
                return Ok(message);
            }
        }
    }

    /// The messages one by one, as an endless stream.
    pub fn stream(&mut self) -> impl Stream<Item = Result<Message, Error>> + Send + Unpin + '_ {
        Box::pin(futures_util::stream::unfold(self, |consumer| async {
            Some((consumer.recv().await, consumer))
        }))
    }

    /// Like [`poll`](Self::poll), but also returns at each change of assignment, so that the
    /// application can commit or seek before the next poll.
    pub async fn next_event(&mut self) -> Result<Event, Error> {
        self.next(self.shared.settings.max_poll_records).await
    }

    async fn next(&mut self, limit: usize) -> Result<Event, Error> {
        // A consumer that always has messages must still let its own tasks run.
        tokio::task::coop::consume_budget().await;
        let Self { shared, next_auto_commit, .. } = self;
        let _polling = Polling::begin(shared);
        loop {
            if let Some(change) = shared.next_change()? {
                if let Some(listener) = &shared.settings.listener {
                    listener.0(&change);
                }
                return Ok(Event::Rebalance(change));
            }
            if next_auto_commit.is_some_and(|due| due <= Instant::now()) {
                *next_auto_commit = shared.settings.auto_commit.map(|every| Instant::now() + every);
                shared.commit_in_background();
            }
            let messages = shared.change(|state| state.deliver(limit))?;
            if !messages.is_empty() {
                return Ok(Event::Messages(messages));
            }
            match *next_auto_commit {
                Some(due) => _ = timeout_at(due, shared.wake_application.notified()).await,
                None => shared.wake_application.notified().await,
            }
        }
    }

    /// The partitions that this consumer reads, as of its last poll.
    pub fn assignment(&self) -> Vec<TopicPartition> {
        lock(&self.shared.state).cursors.keys().cloned().collect()
    }

    /// Where the next message of each assigned partition will come from, for those where it is known.
    pub fn positions(&self) -> Offsets {
        lock(&self.shared.state).positions()
    }

    /// Where a partition's next message will come from, waiting for the lookup if need be.
    pub async fn position(&mut self, partition: &TopicPartition) -> Result<i64, Error> {
        let shared = &self.shared;
        let lookup = async {
            loop {
                let known = shared.change(|state| {
                    let cursor = state.cursor(partition)?;
                    let position = cursor.position();
                    let failure = cursor.failure.take_if(|_| position.is_none());
                    state.fetcher_needed |= failure.is_some();
                    failure.map_or(Ok(position), Err)
                });
                match known? {
                    Some(offset) => return Ok(offset),
                    None => shared.wake_application.notified().await,
                }
            }
        };
        let after = shared.cluster.client().operation_timeout;
        timeout(after, lookup).await.unwrap_or(Err(Error::TimedOut { after, last: None }))
    }

    /// Moves to another place in an assigned partition.
    pub fn seek(&mut self, partition: &TopicPartition, position: Position) -> Result<(), Error> {
        if let Position::Offset(..0) = position {
            return Err(Error::usage("an offset cannot be negative"));
        }
        self.shared.change(|state| {
            let paused = state.cursor(partition)?.paused;
            state.place(partition.clone(), position).paused = paused;
            Ok(())
        })
    }

    /// Stops delivering from an assigned partition until it is resumed or assigned anew. Go on
    /// polling meanwhile, to stay in the group.
    pub fn pause(&mut self, partition: &TopicPartition) -> Result<(), Error> {
        self.set_paused(partition, true)
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(&mut self, partition: &TopicPartition) -> Result<(), Error> {
        self.set_paused(partition, false)
    }

    fn set_paused(&mut self, partition: &TopicPartition, paused: bool) -> Result<(), Error> {
        self.shared.change(|state| {
            state.fetcher_needed = true;
            state.cursor(partition).map(|cursor| cursor.paused = paused)
        })
    }

    /// Commits the [`positions`](Self::positions): everything that has been delivered.
    pub async fn commit(&self) -> Result<(), Error> {
        self.commit_offsets(&self.positions()).await
    }

    /// Commits the given offsets. The broker refuses a member that has been put out of its group.
    pub async fn commit_offsets(&self, offsets: &Offsets) -> Result<(), Error> {
        let commits = lock(&self.shared.state).with_epochs(offsets);
        self.shared.commit(&commits).await
    }

    /// Who this consumer is to its group, for [`send_offsets`](crate::Transaction::send_offsets).
    /// It fails without a group, or before the first join.
    pub fn group_metadata(&self) -> Result<GroupMetadata, Error> {
        self.shared.membership()
    }

    /// Commits if commits are automatic, and leaves the group so that the others take over at once.
    pub async fn close(self) -> Result<(), Error> {
        let may_commit = self.member.is_none() || lock(&self.shared.state).in_group;
        let committed =
            if self.commits_automatically() && may_commit { self.commit().await } else { Ok(()) };
        let Some((member, task)) = &self.member else { return committed };
        if let Some(task) = task {
            task.abort();
        }
        committed.and(member.leave().await)
    }

    /// Whether it was built with [`auto_commit`](ConsumerBuilder::auto_commit).
    pub fn commits_automatically(&self) -> bool {
        self.shared.settings.auto_commit.is_some()
    }

    pub(crate) fn has_group(&self) -> bool {
        self.shared.settings.group.is_some()
    }
}

fn no_group() -> Error {
    Error::usage("this needs a consumer group; set one with ConsumerBuilder::group")
}

impl Shared {
    /// Changes the state on the application's behalf, and wakes the fetcher if that concerns it.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.state);
        let result = change(&mut state);
        if std::mem::take(&mut state.fetcher_needed) {
            self.wake_fetcher.notify_one();
        }
        result
    }

    fn next_change(&self) -> Result<Option<Rebalance>, Error> {
        self.change(|state| {
            let was_caught_up = state.caught_up;
            let change = state.next_change();
            if state.caught_up && !was_caught_up {
                self.wake_member.notify_one();
            }
            state.fatal.clone().filter(|_| change.is_none()).map_or(Ok(change), Err)
        })
    }

    fn membership(&self) -> Result<GroupMetadata, Error> {
        self.settings.group.as_ref().ok_or_else(no_group)?;
        let membership = lock(&self.state).membership.clone();
        membership.ok_or_else(|| Error::usage("the consumer has not joined its group; poll first"))
    }

    async fn commit(&self, offsets: &Commits) -> Result<(), Error> {
        const OUTDATED: &[Code] =
            &[Code::RebalanceInProgress, Code::IllegalGeneration, Code::StaleMemberEpoch];
        self.settings.group.as_ref().ok_or_else(no_group)?;
        if offsets.is_empty() {
            return Ok(());
        }
        let _turn = self.committing.lock().await;
        // A member keeps its partitions from one generation to the next until it has polled, so it
        // may commit as whichever generation the background task has reached.
        let is_passing = |error: &Error| {
            error.is_retriable() || error.is_any(OUTDATED) && lock(&self.state).in_group
        };
        let attempt = || async { self.cluster.commit_offsets(&self.membership()?, offsets).await };
        self.cluster.retry_if(is_passing, attempt).await
    }

    /// Makes one attempt, and none while another commit is under way: the next will soon be due.
    fn commit_in_background(&self) {
        let Ok(turn) = self.committing.clone().try_lock_owned() else { return };
        let Ok(membership) = self.membership() else { return };
        let cluster = self.cluster.clone();
        let offsets = self.change(|state| state.with_epochs(&state.positions()));
        self.cluster.spawn(async move {
            if let Err(error) = cluster.commit_offsets(&membership, &offsets).await {
                tracing::warn!(%error, "an automatic commit failed");
            }
            drop(turn);
        });
    }
}

/// Keeps the max poll interval from running while a poll waits.
struct Polling<'a>(&'a Shared);

impl<'a> Polling<'a> {
    fn begin(shared: &'a Shared) -> Self {
        lock(&shared.state).idle_since = None;
        Self(shared)
    }
}

impl Drop for Polling<'_> {
    fn drop(&mut self) {
        lock(&self.0.state).idle_since = Some(Instant::now());
    }
}
