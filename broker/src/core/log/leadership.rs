//! Who leads a partition, and who led it before. Replicas are modelled: all of them hold the log.

use std::cmp::Ordering;

use ktrial_wire::ErrorCode;

use crate::core::brokers::Brokers;
use crate::core::types::BrokerId;

/// What a client sends when it does not know the leader's epoch.
pub(crate) const NO_EPOCH: i32 = -1;

#[derive(Debug)]
pub(crate) struct Leadership {
    replicas: Vec<BrokerId>,
    leader: Option<BrokerId>,
    epoch: i32,
    /// Each epoch that has records, and the current one, with the offset at which it began.
    epoch_starts: Vec<(i32, i64)>,
}

impl Leadership {
    pub(super) fn new(replicas: Vec<BrokerId>, brokers: &Brokers) -> Self {
        let leader = replicas.iter().copied().find(|&id| brokers.is_running(id));
        Self { replicas, leader, epoch: 0, epoch_starts: vec![(0, 0)] }
    }

    pub(crate) fn replicas(&self) -> &[BrokerId] {
        &self.replicas
    }

    /// The replicas on running brokers.
    pub(crate) fn in_sync(&self, brokers: &Brokers) -> impl Iterator<Item = BrokerId> {
        self.replicas.iter().copied().filter(|&id| brokers.is_running(id))
    }

    pub(crate) fn leader(&self) -> Option<BrokerId> {
        self.leader
    }

    pub(crate) fn epoch(&self) -> i32 {
        self.epoch
    }

    /// Whether `broker` may serve a client that takes `client_epoch` for the current epoch.
    pub(crate) fn check(&self, broker: BrokerId, client_epoch: i32) -> Result<(), ErrorCode> {
        let is_replica = self.replicas.contains(&broker);
        match client_epoch.cmp(&self.epoch) {
            Ordering::Less if is_replica && client_epoch != NO_EPOCH => {
                Err(ErrorCode::FencedLeaderEpoch)
            }
            Ordering::Greater if is_replica => Err(ErrorCode::UnknownLeaderEpoch),
            _ if self.leader == Some(broker) => Ok(()),
            _ => Err(ErrorCode::NotLeaderOrFollower),
        }
    }

    /// Starts a new epoch. A leader that was not a replica takes the old leader's place as one.
    pub(super) fn elect(&mut self, leader: Option<BrokerId>, end_offset: i64) {
        if let Some(leader) = leader.filter(|leader| !self.replicas.contains(leader)) {
            let old = self.replicas.iter().position(|&id| Some(id) == self.leader).unwrap_or(0);
            self.replicas[old] = leader;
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
