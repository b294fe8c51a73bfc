//! The batches of one partition that have been sent and await their outcome.
//!
//! This is where idempotence is kept: a batch that may have been written is only ever sent again
//! with the same producer id, epoch and sequence, and while the broker can still recognise it.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use ktrial_wire::{Batch, BatchBuilder, BatchHeader, ErrorCode as Code, next_sequence};
use tokio::time::Instant;

use super::Identity;
use super::buffer::{Buffer, Completion};
use crate::net::{Address, Backoff};
use crate::{Client, DeliveryError, Error};

/// A broker recognises a repeat of a producer's last five batches.
pub(super) const MAX_IN_FLIGHT: usize = 5;
/// A broker that does not know a producer lets it start at any sequence, so a second batch could
/// overtake a first that failed. Batches overlap only this soon after an acknowledgement.
const SURELY_REMEMBERED: Duration = Duration::from_secs(30);

/// Errors that a broker may give after it has appended the batch.
const INCONCLUSIVE: &[Code] = &[
    Code::UnknownServerError,
    Code::NotLeaderOrFollower,
    Code::RequestTimedOut,
    Code::NetworkException,
    Code::NotEnoughReplicasAfterAppend,
    Code::KafkaStorageError,
    Code::UnknownTopicOrPartition,
];
const SEQUENCE_REFUSED: &[Code] = &[Code::OutOfOrderSequenceNumber, Code::UnknownProducerId];

#[derive(Debug, Default)]
pub(super) struct Window {
    batches: VecDeque<Pending>,
    identity: Option<Identity>,
    next_sequence: i32,
    /// A batch has failed and none after it has succeeded, so its sequence numbers may be missing.
    has_gap: bool,
    /// Where the batches in flight went.
    leader: Option<Address>,
    acknowledged_at: Option<Instant>,
    backoff: Backoff,
    pub(super) retry_at: Option<Instant>,
    pub(super) last_error: Option<Error>,
}

#[derive(Debug)]
struct Pending {
    batch: Batch,
    completion: Completion,
    stage: Stage,
    maybe_written: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    FirstAttempt,
    Retrying,
    Waiting,
    /// The broker will not take its sequence, and it is known not to be in the log.
    NeedsNewSequence,
}

/// What a window can send now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sendable {
    Retry,
    NewBatch,
}

/// A batch that has its outcome.
pub(super) struct Finished {
    pub(super) completion: Completion,
    pub(super) base_offset: Result<i64, DeliveryError>,
}

impl Window {
    pub(super) fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    pub(super) fn oldest(&self) -> Option<Instant> {
        self.batches.front().map(|pending| pending.completion.created)
    }

    pub(super) fn first_size(&self) -> usize {
        self.batches.front().map_or(0, |pending| pending.batch.size())
    }

    fn in_flight(&self) -> bool {
        self.batches
            .iter()
            .any(|pending| matches!(pending.stage, Stage::FirstAttempt | Stage::Retrying))
    }

    /// The producer id and epoch, if they must change before anything more is sent, because the
    /// broker expects a sequence number that will never come.
    pub(super) fn identity_to_replace(&self) -> Option<Identity> {
        let must_renumber = match self.batches.front() {
            Some(first) => first.stage == Stage::NeedsNewSequence,
            None => self.has_gap,
        };
        self.identity.filter(|_| must_renumber)
    }

    pub(super) fn sendable(&self, leader: &Address, now: Instant) -> Option<Sendable> {
        if self.is_empty() {
            return Some(Sendable::NewBatch);
        }
        if !self.in_flight() {
            // One at a time, so that later batches cannot push this one out of the broker's memory.
            return self.retry_at.is_none_or(|at| at <= now).then_some(Sendable::Retry);
        }
        let may_overlap = self.identity.is_some()
            && !self.has_gap
            && self.batches.len() < MAX_IN_FLIGHT
            && self.batches.iter().all(|pending| pending.stage == Stage::FirstAttempt)
            && self.leader.as_ref() == Some(leader)
            && self.acknowledged_at.is_some_and(|at| now < at + SURELY_REMEMBERED);
        may_overlap.then_some(Sendable::NewBatch)
    }

    /// Numbers the next new batch, under the producer's `current` identity if the window is free to change.
    pub(super) fn set_sequence(&mut self, header: &mut BatchHeader, current: Option<Identity>) {
        if self.is_empty() {
            self.adopt(current);
        }
        self.number(header);
    }

    fn adopt(&mut self, identity: Option<Identity>) {
        if self.identity.map(|producer| producer.id) != identity.map(|producer| producer.id) {
            self.acknowledged_at = None;
        }
        if self.identity != identity {
            self.identity = identity;
            self.next_sequence = 0;
        }
        self.has_gap = false;
    }

    fn number(&mut self, header: &mut BatchHeader) {
        if let Some(Identity { id, epoch }) = self.identity {
            header.producer_id = id;
            header.producer_epoch = epoch;
            header.base_sequence = self.next_sequence;
            self.next_sequence = next_sequence(self.next_sequence, header.record_count);
        }
    }

