//! Who may commit, fetch and delete offsets, and when they expire.

use std::borrow::Borrow;

use ktrial_wire::ErrorCode;
use ktrial_wire::sorted::SortedSet;

use crate::core::group::member::Claim;
use crate::core::group::offsets::{Offset, Offsets};
use crate::core::group::record::GroupRecord;
use crate::core::group::turn::{Membership, Turn};
use crate::core::settings::Release;
use crate::core::timers::earliest;
use crate::core::types::{Millis, Producer, TopicPartition};

/// The first version of OffsetCommit that knows of the consumer group protocol.
const FIRST_VERSION_WITH_EPOCHS: i16 = 9;

impl Turn<'_> {
    /// Serves OffsetCommit.
    pub(crate) fn commit(
        &mut self,
        claim: Claim<'_>,
        version: i16,
        offsets: Vec<(TopicPartition, Offset)>,
    ) -> Result<(), ErrorCode> {
        let knows_epochs = version >= FIRST_VERSION_WITH_EPOCHS;
        let names_absence = knows_epochs && self.effects.env.settings.release > Release::V3_9;
        let missing =
            if names_absence { ErrorCode::GroupIdNotFound } else { ErrorCode::IllegalGeneration };
        self.create_for_commit(claim, missing)?;
        match self.membership() {
            Membership::Consumer(group) => group.admit_commit(claim, knows_epochs)?,
            Membership::Classic(_) => {
                self.unlogged.classic.admit_commit(&mut self.effects, claim)?
            }
        }
        self.effects.record_all(records(offsets));
        Ok(())
    }

    /// Serves TxnOffsetCommit, once the group's partition of the log is in the transaction.
    pub(crate) fn commit_in(
        &mut self,
        producer: Producer,
        claim: Claim<'_>,
        offsets: Vec<(TopicPartition, Offset)>,
    ) -> Result<(), ErrorCode> {
        self.create_for_commit(claim, ErrorCode::IllegalGeneration)?;
        match self.membership() {
            Membership::Consumer(group) => group.admit_transactional_commit(claim)?,
            Membership::Classic(group) => group.admit_transactional_commit(claim)?,
        }
        self.effects.record_in(producer, records(offsets))
    }

    /// A client that assigns itself partitions commits without a generation, and so makes a group.
    fn create_for_commit(&mut self, claim: Claim<'_>, missing: ErrorCode) -> Result<(), ErrorCode> {
        if !self.unlogged.exists && claim.generation >= 0 {
            return Err(missing);
        }
        self.create_if_missing();
        Ok(())
    }

    pub(crate) fn create_if_missing(&mut self) {
        if !self.unlogged.exists {
            self.create();
        }
    }

    /// Serves OffsetDelete, with an outcome for each partition.
    pub(crate) fn delete_offsets(
        &mut self,
        partitions: &[TopicPartition],
    ) -> Result<Vec<Result<(), ErrorCode>>, ErrorCode> {
        if !self.unlogged.exists {
            return Err(ErrorCode::GroupIdNotFound);
        }
        let membership = self.membership();
        if !membership.is_empty() && !membership.has_consumers() {
            return Err(ErrorCode::NonEmptyGroup);
        }
        let (subscribed, offsets) = (membership.subscription_test(), self.offsets());
        let refusal = Err(ErrorCode::GroupSubscribedToTopic);
        let outcomes =
            partitions.iter().map(|id| if subscribed(&id.topic) { refusal } else { Ok(()) });
        let outcomes = outcomes.collect();
        let stored = |id: &&TopicPartition| offsets.get(id).is_some() || offsets.is_pending(id);
        let deletions =
            tombstones(partitions.iter().filter(|id| !subscribed(&id.topic)).filter(stored));
        let may_delete = partitions.iter().any(|id| !subscribed(&id.topic));
        drop(subscribed);
        match self.effects.env.settings.release {
            // It also drops a group that is left with nothing.
            Release::V3_9 if may_delete => self.expire(deletions),
            _ => self.effects.record_all(deletions),
        }
        Ok(outcomes)
    }

    /// Serves DeleteGroups.
    pub(crate) fn delete(&mut self) -> Result<(), ErrorCode> {
        if !self.unlogged.exists {
            return Err(ErrorCode::GroupIdNotFound);
        }
        if !self.membership().is_empty() {
            return Err(ErrorCode::NonEmptyGroup);
        }
        self.effects.record_all(tombstones(self.offsets().partitions().collect::<SortedSet<_>>()));
        self.erase_membership();
        Ok(())
    }

    pub(in crate::core::group) fn forget_topic(&mut self, topic: &str) {
        self.effects.record_all(tombstones(self.offsets().of_topic(topic)));
    }

    pub(in crate::core::group) fn expire_all(&mut self) {
        self.expire(tombstones(self.settled_offsets().map(|(partition, _)| partition)));
    }

    /// Offsets expire by a periodic sweep, as in Kafka: on time, an empty group would vanish at
    /// once. The sweeps pause while the group is idle and nothing is about to expire.
    pub(super) fn sweep_if_due(&mut self) {
        let now = self.effects.env.now;
        let soonest = now.saturating_add(self.effects.env.settings.offsets_check_interval_ms);
        if self.unlogged.next_sweep.is_none_or(|sweep| sweep > now) {
            self.unlogged.next_sweep = earliest([self.unlogged.next_sweep, Some(soonest)]);
            return;
        }
        let (expired, lasting): (Vec<_>, _) =
            self.expiries().into_iter().partition(|(at, _)| *at <= now);
        self.unlogged.next_sweep = lasting.iter().map(|(at, _)| soonest.max(*at)).min();
        self.expire(tombstones(expired.into_iter().map(|(_, partition)| partition)));
    }

    /// When each offset will expire if the group stays as it is.
    fn expiries(&self) -> Vec<(Millis, TopicPartition)> {
        let membership = self.membership();
        let emptied_at = match membership {
            Membership::Classic(group) if !group.lets_offsets_expire() => return Vec::new(),
            Membership::Classic(group) => group.emptied_at(),
            Membership::Consumer(_) => None,
        };
        let retention = self.effects.env.settings.offsets_retention_minutes * 60_000;
        let expiry = |offset: &Offset| {
            let since = emptied_at.unwrap_or(offset.committed_at);
            offset.expires_at.unwrap_or(since.saturating_add(retention))
        };
        let subscribed = membership.subscription_test();
        let unread = self.settled_offsets().filter(|(partition, _)| !subscribed(&partition.topic));
        unread.map(|(partition, offset)| (expiry(offset), partition.clone())).collect()
    }

    fn expire(&mut self, tombstones: Vec<GroupRecord>) {
        self.effects.record_all(tombstones);
        if self.offsets().is_empty() && self.membership().is_empty() {
            self.erase_membership();
        }
    }

    /// The committed offsets that no open transaction may replace.
    fn settled_offsets(&self) -> impl Iterator<Item = (&TopicPartition, &Offset)> {
        self.offsets().committed().filter(|(partition, _)| !self.offsets().is_pending(partition))
    }

    fn offsets(&self) -> &Offsets {
        &self.effects.logged().offsets
    }
}

fn records(offsets: Vec<(TopicPartition, Offset)>) -> Vec<GroupRecord> {
    offsets
        .into_iter()
        .map(|(partition, offset)| GroupRecord::Offset(partition, Some(offset)))
        .collect()
}

fn tombstones<P: Borrow<TopicPartition>>(
    partitions: impl IntoIterator<Item = P>,
) -> Vec<GroupRecord> {
    partitions
        .into_iter()
        .map(|partition| GroupRecord::Offset(partition.borrow().clone(), None))
        .collect()
}
