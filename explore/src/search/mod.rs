//! The search: a first run, then the planned runs side by side, and then whatever needs to run alone.

mod agenda;
mod confirm;
mod control;
mod deepen;
mod plan;
mod queue;
mod results;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use self::deepen::Deepener;
use self::queue::{Finished, Job, Queue, Role, Underway};
use crate::error::Result;
use crate::hazard::Variant;
use crate::load::{self, Load};
use crate::options::{Host, Notice, Options};
use crate::report::{Report, Showings};
use crate::run::{self, Attempt, Baseline, Context, Purpose, Ruling};
use crate::schedule::Schedule;

const POLL: Duration = Duration::from_millis(50);
/// What a run costs ktrial itself, whatever the worker.
const LEAST_CPU_TIME: Duration = Duration::from_millis(20);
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
    /// How long a run without faults has been watched for output that no input accounts for.
    watched: Duration,
    queue: Queue,
    /// The runs that did not pass beside others, and wait to be run alone.
    unsettled: Vec<Finished>,
    deepener: Deepener,
    /// How many more starts of the worker may go on second faults.
    room_for_depth: u32,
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
            watched: Duration::ZERO,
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
                search.look_into(suspect)?;
            }
        }
        search.run_unsettled_alone()?;
        let mut report = search.report;
        (report.elapsed, report.was_interrupted) = (started.elapsed(), host.is_interrupted());
        Ok(report)
    }

    fn look_into(&mut self, suspect: Finished) -> Result<()> {
        if self.has_untested_surplus(&suspect.attempt) {
            self.watch_for_surplus(&suspect.attempt)?;
            self.queue.insert(suspect.job);
            return Ok(());
        }
        if !suspect.attempt.never_began {
            return self.confirm(suspect);
        }
        // Another run may have had its port or its lock.
        let Finished { job, attempt, .. } = suspect;
        let again = self.run_alone(&job.schedule, Purpose::Learn(self.first_baseline()))?;
        let alone = Finished { job, attempt: again.unwrap_or(attempt), had_company: false };
        self.take_in(alone).map_or(Ok(()), |suspect| self.confirm(suspect))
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
            _ if attempt.obstacle.is_some() => self.report.obstacle = attempt.obstacle,
            _ => self.report.obstacle = Some(format!("without any fault, {}", attempt.reason())),
        }
        Ok(())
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
                    last_start = (Instant::now(), self.cpu_time * job.schedule.starts());
                    // A crash on a variant that the worker has never got through may be the variant's doing.
                    let has_company =
                        self.jobs > 1 && self.baselines.contains_key(&job.schedule.variant);
                    underway.start(job, baseline, Context { has_company, ..self.context() })?;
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
                let Some(room) = self.room_for_depth.checked_sub(job.schedule.starts()) else {
                    continue;
                };
                (self.room_for_depth, job.role) = (room, Role::Planned);
                self.report.planned += 1;
            }
            let baseline =
                self.baselines.get(&job.schedule.variant).or(self.baselines.get(&Variant::Plain));
            return Some((job, baseline?.clone()));
        }
    }
}
