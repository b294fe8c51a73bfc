//! Driving sources and sinks.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use crate::{Error, Result};

const PAUSE_WHEN_IDLE: Duration = Duration::from_millis(250);
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

/// A source or a sink.
#[async_trait]
pub trait Stage: Send {
    /// Moves some events, within a bounded time, and says how many.
    async fn step(&mut self) -> Result<usize>;

    /// Saves and closes whatever is open. No step follows.
    async fn stop(&mut self) -> Result<()> {
        Ok(())
    }
}

/// What a stage has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// The events that it has moved.
    pub events: u64,
    /// The steps that moved any.
    pub batches: u64,
    /// The steps that failed.
    pub failures: u64,
}

/// Runs each stage as a task. After a failure a stage waits 1, 2, 4 and then 5 s; after one that is
/// not [retriable](Error::is_retriable) it halts. Dropping the runner stops all at once, as a crash
/// would.
#[derive(Debug, Default)]
pub struct Runner {
    sources: Crew,
    sinks: Crew,
    counters: Arc<Mutex<BTreeMap<String, Counters>>>,
}

#[derive(Debug, Default)]
struct Crew {
    tasks: JoinSet<Result<()>>,
    /// Each tells its stage until when it may go on working.
    stop_signals: Vec<oneshot::Sender<Instant>>,
}

impl Runner {
    /// A runner with no stages.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts a source on the current runtime.
    pub fn source(&mut self, name: impl Into<String>, source: impl Stage + 'static) {
        let count = self.counter(name.into());
        self.sources.start(source, count);
    }

    /// Starts a sink on the current runtime.
    pub fn sink(&mut self, name: impl Into<String>, sink: impl Stage + 'static) {
        let count = self.counter(name.into());
        self.sinks.start(sink, count);
    }

    /// The counters of each stage, by name.
    pub fn counters(&self) -> BTreeMap<String, Counters> {
        self.counters.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Waits for a stage to halt, and says why it did. The others go on.
    pub async fn halted(&mut self) -> Error {
        tokio::select! {
            biased;
            Some(Err(error)) = self.sources.next_end() => error,
            Some(Err(error)) = self.sinks.next_end() => error,
            else => std::future::pending().await,
        }
    }

    /// Stops the sources, lets the sinks drain their channels for up to `grace`, and stops them.
    /// Each finishes the step that it is in. Gives the first error that ended a stage.
    pub async fn stop(mut self, grace: Duration) -> Result<()> {
        let sources = self.sources.stop(Duration::ZERO).await;
        sources.and(self.sinks.stop(grace).await)
    }

    fn counter(&self, name: String) -> impl Fn(&Result<usize>) + Send + use<> {
        let all = self.counters.clone();
        all.lock().unwrap_or_else(PoisonError::into_inner).entry(name.clone()).or_default();
        move |step| {
            let mut all = all.lock().unwrap_or_else(PoisonError::into_inner);
            let counters = all.entry(name.clone()).or_default();
            match step {
                Ok(events) => {
                    counters.events += *events as u64;
                    counters.batches += u64::from(*events > 0);
                }
                Err(error) => {
                    tracing::warn!(stage = name, %error, "a step failed");
                    counters.failures += 1;
                }
            }
        }
    }
}

impl Crew {
    fn start(
        &mut self,
        mut stage: impl Stage + 'static,
        count: impl Fn(&Result<usize>) + Send + 'static,
    ) {
        let (signal, stop) = oneshot::channel();
        self.stop_signals.push(signal);
        self.tasks
            .spawn(async move { drive(&mut stage, count, stop).await.and(stage.stop().await) });
    }

    async fn next_end(&mut self) -> Option<Result<()>> {
        let ended = self.tasks.join_next().await?;
        Some(ended.unwrap_or_else(|failure| Err(Error::usage(format!("a stage died: {failure}")))))
    }

    async fn stop(&mut self, grace: Duration) -> Result<()> {
        let deadline = Instant::now() + grace.min(Duration::from_secs(u32::MAX.into()));
        self.stop_signals.drain(..).for_each(|signal| _ = signal.send(deadline));
        let mut outcome = Ok(());
        while let Some(ended) = self.next_end().await {
            outcome = outcome.and(ended);
        }
        outcome
    }
}

async fn drive(
    stage: &mut impl Stage,
    count: impl Fn(&Result<usize>),
    mut stop: oneshot::Receiver<Instant>,
) -> Result<()> {
    let mut backoff = FIRST_BACKOFF;
    let deadline = loop {
        let step = stage.step().await;
        count(&step);
        let pause = match step {
            Err(error) if !error.is_retriable() => return Err(error),
            Err(_) => backoff,
            Ok(0) => PAUSE_WHEN_IDLE,
            Ok(_) => Duration::ZERO,
        };
        backoff = if pause == backoff { LONGEST_BACKOFF.min(backoff * 2) } else { FIRST_BACKOFF };
        // A stage that never has to wait must still let the others run.
        tokio::task::yield_now().await;
        if let Ok(signal) = timeout(pause, &mut stop).await {
            break signal.unwrap_or_else(|_| Instant::now());
        }
    };
    while Instant::now() < deadline {
        let step = stage.step().await;
        count(&step);
        if step? == 0 {
            break;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;

    use super::*;

    /// Plays back results, and reports the time of each step and of the stop.
    struct Script(
        std::vec::IntoIter<Result<usize>>,
        mpsc::UnboundedSender<(&'static str, Instant)>,
    );

    #[async_trait]
    impl Stage for Script {
        async fn step(&mut self) -> Result<usize> {
            self.1.send(("step", Instant::now())).unwrap();
            self.0.next().unwrap_or(Ok(0))
        }

        async fn stop(&mut self) -> Result<()> {
            self.1.send(("stop", Instant::now())).unwrap();
            Ok(())
        }
    }

    #[tokio::test(start_paused = true)]
    async fn failures_back_off_until_one_is_for_good() {
        let full = || Err(Error::ChannelFull);
        let script =
            vec![full(), full(), full(), full(), full(), Ok(7), full(), Err(Error::usage("no"))];
        let (sender, mut calls) = mpsc::unbounded_channel();
        let (mut runner, start) = (Runner::new(), Instant::now());
        runner.source("tail", Script(script.into_iter(), sender));

        assert!(matches!(runner.halted().await, Error::Usage(_)));

        let seconds =
            std::iter::from_fn(|| calls.try_recv().ok()).map(|(_, at)| (at - start).as_secs());
        assert_eq!(seconds.collect::<Vec<_>>(), [0, 1, 3, 7, 12, 17, 17, 18, 18]);
        assert_eq!(runner.counters()["tail"], Counters { events: 7, batches: 1, failures: 7 });
    }

    #[tokio::test(start_paused = true)]
    async fn a_stop_ends_the_sources_and_then_drains_the_sinks() {
        let (sender, mut calls) = mpsc::unbounded_channel();
        let mut runner = Runner::new();
        runner.source("source", Script(Vec::new().into_iter(), sender.clone()));
        runner.sink("sink", Script(vec![Ok(0), Ok(1), Ok(1)].into_iter(), sender));

        runner.stop(Duration::from_secs(60)).await.unwrap();

        let calls: Vec<_> =
            std::iter::from_fn(|| calls.try_recv().ok()).map(|(call, _)| call).collect();
        assert_eq!(calls, ["step", "step", "stop", "step", "step", "step", "stop"]);
    }
}
