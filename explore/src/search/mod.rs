//! The search: a first run, then the planned runs side by side, and then whatever needs to run alone.

mod confirm;
mod deepen;
mod plan;
mod queue;
mod results;

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use self::deepen::Deepener;
use self::plan::{Planned, Planner, Rank};
use self::queue::{Finished, Job, Queue, Role, Underway};
use crate::error::Result;
use crate::hazard::{Variant, is_commit};
use crate::load::{self, Load};
use crate::options::{Host, Notice, Options};
use crate::report::{Report, Showings};
use crate::run::{self, Attempt, Baseline, Context, Purpose, Ruling};
use crate::schedule::Schedule;

const POLL: Duration = Duration::from_millis(20);
/// What a run costs ktrial itself, whatever the worker.
const LEAST_CPU_TIME: Duration = Duration::from_millis(20);
/// Without a budget, about this much CPU time goes on second faults.
const CPU_TIME_FOR_DEPTH: Duration = Duration::from_secs(20);
const DEEPER_RUNS: std::ops::RangeInclusive<usize> = 3..=48;
/// The whole plan starts a worker about 300 times, so one that costs more than this gets a part of it.
const COSTLY_START: Duration = Duration::from_millis(900);
static NEVER_CANCELLED: AtomicBool = AtomicBool::new(false);

pub(crate) struct Search<'a> {
    options: &'a Options,
    host: &'a dyn Host,
    load: &'a Load,
    is_out_of_time: &'a (dyn Fn() -> bool + Sync),
    /// The one schedule to run, in place of a plan.
    replayed: Option<&'a Schedule>,
    report: Report,
    baselines: BTreeMap<Variant, Arc<Baseline>>,
    /// The variants that the worker did not get through, and that are held to the first run instead.
    held_to_first: BTreeSet<Variant>,
    /// The variants whose run without faults has been repeated, to see that it comes out the same.
    controlled: BTreeSet<Variant>,
    queue: Queue,
    /// The runs that did not pass beside others, and wait to be run alone.
    unsettled: Vec<Finished>,
    deepener: Deepener,
    /// How many more runs may go on second faults.
    room_for_depth: usize,
    jobs: usize,
    /// How many runs have crashed before their faults, beside others.
    crowded_out: usize,
    /// What the first run cost.
    cpu_time: Duration,
}

