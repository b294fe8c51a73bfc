//! Making blocking file calls on Tokio's blocking threads, in a way that a simulation can repeat.

use std::sync::mpsc::{self, Receiver};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use crate::{Error, Result};

/// The shortest time that Tokio's timers can measure.
const TICK: Duration = Duration::from_millis(1);

/// A value whose methods block.
///
/// Each call hands the value on to the next, so calls take effect whole and in order, even if their
/// futures are dropped.
#[derive(Debug)]
pub(crate) struct Offloaded<T> {
    /// The mutex is never contended. It keeps the value's owner `Sync`.
    handed_on: Mutex<Receiver<T>>,
}

impl<T: Send + 'static> Offloaded<T> {
    pub(crate) fn new(value: T) -> Self {
        let (sender, receiver) = mpsc::channel();
        _ = sender.send(value);
        Self { handed_on: Mutex::new(receiver) }
    }

    pub(crate) async fn call<Output: Send + 'static>(
        &mut self,
        call: impl FnOnce(&mut T) -> Result<Output> + Send + 'static,
    ) -> Result<Output> {
        let (next, receiver) = mpsc::channel();
        let previous = std::mem::replace(self.receiver(), receiver);
        let job = tokio::task::spawn_blocking(move || {
            let mut value = previous.recv().map_err(|_| died("an earlier one did"))?;
            let output = call(&mut value);
            _ = next.send(value);
            output
        });
        // A paused clock stands still until the job is done. So in a simulation the job is ready
        // after this tick, and the disk's speed has no say in the order in which tasks wake.
        tokio::time::sleep(TICK).await;
        job.await.map_err(died)?
    }
}

impl<T> Offloaded<T> {
    fn receiver(&mut self) -> &mut Receiver<T> {
        self.handed_on.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Waits for a call that is still under way, since a successor may use the same files at once.
impl<T> Drop for Offloaded<T> {
    fn drop(&mut self) {
        _ = self.receiver().recv();
    }
}

fn died(cause: impl std::fmt::Display) -> Error {
    Error::usage(format!("a file call died: {cause}"))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use futures_util::FutureExt;
    use tokio::task::JoinSet;
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_call_runs_on_another_thread() {
        let mut value = Offloaded::new(());

        let thread = value.call(|()| Ok(std::thread::current().id())).await.unwrap();

        assert_ne!(thread, std::thread::current().id());
    }

    #[tokio::test(start_paused = true)]
    async fn tasks_wake_alike_whichever_call_ends_first() {
        async fn wakings(last_to_end: usize) -> Vec<(usize, Duration)> {
            let (start, mut tasks) = (Instant::now(), JoinSet::new());
            let (open, gate) = mpsc::channel();
            let mut gates = [None, None];
            gates[last_to_end] = Some(gate);
            for (number, gate) in gates.into_iter().enumerate() {
                let open = open.clone();
                tasks.spawn(async move {
                    let call = move |(): &mut ()| {
                        match gate {
                            Some(gate) => gate.recv().unwrap(),
                            None => open.send(()).unwrap(),
                        }
                        Ok(())
                    };
                    Offloaded::new(()).call(call).await.unwrap();
                    (number, start.elapsed())
                });
            }
            tasks.join_all().await
        }

        let first = wakings(0).await;
        for round in 1..100 {
            assert_eq!(wakings(round % 2).await, first);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn abandoned_calls_end_in_order_before_the_value_is_dropped() {
        let log = Arc::new(Mutex::new(Vec::new()));
        let mut value = Offloaded::new(log.clone());

        for number in 0..20 {
            let call = value.call(move |log| {
                log.lock().unwrap().push(number);
                Ok(())
            });
            assert!(call.now_or_never().is_none());
        }
        drop(value);

        let log = Arc::into_inner(log).unwrap().into_inner().unwrap();
        assert_eq!(log, Vec::from_iter(0..20));
    }
}
