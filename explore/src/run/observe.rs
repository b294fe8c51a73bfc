//! Letting time pass, and taking in what the worker did meanwhile.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ktrial::harness::Traffic;
use ktrial::verdict::{Kind, Verdict};
use ktrial::{Api, Row};

use super::Halt;
use super::attempt::{counts_against_worker, may_yet_be_mended};
use super::clock::Span;
use super::progress::Progress;
use super::rest::Output;
use super::supervisor::Supervisor;
use crate::hazard::{is_step, is_write};
use crate::schedule::FIRST_INSTANCE;

/// Traffic wakes a run at once. Without any, it looks up less often the longer nothing has happened.
const SHORTEST_TICK: Duration = Duration::from_millis(25);
const IDLE_TICK: Duration = Duration::from_millis(400);
/// A longer tick means that the machine was suspended, and the worker with it.
const LONGEST_TICK: Duration = Duration::from_secs(1);
/// The cluster's own timers change its state too, so it is read this often without any request.
const IDLE_READING_INTERVAL: Duration = Duration::from_secs(2);
/// Reading the progress takes at most one part in this many of a run's time.
const READING_SHARE: u32 = 20;
/// Ends a run without faults that goes on making progress, as an endless producer's does.
const LONGEST_FIRST_RUN: Duration = Duration::from_secs(600);

