//! The gate behind a lock, joined to the clock, the connections and those who wait.
//!
//! The lock is never held across an await, so any thread or task may call in.

mod clock;
mod gate;
pub(crate) mod store;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, mpsc};

pub(crate) use self::clock::Clock;
pub(crate) use self::gate::{ConnectionId, Delivery, Gate};
use crate::Result;
use crate::core::Core;
use crate::core::api::DecodeLimits;
use crate::core::types::{BrokerId, Millis};
use crate::fault::Operation;

/// Looks at the cluster after every step, until it returns true.
type Watcher = Box<dyn FnMut(&Gate) -> bool + Send>;

pub(crate) struct Engine {
    state: Mutex<State>,
    /// Tells the timer task that a deadline has come nearer.
    rearm: Notify,
    pub(crate) max_frame_bytes: usize,
    pub(crate) decode_limits: DecodeLimits,
}

struct State {
    gate: Gate,
    clock: Clock,
    /// A connection has one request in flight, so its mailbox holds at most two deliveries.
    mailboxes: BTreeMap<ConnectionId, mpsc::UnboundedSender<Delivery>>,
    watchers: Vec<Watcher>,
    /// When the timer task will next wake.
    armed: Option<Millis>,
    stopped: bool,
}

impl Engine {
    pub(crate) fn new(gate: Gate, clock: Clock) -> Arc<Self> {
        let settings = &gate.core.env.settings;
        Arc::new(Self {
            max_frame_bytes: settings.max_frame_bytes,
            decode_limits: DecodeLimits {
                fields: settings.max_request_fields,
                decompressed_bytes: settings.max_decompressed_bytes,
            },
            rearm: Notify::new(),
            state: Mutex::new(State {
                gate,
                clock,
                mailboxes: BTreeMap::new(),
                watchers: Vec::new(),
                armed: None,
                stopped: false,
            }),
        })
    }

    /// Brings the gate up to the present, runs `work` on it, and passes on the results.
    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut Gate) -> T) -> T {
        self.step(|state| work(&mut state.gate))
    }

    pub(crate) fn perform(&self, operation: Operation) -> Result<()> {
        self.step(|state| {
            if let Operation::AdvanceClock { ms } = operation {
                state.clock.advance(ms);
                state.armed = None;
            }
            state.gate.perform(&operation)
        })
    }

    /// Starts over with the core that `fresh` makes from the old one and the unmoved time.
    pub(crate) fn reset(&self, fresh: impl FnOnce(&Core, Millis) -> Result<Core>) -> Result<()> {
        self.step(|state| {
            state.clock.undo_moves();
            state.armed = None;
            let core = fresh(&state.gate.core, state.clock.now())?;
            state.gate.reset(core);
            state.gate.settle_durably()
        })
    }

    pub(crate) fn watch(&self, watcher: impl FnMut(&Gate) -> bool + Send + 'static) {
        self.step(|state| state.watchers.push(Box::new(watcher)));
    }

    pub(crate) fn clock(&self) -> Clock {
        self.lock().clock
    }

    /// Closes every connection, and ends the timer task.
    pub(crate) fn stop(&self) {
        let mut state = self.lock();
        state.stopped = true;
        state.gate.release_storage();
        state.mailboxes.clear();
        state.watchers.clear();
        self.rearm.notify_one();
    }

    pub(crate) fn connect(
        &self,
        broker: BrokerId,
        host: &str,
    ) -> Option<(ConnectionId, mpsc::UnboundedReceiver<Delivery>)> {
        let mut state = self.lock();
        if state.stopped {
            return None;
        }
        let connection = state.gate.connect(broker, format!("/{host}").into())?;
        let (sender, mailbox) = mpsc::unbounded_channel();
        state.mailboxes.insert(connection, sender);
        Some((connection, mailbox))
    }

    pub(crate) fn disconnect(&self, connection: ConnectionId) {
        self.step(|state| {
            state.mailboxes.remove(&connection);
            state.gate.disconnect(connection);
        });
    }

    /// Fires timers as they fall due, until the engine is stopped.
    pub(crate) async fn run_timers(&self) {
        loop {
            let (stopped, wait) = self.step(|state| {
                state.armed = state.gate.next_deadline();
                let now = state.gate.core.env.now;
                (state.stopped, state.armed.map(|deadline| deadline.saturating_sub(now).max(0)))
            });
            match wait {
                _ if stopped => return,
                Some(ms) => {
                    _ = tokio::time::timeout(
                        Duration::from_millis(ms as u64),
                        self.rearm.notified(),
                    )
                    .await
                }
                None => self.rearm.notified().await,
            }
        }
    }

    fn step<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.lock();
        state.gate.advance_to(state.clock.now());
        let result = work(state);
        while let Some((connection, delivery)) = state.gate.next_delivery() {
            if let Some(mailbox) = state.mailboxes.get(&connection) {
                _ = mailbox.send(delivery);
            }
        }
        state.watchers.retain_mut(|watcher| !watcher(&state.gate));
        if let Some(deadline) = state.gate.next_deadline()
            && state.armed.is_none_or(|armed| deadline < armed)
        {
            state.armed = Some(deadline);
            self.rearm.notify_one();
        }
        result
    }

    /// A panic in one call must not turn every later call, or a drop, into another.
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engine").finish_non_exhaustive()
    }
}
