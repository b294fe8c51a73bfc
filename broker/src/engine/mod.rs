//! The one way into a running cluster: a lock around the dispatcher and the clock.
//!
//! Nothing here awaits, so any thread or task may call in.
//!
//! A panic under the lock may leave a change half made, so it halts the cluster: connections are
//! closed, no timer runs, and nothing more is changed or journalled until a reset.

mod clock;
mod connections;
mod dispatcher;
mod failure;
mod followers;
pub(crate) mod journal;
mod latency;
mod listeners;
mod logins;
mod operations;
mod purgatory;
mod releasing;
mod replicating;
mod requests;
mod striking;
pub(crate) mod tap;
mod view;

use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use tokio::sync::Notify;

pub(crate) use self::clock::Clock;
pub(crate) use self::connections::{Delivery, Mailbox};
use self::dispatcher::Dispatcher;
pub(crate) use self::failure::{Failure, Panic, catch_panic};
use self::journal::Journal;
use self::latency::Latency;
use self::tap::Traffic;
pub(crate) use self::view::View;
use crate::core::Core;
use crate::core::api::{DecodeLimits, Request};
use crate::core::brokers::Broker;
use crate::core::env::Env;
use crate::core::sasl::Expected;
use crate::core::security::{Mismatch, SecurityProtocol};
use crate::core::settings::Release;
use crate::core::types::{BrokerId, ConnectionId, ListenerId, Millis};
use crate::error::Result;
use crate::fault::{Operation, Rule};
use crate::history::{EventKind, Needs};

