//! Consume, transform and produce, exactly once.

use std::convert::Infallible;
use std::time::Duration;

use crate::{
    Consumer, Error, Message, Offsets, Position, Record, TransactionError, TransactionalProducer,
};

/// Keeps a cause that lasts, such as an eviction not yet noticed, from spinning the loop.
const PAUSE_AFTER_ABORT: Duration = Duration::from_millis(100);

/// Turns each message into any number of records, and commits those together with its offset.
///
/// Each poll becomes one transaction, which ends before the next poll, so no partition is handed to
/// another member with work outstanding. After an abort the same messages are transformed again:
/// their output is committed once, but side effects of the transformation may be repeated.
///
/// ```no_run
/// # use ktrial_client::{Client, OffsetReset, Processor, Record};
/// # async fn example(client: Client) -> Result<(), Box<dyn std::error::Error>> {
/// let consumer = client.consumer().group("billing").offset_reset(OffsetReset::Earliest);
/// let consumer = consumer.subscribe(["orders"]).await?;
/// let producer = client.producer().connect_transactional("billing-1").await?;
/// let Err(error) = Processor::new(consumer, producer)?
///     .run(|order| async move {
///         let amount = order.value().cloned().ok_or("an order has no value")?;
///         Ok::<_, &str>([Record::to("invoices").value(amount)])
///     })
///     .await;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Processor {
    consumer: Consumer,
    producer: TransactionalProducer,
    /// Kept here rather than in `step`, so that a cancelled step is settled by the next.
    unsettled: Option<Work>,
}

/// Messages that have been delivered and are not known to be committed.
#[derive(Debug)]
struct Work {
    first_offsets: Offsets,
    count: usize,
    commit_began: bool,
}

/// How one transaction ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// The output and offsets of this many messages were committed.
    Committed(usize),
    /// The transaction was aborted for this reason, and its messages will come again.
    Rewound(Error),
}

/// Why a [`Processor`] stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProcessError<E> {
    /// The transformation failed. The transaction was aborted, and its messages will come again.
    #[error("the transformation failed: {0}")]
    Transform(E),
    /// The consumer failed.
    #[error(transparent)]
    Consume(Error),
    /// An output record can never be written, being too large for instance. The transaction was
    /// aborted, and its messages will come again.
    #[error("the output was refused: {0}")]
    Refused(Error),
    /// The producer cannot continue, most often because another has taken its transactional id.
    /// A new processor resumes from whatever was committed.
    #[error("the producer cannot continue: {0}")]
    Fatal(Error),
}

enum Failure<E> {
    Transform(E),
    Transaction(TransactionError),
}

impl<E> From<TransactionError> for Failure<E> {
    fn from(error: TransactionError) -> Self {
        Self::Transaction(error)
    }
}

impl Processor {
    /// Joins a consumer, which must have a group and no automatic commits, to a producer.
    pub fn new(consumer: Consumer, producer: TransactionalProducer) -> Result<Self, Error> {
        if !consumer.has_group() || consumer.commits_automatically() {
            return Err(Error::usage("a processor's consumer needs a group, and no auto_commit"));
        }
        Ok(Self { consumer, producer, unsettled: None })
    }

    /// Takes [`step`](Self::step) after step until one fails.
    pub async fn run<Output, Records, E>(
        &mut self,
        mut transform: impl FnMut(Message) -> Output,
    ) -> Result<Infallible, ProcessError<E>>
    where
        Output: Future<Output = Result<Records, E>>,
        Records: IntoIterator<Item = Record>,
    {
        loop {
            self.step(&mut transform).await?;
        }
    }

    /// Waits for messages and processes them in one transaction.
    ///
    /// If the future is dropped, the next step first finds out how that transaction ended.
    pub async fn step<Output, Records, E>(
        &mut self,
        transform: impl FnMut(Message) -> Output,
    ) -> Result<Step, ProcessError<E>>
    where
        Output: Future<Output = Result<Records, E>>,
        Records: IntoIterator<Item = Record>,
    {
        let result = match &self.unsettled {
            Some(Work { commit_began: true, .. }) => self.producer.complete_commit().await,
            Some(_) => Err(TransactionError::Abort(Error::Aborted)),
            None => {
                let messages = self.consumer.poll().await.map_err(ProcessError::Consume)?;
                match self.process(messages, transform).await {
                    Ok(()) => Ok(()),
                    Err(Failure::Transaction(error)) => Err(error),
                    Err(Failure::Transform(error)) => {
                        self.rewind().await?;
                        return Err(ProcessError::Transform(error));
                    }
                }
            }
        };
        self.settle(result).await
    }

    /// Aborts any unfinished transaction and leaves the group.
    pub async fn close(self) -> Result<(), Error> {
        let aborted = self.producer.close().await.map_err(|error| error.cause().clone());
        aborted.and(self.consumer.close().await)
    }

    async fn process<Output, Records, E>(
        &mut self,
        messages: Vec<Message>,
        mut transform: impl FnMut(Message) -> Output,
    ) -> Result<(), Failure<E>>
    where
        Output: Future<Output = Result<Records, E>>,
        Records: IntoIterator<Item = Record>,
    {
        let mut first_offsets = Offsets::new();
        for run in messages.chunk_by(|a, b| a.partition() == b.partition()) {
            first_offsets.entry(run[0].partition().clone()).or_insert(run[0].offset());
        }
        let mut next_offsets = self.consumer.positions();
        next_offsets.retain(|partition, _| first_offsets.contains_key(partition));
        let work = Work { first_offsets, count: messages.len(), commit_began: false };
        let work = self.unsettled.insert(work);

        let mut transaction = self.producer.begin().await?;
        for message in messages {
            let records = transform(message).await.map_err(Failure::Transform)?;
            for record in Vec::from_iter(records) {
                transaction.send(record).await?;
            }
        }
        let member = self.consumer.group_metadata().map_err(TransactionError::Fatal)?;
        transaction.send_offsets(&next_offsets, &member).await?;
        transaction.flush().await?;
        work.commit_began = true;
        Ok(transaction.commit().await?)
    }

    async fn settle<E>(
        &mut self,
        mut result: Result<(), TransactionError>,
    ) -> Result<Step, ProcessError<E>> {
        loop {
            match result {
                Ok(()) => {
                    return Ok(Step::Committed(self.unsettled.take().map_or(0, |work| work.count)));
                }
                Err(TransactionError::Fatal(cause)) => return Err(ProcessError::Fatal(cause)),
                Err(TransactionError::OutcomeUnknown(_)) => {
                    tokio::time::sleep(PAUSE_AFTER_ABORT).await;
                    result = self.producer.complete_commit().await;
                }
                Err(TransactionError::Abort(cause) | TransactionError::Retry(cause)) => {
                    self.rewind().await?;
                    if cause.condemns_the_record() {
                        return Err(ProcessError::Refused(cause));
                    }
                    tokio::time::sleep(PAUSE_AFTER_ABORT).await;
                    return Ok(Step::Rewound(cause));
                }
            }
        }
    }

    /// Goes back to the start of the work, and aborts its transaction.
    async fn rewind<E>(&mut self) -> Result<(), ProcessError<E>> {
        for (partition, offset) in
            self.unsettled.take().into_iter().flat_map(|work| work.first_offsets)
        {
            self.consumer
                .seek(&partition, Position::Offset(offset))
                .map_err(ProcessError::Consume)?;
        }
        match self.producer.abort_unfinished().await {
            Err(TransactionError::Fatal(cause)) => Err(ProcessError::Fatal(cause)),
            // If the coordinator is out of reach, the next transaction begins with the abort.
            _ => Ok(()),
        }
    }
}
