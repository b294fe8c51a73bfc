//! The one way into a running cluster: a lock around the dispatcher and the clock.
//!
//! Nothing here awaits, so any thread or task may call in.

mod clock;
mod connections;
mod dispatcher;
pub(crate) mod journal;
mod operations;
mod requests;
mod striking;
mod view;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use tokio::sync::Notify;

pub(crate) use self::clock::Clock;
pub(crate) use self::connections::{Delivery, Mailbox};
use self::dispatcher::Dispatcher;
use self::journal::Journal;
pub(crate) use self::view::View;
use crate::core::Core;
use crate::core::api::{DecodeLimits, Request};
use crate::core::types::{BrokerId, ConnectionId, Millis};
use crate::error::Result;
use crate::fault::{Operation, Rule};
use crate::history::What;

/// Looks at the cluster after every step, until it returns true.
type Watcher = Box<dyn FnMut(View<'_>) -> bool + Send>;

pub(crate) struct Engine {
    state: Mutex<State>,
    /// Tells the timer task that a deadline has come nearer.
    pub(crate) wake_timers: Notify,
    pub(crate) max_frame_bytes: usize,
    pub(crate) decode_limits: DecodeLimits,
}

struct State {
    dispatcher: Dispatcher,
    clock: Clock,
    watchers: Vec<Watcher>,
    /// When the timer task will next wake by itself.
    timers_wake_at: Option<Millis>,
    stopped: bool,
}

/// When the timer task is to call [`Engine::run_due_timers`] again, unless it is woken first.
pub(crate) enum NextTimer {
    After(Duration),
    NoneSet,
    EngineStopped,
}

impl Engine {
    /// Fails if the journal cannot be written.
    pub(crate) fn new(core: Core, journal: Option<Journal>, clock: Clock) -> Result<Arc<Self>> {
        let settings = &core.env.settings;
        Ok(Arc::new(Self {
            max_frame_bytes: settings.max_frame_bytes,
            decode_limits: DecodeLimits {
                fields: settings.max_request_fields,
                decompressed_bytes: settings.max_decompressed_bytes,
            },
            wake_timers: Notify::new(),
            state: Mutex::new(State {
                dispatcher: Dispatcher::new(core, journal)?,
                clock,
                watchers: Vec::new(),
                timers_wake_at: None,
                stopped: false,
            }),
        }))
    }

    /// Looks at the cluster as it is now.
    pub(crate) fn read<T>(&self, look: impl FnOnce(View<'_>) -> T) -> T {
        self.step(|state| look(View(&state.dispatcher)))
    }

    /// Changes the core without a request, and returns once the change is stored.
    pub(crate) fn change<T>(&self, work: impl FnOnce(&mut Core) -> Result<T>) -> Result<T> {
        self.step(|state| {
            // Work that fails halfway has changed something too.
            let result = work(&mut state.dispatcher.core);
            state.dispatcher.settle_durably().and(result)
        })
    }

    pub(crate) fn perform(&self, operation: &Operation) -> Result<()> {
        self.step(|state| {
            if let Operation::AdvanceClock { ms } = *operation {
                state.clock.advance(Clock::millis(Duration::from_millis(ms)));
                state.timers_wake_at = None;
            }
            state.dispatcher.perform(operation)
        })
    }

    pub(crate) fn note_restart(&self, text: String) {
        self.step(|State { dispatcher, .. }| {
            dispatcher.recorder.record(dispatcher.core.env.now, What::Restart(text));
        });
    }

    pub(crate) fn add_rule(&self, rule: Rule) -> Result<u64> {
        self.step(|state| state.dispatcher.add_rule(rule))
    }

    pub(crate) fn release(&self, rule: u64) -> Result<usize> {
        self.step(|state| state.dispatcher.release(rule))
    }

    pub(crate) fn remove_rule(&self, rule: u64) -> Result<()> {
        self.step(|state| state.dispatcher.remove_rule(rule))
    }

    /// Starts over with the core that `fresh` makes from the old one and the unmoved time.
    pub(crate) fn reset(&self, fresh: impl FnOnce(&Core, Millis) -> Result<Core>) -> Result<()> {
        self.step(|state| {
            state.clock.undo_moves();
            state.timers_wake_at = None;
            let core = fresh(&state.dispatcher.core, state.clock.now())?;
            state.dispatcher.reset(core)
        })
    }

    pub(crate) fn watch(&self, watcher: impl FnMut(View<'_>) -> bool + Send + 'static) {
        self.step(|state| state.watchers.push(Box::new(watcher)));
    }

    pub(crate) fn now(&self) -> SystemTime {
        self.lock().clock.system_time()
    }

    /// The next number of the sequence that the cluster's seed fixes.
    pub(crate) fn next_seed(&self) -> u64 {
        self.step(|state| state.dispatcher.core.env.ids.scrambled())
    }

    /// Closes every connection and the journal, and ends the timer task.
    pub(crate) fn stop(&self) {
        let mut state = self.lock();
        state.stopped = true;
        state.dispatcher.shut_down();
        state.watchers.clear();
        self.wake_timers.notify_one();
    }

    /// `None` if the broker does not take the connection.
    pub(crate) fn connect(&self, broker: BrokerId, host: &str) -> Option<(ConnectionId, Mailbox)> {
        let mut state = self.lock();
        if state.stopped {
            return None;
        }
        state.dispatcher.connect(broker, host)
    }

    /// Takes a connection's next request. Its mailbox gets exactly one delivery, now or later.
    pub(crate) fn submit(
        &self,
        connection: ConnectionId,
        client_id: &str,
        version: i16,
        request: Request,
    ) {
        self.step(|state| state.dispatcher.submit(connection, client_id, version, request));
    }

    pub(crate) fn disconnect(&self, connection: ConnectionId) {
        self.step(|state| state.dispatcher.close(connection));
    }

    pub(crate) fn run_due_timers(&self) -> NextTimer {
        self.step(|state| {
            state.timers_wake_at = state.dispatcher.next_deadline();
            match state.timers_wake_at {
                _ if state.stopped => NextTimer::EngineStopped,
                Some(deadline) => {
                    let ms = deadline.saturating_sub(state.dispatcher.core.env.now).max(0);
                    NextTimer::After(Duration::from_millis(ms.unsigned_abs()))
                }
                None => NextTimer::NoneSet,
            }
        })
    }

    /// Runs the timers that are due and then `work`, and tells those who wait of the result.
    fn step<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.lock();
        state.dispatcher.advance_to(state.clock.now());
        let result = work(state);
        state.watchers.retain_mut(|watcher| !watcher(View(&state.dispatcher)));
        if let Some(deadline) = state.dispatcher.next_deadline()
            && state.timers_wake_at.is_none_or(|planned| deadline < planned)
        {
            state.timers_wake_at = Some(deadline);
            self.wake_timers.notify_one();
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