impl Supervisor<'_> {
    /// Waits for a moment, and carries out the faults that have fallen due.
    pub(super) fn tick(&mut self) -> Result<(), Halt> {
        let tick = (self.since(self.times.stirred).real / 4).clamp(SHORTEST_TICK, IDLE_TICK);
        self.listen(if self.due.is_empty() { tick } else { Duration::ZERO })?;
        while let Some((fault, request)) = self.due.pop_front() {
            self.strike(fault, &request)?;
        }
        if self.is_reading_due() && self.times.now.real >= self.times.earliest_reading {
            self.read_progress();
        }
        match self.times.now.real < self.time_limit() {
            true => Ok(()),
            false => Err(Halt::TimedOut),
        }
    }

    /// Says whether the condition came true before the wait was over.
    pub(super) fn wait_until(
        &mut self,
        wait: Span,
        condition: impl Fn(&Self) -> bool,
    ) -> Result<bool, Halt> {
        let began = self.times.now;
        self.times.stirred = began;
        while !condition(self) {
            if self.since(began).exceeds(wait) {
                return Ok(false);
            }
            self.tick()?;
        }
        Ok(true)
    }

    /// Whether anything may have changed since the progress was last read. Nothing is decided then.
    pub(super) fn is_reading_due(&self) -> bool {
        self.times.now.real >= self.times.next_reading
    }

    pub(super) fn time_limit(&self) -> Duration {
        let patience = self.pace().patience.real;
        // Each fault may last, and be followed by a timeout and a restart, for as long as that.
        let waits = 4 + 2 * self.schedule.faults.len() as u32;
        self.context.options.timeout.unwrap_or(match self.purpose.baseline() {
            Some(baseline) => 10 * baseline.took + waits * patience,
            None => LONGEST_FIRST_RUN.max(4 * self.context.options.patience),
        })
    }

    /// Takes in the traffic and the exits of the next moment, and does nothing about them.
    pub(super) fn listen(&mut self, longest: Duration) -> Result<(), Halt> {
        let first = self.traffic.recv_timeout(longest).ok();
        let real = std::mem::replace(&mut self.times.ticked_at, Instant::now()).elapsed();
        self.times.now =
            self.times.now + Span::under_load(real.min(LONGEST_TICK), self.context.load.slowdown());
        // Exits come first, so that the requests made before one are taken in with it.
        for instance in self.instances.iter_mut().filter(|instance| instance.exit.is_none()) {
            if let Some(status) =
                instance.process.as_mut().map(|it| it.exit_status()).transpose()?.flatten()
            {
                (instance.exit, instance.changed_at) = (Some(status), self.times.now);
                self.times.next_reading = Duration::ZERO;
            }
        }
        let arrived: Vec<_> = first.into_iter().chain(self.traffic.try_iter()).collect();
        for traffic in arrived {
            self.take_in(traffic);
        }
        if self.times.next_reading.is_zero() {
            self.times.stirred = self.times.now;
        }
        if self.context.is_cancelled() { Err(Halt::Cancelled) } else { Ok(()) }
    }

    fn take_in(&mut self, traffic: Traffic) {
        match traffic {
            Traffic::Request(request) => {
                let Some(instance) = self.instances.get_mut(request.listener) else {
                    return self.inspected.request(request);
                };
                let is_first_fetch = request.api == Api::Fetch && self.wire.polled.is_empty();
                let was_polling = instance.activity.polled.len();
                let number = request.listener + FIRST_INSTANCE;
                self.wire.request(number, &mut instance.activity, &request, self.times.now.real);
                if instance.activity.polled.len() > was_polling {
                    self.times.active = self.times.now;
                }
                if is_first_fetch {
                    self.learn_from_progress();
                }
                if let Some(fault) = self.armed.iter().position(|it| it.is_sprung_by(&request)) {
                    self.armed[fault].spring();
                    self.due.push_back((fault, request));
                }
            }
            Traffic::Response(response) => {
                let Some(instance) = self.instances.get_mut(response.listener) else { return };
                if response.has_records {
                    self.times.active = self.times.now;
                }
                if is_step(response.api) && response.api != Api::Fetch {
                    self.times.next_reading = Duration::ZERO;
                }
                self.wire.response(&mut instance.activity, response);
            }
            Traffic::Closed { listener, connection } => {
                let Some(instance) = self.instances.get_mut(listener) else { return };
                self.wire.closed(&mut instance.activity, connection);
                // A request whose response was dropped may have changed something.
                self.times.next_reading = Duration::ZERO;
            }
            Traffic::TopicRequested(_) => {}
        }
    }

    pub(super) fn read_progress(&mut self) {
        let began = Instant::now();
        let options = self.context.options;
        // The verdict is taken last, so that it has all the output of the offsets in the state.
        let state = self.cluster().state();
        let verdict = self.adjusted(self.cluster().verdict());
        let unknown = options.guarantees.iter().filter(|it| it.is_learned());
        let unknown =
            unknown.filter(|_| self.purpose.baseline().is_none()).flat_map(|it| &it.outputs);
        let unknown = unknown.map(|output| self.written_to(output).len()).reduce(|a, b| a + b);
        let mut progress = Progress::of(&state, &verdict, &options.guarantees, unknown);
        if self.inspected.has_failed_check() {
            // The worker may only be slow, so it gets the time that missing output would get it.
            progress.output = Output::Incomplete;
        } else {
            progress.achieved += i64::from(self.inspected.had_failed_check);
        }
        // What is missing may yet come, and what is unexpected may be all that comes in its place. A
        // sink may also lose rows again, as when a temporary file is removed.
        self.has_lasting_violation = options.outside.sinks.is_empty()
            && verdict.findings.iter().any(|finding| {
                counts_against_worker(finding, options)
                    && !may_yet_be_mended(finding)
                    && finding.kind != Kind::Unexpected
            });

        let (now, before) = (self.times.now, std::mem::replace(&mut self.progress, progress));
        if self.progress.log_ends != before.log_ends {
            (self.times.active, self.times.written) = (now, now);
        }
        if self.progress.offsets != before.offsets {
            (self.times.active, self.times.committed) = (now, Some(now));
        }
        let mut ended = self.restarts.abandoned.intersection(&before.open);
        if ended.any(|transaction| !self.progress.open.contains(transaction))
            && self.restarts.fruitless == 0
        {
            // The worker may have been kept waiting until now.
            (self.times.active, self.times.advanced) = (now, now);
        }
        if self.progress.is_rebalancing && !before.is_rebalancing {
            self.times.rebalancing_since = now;
        }
        if before.is_rebalancing
            && !self.progress.is_rebalancing
            && self.purpose.baseline().is_some()
            && self.since(self.times.rebalancing_since).exceeds(self.pace().rhythm)
        {
            // The group may have waited until now for a consumer that the worker forgot to close.
            (self.times.active, self.times.advanced) = (now, now);
        }
        if self.progress.achieved > before.achieved && self.wire.requests > 0 {
            self.learn_from_progress();
            (self.times.advanced, self.restarts.fruitless) = (now, 0);
        }
        self.progress.achieved = self.progress.achieved.max(before.achieved);
        self.times.earliest_reading = now.real + began.elapsed() * READING_SHARE;
        self.times.next_reading = now.real + IDLE_READING_INTERVAL;
    }

    /// What a topic has committed, or what a sink held when it was last listed.
    pub(super) fn written_to(&self, output: &str) -> Arc<[Row]> {
        let committed = || self.cluster().committed_records(output).unwrap_or_default();
        let rows = self.inspected.sinks.get(output).cloned();
        rows.unwrap_or_else(|| committed().into_iter().map(Row::from).collect())
    }

    /// The verdict with the severities that apply to this run.
    pub(super) fn adjusted(&self, mut verdict: Verdict) -> Verdict {
        let options = self.context.options;
        // Output with no input is the faults' doing if there was none without them.
        if self.purpose.baseline().is_some_and(|it| !it.has_unexpected_output) {
            verdict = verdict.deny(Kind::Unexpected);
        }
        let verdict = options.allowed.iter().copied().fold(verdict, Verdict::allow);
        options.denied.iter().copied().fold(verdict, Verdict::deny)
    }

    /// In a run without faults, the time since the last progress is a pause that the worker makes.
    fn learn_from_progress(&mut self) {
        if self.purpose.baseline().is_some() {
            return;
        }
        let pause = self.since(self.times.advanced);
        let is_first = self.times.advanced.real.is_zero();
        let known =
            if is_first { &mut self.profile.startup } else { &mut self.profile.longest_gap };
        *known = pause.longest_of(*known);
        self.times.advanced = self.times.now;
    }

    /// Completes the profile, at the end of a run without faults.
    pub(super) fn learn_from_ending(&mut self) {
        let guarantees = &self.context.options.guarantees;
        let polled: BTreeSet<_> = self.wire.polled.iter().map(|(topic, _)| topic.clone()).collect();
        // A group on any other topic is that of a check, or of the setup command.
        let mut drained = self.progress.drained.clone();
        drained.retain(|topic, _| polled.contains(topic));
        let (inputs, others): (BTreeSet<_>, BTreeSet<_>) = polled
            .into_iter()
            .filter(|topic| {
                guarantees.iter().all(|it| !it.writes(topic))
                    || guarantees.iter().any(|it| it.reads(topic))
            })
            .partition(|topic| guarantees.iter().any(|it| it.reads(topic)));
        let time_of = |select: fn(Api) -> bool| self.wire.first(select).map(|step| step.at);
        let processing = time_of(is_write).zip(time_of(|api| api == Api::Fetch));

        let profile = &mut self.profile;
        profile.sources = if inputs.is_empty() { others } else { inputs };
        profile.processing =
            processing.map_or(Duration::ZERO, |(end, start)| end.saturating_sub(start));
        profile.keeps_files =
            self.stage.has_shared_files() || self.stage.has_local_state(FIRST_INSTANCE);
        profile.timeouts = self.wire.timeouts;
        profile.commits_offsets = profile
            .sources
            .iter()
            .any(|topic| drained.get(topic).is_some_and(|&groups| groups > 0));
        profile.drained = drained;
    }
}
