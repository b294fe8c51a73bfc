//! The handle on a transaction that is open.

use super::{Phase, PreparedTransaction, TransactionalProducer};
use crate::{Delivery, Error, GroupMetadata, Offsets, Record, TransactionError};

/// An open transaction. Ending it consumes it, and no other can begin while it exists.
///
/// If it is dropped instead, the producer aborts it at its next `begin` or `close`.
///
/// ```compile_fail
/// # use ktrial_client::{Record, Transaction};
/// # async fn example(mut transaction: Transaction<'_>) {
/// transaction.commit().await;
/// transaction.send(Record::to("orders")).await; // It has been moved.
/// # }
/// ```
#[derive(Debug)]
#[must_use = "a transaction that is not committed is aborted"]
pub struct Transaction<'a>(ProducerRef<'a>);

#[derive(Debug)]
enum ProducerRef<'a> {
    Borrowed(&'a mut TransactionalProducer),
    Owned(Box<TransactionalProducer>),
}

impl<'a> Transaction<'a> {
    pub(super) fn borrowing(producer: &'a mut TransactionalProducer) -> Self {
        Self(ProducerRef::Borrowed(producer))
    }

    pub(super) fn owning(producer: TransactionalProducer) -> Self {
        Self(ProducerRef::Owned(Box::new(producer)))
    }

    fn producer(&mut self) -> &mut TransactionalProducer {
        match &mut self.0 {
            ProducerRef::Borrowed(producer) => producer,
            ProducerRef::Owned(producer) => producer,
        }
    }

    /// Queues a record. There is no need to await the [`Delivery`]: if the record fails, so does the commit.
    pub async fn send(&mut self, record: Record) -> Result<Delivery, TransactionError> {
        let this = self.producer();
        this.ensure_open()?;
        this.producer.send(record).await.map_err(|error| this.spoil(error))
    }

    /// Makes a consumer's offsets part of the transaction. `member` comes from
    /// [`Consumer::group_metadata`](crate::Consumer::group_metadata), and lets the broker refuse a
    /// consumer that has lost its partitions.
    ///
    /// If the future is dropped, the transaction can only abort.
    pub async fn send_offsets(
        &mut self,
        offsets: &Offsets,
        member: &GroupMetadata,
    ) -> Result<(), TransactionError> {
        let this = self.producer();
        this.ensure_open()?;
        if offsets.is_empty() {
            return Ok(());
        }
        this.sent_offsets = true;
        this.phase = Phase::MustAbort(Error::usage("send_offsets was cancelled"));
        let added = this.claim.add_offsets(this.producer.cluster(), offsets, member).await;
        this.phase = Phase::Open;
        added.map_err(|error| this.spoil(error))
    }

    /// Waits until every record so far has been acknowledged.
    pub async fn flush(&mut self) -> Result<(), TransactionError> {
        self.producer().flush().await
    }

    /// Flushes and commits. If the transaction cannot commit, this aborts it.
    pub async fn commit(mut self) -> Result<(), TransactionError> {
        let this = self.producer();
        this.prepare().await?;
        this.ask_to_commit(false).await
    }

    /// Aborts, failing the records that have not been sent.
    pub async fn abort(mut self) -> Result<(), TransactionError> {
        self.producer().abort().await
    }

    /// Flushes, and leaves the transaction open for a later commit by
    /// [`complete_commit`](TransactionalProducer::complete_commit) or, from any process, by
    /// [`Admin::commit_prepared`](crate::Admin::commit_prepared). If the flush fails, this aborts.
    pub async fn prepare(mut self) -> Result<PreparedTransaction, TransactionError> {
        let this = self.producer();
        this.prepare().await?;
        Ok(PreparedTransaction::new(&this.claim, this.is_empty()))
    }
}
