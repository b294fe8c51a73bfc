//! The results of the user's own checks, which only whoever runs them can know.

use super::{Blame, Finding, History, Kind, NO_PROMISE, Verdict};
use crate::text::printable;

const LAST_FAULTS_SHOWN: usize = 5;

#[doc(hidden)]
impl Verdict {
    /// Counts a check that passed. It is a promise by itself.
    pub fn add_check(&mut self, command: &str) {
        self.checks.push(printable(command));
        self.doubts.retain(|doubt| doubt != NO_PROMISE);
        self.conclude();
    }

    /// Counts a check that failed. `ending` completes "the check ...".
    pub fn add_failed_check(
        &mut self,
        history: &History,
        command: &str,
        ending: &str,
        output: &[String],
    ) {
        let faults = history.events.iter().rev().filter(|event| event.is_injected());
        let mut steps: Vec<_> = faults.take(LAST_FAULTS_SHOWN).map(|it| history.step(it)).collect();
        steps.reverse();
        let summary = format!("the check `{command}` {ending}");
        self.findings.push(Finding {
            steps,
            output: output.iter().map(|line| printable(line)).collect(),
            ..Finding::new(Kind::CheckFailed, Blame::Application, &summary)
        });
        self.add_check(command);
    }

    /// Adds a reason why the promise is not known to have held.
    pub fn add_doubt(&mut self, doubt: String) {
        self.doubts.retain(|doubt| doubt != NO_PROMISE);
        self.doubts.push(doubt);
        self.conclude();
    }
}
