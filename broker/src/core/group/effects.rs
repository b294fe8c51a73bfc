//! What a turn on a group can do to the world: write records, set timers and answer requests.

use std::collections::VecDeque;

use bytes::BytesMut;
use ktrial_wire::{BatchBuilder, ErrorCode, Marker};

use super::logged::Logged;
use super::member::Reply;
use super::offsets::Origin;
use super::record::{self, GroupRecord};
use crate::core::env::Env;
use crate::core::log::InternalTopic;
use crate::core::timers::Timers;
use crate::core::types::{Producer, TopicPartition};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    /// A member has gone quiet.
    Session(String),
    /// A classic group stops waiting for its members to join.
    JoinPhase,
    /// A classic group stops waiting for its members to sync.
    SyncPhase,
    /// A member of a consumer group has not done its part in a rebalance.
    Overdue(String, RebalanceStep),
}

/// What a rebalance may wait for a member of a consumer group to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RebalanceStep {
    Revoke,
    Join,
    Sync,
}

#[derive(Debug)]
pub(super) struct Effects<'a> {
    pub(super) env: &'a mut Env,
    pub(super) id: &'a str,
    pub(super) timers: &'a mut Timers<Timer>,
    pub(super) replies: &'a mut VecDeque<Reply>,
    /// The group's partition of `__consumer_offsets`.
    log: &'a TopicPartition,
    logged: &'a mut Logged,
    batch: Vec<(BytesMut, Option<BytesMut>)>,
}

impl<'a> Effects<'a> {
    pub(super) fn new(
        env: &'a mut Env,
        id: &'a str,
        log: &'a TopicPartition,
        logged: &'a mut Logged,
        timers: &'a mut Timers<Timer>,
        replies: &'a mut VecDeque<Reply>,
    ) -> Self {
        Self { env, id, timers, replies, log, logged, batch: Vec::new() }
    }

    pub(super) fn logged(&self) -> &Logged {
        self.logged
    }

    /// Applies a record now, and logs it when the turn ends. There is no taking it back.
    pub(super) fn record(&mut self, record: GroupRecord) {
        let end_offset = self.env.logs.partition(self.log).map_or(0, |log| log.end_offset());
        let origin = Origin { position: end_offset + self.batch.len() as i64, producer_id: None };
        self.batch.push(record::encode(self.id, &record));
        self.logged.apply(record, origin);
    }

    /// Fails for a record that exceeds `message.max.bytes`, or that too few replicas would get.
    pub(super) fn check_storable(&self, record: &GroupRecord) -> Result<(), ErrorCode> {
        let (key, value) = record::encode(self.id, record);
        let size = BatchBuilder::new().push(0, Some(&key), value.as_deref(), &[]).size();
        if size > self.env.logs.topic(&self.log.topic)?.settings.max_message_bytes {
            return Err(ErrorCode::UnknownServerError);
        }
        self.env.writable_state_partition(InternalTopic::Offsets, self.id).map(drop)
    }

    pub(super) fn record_all(&mut self, records: Vec<GroupRecord>) {
        for record in records {
            self.record(record);
        }
    }

    /// Logs records in a transaction, and applies them unless the log refuses the producer.
    pub(super) fn record_in(
        &mut self,
        producer: Producer,
        records: Vec<GroupRecord>,
    ) -> Result<(), ErrorCode> {
        if !records.is_empty() {
            let encoded = records.iter().map(|record| record::encode(self.id, record));
            let first = self.env.append_records(self.log, encoded, Some(producer))?;
            let producer_id = Some(producer.id).filter(|id| *id >= 0);
            for (position, record) in (first..).zip(records) {
                self.logged.apply(record, Origin { position, producer_id });
            }
        }
        Ok(())
    }

    /// Commits or drops a transaction's offsets. Its marker is in the log already.
    pub(super) fn end_transaction(&mut self, marker: &Marker) {
        self.logged.offsets.end_transaction(marker.producer_id, marker.outcome);
    }

    /// Logs what the turn has recorded, as one batch.
    pub(super) fn flush(self) -> Result<(), ErrorCode> {
        if !self.batch.is_empty() {
            self.env.append_records(self.log, self.batch, None)?;
        }
        Ok(())
    }

    pub(super) fn set_timer(&mut self, timer: Timer, delay_ms: i32) {
        self.timers.set(timer, self.env.now.saturating_add(delay_ms.max(0).into()));
    }

    pub(super) fn consumer_session_timeout_ms(&self) -> i32 {
        self.env.settings.consumer_timing(self.id).session_timeout_ms
    }

    pub(super) fn extend_session(&mut self, member_id: &str, timeout_ms: i32) {
        self.set_timer(Timer::Session(member_id.to_owned()), timeout_ms);
    }

    pub(super) fn cancel_timers_of(&mut self, member_id: &str) {
        self.timers.cancel(&Timer::Session(member_id.to_owned()));
        for step in [RebalanceStep::Revoke, RebalanceStep::Join, RebalanceStep::Sync] {
            self.timers.cancel(&Timer::Overdue(member_id.to_owned(), step));
        }
    }
}
