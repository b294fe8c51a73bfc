//! All that is known of a run that is under way.

use std::collections::{BTreeSet, VecDeque};
use std::process::ExitStatus;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use ktrial::Cluster;
use ktrial::harness::{Request, Traffic};

use super::armed::{Armed, arm};
use super::clock::Span;
use super::inspected::Inspected;
use super::profile::{Pace, Profile};
use super::progress::Progress;
use super::setup::Prepared;
use super::wire::{Activity, Wire};
use super::{Context, Halt, Purpose};
use crate::guarantee::Contents;
use crate::hazard::Variant;
use crate::process::{Process, Tail};
use crate::schedule::{FIRST_INSTANCE, Schedule};
use crate::stage::Stage;

/// The other files of this module each give it the methods for one job.
pub(super) struct Supervisor<'a> {
    pub(super) context: Context<'a>,
    pub(super) schedule: &'a Schedule,
    pub(super) purpose: Purpose<'a>,
    /// Declared ahead of the stage, so that the processes end before their folders are removed.
    pub(super) instances: Vec<Instance>,
    /// The addresses of listeners that were opened ahead of need, for further instances.
    pub(super) spare_listeners: VecDeque<String>,
    /// The number of the instance that is restarted when it exits.
    pub(super) main: usize,
    pub(super) stage: Stage,
    pub(super) traffic: Receiver<Traffic>,
    pub(super) created_by_setup: Vec<String>,
    pub(super) tail: Tail,

    /// One for each fault of the schedule.
    pub(super) armed: Vec<Armed>,
    /// The faults whose triggers have come, each with its request.
    pub(super) due: VecDeque<(usize, Request)>,

    pub(super) wire: Wire,
    pub(super) inspected: Inspected,
    pub(super) progress: Progress,
    pub(super) has_lasting_violation: bool,
    /// The baseline's or, in a run without faults, what has been learned so far.
    pub(super) profile: Profile,
    pub(super) times: Times,
    pub(super) restarts: Restarts,
}

/// When things last happened, on a clock that starts with the run.
#[derive(Debug)]
pub(super) struct Times {
    pub(super) now: Span,
    pub(super) ticked_at: Instant,
    /// Something was fetched, written or committed, or a process started.
    pub(super) active: Span,
    /// The worker got further than it had been, or a fault ended.
    pub(super) advanced: Span,
    /// A step was answered, a connection closed, or a wait began.
    pub(super) stirred: Span,
    pub(super) written: Span,
    pub(super) rebalancing_since: Span,
    pub(super) committed: Option<Span>,
    /// When the progress is next to be read from the cluster.
    pub(super) next_reading: Duration,
    /// No sooner than this, since a reading costs more as the history grows.
    pub(super) earliest_reading: Duration,
}

#[derive(Debug, Default)]
pub(super) struct Restarts {
    pub(super) total: u32,
    /// Those since the last progress.
    pub(super) fruitless: u32,
    pub(super) last: Option<LastRestart>,
    /// The transactions that were open when a process ended, with their epochs.
    pub(super) abandoned: BTreeSet<(String, i16)>,
}

/// The restart that a silent worker is given before anything is called lost.
#[derive(Clone, Copy, Debug)]
pub(super) struct LastRestart {
    /// For how long it had stood still, if that was past every timeout.
    pub(super) stood_still: Option<Duration>,
    pub(super) achieved_before: i64,
}

/// One copy of the worker, across its restarts. It has listeners of its own, so that the cluster can
/// tell its connections from another's.
#[derive(Debug)]
pub(super) struct Instance {
    pub(super) bootstrap_servers: String,
    pub(super) process: Option<Process>,
    /// How the present process ended, if it has done so by itself.
    pub(super) exit: Option<ExitStatus>,
    /// When the present process started, or exited.
    pub(super) changed_at: Span,
    pub(super) activity: Activity,
    pub(super) was_struck: bool,
}

impl Instance {
    pub(super) fn new(bootstrap_servers: String) -> Self {
        Self {
            bootstrap_servers,
            process: None,
            exit: None,
            changed_at: Span::default(),
            activity: Activity::default(),
            was_struck: false,
        }
    }
}

impl<'a> Supervisor<'a> {
    pub(super) fn new(
        context: Context<'a>,
        schedule: &'a Schedule,
        purpose: Purpose<'a>,
        Prepared { stage, traffic, created_by_setup }: Prepared,
    ) -> Result<Self, Halt> {
        let options = context.options;
        for guarantee in &options.guarantees {
            let promise = match purpose.baseline() {
                // On other input, or with it in another order, values may rightly be others.
                Some(baseline) => {
                    let is_alike = schedule.variant == Variant::Plain;
                    guarantee.promise(&baseline.written, is_alike.then_some(&baseline.usual))
                }
                None if guarantee.is_learned() => continue,
                None => guarantee.promise(&Contents::new(), None),
            };
            stage.cluster.promise(context.host.decoding(promise))?;
        }
        // A listener's number says whose it is, so each instance that a fault may add comes first.
        let listeners = if options.outside.is_empty() { 0 } else { schedule.faults.len() + 1 };
        let listeners = (0..listeners).map(|_| Ok(stage.cluster.open_listener()?.1));
        let mut spare_listeners: VecDeque<_> = listeners.collect::<ktrial::Result<_>>()?;
        let bootstrap_servers = spare_listeners.pop_back().unwrap_or_default();
        let inspected = Inspected { bootstrap_servers, ..Inspected::default() };
        let usual = purpose.earlier().map_or(&[][..], |it| &it.steps);
        let armed = schedule.faults.iter().map(|&fault| arm(&stage.cluster, fault, usual));
        let zero = Span::default();
        Ok(Self {
            context,
            schedule,
            purpose,
            instances: vec![Instance::new(stage.cluster.bootstrap_servers())],
            spare_listeners,
            main: FIRST_INSTANCE,
            armed: armed.collect::<Result<_, _>>()?,
            tail: Tail::dated_by(&stage.cluster),
            stage,
            traffic,
            created_by_setup,
            due: VecDeque::new(),
            wire: Wire::default(),
            inspected,
            progress: Progress::default(),
            has_lasting_violation: false,
            profile: purpose.earlier().map(|it| it.profile.clone()).unwrap_or_default(),
            times: Times {
                now: zero,
                ticked_at: Instant::now(),
                active: zero,
                advanced: zero,
                stirred: zero,
                written: zero,
                rebalancing_since: zero,
                committed: None,
                next_reading: Duration::ZERO,
                earliest_reading: Duration::ZERO,
            },
            restarts: Restarts::default(),
        })
    }

    pub(super) fn cluster(&self) -> &Cluster {
        &self.stage.cluster
    }

    pub(super) fn pace(&self) -> Pace {
        self.profile.pace(self.wire.timeouts, self.context.options)
    }

    pub(super) fn since(&self, moment: Span) -> Span {
        self.times.now.since(moment)
    }

    pub(super) fn instance(&self, number: usize) -> &Instance {
        &self.instances[number - FIRST_INSTANCE]
    }

    pub(super) fn instance_mut(&mut self, number: usize) -> &mut Instance {
        &mut self.instances[number - FIRST_INSTANCE]
    }

    pub(super) fn has_exited(&self, number: usize) -> bool {
        let instance = self.instance(number);
        instance.exit.is_some() || instance.process.is_none()
    }

    pub(super) fn is_polling(&self, number: usize) -> bool {
        let (polled, sources) = (&self.instance(number).activity.polled, &self.profile.sources);
        !polled.is_disjoint(sources) || sources.is_empty() && !polled.is_empty()
    }
}
