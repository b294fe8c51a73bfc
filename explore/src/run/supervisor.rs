//! Seeing one run through: starting the worker, striking it, and restarting it until the run is over.

use std::collections::{BTreeSet, VecDeque};
use std::process::ExitStatus;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use ktrial::Cluster;
use ktrial::harness::{Request, Traffic};

use super::attempt::Attempt;
use super::clock::Span;
use super::ending::Ending;
use super::instances::Instance;
use super::profile::{Pace, Profile};
use super::progress::Progress;
use super::rest::{self, Decision, Habits, Output, Process, Standing, Transactions};
use super::setup::Prepared;
use super::strike::{Armed, arm};
use super::wire::Wire;
use super::{Context, Halt, Purpose};
use crate::hazard::Variant;
use crate::process::{Tail, describe_exit};
use crate::schedule::{FIRST_INSTANCE, Schedule};
use crate::stage::Stage;

/// Its methods are in `instances`, `observe`, `strike` and `ending` too, by what they do.
pub(super) struct Supervisor<'a> {
    pub(super) context: Context<'a>,
    pub(super) schedule: &'a Schedule,
    pub(super) purpose: Purpose<'a>,
    /// Declared ahead of the stage, so that the processes end before their folders are removed.
    pub(super) instances: Vec<Instance>,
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
    pub(super) written: Span,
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

impl<'a> Supervisor<'a> {
    pub(super) fn new(
        context: Context<'a>,
        schedule: &'a Schedule,
        purpose: Purpose<'a>,
        Prepared { stage, traffic, created_by_setup }: Prepared,
    ) -> Result<Self, Halt> {
        let paired = context.options.guarantees.iter().filter(|it| it.input.is_some());
        let promises = match purpose.baseline() {
            Some(baseline) => baseline.promises.clone(),
            None => paired.map(|guarantee| guarantee.promise(&[])).collect(),
        };
        for promise in promises {
            stage.cluster.promise(promise)?;
        }
        let armed = schedule.faults.iter().map(|&fault| arm(&stage.cluster, fault));
        let zero = Span::default();
        Ok(Self {
            context,
            schedule,
            purpose,
            instances: vec![Instance::new(stage.cluster.bootstrap_servers())],
            main: FIRST_INSTANCE,
            armed: armed.collect::<Result<_, _>>()?,
            stage,
            traffic,
            created_by_setup,
            tail: Tail::default(),
            due: VecDeque::new(),
            wire: Wire::default(),
            progress: Progress::default(),
            has_lasting_violation: false,
            profile: purpose.earlier().map(|it| it.profile.clone()).unwrap_or_default(),
            times: Times {
                now: zero,
                ticked_at: Instant::now(),
                active: zero,
                advanced: zero,
                written: zero,
                committed: None,
                next_reading: Duration::ZERO,
                earliest_reading: Duration::ZERO,
            },
            restarts: Restarts::default(),
        })
    }