/// Looks at the cluster after every step, until it returns true.
type Watcher = Box<dyn FnMut(View<'_>) -> bool + Send>;

pub(crate) struct Engine {
    state: Mutex<State>,
    pub(crate) failure: Failure,
    /// Tells the timer task that a deadline has come nearer.
    pub(crate) wake_timers: Notify,
    pub(crate) latency: Latency,
    pub(crate) max_frame_bytes: usize,
    pub(crate) max_login_frame_bytes: usize,
    pub(crate) protocol: SecurityProtocol,
    pub(crate) decode_limits: DecodeLimits,
    pub(crate) release: Release,
}

struct State {
    dispatcher: Dispatcher,
    clock: Clock,
    watchers: Vec<Watcher>,
    /// When the timer task will next wake by itself.
    timers_wake_at: Option<Millis>,
    halted: bool,
    stopped: bool,
}

impl State {
    fn halt(&mut self) {
        self.halted = true;
        self.dispatcher.connections.abandon_all();
        self.watchers.clear();
    }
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
            latency: Latency::new(settings),
            max_frame_bytes: settings.max_frame_bytes,
            max_login_frame_bytes: settings.max_login_frame_bytes.min(settings.max_frame_bytes),
            protocol: core.env.protocol,
            decode_limits: DecodeLimits {
                fields: settings.max_request_fields,
                decompressed_bytes: settings.max_decompressed_bytes,
            },
            release: settings.release,
            failure: Failure::default(),
            wake_timers: Notify::new(),
            state: Mutex::new(State {
                dispatcher: Dispatcher::new(core, journal)?,
                clock,
                watchers: Vec::new(),
                timers_wake_at: None,
                halted: false,
                stopped: false,
            }),
        }))
    }

    /// Looks at the cluster as it is now, or as it was when it halted.
    pub(crate) fn read<T>(&self, look: impl FnOnce(View<'_>) -> T) -> T {
        look(View(&self.lock_at_present().dispatcher))
    }

    /// Fails if the cluster has halted.
    pub(crate) fn check_running(&self) -> Result<()> {
        self.step(|_| Ok(()))
    }

    /// Changes the core without a request, and returns once the change is stored. The work is
    /// not begun unless the disk has the `room` in bytes that it may need.
    pub(crate) fn change<T>(
        &self,
        room: impl FnOnce(&Env) -> usize,
        work: impl FnOnce(&mut Core) -> Result<T>,
    ) -> Result<T> {
        self.step(|state| {
            state.dispatcher.check_room(room)?;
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

    /// Has the archive keep what a promise needs, until the next reset.
    pub(crate) fn archive(&self, needs: &Needs) {
        self.lock().dispatcher.recorder.archive.keep(needs);
    }

    pub(crate) fn archive_across_resets(&self, needs: &Needs) {
        self.lock().dispatcher.recorder.archive.keep_across_resets(needs);
    }

    pub(crate) fn note_restart(&self, text: String) {
        self.record(EventKind::Restart(text));
    }

    pub(crate) fn note_mismatch(&self, mismatch: Mismatch) {
        _ = self.step(|state| {
            state.dispatcher.note_mismatch(mismatch);
            Ok(())
        });
    }

    fn record(&self, kind: EventKind) {
        _ = self.step(|State { dispatcher, .. }| {
            dispatcher.recorder.record(dispatcher.core.env.now, kind);
            Ok(())
        });
    }

    pub(crate) fn add_rule(&self, rule: Rule) -> Result<u64> {
        self.step(|state| state.dispatcher.add_rule(rule))
    }

    pub(crate) fn release(&self, rule: u64) -> Result<usize> {
        self.step(|state| state.dispatcher.release(rule))
    }

    pub(crate) fn release_with_error(&self, rule: u64, name: &str) -> Result<usize> {
        self.step(|state| state.dispatcher.release_with_error(rule, name))
    }

    pub(crate) fn remove_rule(&self, rule: u64) -> Result<()> {
        self.step(|state| state.dispatcher.remove_rule(rule))
    }

    /// Starts over with the core that `fresh` makes from the old one and the unmoved time.
    pub(crate) fn reset(&self, fresh: impl FnOnce(&Core, Millis) -> Result<Core>) -> Result<()> {
        self.run(&mut self.lock_at_present(), |state| {
            let mut clock = state.clock;
            clock.undo_moves();
            state.dispatcher.reset(fresh(&state.dispatcher.core, clock.now())?)?;
            (state.clock, state.timers_wake_at, state.halted) = (clock, None, false);
            Ok(())
        })
    }

    pub(crate) fn restart_in_place(&self) -> Result<()> {
        self.step(|state| {
            state.dispatcher.restart_in_place();
            Ok(())
        })
    }

    /// The watcher is dropped if the cluster halts.
    pub(crate) fn watch(
        &self,
        watcher: impl FnMut(View<'_>) -> bool + Send + 'static,
    ) -> Result<()> {
        self.step(|state| {
            state.watchers.push(Box::new(watcher));
            Ok(())
        })
    }

    pub(crate) fn tap(&self) -> Receiver<Traffic> {
        self.lock().dispatcher.tap.open()
    }

    /// Tells the tap, if there is one, of something that did not come over a connection.
    pub(crate) fn report(&self, traffic: impl FnOnce() -> Traffic) {
        self.lock().dispatcher.tap.report(traffic);
    }

    /// Numbers a new listener, which advertises these brokers.
    pub(crate) fn add_listener(&self, brokers: Vec<Broker>) -> ListenerId {
        self.lock().dispatcher.listeners.add(brokers)
    }

    pub(crate) fn now(&self) -> SystemTime {
        self.lock().clock.system_time()
    }

    /// The next number of the sequence that the cluster's seed fixes.
    pub(crate) fn next_seed(&self) -> u64 {
        self.lock_at_present().dispatcher.core.env.ids.scrambled()
    }

    /// Closes every connection and the journal, and ends the timer task.
    pub(crate) fn stop(&self) {
        let mut state = self.lock();
        state.stopped = true;
        let now = state.clock.now();
        _ = self.failure.catch(|| state.dispatcher.shut_down(now));
        state.watchers.clear();
        self.wake_timers.notify_one();
    }

    /// `None` if the broker does not take the connection.
    pub(crate) fn connect(
        &self,
        listener: ListenerId,
        broker: BrokerId,
        host: &str,
    ) -> Option<(ConnectionId, Mailbox)> {
        let state = &mut *self.lock_at_present();
        if state.stopped || state.halted {
            return None;
        }
        self.run(state, |state| Ok(state.dispatcher.connect(listener, broker, host))).ok()?
    }

    /// Makes the subject of a client's certificate its principal, until a login gives it another.
    #[cfg(feature = "tls")]
    pub(crate) fn identify(&self, connection: ConnectionId, name: &str) {
        if let Some(peer) = self.lock().dispatcher.connections.get_mut(connection) {
            peer.principal = crate::core::types::Principal::user(name);
        }
    }

    /// What a connection's next frame has to be. `None` if it has been closed.
    pub(crate) fn expected(&self, connection: ConnectionId) -> Option<Expected> {
        if !self.protocol.has_sasl() {
            return Some(Expected::AnyRequest);
        }
        Some(self.lock().dispatcher.connections.get_mut(connection)?.session.expected())
    }

    /// Takes a connection's next request. Its mailbox gets exactly one delivery, now or later.
    pub(crate) fn submit(
        &self,
        connection: ConnectionId,
        client_id: &str,
        version: i16,
        request: Request,
    ) {
        // If the cluster halts, the connection learns of it from its closed mailbox.
        _ = self.step(|state| {
            state.dispatcher.submit(connection, client_id, version, request);
            Ok(())
        });
    }

    pub(crate) fn disconnect(&self, connection: ConnectionId) {
        _ = self.step(|state| {
            state.dispatcher.close(connection);
            Ok(())
        });
    }

    pub(crate) fn run_due_timers(&self) -> NextTimer {
        let mut state = self.lock_at_present();
        if state.stopped {
            return NextTimer::EngineStopped;
        }
        if state.halted {
            return NextTimer::NoneSet;
        }
        state.timers_wake_at = state.dispatcher.next_deadline();
        let Some(deadline) = state.timers_wake_at else { return NextTimer::NoneSet };
        let ms = deadline.saturating_sub(state.dispatcher.core.env.now);
        debug_assert!(ms > 0, "every timer that is due has run");
        NextTimer::After(Duration::from_millis(ms.try_into().unwrap_or(0)))
    }

    /// Runs the timers that are due and then `work`, unless the cluster has halted.
    fn step<T>(&self, work: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let state = &mut *self.lock();
        if state.halted {
            self.failure.check()?;
        }
        self.run(state, |state| {
            state.dispatcher.advance_to(state.clock.now());
            work(state)
        })
    }

    /// Takes the lock, and runs the timers that are due unless the cluster has halted.
    fn lock_at_present(&self) -> MutexGuard<'_, State> {
        let mut state = self.lock();
        if !state.halted {
            _ = self.run(&mut state, |state| {
                state.dispatcher.advance_to(state.clock.now());
                Ok(())
            });
        }
        state
    }

    /// Runs `work`, and tells those who wait of what it has changed.
    fn run<T>(&self, state: &mut State, work: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        self.halt_on_panic(state, |state| {
            let result = work(state);
            self.notify(state);
            result
        })?
    }

    fn notify(&self, state: &mut State) {
        debug_assert!(
            state.halted || state.dispatcher.core.log_events().next().is_none(),
            "every change is journalled and recorded before the lock is let go"
        );
        state.watchers.retain_mut(|watcher| !watcher(View(&state.dispatcher)));
        state.dispatcher.changed_partitions.clear();
        state.dispatcher.recorder.trim();
        if let Some(deadline) = state.dispatcher.next_deadline()
            && state.timers_wake_at.is_none_or(|planned| deadline < planned)
        {
            state.timers_wake_at = Some(deadline);
            self.wake_timers.notify_one();
        }
    }

    fn halt_on_panic<T>(&self, state: &mut State, work: impl FnOnce(&mut State) -> T) -> Result<T> {
        Ok(self.failure.catch(|| work(state)).inspect_err(|_| state.halt())?)
    }

    /// Only a panic in a reader poisons the lock. It has no error to return, so its caller panics.
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(|poisoned| {
            self.failure.record(&Panic("a panic while the cluster's state was being read".into()));
            self.state.clear_poison();
            let mut state = poisoned.into_inner();
            state.halt();
            state
        })
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engine").finish_non_exhaustive()
    }
}
