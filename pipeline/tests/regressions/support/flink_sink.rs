//! A small two-phase-commit sink in the manner of Flink's. A bug overrides one of its [`Hooks`].

use std::marker::PhantomData;
use std::time::Duration;

use ktrial_client::{Client, PreparedTransaction, Record, Transaction, TransactionalProducer};
use ktrial_pipeline::{Result, SinkState, TwoPhaseSettings, TwoPhaseSink};

use crate::testing::TOPIC;

pub(crate) const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(900);

/// The calls that a job makes to one subtask of its sink. [`TwoPhaseSink`] has no trait of its own.
pub(crate) trait Sink: Sized {
    type State;

    async fn restore(client: &Client, saved: &[Self::State]) -> Result<Self>;

    /// Writes one record, and pre-commits it for the next checkpoint.
    async fn checkpoint(&mut self, value: &'static str) -> Result<Self::State>;

    async fn notify_complete(&mut self, checkpoint: u64) -> Result<()>;
}

impl Sink for TwoPhaseSink {
    type State = SinkState;

    async fn restore(client: &Client, saved: &[SinkState]) -> Result<Self> {
        let settings = TwoPhaseSettings::new(client.clone(), "job");
        Self::restore(&settings.transaction_timeout(TRANSACTION_TIMEOUT), 0, saved).await
    }

    async fn checkpoint(&mut self, value: &'static str) -> Result<SinkState> {
        self.write(Record::to(TOPIC).value(value)).await?;
        self.pre_commit().await
    }

    async fn notify_complete(&mut self, checkpoint: u64) -> Result<()> {
        self.commit(checkpoint).await
    }
}

/// The decisions of a [`HookedSink`]. The defaults are right.
pub(crate) trait Hooks {
    /// Deals with a transaction that the restored checkpoint has as pending.
    async fn recover(client: &Client, pending: &PreparedTransaction) -> Result<()> {
        Ok(client.admin().commit_prepared(pending).await?)
    }

    /// Aborts what was begun after the restored checkpoint. Epoch 0 shows that an id is unused.
    async fn abort_lingering(client: &Client, restored: u64) -> Result<()> {
        let mut checkpoint = restored + 1;
        while initialise(client, checkpoint).await?.epoch() > 0 {
            checkpoint += 1;
        }
        Ok(())
    }

    /// Whether the transaction of one checkpoint commits when another is complete.
    fn is_due(pending: u64, complete: u64) -> bool {
        pending <= complete
    }
}

pub(crate) struct HookedSink<H> {
    client: Client,
    state: State,
    current: Option<Transaction<'static>>,
    hooks: PhantomData<H>,
}

#[derive(Clone, Default)]
pub(crate) struct State {
    checkpoint: u64,
    pending: Vec<(u64, PreparedTransaction)>,
}

impl<H> HookedSink<H> {
    async fn begin(&mut self) -> Result<()> {
        let producer = initialise(&self.client, self.state.checkpoint + 1).await?;
        self.current = Some(producer.into_transaction().await?);
        Ok(())
    }
}

impl<H: Hooks> Sink for HookedSink<H> {
    type State = State;

    async fn restore(client: &Client, saved: &[State]) -> Result<Self> {
        let mut state = saved.first().cloned().unwrap_or_default();
        for (_, pending) in state.pending.drain(..) {
            H::recover(client, &pending).await?;
        }
        H::abort_lingering(client, state.checkpoint).await?;
        let mut sink = Self { client: client.clone(), state, current: None, hooks: PhantomData };
        sink.begin().await.map(|()| sink)
    }

    async fn checkpoint(&mut self, value: &'static str) -> Result<State> {
        let mut transaction = self.current.take().unwrap();
        transaction.send(Record::to(TOPIC).value(value)).await?;
        self.state.checkpoint += 1;
        self.state.pending.push((self.state.checkpoint, transaction.prepare().await?));
        self.begin().await.map(|()| self.state.clone())
    }

    async fn notify_complete(&mut self, checkpoint: u64) -> Result<()> {
        let due = self.state.pending.extract_if(.., |(number, _)| H::is_due(*number, checkpoint));
        for (_, pending) in due {
            self.client.admin().commit_prepared(&pending).await?;
        }
        Ok(())
    }
}

pub(crate) async fn initialise(client: &Client, checkpoint: u64) -> Result<TransactionalProducer> {
    let producer = client.producer().transaction_timeout(TRANSACTION_TIMEOUT);
    Ok(producer.connect_transactional(format!("job-0-{checkpoint}")).await?)
}
