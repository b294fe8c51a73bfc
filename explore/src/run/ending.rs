//! Taking the verdict of a run that is over.

use std::time::Duration;

use ktrial::Api;
use ktrial::verdict::{Kind, Severity, Verdict};

use super::attempt::{Attempt, Baseline, may_yet_be_mended};
use super::rest::Output;
use super::supervisor::{LastRestart, Supervisor};
use super::{Halt, Purpose};
use crate::guarantee::{Contents, Guarantee};
use crate::hazard::{Hazard, Variant, is_write};
use crate::process::describe_exit;
use crate::schedule::FIRST_INSTANCE;

#[derive(Debug)]
pub(super) enum Ending {
    Finished,
    /// For this long.
    Stuck(Duration),
    CrowdedOut,
    SkipsPartitions,
    /// The reason completes "the worker ...".
    Unfinished(String),
}

impl Supervisor<'_> {
    pub(super) fn conclude(mut self, ending: Ending) -> Result<Attempt, Halt> {
        let (exit, took) = (self.instance(self.main).exit, self.times.now.real);
        self.read_progress();
        for instance in &mut self.instances {
            instance.process = None;
        }
        for armed in &self.armed {
            armed.disarm();
        }
        self.tail.drain();
        if matches!(ending, Ending::Finished) && !self.has_lasting_violation {
            self.outlive_transactions();
        }
        let written =
            if self.schedule.faults.is_empty() { self.written() } else { Contents::new() };
        if self.purpose.baseline().is_none() {
            self.learn_from_ending();
            self.promise_what_was_written(&written)?;
        }

        let is_final = matches!(ending, Ending::Finished)
            && !self.has_lasting_violation
            && (self.purpose.baseline().is_some() || self.must_go_by_output());
        let (cluster, history) = (self.cluster(), self.cluster().history());
        let mut verdict = if is_final { cluster.final_verdict() } else { cluster.verdict() };
        if self.has_lasting_violation {
            // The run was cut short, so what is missing may have been on its way.
            verdict.findings.retain(|finding| !may_yet_be_mended(finding));
        }
        for check in &self.inspected.checks {
            check.add_to(&mut verdict, &history);
        }
        let crash = exit.map(describe_exit);
        if let Some((summary, advice)) = self.hang(&ending, crash.as_deref()) {
            verdict.add_stuck(&history, summary, advice.to_owned());
        }
        let verdict = self.adjusted(verdict);
        let never_began = self.never_began(&ending);
        Ok(Attempt {
            schedule: self.schedule.clone(),
            was_crowded_out: matches!(ending, Ending::CrowdedOut),
            is_unsuited: matches!(ending, Ending::SkipsPartitions)
                || self.expects_one_partition(&verdict)
                || never_began,
            never_began,
            assumes_no_inbox: has_finding(&verdict, Kind::Lost) && self.assumes_no_inbox(),
            obstacle: self.obstacle(&ending),
            unfinished: match ending {
                Ending::Unfinished(reason)
                    if self.wire.requests == 0 && !self.progress.has_security_mismatch =>
                {
                    Some(format!("never connected to KAFKA_BOOTSTRAP_SERVERS, and {reason}"))
                }
                Ending::Unfinished(reason) => Some(reason),
                Ending::CrowdedOut => {
                    Some("crashed before any fault, beside other runs".to_owned())
                }
                Ending::SkipsPartitions => Some("reads only some of the partitions".to_owned()),
                Ending::Finished | Ending::Stuck(_) => None,
            },
            fired: self.armed.iter().map(|armed| armed.has_happened()).collect(),
            output: self.tail.lines(),
            was_restarted: self.restarts.total > 0,
            needed_restart: self.restarts.last.is_some_and(|it| self.has_gained_from(it)),
            observed: Baseline {
                has_unexpected_output: has_finding(&verdict, Kind::Unexpected),
                has_local_state: self.stage.has_local_state(FIRST_INSTANCE),
                deliveries: self.wire.deliveries,
                steps: self.wire.steps,
                profile: self.profile,
                created_by_setup: self.created_by_setup,
                sinks_at_start: self.inspected.sinks_at_start,
                usual: written.clone(),
                written,
                took,
            },
            verdict,
            history,
        })
    }

    /// With the worker gone for good, a transaction that nobody took up reaches its own timeout.
    fn outlive_transactions(&self) {
        let open = self.cluster().state().transactions.into_iter().filter(|txn| txn.open);
        let open: Vec<_> = open.collect();
        let left = open.iter().map(|txn| i64::from(txn.timeout_ms) - txn.age_ms).max();
        if let Some(left_ms) = left {
            self.cluster().advance_clock(Duration::from_millis(left_ms.max(0).unsigned_abs()));
        }
        for txn in open {
            // The coordinator looks for overdue transactions only now and then, and may have already.
            _ = self.cluster().expire_transaction(&txn.transactional_id);
        }
    }

    fn written(&self) -> Contents {
        let outputs = self.context.options.guarantees.iter().flat_map(|it| &it.outputs);
        outputs.map(|output| (output.clone(), self.written_to(output))).collect()
    }

    /// At the end of a run without faults, makes the promises that the others are held to.
    fn promise_what_was_written(&self, written: &Contents) -> ktrial::Result<()> {
        let mut learned = self.context.options.guarantees.iter().filter(|it| it.is_learned());
        learned.try_for_each(|guarantee| {
            self.cluster().promise(self.context.host.decoding(guarantee.promise(written, None)))
        })
    }

    fn obstacle(&self, ending: &Ending) -> Option<String> {
        let (options, is_finished) = (self.context.options, matches!(ending, Ending::Finished));
        // A worker that crashed at once explains a missing table better than the other way round.
        let has_crashed = self.instance(self.main).exit.is_some_and(|status| !status.success());
        let no_answer = self.inspected.no_answer.as_ref();
        if let Some(no_answer) = no_answer.filter(|it| it.is_final || is_finished || !has_crashed) {
            return Some(no_answer.to_string());
        }
        if self.purpose.earlier().is_some() || !is_finished {
            return None;
        }
        if let Some(sink) = self.untouched_sink() {
            return Some(format!(
                "the sink {sink} ends as it began, so it shows nothing of the worker"
            ));
        }
        let learns_order = options.guarantees.iter().any(|it| it.is_ordered && it.is_learned());
        (learns_order && self.wire.polled.len() > 1).then(|| {
            "the worker reads several partitions, which have no order among them; name the input \
             that --ordered is about, as in orders:invoices"
                .to_owned()
        })
    }

    /// What the user expects may depend on the order of the input, which more partitions take away.
    fn expects_one_partition(&self, verdict: &Verdict) -> bool {
        let options = self.context.options;
        let is_paired = options.guarantees.iter().any(Guarantee::is_paired);
        let violations = verdict.findings.iter().filter(|it| it.severity == Severity::Violation);
        let mut kinds = violations.map(|finding| finding.kind).peekable();
        matches!(self.schedule.variant, Variant::ThreePartitions | Variant::SpreadOutput)
            && self.purpose.baseline().is_none()
            && kinds.peek().is_some()
            && kinds.all(|kind| !is_paired || matches!(kind, Kind::WrongValue | Kind::CheckFailed))
    }

    /// A service may check its topics or its cluster when it starts, and refuse a layout that the user
    /// never gave it.
    fn never_began(&self, ending: &Ending) -> bool {
        matches!((self.purpose, ending), (Purpose::Learn(Some(_)), Ending::Unfinished(_)))
            && self.wire.polled.is_empty()
            && self.wire.first(|api| api == Api::Produce).is_none()
    }

    fn assumes_no_inbox(&self) -> bool {
        let habits = self.habits();
        !self.schedule.faults.is_empty()
            && habits.commits_offsets
            && !habits.commits_offsets_in_transactions
            && !habits.keeps_files
            && !habits.may_defer_work
    }

    fn has_gained_from(&self, restart: LastRestart) -> bool {
        self.progress.achieved > restart.achieved_before
    }

    /// Whether it has gone on committing a transaction that timed out, with no write in between.
    fn commits_in_vain(&self) -> bool {
        let mut faults = self.armed.iter().filter(|it| it.has_happened());
        let writes = self.wire.steps.iter().rev().filter(|step| is_write(step.trigger.api));
        let refused = writes.take_while(|step| {
            step.trigger.api == Api::EndTxn && !step.is_abort && step.error.is_some()
        });
        faults.any(|it| it.fault.hazard == Hazard::Timeout) && refused.count() > 1
    }

    /// The summary and the advice of the finding `stuck`, if the run has earned one.
    fn hang(&self, ending: &Ending, crash: Option<&str>) -> Option<(String, &'static str)> {
        const STOOD_STILL: &str = "A process that is alive is not restarted. If it cannot recover \
            from an error, let it exit. If it waits this long on purpose, give --patience.";
        const COMMITS_IN_VAIN: &str = "Its transaction timed out, so Kafka aborted it, and the worker \
            goes on trying to commit it. Its records are lost unless they are written again. A \
            two-phase commit cannot do that, so its transaction.timeout.ms must outlast any outage.";

        let cured = self.restarts.last.filter(|_| self.progress.output == Output::Complete);
        match (ending, crash, cured.and_then(|restart| restart.stood_still)) {
            (Ending::Stuck(stalled), Some(crash), _) => {
                let (restarts, seconds) = (self.restarts.fruitless, stalled.as_secs());
                let summary = format!(
                    "the worker made no progress in {restarts} restarts over {seconds} s, and last {crash}"
                );
                Some((summary, if self.commits_in_vain() { COMMITS_IN_VAIN } else { "" }))
            }
            (Ending::Stuck(stalled), None, _) => {
                let summary = format!(
                    "the worker made no progress for {} s after its faults had ended, which is past \
                     the timeouts of its client",
                    stalled.as_secs()
                );
                Some((summary, STOOD_STILL))
            }
            (Ending::Finished, _, Some(stalled)) => {
                let summary = format!(
                    "the worker made no progress for {} s, and wrote the rest only when it was restarted",
                    stalled.as_secs()
                );
                Some((summary, STOOD_STILL))
            }
            _ => None,
        }
    }
}

fn has_finding(verdict: &Verdict, kind: Kind) -> bool {
    verdict.findings.iter().any(|finding| finding.kind == kind)
}