impl Search<'_> {
    pub(crate) fn run(
        options: &Options,
        host: &dyn Host,
        replayed: Option<&Schedule>,
    ) -> Result<Report> {
        let (started, load) = (Instant::now(), Load::new());
        let is_over_budget = || options.budget.is_some_and(|budget| started.elapsed() >= budget);
        let mut search = Search {
            options,
            host,
            load: &load,
            is_out_of_time: &|| host.is_interrupted() || is_over_budget(),
            replayed,
            report: Report::default(),
            baselines: BTreeMap::new(),
            held_to_first: BTreeSet::new(),
            controlled: BTreeSet::new(),
            queue: Queue::new(),
            unsettled: Vec::new(),
            deepener: Deepener::default(),
            room_for_depth: 0,
            jobs: 1,
            crowded_out: 0,
            cpu_time: LEAST_CPU_TIME,
        };
        search.first_run()?;
        while search.should_go_on() && !search.queue.is_empty() {
            if let Some(suspect) = search.run_side_by_side()? {
                search.confirm(suspect)?;
            }
        }
        search.run_unsettled_alone()?;
        let mut report = search.report;
        (report.elapsed, report.was_interrupted) = (started.elapsed(), host.is_interrupted());
        Ok(report)
    }

    fn should_go_on(&self) -> bool {
        !self.is_decided() && !(self.is_out_of_time)()
    }

    fn is_decided(&self) -> bool {
        self.report.obstacle.is_some()
            || !self.options.keep_going && self.report.count(Ruling::Broken) > 0
    }

    fn first_baseline(&self) -> Option<&Baseline> {
        self.baselines.get(&Variant::Plain).map(Arc::as_ref)
    }

    fn remark(&self, text: &str) {
        self.host.notice(Notice::Remark(text));
    }

    fn first_run(&mut self) -> Result<()> {
        self.remark("running once without faults");
        let cpu_time_before = load::children_cpu_time();
        let schedule = Schedule::new(Variant::Plain, []);
        let Some(attempt) = run::run(self.context(), &schedule, Purpose::Learn(None))? else {
            self.report.obstacle =
                Some("the exploration was stopped before its first run".to_owned());
            return Ok(());
        };
        self.cpu_time += load::children_cpu_time().saturating_sub(cpu_time_before);
        self.report.begin(&attempt, self.options);
        match attempt.ruling(self.options) {
            Ruling::Held => self.plan_from(attempt),
            Ruling::Broken => {
                self.report.planned = 1;
                self.record_notable(Ruling::Broken, attempt, Showings { broke: 1, runs: 1 });
            }
            _ => self.report.obstacle = Some(format!("without any fault, {}", attempt.reason())),
        }
        Ok(())
    }

    fn plan_from(&mut self, first: Attempt) {
        let options = self.options;
        let baseline = Arc::new(first.observed);
        self.baselines.insert(Variant::Plain, baseline.clone());
        self.jobs = match options.staging.has_fixed_ports {
            true => 1,
            false => options.jobs.map_or_else(load::room_for_runs, NonZeroUsize::get),
        };
        self.room_for_depth = match options.budget {
            _ if !options.selection.admits_depth() || self.replayed.is_some() => 0,
            Some(_) => usize::MAX,
            // A run with two faults may start the worker three times.
            None => (CPU_TIME_FOR_DEPTH.div_duration_f64(3 * self.cpu_time) as usize)
                .clamp(*DEEPER_RUNS.start(), *DEEPER_RUNS.end()),
        };
        if self.is_thinned() {
            self.report.unchecked.push(format!(
                "each hazard at more than one request of a kind, because a run takes {:.1} s of CPU \
                 time (--budget tries them for as long as it lasts)",
                self.cpu_time.as_secs_f64()
            ));
        }
        self.plan(Variant::Plain);
        let variants: Vec<_> = match self.replayed {
            Some(schedule) => {
                [schedule.variant].into_iter().filter(|&it| it != Variant::Plain).collect()
            }
            None => Planner::new(options, &baseline.steps).other_variants().collect(),
        };
        for variant in variants {
            let rank = Rank { round: 1, hazard: None };
            self.queue.insert(Job {
                rank,
                schedule: Schedule::new(variant, []),
                role: Role::Baseline,
            });
            self.report.planned += 1;
        }

        if self.queue.is_empty() {
            self.report.obstacle =
                Some("no step of the worker matches --only and --skip".to_owned());
            return;
        }
        if baseline.steps.iter().filter(|step| is_commit(step.trigger.api)).count() < 2 {
            self.remark(
                "warning: the worker committed less than twice, and some mistakes show only in a \
                 later commit; give it more input or smaller batches",
            );
        }
        self.remark(&format!(
            "trying {} faults to begin with, up to {} at a time; expect about {} s if all pass",
            self.report.planned,
            self.jobs,
            self.estimate(&baseline).as_secs().max(1),
        ));
    }

    /// Whether only the essential faults are tried. A user who says what to try, or for how long, decides.
    fn is_thinned(&self) -> bool {
        let Options { budget, selection, .. } = self.options;
        self.cpu_time > COSTLY_START
            && budget.is_none()
            && selection.only.is_empty()
            && self.replayed.is_none()
    }

    /// Queues the faults for a variant whose run without faults has passed.
    fn plan(&mut self, variant: Variant) {
        let (Some(first), Some(baseline)) = (self.first_baseline(), self.baselines.get(&variant))
        else {
            return;
        };
        let first_rank = Rank { round: 0, hazard: None };
        if let Some(schedule) = self.replayed {
            if schedule.variant == variant
                && (variant == Variant::Plain || !schedule.faults.is_empty())
            {
                self.queue.insert(Job {
                    rank: first_rank,
                    schedule: schedule.clone(),
                    role: Role::Planned,
                });
                self.report.planned += 1;
            }
            return;
        }
        let mut faults = Planner::new(self.options, &first.steps).faults(variant, baseline);
        if self.is_thinned() {
            faults.retain(|planned| planned.is_essential);
        }
        self.report.planned += faults.len();
        let may_pack = variant == Variant::Plain && self.options.selection.only.is_empty();
        let (packed, single): (Vec<_>, Vec<_>) =
            faults.into_iter().partition(|it| may_pack && plan::is_usually_unnoticed(it.fault));
        for Planned { rank, fault, .. } in single {
            self.queue.insert(Job {
                rank,
                schedule: Schedule::new(variant, [fault]),
                role: Role::Planned,
            });
        }
        for pack in plan::pack(packed.into_iter().map(|it| it.fault)) {
            let rank = Rank { round: 1, hazard: pack.first().map(|fault| fault.hazard) };
            let role = if pack.len() > 1 { Role::Pack } else { Role::Planned };
            self.queue.insert(Job { rank, schedule: Schedule::new(variant, pack), role });
        }
    }

    /// The time is bound by the cores, by the number of jobs, or by the longest stall.
    fn estimate(&self, baseline: &Baseline) -> Duration {
        let planned = self.queue.iter().map(|job| if job.role == Role::Baseline { 10 } else { 1 });
        let runs = (planned.sum::<usize>() + self.room_for_depth.min(*DEEPER_RUNS.end())) as u32;
        let stalls = self
            .queue
            .iter()
            .filter(|job| job.schedule.faults.iter().any(|it| it.hazard.outlasts_timeouts()));
        let stall = baseline.profile.patience(self.options);
        let waiting = 4 * baseline.took * runs + stall * stalls.clone().count() as u32;
        let longest = if stalls.count() > 0 { stall + 2 * baseline.took } else { Duration::ZERO };
        let time = (self.load.spacing(2 * self.cpu_time) * runs)
            .max(waiting / self.jobs as u32)
            .max(longest);
        self.options.budget.map_or(time, |budget| time.min(budget))
    }
}