    /// Keeps a batch that has its sequence number, and gives its number and bytes to send to `leader`.
    pub(super) fn push_sent(
        &mut self,
        batch: Batch,
        completion: Completion,
        leader: &Address,
    ) -> (u64, Bytes) {
        debug_assert!(self.batches.len() < MAX_IN_FLIGHT, "the broker could not recognise a retry");
        let sent = (completion.number, batch.to_bytes());
        self.leader = Some(leader.clone());
        self.batches.push_back(Pending {
            batch,
            completion,
            stage: Stage::FirstAttempt,
            maybe_written: false,
        });
        sent
    }

    /// Gives the number and bytes of the first batch, to send again.
    pub(super) fn resend_first(&mut self, current: Option<Identity>) -> Option<(u64, Bytes)> {
        if self.identity_to_replace().is_some() {
            self.adopt(current);
            for mut pending in std::mem::take(&mut self.batches) {
                pending.batch = pending.batch.with_header(|header| self.number(header));
                self.batches.push_back(Pending { stage: Stage::Waiting, ..pending });
            }
        }
        let first = self.batches.front_mut()?;
        first.stage = Stage::Retrying;
        Some((first.completion.number, first.batch.to_bytes()))
    }

    /// Applies the answer about one batch, and gives the batch back if that was its outcome.
    pub(super) fn settle(
        &mut self,
        number: u64,
        answer: Result<i64, Error>,
        may_renumber: bool,
        client: &Client,
    ) -> Option<Finished> {
        let index = self.batches.iter().position(|pending| pending.completion.number == number)?;
        let error = match answer {
            Ok(offset) => {
                self.acknowledged_at = Some(Instant::now());
                self.has_gap = false;
                self.last_error = None;
                self.backoff = Backoff::default();
                let completion = self.batches.remove(index)?.completion;
                return Some(Finished { completion, base_offset: Ok(offset) });
            }
            Err(error) => error,
        };
        let pending = self.batches.get_mut(index)?;
        pending.stage = Stage::Waiting;
        pending.maybe_written |= error.is_any(INCONCLUSIVE)
            || matches!(error, Error::Unanswered { .. } | Error::Protocol(_) | Error::Closed);

        if !error.is_any(SEQUENCE_REFUSED) && !error.is_retriable() {
            return self.fail(index, error);
        }
        // Behind another batch a refused sequence is only to be expected, and with others in
        // flight it is too early to judge: the retry will tell.
        if error.is_any(SEQUENCE_REFUSED) && index == 0 && !self.in_flight() {
            if !may_renumber || self.batches.iter().any(|pending| pending.maybe_written) {
                return self.fail(index, error);
            }
            self.batches[0].stage = Stage::NeedsNewSequence;
        }
        if index == 0 {
            self.retry_at = Some(Instant::now() + self.backoff.next_pause(client));
            self.last_error = Some(error);
        }
        None
    }

    /// Puts its two halves in the place of a batch that is too large. Their records keep their
    /// sequence numbers, so those of the batches behind stay right. `None` if it cannot be split.
    pub(super) fn split(&mut self, number: u64, buffer: &mut Buffer) -> Option<()> {
        let index = self.batches.iter().position(|pending| pending.completion.number == number)?;
        let halves = halves(&self.batches[index].batch)?;
        let Pending { completion, maybe_written, .. } = self.batches.remove(index)?;
        let completions = buffer.split(completion, halves[0].header().record_count)?;
        for (place, (batch, completion)) in (index..).zip(halves.into_iter().zip(completions)) {
            let half = Pending { batch, completion, stage: Stage::Waiting, maybe_written };
            self.batches.insert(place, half);
        }
        Some(())
    }

    /// Fails the first batch, unless an answer is still to come.
    pub(super) fn give_up(&mut self, error: Error) -> Option<Finished> {
        if self.in_flight() { None } else { self.fail(0, error) }
    }

    fn fail(&mut self, index: usize, error: Error) -> Option<Finished> {
        let Pending { completion, maybe_written, .. } = self.batches.remove(index)?;
        self.has_gap = true;
        let failure =
            if maybe_written { DeliveryError::OutcomeUnknown } else { DeliveryError::NotWritten };
        Some(Finished { completion, base_offset: Err(failure(error)) })
    }
}

/// `None` for a batch of one record.
fn halves(batch: &Batch) -> Option<[Batch; 2]> {
    let whole = batch.header();
    let records = batch.records(usize::MAX).ok().filter(|records| records.len() > 1)?;
    let (first, second) = records.split_at(records.len() / 2);
    let rebuild = |records: &[ktrial_wire::Record], skipped: usize| {
        let mut builder = BatchBuilder::new();
        for record in records {
            let (key, value) = (record.key.as_deref(), record.value.as_deref());
            builder.push(record.timestamp, key, value, &record.headers);
        }
        let half = builder.compress(whole.attributes.compression().ok()?, |header| {
            header.attributes = whole.attributes;
            if whole.producer_id >= 0 {
                header.producer_id = whole.producer_id;
                header.producer_epoch = whole.producer_epoch;
                header.base_sequence = next_sequence(whole.base_sequence, skipped as i32);
            }
        });
        half.ok()
    };
    Some([rebuild(first, 0)?, rebuild(second, first.len())?])
}
