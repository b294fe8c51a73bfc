//! What follows when replicas stop, lag or return: elections, truncation and the high watermark.

use ktrial_wire::ErrorCode;

use super::replicas::Standing;
use super::{LogEvent, Logs, PartitionChange, find_mut};
use crate::core::brokers::Brokers;
use crate::core::types::{BrokerId, Millis, TopicPartition};

/// A new leader lacked the end of the log, which is therefore gone.
#[derive(Clone, Debug)]
pub(crate) struct Truncation {
    pub(crate) partition: TopicPartition,
    pub(crate) leader: BrokerId,
    /// The first offset that is lost, and that the next batch will get.
    pub(crate) offset: i64,
    pub(crate) old_end_offset: i64,
    pub(crate) old_high_watermark: i64,
}

impl Truncation {
    /// Whether the record at `offset` had been committed. Only an unclean election loses such a one.
    pub(crate) fn lost_committed(&self, offset: i64) -> bool {
        (self.offset..self.old_high_watermark).contains(&offset)
    }

    pub(crate) fn is_unclean(&self) -> bool {
        self.lost_committed(self.offset)
    }
}

impl Logs {
    /// Whether any partition has records above its high watermark. Without a fault, none has.
    pub(crate) fn has_unreplicated(&self) -> bool {
        !self.unreplicated.is_empty()
    }

    pub(crate) fn unreplicated(&self) -> impl Iterator<Item = &TopicPartition> {
        self.unreplicated.iter()
    }

    /// Whether a partition may take a write that needs all its in-sync replicas.
    pub(crate) fn check_in_sync(&self, id: &TopicPartition) -> Result<(), ErrorCode> {
        let topic = self.topic(&id.topic)?;
        let replicas = topic.partition(id.index)?.leadership.replicas();
        let has_enough = replicas.has_enough_in_sync(topic.settings.min_in_sync_replicas);
        if has_enough { Ok(()) } else { Err(ErrorCode::NotEnoughReplicas) }
    }

    /// Follows a broker's stop or start, of which `brokers` knows already.
    pub(crate) fn follow_broker(&mut self, broker: BrokerId, brokers: &Brokers, now: Millis) {
        let mut affected = Vec::new();
        for log in self.partitions_mut().filter(|log| log.leadership.replicas().contains(&broker)) {
            if !brokers.is_running(broker) {
                let extent = log.extent();
                log.leadership.replicas_mut().stop(broker, extent);
            }
            affected.push(log.id.clone());
        }
        for id in affected {
            self.reconcile(&id, brokers, now);
        }
    }

    /// Follows a change of a topic's settings, which may allow an election or need more replicas.
    pub(crate) fn follow_settings(&mut self, name: &str, brokers: &Brokers, now: Millis) {
        let logs = self.topic(name).into_iter().flat_map(|topic| &topic.partitions);
        let affected = logs.filter(|log| !log.leadership.replicas().all_keep_up());
        for id in affected.map(|log| log.id.clone()).collect::<Vec<_>>() {
            self.reconcile(&id, brokers, now);
        }
    }

    /// Stops a follower from copying a partition, or lets it catch up.
    pub(crate) fn set_held(
        &mut self,
        id: &TopicPartition,
        follower: BrokerId,
        is_held: bool,
        brokers: &Brokers,
        now: Millis,
    ) {
        let Ok((log, _)) = self.partition_mut(id) else { return };
        debug_assert_ne!(log.leadership.leader(), Some(follower), "a leader cannot lag");
        let extent = log.extent();
        match is_held {
            true => log.leadership.replicas_mut().hold(follower, extent),
            false => log.leadership.replicas_mut().release(follower),
        }
        self.reconcile(id, brokers, now);
    }

    /// Makes a running replica the leader, in a new epoch. Whatever it lacks is lost.
    pub(crate) fn elect(
        &mut self,
        id: &TopicPartition,
        leader: BrokerId,
        brokers: &Brokers,
        now: Millis,
    ) {
        self.change_leader(id, Some(leader), now);
        self.reconcile(id, brokers, now);
    }

    /// Gives any running broker the whole log, and then makes it the leader. One that was no
    /// replica takes the old leader's place as one.
    pub(crate) fn hand_over(
        &mut self,
        id: &TopicPartition,
        leader: BrokerId,
        brokers: &Brokers,
        now: Millis,
    ) {
        let Ok((log, _)) = self.partition_mut(id) else { return };
        let old = log.leadership.leader();
        let replicas = log.leadership.replicas_mut();
        match replicas.contains(&leader) {
            true => replicas.catch_up(leader),
            false => replicas.replace(old, leader),
        }
        self.elect(id, leader, brokers, now);
    }

    /// Moves a partition to other replicas, as soon as the new ones are in sync.
    pub(crate) fn reassign(
        &mut self,
        id: &TopicPartition,
        target: Vec<BrokerId>,
        brokers: &Brokers,
        now: Millis,
    ) {
        let Ok((log, _)) = self.partition_mut(id) else { return };
        log.leadership.replicas_mut().begin_reassignment(target);
        self.reconcile(id, brokers, now);
    }

    /// Goes back to the replicas that a partition had before its reassignment.
    pub(crate) fn cancel_reassignment(
        &mut self,
        id: &TopicPartition,
        brokers: &Brokers,
        now: Millis,
    ) {
        let Ok(log) = self.partition(id) else { return };
        self.keep_replicas(id, log.leadership.replicas().original(), brokers, now);
        self.reconcile(id, brokers, now);
    }

