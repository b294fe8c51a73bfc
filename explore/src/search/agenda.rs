//! Filling the queue from the plan, within what the worker's cost allows.

use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use super::plan::{self, Planned, Planner, Rank};
use super::queue::{Job, Role};
use super::{Search, deepen};
use crate::hazard::{Variant, is_commit};
use crate::load;
use crate::options::Options;
use crate::outside::{COMMAND_TIMEOUT, Inspection};
use crate::run::{Attempt, Baseline};
use crate::schedule::Schedule;
use crate::stage::Staging;

/// Without a budget, about this much CPU time goes on second faults.
const CPU_TIME_FOR_DEPTH: Duration = Duration::from_secs(20);
const DEEPER_STARTS: RangeInclusive<u32> = 10..=100;
/// The whole plan starts a worker about 300 times, so one that costs more than this gets a part of it.
const COSTLY_START: Duration = Duration::from_millis(900);

impl Search<'_> {
    pub(super) fn plan_from(&mut self, first: Attempt) {
        let options = self.options;
        let baseline = Arc::new(first.observed);
        self.baselines.insert(Variant::Plain, baseline.clone());
        self.jobs = match options.staging.has_fixed_ports || self.has_shared_sink() {
            true => 1,
            false => options.jobs.map_or_else(load::room_for_runs, NonZeroUsize::get),
        };
        self.room_for_depth = match options.budget {
            _ if !options.selection.admits_depth() || self.replayed.is_some() => 0,
            Some(_) => u32::MAX,
            None => (CPU_TIME_FOR_DEPTH.div_duration_f64(self.cpu_time) as u32)
                .clamp(*DEEPER_STARTS.start(), *DEEPER_STARTS.end()),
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
            self.queue.insert(Job {
                rank: Rank::FIRST,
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
        let commits = baseline.steps.iter().filter(|step| is_commit(step.trigger.api)).count();
        if commits == 1 || commits == 0 && options.outside.is_empty() {
            self.remark(
                "warning: the worker committed less than twice, and some mistakes show only in a \
                 later commit; give it more input, smaller batches or a shorter commit interval",
            );
        }
        self.remark(&format!(
            "faults planned so far: {}, up to {} at a time; expect about {} s if all pass",
            self.report.planned,
            self.jobs,
            self.estimate(&baseline).as_secs().max(1),
        ));
    }

    /// Whether a sink shows the first run's rows to a run that has nothing to do with it. Runs side by
    /// side would then make up for each other's losses.
    fn has_shared_sink(&self) -> bool {
        let outside = &self.options.outside;
        if outside.sinks.is_empty() {
            return false;
        }
        let is_shared = Staging::default().stage().is_ok_and(|stage| {
            let inspection = Inspection {
                stage: &stage,
                bootstrap_servers: &stage.cluster.bootstrap_servers(),
                timeout: COMMAND_TIMEOUT,
                is_cancelled: self.is_out_of_time,
            };
            outside.read_sinks_at_start(inspection, |_| false).is_err()
        });
        if is_shared {
            self.remark(
                "note: the runs share a sink, so they go one at a time; to let them overlap, name it \
                 with KTRIAL_RUN_ID",
            );
        }
        is_shared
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
    pub(super) fn plan(&mut self, variant: Variant) {
        let (Some(first), Some(baseline)) = (self.first_baseline(), self.baselines.get(&variant))
        else {
            return;
        };
        if let Some(schedule) = self.replayed {
            if schedule.variant == variant
                && (variant == Variant::Plain || !schedule.faults.is_empty())
            {
                self.queue.insert(Job {
                    rank: Rank::FIRST,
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
        let pairs = faults.iter().filter_map(|&Planned { rank, fault, .. }| {
            let retry = deepen::with_failed_retry(fault).filter(|_| variant == Variant::Plain);
            Some((rank, retry.or_else(|| deepen::with_failed_flush(fault, &baseline.steps))?))
        });
        // What follows the first fault matters, so a pair is tried at two places in the input.
        let pairs = Vec::from_iter(pairs.filter(|(rank, [_, second])| {
            rank.round < 2
                && self.room_for_depth > 0
                && !self.options.selection.skips(variant, *second)
        }));
        self.report.planned += faults.len() + pairs.len();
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
        for (rank, pair) in pairs {
            self.queue.insert(Job {
                rank,
                schedule: Schedule::new(variant, pair),
                role: Role::Planned,
            });
        }
        for (rank, pack) in plan::pack(packed.into_iter().map(|it| (it.rank, it.fault))) {
            let role = if pack.len() > 1 { Role::Pack } else { Role::Planned };
            self.queue.insert(Job { rank, schedule: Schedule::new(variant, pack), role });
        }
    }

    /// The time is bound by the cores, by the number of jobs, or by the longest stall.
    fn estimate(&self, baseline: &Baseline) -> Duration {
        let planned = self.queue.iter().map(|job| if job.role == Role::Baseline { 10 } else { 1 });
        let runs = planned.sum::<u32>() + self.room_for_depth.min(*DEEPER_STARTS.end()) / 2;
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