impl<'a> Search<'a> {
    fn context(&self) -> Context<'a> {
        Context {
            options: self.options,
            host: self.host,
            load: self.load,
            must_stop: self.is_out_of_time,
            cancelled: &NEVER_CANCELLED,
            has_company: false,
        }
    }

    /// The budget does not stop such a run, since it settles one that was made in time.
    fn run_alone(&self, schedule: &Schedule, purpose: Purpose<'_>) -> Result<Option<Attempt>> {
        let host = self.host;
        run::run(
            Context { must_stop: &|| host.is_interrupted(), ..self.context() },
            schedule,
            purpose,
        )
    }

    /// Works through the queue, until it is empty or a run seems to have broken the guarantee.
    fn run_side_by_side(&mut self) -> Result<Option<Finished>> {
        std::thread::scope(|scope| {
            let (mut underway, mut last_start) =
                (Underway::new(scope), (Instant::now(), Duration::ZERO));
            while self.should_go_on() && (underway.len() > 0 || !self.queue.is_empty()) {
                let is_paced = self.options.jobs.is_none() && underway.len() > 0;
                if underway.len() < self.jobs
                    && !(is_paced && last_start.0.elapsed() < self.load.spacing(last_start.1))
                    && let Some((job, baseline)) = self.next_job()
                {
                    let starts = 1 + job
                        .schedule
                        .faults
                        .iter()
                        .filter(|it| it.hazard.starts_a_process())
                        .count();
                    last_start = (Instant::now(), self.cpu_time * starts as u32);
                    underway.start(
                        job,
                        baseline,
                        Context { has_company: self.jobs > 1, ..self.context() },
                    )?;
                    continue;
                }
                if let Some(suspect) =
                    underway.next(POLL)?.and_then(|finished| self.take_in(finished))
                {
                    self.queue.extend(underway.jobs());
                    return Ok(Some(suspect));
                }
            }
            Ok(None)
        })
    }

    fn next_job(&mut self) -> Option<(Job, Arc<Baseline>)> {
        loop {
            let mut job = self.queue.pop_first()?;
            if job.role == Role::Deeper {
                let Some(room) = self.room_for_depth.checked_sub(1) else { continue };
                (self.room_for_depth, job.role) = (room, Role::Planned);
                self.report.planned += 1;
            }
            let baseline =
                self.baselines.get(&job.schedule.variant).or(self.baselines.get(&Variant::Plain));
            return Some((job, baseline?.clone()));
        }
    }
}