    /// Takes out of the in-sync sets the followers that have lagged for too long.
    pub(super) fn shrink_in_sync_sets(&mut self, now: Millis) {
        while let Some(id) = self.lag_deadlines.pop_due(now) {
            self.replicate(&id, now);
        }
    }

    /// Brings a partition's in-sync set and high watermark up to date with its replicas.
    pub(super) fn track_lag(&mut self, id: &TopicPartition, now: Millis) {
        let Ok((log, settings)) = find_mut(&mut self.topics, id) else { return };
        let end_offset = log.end_offset();
        let replicas = log.leadership.replicas_mut();
        match replicas.shrink(end_offset, now, self.max_lag_ms) {
            Some(deadline) => self.lag_deadlines.set(id.clone(), deadline),
            None => self.lag_deadlines.cancel(id),
        }
        if replicas.has_enough_in_sync(settings.min_in_sync_replicas) {
            replicas.forget_eligible();
        }
        log.advance_high_watermark(settings);
        match log.high_watermark() < end_offset {
            true => _ = self.unreplicated.insert(id.clone()),
            false => _ = self.unreplicated.remove(id),
        }
    }

    /// Does what the controller and the followers would do, until they have no more to do.
    pub(super) fn reconcile(&mut self, id: &TopicPartition, brokers: &Brokers, now: Millis) {
        self.replace_missing_leader(id, brokers, now);
        let Ok((log, _)) = self.partition_mut(id) else { return };
        if log.leadership.leader().is_some() {
            log.leadership.replicas_mut().catch_up_all_that_can(brokers);
        }
        if let Some(target) = log.leadership.replicas().ready_target() {
            self.keep_replicas(id, target, brokers, now);
        }
        self.replicate(id, now);
    }

    fn replicate(&mut self, id: &TopicPartition, now: Millis) {
        self.track_lag(id, now);
        if let Ok((log, settings)) = find_mut(&mut self.topics, id) {
            self.changes.push_for(log, PartitionChange::replication);
            // Cleaning stops at the high watermark, and may now go further.
            self.scans.topic_changed(settings, now);
            self.events.push_back(LogEvent::ReplicasChanged(id.clone()));
        }
    }

    /// Says whether the leader changed.
    fn replace_missing_leader(
        &mut self,
        id: &TopicPartition,
        brokers: &Brokers,
        now: Millis,
    ) -> bool {
        let Ok((log, settings)) = self.partition_mut(id) else { return false };
        let (leader, replicas) = (log.leadership.leader(), log.leadership.replicas());
        if leader.is_some_and(|leader| brokers.is_running(leader) && replicas.contains(&leader)) {
            return false;
        }
        let worst =
            if settings.unclean_election { Standing::OutOfSync } else { Standing::Eligible };
        let successor = replicas.best_candidate(brokers, worst);
        if successor != leader {
            self.change_leader(id, successor, now);
        }
        successor != leader
    }

    /// As in Kafka, dropping a replica starts a new leader epoch even if the leader stays.
    fn keep_replicas(
        &mut self,
        id: &TopicPartition,
        kept: Vec<BrokerId>,
        brokers: &Brokers,
        now: Millis,
    ) {
        let Ok((log, _)) = self.partition_mut(id) else { return };
        let (leader, drops_some) =
            (log.leadership.leader(), kept.len() < log.leadership.replicas().len());
        log.leadership.replicas_mut().keep_only(kept);
        if !self.replace_missing_leader(id, brokers, now) && drops_some {
            self.change_leader(id, leader, now);
        }
    }

    fn change_leader(&mut self, id: &TopicPartition, leader: Option<BrokerId>, now: Millis) {
        if let Some(leader) = leader {
            self.adopt_log_of(id, leader);
        }
        let Ok((log, _)) = find_mut(&mut self.topics, id) else { return };
        let end_offset = log.end_offset();
        log.leadership.elect(leader, end_offset, now);
        self.changes.push_for(log, PartitionChange::replication);
        log.producers.change_leader();
        self.events.push_back(LogEvent::LeaderChanged(id.clone()));
    }

    /// Makes the log what its next leader has of it.
    fn adopt_log_of(&mut self, id: &TopicPartition, leader: BrokerId) {
        let Ok((log, _)) = find_mut(&mut self.topics, id) else { return };
        // What retention has removed since the replica stopped cannot be brought back.
        let offset = log.extent_on(leader).end_offset.max(log.start_offset());
        let truncation = Truncation {
            partition: id.clone(),
            leader,
            offset,
            old_end_offset: log.end_offset(),
            old_high_watermark: log.high_watermark(),
        };
        let replicas = log.leadership.replicas_mut();
        if replicas.standing_of(leader) == Standing::OutOfSync {
            replicas.forget_eligible();
        } else {
            debug_assert!(!truncation.is_unclean(), "a clean election lost committed records");
        }
        replicas.catch_up(leader);
        if offset < truncation.old_end_offset {
            let before = log.footprint();
            log.truncate(offset);
            self.changes.push_for(log, |_| PartitionChange::Truncated { end_offset: offset });
            self.stored_bytes -= before.bytes - log.footprint().bytes;
            self.events.push_back(LogEvent::Truncated(truncation));
        }
    }
}
