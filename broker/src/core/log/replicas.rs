//! The brokers that hold a partition, and how far each has got.
//!
//! There is one copy of the log. A replica has all of it, and is in sync, unless it is listed as
//! lagging. So a partition that no fault has touched costs nothing to replicate.

use std::ops::Deref;

use ktrial_wire::{FieldReader, FieldWriter};

use super::{Field, stored_as_fields};
use crate::core::brokers::Brokers;
use crate::core::timers::earliest;
use crate::core::types::{BrokerId, Isolation, Millis};

/// Dereferences to the brokers, of which the first is the preferred leader.
#[derive(Clone, Debug)]
pub(crate) struct Replicas {
    assigned: Vec<BrokerId>,
    lagging: Vec<Lagging>,
    reassignment: Option<Box<Reassignment>>,
}

/// How much of the log one replica has, and how much of that it may serve.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Extent {
    pub(crate) end_offset: i64,
    pub(crate) high_watermark: i64,
    pub(crate) stable_offset: i64,
}

/// What the controller knows of a replica. It prefers leaders in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Standing {
    InSync,
    /// It left when too few were in sync for the high watermark to move, so it still has every
    /// committed record (KIP-966).
    Eligible,
    OutOfSync,
}

/// A replica that does not copy the log: it is stopped, is held back, or has no leader to follow.
#[derive(Clone, Debug)]
struct Lagging {
    broker: BrokerId,
    standing: Standing,
    extent: Extent,
    is_held: bool,
    /// When the first batch that it lacks was written, if it was in sync then.
    behind_since: Option<Millis>,
}

/// A change of replicas that waits for the new ones to be in sync.
#[derive(Clone, Debug)]
pub(crate) struct Reassignment {
    pub(crate) adding: Vec<BrokerId>,
    pub(crate) removing: Vec<BrokerId>,
}

stored_as_fields!(Replicas { assigned, lagging, reassignment });
stored_as_fields!(Extent { end_offset, high_watermark, stable_offset });
stored_as_fields!(Lagging { broker, standing, extent, is_held, behind_since });
stored_as_fields!(Reassignment { adding, removing });

impl Field for Standing {
    fn write(&self, out: &mut FieldWriter<'_>) {
        out.i8(*self as i8);
    }

    fn read(input: &mut FieldReader) -> Option<Self> {
        let code = input.i8().ok()?;
        [Self::InSync, Self::Eligible, Self::OutOfSync].into_iter().find(|it| *it as i8 == code)
    }
}

impl Extent {
    pub(crate) fn visible_end(self, isolation: Isolation) -> i64 {
        match isolation {
            Isolation::Uncommitted => self.high_watermark,
            Isolation::Committed => self.stable_offset,
        }
    }

    fn min(self, other: Self) -> Self {
        Self {
            end_offset: self.end_offset.min(other.end_offset),
            high_watermark: self.high_watermark.min(other.high_watermark),
            stable_offset: self.stable_offset.min(other.stable_offset),
        }
    }
}

impl Lagging {
    fn new(broker: BrokerId, standing: Standing, extent: Extent) -> Self {
        Self { broker, standing, extent, is_held: false, behind_since: None }
    }

    fn empty(broker: BrokerId) -> Self {
        Self::new(broker, Standing::OutOfSync, Extent::default())
    }
}

impl Deref for Replicas {
    type Target = [BrokerId];

    fn deref(&self) -> &[BrokerId] {
        &self.assigned
    }
}

impl Replicas {
    pub(super) fn new(assigned: Vec<BrokerId>, brokers: &Brokers) -> Self {
        let stopped = assigned.iter().copied().filter(|&id| !brokers.is_running(id));
        Self { lagging: stopped.map(Lagging::empty).collect(), assigned, reassignment: None }
    }

    pub(crate) fn standing_of(&self, broker: BrokerId) -> Standing {
        self.lagging(broker).map_or(Standing::InSync, |replica| replica.standing)
    }

    pub(crate) fn with_standing(&self, standing: Standing) -> impl Iterator<Item = BrokerId> {
        self.iter().copied().filter(move |&id| self.standing_of(id) == standing)
    }

    pub(crate) fn in_sync(&self) -> impl Iterator<Item = BrokerId> {
        self.with_standing(Standing::InSync)
    }

    /// Whether `min.insync.replicas` is met. Kafka never asks for more replicas than there are.
    pub(crate) fn has_enough_in_sync(&self, minimum: usize) -> bool {
        self.lagging.is_empty() || self.in_sync().count() >= minimum.min(self.len())
    }

    pub(crate) fn is_held(&self, broker: BrokerId) -> bool {
        self.lagging(broker).is_some_and(|replica| replica.is_held)
    }

    pub(crate) fn reassignment(&self) -> Option<&Reassignment> {
        self.reassignment.as_deref()
    }

    /// The running replica that the controller would elect, if it stands no worse than `worst`.
    pub(crate) fn best_candidate(&self, brokers: &Brokers, worst: Standing) -> Option<BrokerId> {
        let running = self.iter().copied().filter(|&id| brokers.is_running(id));
        running.min_by_key(|&id| self.standing_of(id)).filter(|&id| self.standing_of(id) <= worst)
    }

    pub(super) fn all_keep_up(&self) -> bool {
        self.lagging.is_empty()
    }

    /// `None` if the replica has the whole log.
    pub(super) fn extent_of(&self, broker: BrokerId) -> Option<Extent> {
        self.lagging(broker).map(|replica| replica.extent)
    }

