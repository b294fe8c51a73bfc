//! When to list the sinks and run the checks. Each costs a process, so they are not done at every tick.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use ktrial::Row;

use super::Halt;
use super::inspected::Inspected;
use super::rest::{Decision, Output};
use super::supervisor::Supervisor;
use crate::guarantee::{Contents, Guarantee};
use crate::outside::{COMMAND_TIMEOUT, Inspection, NoAnswer, Outside};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(250);
const LONGEST_INTERVAL: Duration = Duration::from_secs(4);
/// Looking takes at most one part in this many of a wait.
const LOOKING_SHARE: u32 = 4;

impl Supervisor<'_> {
    /// Rows that another run has left would pass for this one's output, or for its duplicates.
    pub(super) fn inspect_at_start(&mut self) -> Result<(), Halt> {
        let guarantees = &self.context.options.guarantees;
        let may_have_rows = |sink: &str| Guarantee::lets_sink_start_full(guarantees, sink);
        let Some(sinks) =
            self.inspect(|outside, it| outside.read_sinks_at_start(it, may_have_rows))?
        else {
            return Ok(());
        };
        let first = self.purpose.earlier().map_or(&sinks, |it| &it.sinks_at_start);
        if let Some(name) = differing(first, &sinks) {
            self.inspected.no_answer = Some(NoAnswer::for_good(format!(
                "the sink {name} does not start each run with the same rows; give each run a table \
                 or a file of its own, named with KTRIAL_RUN_ID or in KTRIAL_RUN_DIR"
            )));
        }
        self.inspected.sinks_at_start = sinks.clone();
        self.take_in_sinks(sinks);
        Ok(())
    }

    /// A sink that the worker leaves as it found it says nothing about the worker.
    pub(super) fn untouched_sink(&self) -> Option<&str> {
        let Inspected { sinks, sinks_at_start, .. } = &self.inspected;
        let is_untouched =
            |name| sinks.get(name).is_some_and(|now| is_same(now, &sinks_at_start[name]));
        let mut full = sinks_at_start.iter().filter(|(_, rows)| !rows.is_empty());
        full.find(|(name, _)| is_untouched(*name)).map(|(name, _)| name.as_str())
    }

    /// Looks outside Kafka if the decision rests on that, or if it is time to. Says whether it has, and
    /// so whether the decision must be made again.
    pub(super) fn inspect_for(&mut self, decision: Decision) -> Result<bool, Halt> {
        let (outside, seen) = (&self.context.options.outside, &self.inspected);
        if outside.is_empty() {
            return Ok(false);
        }
        let is_at_rest = decision == Decision::Finished && !self.has_lasting_violation;
        let was_failing = seen.has_failed_check();
        let runs_checks = is_at_rest || was_failing;
        let is_due = match decision {
            Decision::Wait => self.is_look_due(),
            _ => !seen.is_fresh || runs_checks && !seen.are_checks_fresh,
        };
        if !is_due {
            (self.inspected.is_fresh, self.inspected.are_checks_fresh) = (false, false);
            return Ok(false);
        }
        let began = Instant::now();
        let has_changed = self.read_sinks()?;
        if runs_checks && !has_changed && self.inspected.no_answer.is_none() {
            self.inspected.checks = self.inspect(Outside::run_checks)?.unwrap_or_default();
            if self.inspected.has_failed_check() && !self.inspected.had_failed_check {
                // Whatever wait the worker is owed for that starts now.
                (self.inspected.had_failed_check, self.times.active) = (true, self.times.now);
            }
        }
        let seen = &self.inspected;
        // Progress that came late teaches patience, so it has to be taken in first.
        let is_mended = was_failing && !seen.has_failed_check();
        if is_at_rest
            && !has_changed
            && !seen.has_failed_check()
            && seen.no_answer.is_none()
            && !is_mended
        {
            return Ok(false);
        }
        let seen = &mut self.inspected;
        (seen.is_fresh, seen.are_checks_fresh) = (true, runs_checks && !has_changed);
        (seen.looked_at, seen.took) = (self.times.now, began.elapsed());
        self.times.next_reading = Duration::ZERO;
        Ok(true)
    }

    /// While output is awaited, looks soon after the worker has gone quiet, and then ever less often.
    fn is_look_due(&self) -> bool {
        let (seen, quiet) = (&self.inspected, self.since(self.times.active).real);
        let interval = (quiet / 2).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
        let has_news = !seen.sinks.is_empty() || seen.has_failed_check();
        has_news
            && self.progress.output != Output::Complete
            && self.wire.requests > 0
            && quiet >= SHORTEST_INTERVAL
            && self.since(seen.looked_at).real >= interval.max(seen.took * LOOKING_SHARE)
    }

    /// Says whether any of them has changed.
    pub(super) fn read_sinks(&mut self) -> Result<bool, Halt> {
        let sinks = self.inspect(Outside::read_sinks)?;
        Ok(sinks.is_some_and(|sinks| self.take_in_sinks(sinks)))
    }

    fn take_in_sinks(&mut self, sinks: Contents) -> bool {
        // A query may list the same rows in another order each time.
        let has_changed = differing(&sinks, &self.inspected.sinks).is_some();
        for (name, rows) in &sinks {
            self.cluster().set_sink(name, rows.iter().cloned());
        }
        self.inspected.sinks = sinks;
        if has_changed {
            let now = self.times.now;
            (self.times.active, self.times.written, self.times.next_reading) =
                (now, now, Duration::ZERO);
        }
        has_changed
    }

    /// Gives `None`, and keeps the reason, if a command had no answer.
    fn inspect<T>(
        &mut self,
        ask: impl FnOnce(&Outside, Inspection<'_>) -> Result<T, NoAnswer>,
    ) -> Result<Option<T>, Halt> {
        let context = self.context;
        if self.inspected.is_hopeless() {
            return Ok(None);
        }
        let by_default = COMMAND_TIMEOUT.mul_f64(context.load.slowdown());
        let answer = ask(
            &context.options.outside,
            Inspection {
                stage: &self.stage,
                bootstrap_servers: &self.inspected.bootstrap_servers,
                timeout: context.options.timeout.unwrap_or(by_default),
                is_cancelled: &|| context.is_cancelled(),
            },
        );
        self.listen(Duration::ZERO)?;
        // A command that reads Kafka in a group must find the records there again the next time.
        for group in std::mem::take(&mut self.inspected.groups).difference(&self.wire.groups) {
            _ = self.cluster().evict_group(group);
            _ = self.cluster().expire_offsets(group);
        }
        self.inspected.no_answer = answer.as_ref().err().cloned();
        Ok(answer.ok())
    }
}

/// The name of a sink whose rows are not the same in both, in any order.
fn differing<'a>(sinks: &'a Contents, others: &Contents) -> Option<&'a String> {
    let other = |name| others.get(name).map_or(&[][..], |rows| rows);
    sinks.iter().find(|(name, rows)| !is_same(rows, other(*name))).map(|(name, _)| name)
}

fn is_same(rows: &[Row], others: &[Row]) -> bool {
    rows.len() == others.len()
        && BTreeSet::from_iter(rows.iter().map(Row::content))
            == others.iter().map(Row::content).collect()
}
