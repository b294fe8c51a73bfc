//! One verdict on a run whose cluster was reset along the way.

use ktrial_wire::sorted::SortedMap;

use super::promise::Promise;
use super::{Finding, NO_PROMISE, Outcome, Tally, Verdict, delivery};

impl Verdict {
    /// Joins the verdicts that were drawn before each reset with the one drawn at the end.
    ///
    /// `standing` were promised for the whole run. It is enough that one cluster tried each, so a test
    /// suite may reset before its first test and after its last.
    #[doc(hidden)]
    pub fn of_run(mut verdicts: Vec<Self>, standing: &[Promise]) -> Self {
        if verdicts.len() == 1 {
            return verdicts.remove(0);
        }
        for promise in standing {
            excuse_idle_clusters(&mut verdicts, promise);
        }
        let was_promised = verdicts.iter().any(|verdict| !verdict.lacks_promise());
        let resets = verdicts.len().saturating_sub(1);
        let mut joined = Self::empty();
        let mut findings: SortedMap<_, usize> = SortedMap::new();
        let mut tallies = SortedMap::new();
        for (index, verdict) in verdicts.into_iter().enumerate() {
            let when = match index == resets {
                true => "after the last reset, ".to_owned(),
                false => format!("before reset {}, ", index + 1),
            };
            joined.dropped_steps += verdict.dropped_steps;
            for finding in verdict.findings {
                let Finding { kind, severity, blame, .. } = finding;
                let key = (kind, severity as u8, blame as u8, finding.summary.clone());
                match findings.get(&key) {
                    Some(&first) => joined.findings[first].times += finding.times,
                    None => {
                        findings.insert(key, joined.findings.len());
                        let summary = format!("{when}{}", finding.summary);
                        joined.findings.push(Finding { summary, ..finding });
                    }
                }
            }
            for tally in verdict.promises {
                match tallies.get(&tally.promise) {
                    Some(&first) => add_records(&mut joined.promises[first], &tally),
                    None => {
                        tallies.insert(tally.promise.clone(), joined.promises.len());
                        joined.promises.push(tally);
                    }
                }
            }
            let doubts = verdict.doubts.into_iter().filter(|doubt| doubt != NO_PROMISE);
            joined.doubts.extend(doubts.map(|doubt| format!("{when}{doubt}")));
        }
        if !was_promised {
            joined.doubts.insert(0, NO_PROMISE.to_owned());
        }
        joined.conclude();
        joined
    }

    /// Whether all that keeps it from "held" is that no promise was made.
    #[doc(hidden)]
    pub fn only_lacks_promise(&self) -> bool {
        self.outcome == Outcome::Inconclusive && self.doubts == [NO_PROMISE]
    }

    fn lacks_promise(&self) -> bool {
        self.doubts.iter().any(|doubt| doubt == NO_PROMISE)
    }
}

fn excuse_idle_clusters(verdicts: &mut [Verdict], promise: &Promise) {
    let (name, no_input) = (promise.to_string(), delivery::no_input(promise));
    let is_idle = |verdict: &Verdict| {
        let mut tallies = verdict.promises.iter();
        tallies.any(|tally| tally.promise == name && tally.inputs + tally.outputs == 0)
    };
    if verdicts.iter().all(is_idle) {
        return;
    }
    for verdict in verdicts.iter_mut().filter(|verdict| is_idle(verdict)) {
        if let Some(index) = verdict.doubts.iter().position(|doubt| *doubt == no_input) {
            verdict.doubts.remove(index);
        }
    }
}

fn add_records(sum: &mut Tally, more: &Tally) {
    sum.inputs += more.inputs;
    sum.outputs += more.outputs;
    sum.missing += more.missing;
}