    pub(super) fn see_through(mut self) -> Result<Attempt, Halt> {
        let ending = match self.supervise() {
            Err(Halt::TimedOut) => self.ending_at_timeout(),
            // The first run is all that there is to show of an exploration that ends during it.
            Err(Halt::Cancelled) if self.purpose.earlier().is_none() => {
                Ending::Unfinished("was stopped before it had finished".to_owned())
            }
            ending => ending?,
        };
        self.conclude(ending)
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

    fn supervise(&mut self) -> Result<Ending, Halt> {
        self.read_progress();
        self.start(FIRST_INSTANCE)?;
        loop {
            self.tick()?;
            if self.is_reading_due() {
                continue;
            }
            if let Some(ending) = self.ending_without_work() {
                return Ok(ending);
            }
            let (standing, habits, pace) = (self.standing(), self.habits(), self.pace());
            if standing.process == Process::Failed
                && self.context.has_company
                && !self.armed.iter().any(Armed::has_happened)
            {
                return Ok(Ending::CrowdedOut);
            }
            let decision = match self.purpose {
                Purpose::Learn(_) => rest::decide_without_faults(standing, habits, pace),
                Purpose::Test(_) => rest::decide(standing, habits, pace, false),
                Purpose::Repeat(_) => rest::decide(standing, habits, pace, true),
            };
            let exit = self.instance(self.main).exit;
            match decision {
                Decision::Wait => {}
                Decision::Restart => self.restart_after(exit)?,
                Decision::LastRestart { stood_still } => {
                    self.last_restart(stood_still.then_some(standing.stalled.real))?;
                }
                Decision::Finished => return Ok(Ending::Finished),
                Decision::Stuck => return Ok(Ending::Stuck(standing.stalled.real)),
                Decision::GiveUp => return Ok(Ending::Unfinished(excuse(exit, standing))),
            }
        }
    }

    fn restart_after(&mut self, exit: Option<ExitStatus>) -> Result<(), Halt> {
        self.restarts.fruitless += 1;
        self.kill(
            self.main,
            &format!("the worker {}", exit.map(describe_exit).unwrap_or_default()),
        )?;
        self.start(self.main)
    }

    fn last_restart(&mut self, stood_still: Option<Duration>) -> Result<(), Halt> {
        let achieved_before = self.progress.achieved;
        self.restarts.last = Some(LastRestart { stood_still, achieved_before });
        self.stop(
            self.main,
            self.pace().rhythm,
            "the worker was idle, and was restarted once more",
        )?;
        self.times.advanced = self.times.now;
        self.start(self.main)
    }

    /// Ends a run without faults that no wait could bring to anything.
    fn ending_without_work(&self) -> Option<Ending> {
        let is_resting = self.since(self.times.active).exceeds(self.pace().rhythm);
        if self.purpose.baseline().is_some() || !is_resting {
            return None;
        }
        if self.progress.has_security_mismatch && self.wire.steps.is_empty() {
            let ending = "speaks TLS or SASL, and the cluster takes plain connections only";
            return Some(Ending::Unfinished(ending.to_owned()));
        }
        let is_polled = |partition| self.wire.polled.contains(partition);
        let skips_partitions = self.schedule.variant == Variant::ThreePartitions
            && self.is_polling(self.main)
            && !self.progress.input.iter().all(is_polled);
        skips_partitions.then_some(Ending::SkipsPartitions)
    }

    /// A limit that the user set may cut short a wait that only makes sure.
    fn ending_at_timeout(&self) -> Ending {
        let (standing, habits) = (self.standing(), self.habits());
        let owes_offsets = habits.commits_offsets && self.purpose.baseline().is_some();
        let is_done = matches!(standing.output, Output::Complete | Output::OpenEnded)
            && (standing.is_drained || !owes_offsets)
            && standing.transactions == Transactions::NoneOpen
            && self.armed.iter().all(|armed| !armed.is_in_progress())
            && (standing.is_polling || !habits.polls)
            && standing.quiet.exceeds(self.pace().rhythm);
        if is_done {
            return Ending::Finished;
        }
        let seconds = self.time_limit().as_secs_f64();
        Ending::Unfinished(format!(
            "had not finished after {seconds:.0} s; raise --timeout if it needs longer"
        ))
    }

    pub(super) fn habits(&self) -> Habits {
        let polls = !self.profile.sources.is_empty() || !self.wire.polled.is_empty();
        let has_transactional_offsets =
            self.wire.first(|api| api == ktrial::Api::TxnOffsetCommit).is_some();
        Habits {
            polls: if self.purpose.baseline().is_some() {
                !self.profile.sources.is_empty()
            } else {
                polls
            },
            // Until a run has shown otherwise, any consumer may have a commit still to come.
            commits_offsets: self.purpose.earlier().map_or(polls, |it| it.profile.commits_offsets),
            commits_offsets_in_transactions: has_transactional_offsets,
            keeps_files: self.profile.keeps_files,
        }
    }

    pub(super) fn standing(&self) -> Standing {
        let (instance, progress, times) = (self.instance(self.main), &self.progress, &self.times);
        let is_learning = self.purpose.baseline().is_none();
        Standing {
            process: match instance.exit {
                None => Process::Running,
                Some(status) if status.success() => Process::Succeeded,
                Some(_) => Process::Failed,
            },
            output: progress.output,
            transactions: match &progress.open {
                open if open.is_empty() => Transactions::NoneOpen,
                open if open.is_subset(&self.restarts.abandoned) || instance.exit.is_some() => {
                    Transactions::OnlyAbandoned
                }
                _ => Transactions::Open,
            },
            has_lasting_violation: self.has_lasting_violation,
            is_drained: match is_learning {
                true => progress.is_all_drained(),
                false => progress.is_drained_as_in(&self.profile),
            },
            is_polling: self.is_polling(self.main),
            holds_records: instance.activity.holds_records,
            has_committed_since_output: times
                .committed
                .is_some_and(|at| at.real >= times.written.real),
            has_unfinished_business: !instance.activity.unanswered.is_empty()
                || progress.has_new_backlog(&self.profile),
            had_failed_produce: instance.activity.had_failed_produce,
            was_struck: instance.was_struck,
            was_restarted: self.restarts.total > 0,
            had_last_restart: self.restarts.last.is_some(),
            fruitless_restarts: self.restarts.fruitless,
            age: self.since(instance.changed_at),
            quiet: self.since(times.active),
            stalled: self.since(times.advanced),
        }
    }
}

/// Completes "the worker ...", for a run without faults that came to nothing.
fn excuse(exit: Option<ExitStatus>, standing: Standing) -> String {
    match exit {
        Some(status) if status.success() => "exited with its output incomplete".to_owned(),
        Some(status) => describe_exit(status),
        None => format!(
            "made no progress for {} s; give --patience if it needs longer",
            standing.stalled.real.as_secs()
        ),
    }
}
