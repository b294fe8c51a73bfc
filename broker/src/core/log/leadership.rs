//! Who leads a partition, and who led it before.

use std::cmp::Ordering;

use ktrial_wire::ErrorCode;

use super::replicas::Replicas;
use super::stored_as_fields;
use crate::core::brokers::Brokers;
use crate::core::types::{BrokerId, Millis};

/// What a client sends when it does not know the leader's epoch.
pub(crate) const NO_EPOCH: i32 = -1;

#[derive(Clone, Debug)]
pub(crate) struct Leadership {
    replicas: Replicas,
    leader: Option<BrokerId>,
    /// The leader or, while there is none, the last one.
    last_leader: Option<BrokerId>,
    /// When the leader took over from another broker, unless the log was empty then.
    moved_at: Option<Millis>,
    epoch: i32,
    /// Each epoch that has records, and the current one, with the offset at which it began.
    epoch_starts: Vec<(i32, i64)>,
}

stored_as_fields!(Leadership { replicas, leader, last_leader, moved_at, epoch, epoch_starts });

impl Leadership {
    pub(super) fn new(replicas: Vec<BrokerId>, brokers: &Brokers) -> Self {
        let leader = replicas.iter().copied().find(|&id| brokers.is_running(id));
        Self {
            replicas: Replicas::new(replicas, brokers),
            leader,
            last_leader: leader,
            moved_at: None,
            epoch: 0,
            epoch_starts: vec![(0, 0)],
        }
    }

    pub(crate) fn replicas(&self) -> &Replicas {
        &self.replicas
    }

    pub(super) fn replicas_mut(&mut self) -> &mut Replicas {
        &mut self.replicas
    }

    pub(crate) fn leader(&self) -> Option<BrokerId> {
        self.leader
    }

    pub(crate) fn epoch(&self) -> i32 {
        self.epoch
    }

    pub(crate) fn moved_at(&self) -> Option<Millis> {
        self.moved_at
    }

    /// The offset at which the current epoch began.
    pub(crate) fn epoch_start(&self) -> i64 {
        self.epoch_starts.last().map_or(0, |(_, start)| *start)
    }

    /// Whether `broker` leads, for a client that takes `client_epoch` for the current epoch.
    pub(crate) fn check(&self, broker: BrokerId, client_epoch: i32) -> Result<(), ErrorCode> {
        self.check_replica(broker, client_epoch)?;
        if self.leader == Some(broker) { Ok(()) } else { Err(ErrorCode::NotLeaderOrFollower) }
    }

    /// Like [`check`](Self::check), for what a follower may serve too.
    pub(crate) fn check_replica(
        &self,
        broker: BrokerId,
        client_epoch: i32,
    ) -> Result<(), ErrorCode> {
        match client_epoch.cmp(&self.epoch) {
            _ if !self.replicas.contains(&broker) => Err(ErrorCode::NotLeaderOrFollower),
            Ordering::Less if client_epoch != NO_EPOCH => Err(ErrorCode::FencedLeaderEpoch),
            Ordering::Greater => Err(ErrorCode::UnknownLeaderEpoch),
            _ => Ok(()),
        }
    }

    /// Starts a new epoch, even if the leader stays the same.
    pub(super) fn elect(&mut self, leader: Option<BrokerId>, end_offset: i64, now: Millis) {
        debug_assert!(leader.is_none_or(|leader| self.replicas.contains(&leader)));
        if leader.is_some() && leader != self.last_leader {
            (self.last_leader, self.moved_at) = (leader, (end_offset > 0).then_some(now));
        }
        self.leader = leader;
        self.enter_epoch(self.epoch.saturating_add(1), end_offset);
    }

    /// Does nothing unless `epoch` is a later one.
    pub(super) fn enter_epoch(&mut self, epoch: i32, start_offset: i64) {
        if epoch > self.epoch {
            debug_assert!(self.epoch_starts.last().is_none_or(|(_, start)| *start <= start_offset));
            self.epoch = epoch;
            self.epoch_starts.pop_if(|(_, start)| *start == start_offset);
            self.epoch_starts.push((epoch, start_offset));
        }
    }

    /// What the journal stores of a change. The list of epochs is left out, since it only grows.
    pub(super) fn without_epoch_starts(&self) -> Self {
        Self { replicas: self.replicas.clone(), epoch_starts: Vec::new(), ..*self }
    }

    /// Takes on what [`without_epoch_starts`](Self::without_epoch_starts) gave at `end_offset`.
    pub(super) fn continue_as(&mut self, next: Self, end_offset: i64) {
        self.enter_epoch(next.epoch, end_offset);
        *self = Self { epoch_starts: std::mem::take(&mut self.epoch_starts), ..next };
    }

    /// Whether this, which has been read back, can be true of a log that ends at `end_offset`.
    pub(super) fn could_lead_to(&self, end_offset: i64) -> bool {
        let starts = self.epoch_starts.iter().map(|(_, start)| *start);
        starts.chain([end_offset]).is_sorted()
            && !self.replicas.is_empty()
            && self.leader.is_none_or(|leader| self.replicas.contains(&leader))
    }

    /// Forgets the epochs that began beyond `offset`.
    pub(super) fn truncate(&mut self, offset: i64) {
        self.epoch_starts.retain(|(_, start)| *start <= offset);
    }

    /// Forgets the epochs that ended at or before `offset`.
    pub(super) fn start_at(&mut self, offset: i64) {
        let begun = self.epoch_starts.partition_point(|(_, start)| *start <= offset);
        self.epoch_starts.drain(..begun.saturating_sub(1));
        for (_, start) in &mut self.epoch_starts {
            *start = offset.max(*start);
        }
    }

    /// The epoch in which `offset` was written.
    pub(crate) fn epoch_at(&self, offset: i64) -> i32 {
        let begun = self.epoch_starts.iter().rfind(|(_, start)| *start <= offset);
        begun.map_or(NO_EPOCH, |(epoch, _)| *epoch)
    }

    /// The greatest epoch up to `epoch`, and the offset at which it ended.
    pub(super) fn end_of(&self, epoch: i32, end_offset: i64) -> Option<(i32, i64)> {
        if epoch == self.epoch {
            return Some((epoch, end_offset));
        }
        let (_, next_start) = self.epoch_starts.iter().find(|(later, _)| *later > epoch)?;
        let floor = self.epoch_starts.iter().rfind(|(earlier, _)| *earlier <= epoch);
        (epoch != NO_EPOCH).then(|| (floor.map_or(epoch, |(floor, _)| *floor), *next_start))
    }
}