    /// The offset that every replica in sync has reached, if there are enough of them to count.
    pub(super) fn replicated_to(&self, end_offset: i64, minimum: usize) -> Option<i64> {
        let in_sync = self.lagging.iter().filter(|replica| replica.standing == Standing::InSync);
        let reached = in_sync.map(|replica| replica.extent.end_offset);
        self.has_enough_in_sync(minimum).then(|| reached.fold(end_offset, i64::min))
    }

    /// Keeps a follower at `extent`, or wherever it had stopped before.
    pub(super) fn hold(&mut self, broker: BrokerId, extent: Extent) {
        self.stop_copying(broker, extent).is_held = true;
    }

    pub(super) fn release(&mut self, broker: BrokerId) {
        for replica in self.lagging.iter_mut().filter(|replica| replica.broker == broker) {
            replica.is_held = false;
        }
    }

    /// The controller takes a stopped broker out of the in-sync set at once.
    pub(super) fn stop(&mut self, broker: BrokerId, extent: Extent) {
        let replica = self.stop_copying(broker, extent);
        replica.standing = replica.standing.max(Standing::Eligible);
    }

    /// Gives a replica the whole log, and puts it in sync.
    pub(super) fn catch_up(&mut self, broker: BrokerId) {
        self.lagging.retain(|replica| replica.broker != broker);
    }

    pub(super) fn catch_up_all_that_can(&mut self, brokers: &Brokers) {
        self.lagging.retain(|replica| replica.is_held || !brokers.is_running(replica.broker));
    }

    /// Takes out of the in-sync set the followers that have been behind for `max_lag`, and says
    /// when the next will have been.
    pub(super) fn shrink(
        &mut self,
        end_offset: i64,
        now: Millis,
        max_lag: Millis,
    ) -> Option<Millis> {
        earliest(self.lagging.iter_mut().map(|replica| {
            if replica.standing != Standing::InSync || replica.extent.end_offset == end_offset {
                replica.behind_since = None;
                return None;
            }
            let deadline = replica.behind_since.get_or_insert(now).saturating_add(max_lag);
            if deadline <= now {
                replica.standing = Standing::Eligible;
            }
            (deadline > now).then_some(deadline)
        }))
    }

    /// For when the log may move on without them, or an unclean election has disowned them.
    pub(super) fn forget_eligible(&mut self) {
        for replica in self.lagging.iter_mut().filter(|it| it.standing == Standing::Eligible) {
            replica.standing = Standing::OutOfSync;
        }
    }

    /// Has every replica drop what the truncated log no longer has.
    pub(super) fn truncate(&mut self, extent: Extent) {
        for replica in &mut self.lagging {
            replica.extent = replica.extent.min(extent);
        }
    }

    /// Puts `new`, with the whole log, in the place of `old` or else of the first replica.
    pub(super) fn replace(&mut self, old: Option<BrokerId>, new: BrokerId) {
        let place = self.iter().position(|&id| Some(id) == old).unwrap_or(0);
        let old = std::mem::replace(&mut self.assigned[place], new);
        self.lagging.retain(|replica| replica.broker != old);
        if let Some(Reassignment { adding, removing }) = self.reassignment.as_deref_mut() {
            adding.iter_mut().chain(removing).filter(|id| **id == old).for_each(|id| *id = new);
        }
    }

    /// The replicas from before the reassignment, if one is under way.
    pub(crate) fn original(&self) -> Vec<BrokerId> {
        let is_new = |id: &BrokerId| self.reassignment().is_some_and(|it| it.adding.contains(id));
        self.iter().copied().filter(|id| !is_new(id)).collect()
    }

    /// Adds the replicas of `target` that are new. The others stay until those are in sync.
    pub(super) fn begin_reassignment(&mut self, target: Vec<BrokerId>) {
        let original = self.original();
        let mut removing: Vec<_> = self.iter().copied().filter(|id| !target.contains(id)).collect();
        removing.sort_unstable();
        let new = target.iter().copied().filter(|id| !self.assigned.contains(id));
        self.lagging.extend(new.map(Lagging::empty));
        self.assigned = [target.as_slice(), &removing].concat();
        let mut adding: Vec<_> = self.iter().copied().filter(|id| !original.contains(id)).collect();
        adding.sort_unstable();
        self.reassignment = Some(Box::new(Reassignment { adding, removing }));
    }

    /// The replicas that a reassignment leaves, once it needs to wait no longer.
    pub(super) fn ready_target(&self) -> Option<Vec<BrokerId>> {
        let Reassignment { adding, removing } = self.reassignment()?;
        let target: Vec<_> = self.iter().copied().filter(|id| !removing.contains(id)).collect();
        let is_in_sync = |id: &BrokerId| self.standing_of(*id) == Standing::InSync;
        let mut new = target.iter().filter(|id| adding.contains(id));
        let can_be_led = removing.is_empty() || target.iter().any(is_in_sync);
        (new.all(is_in_sync) && can_be_led).then_some(target)
    }

    /// Ends a reassignment with some of the present replicas.
    pub(super) fn keep_only(&mut self, kept: Vec<BrokerId>) {
        self.lagging.retain(|replica| kept.contains(&replica.broker));
        (self.assigned, self.reassignment) = (kept, None);
    }

    fn lagging(&self, broker: BrokerId) -> Option<&Lagging> {
        self.lagging.iter().find(|replica| replica.broker == broker)
    }

    fn stop_copying(&mut self, broker: BrokerId, extent: Extent) -> &mut Lagging {
        debug_assert!(self.contains(&broker), "broker {broker} is no replica");
        let known = self.lagging.iter().position(|replica| replica.broker == broker);
        let place = known.unwrap_or_else(|| {
            self.lagging.push(Lagging::new(broker, Standing::InSync, extent));
            self.lagging.len() - 1
        });
        &mut self.lagging[place]
    }
}
