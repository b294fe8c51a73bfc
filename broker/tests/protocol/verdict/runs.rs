//! What the supervisor of a process adds to a verdict, and the one verdict on a run with resets.

use ktrial::Promise;
use ktrial::verdict::{Kind, Outcome, Verdict};

use super::steps::*;
use crate::support::*;

#[test]
fn a_stuck_application_is_shown_with_its_last_fault_and_requests() {
    let cluster = shop_with_orders(&["a"]);
    invoice(&cluster, &["a"]);
    cluster.note_restart("the worker was killed");
    let mut member = Member::outsider(&cluster);
    (0..9).for_each(|_| member.commit(1).unwrap());
    let stuck = |mut verdict: Verdict| {
        verdict.add_stuck(&cluster.history(), "it stands still".into(), String::new());
        verdict
    };

    let verdict = stuck(cluster.verdict());

    assert_eq!((verdict.outcome, verdict.findings[0].kind), (Outcome::Broken, Kind::Stuck));
    let steps = &verdict.findings[0].steps;
    assert_eq!((steps.len(), &*steps[0].text), (6, "the worker was killed"));
    assert!(steps[5].text.starts_with("OffsetCommit #9"), "{verdict}");
    assert!(stuck(cluster.verdict().allow(Kind::Stuck)).held());
}

#[test]
fn a_failed_check_is_shown_with_the_faults_before_it() {
    let cluster = shop().start().unwrap();
    cluster.note_restart("the worker was killed");
    let mut verdict = cluster.verdict();

    verdict.add_failed_check(&cluster.history(), "./audit", "exited with 1", &[]);

    assert_eq!(verdict.outcome, Outcome::Broken);
    assert_eq!(verdict.findings[0].steps[0].text, "the worker was killed");
}

#[test]
fn a_doubt_undoes_a_pass_and_replaces_only_the_lack_of_a_promise() {
    let doubted = |mut verdict: Verdict| {
        verdict.add_doubt("the sink could not be read".into());
        assert_eq!(verdict.outcome, Outcome::Inconclusive);
        verdict.doubts.len()
    };

    assert_eq!(doubted(billed(&["a"], &["a"])), 1);
    assert_eq!(doubted(cluster().verdict()), 1);
    assert_eq!(doubted(billed(&["a"], &[])), 2);
}

fn billed(orders: &[&str], invoices: &[&str]) -> Verdict {
    let cluster = shop_with_orders(orders);
    invoice(&cluster, invoices);
    cluster.verdict()
}

fn joined<const N: usize>(verdicts: [Verdict; N]) -> Verdict {
    Verdict::of_run(verdicts.into(), &[Promise::exactly_once("orders", "invoices")])
}

#[test]
fn a_run_adds_up_the_records_and_the_findings_of_its_clusters() {
    let mut each = billed(&["a", "b", "c"], &["a", "a", "b"]);
    each.dropped_steps = 5;

    let run = joined([each.clone(), each]);

    let tally = &run.promises[0];
    assert_eq!((tally.inputs, tally.outputs, tally.missing), (6, 6, 2));
    assert_eq!((run.findings.len(), run.findings[0].times, run.dropped_steps), (1, 2, 10));
}

#[test]
fn a_cluster_is_excused_for_having_no_input_only_if_it_has_no_output_either() {
    let after_a_pass = |invoices| joined([billed(&["a"], &["a"]), billed(&[], invoices)]).outcome;

    assert_eq!(after_a_pass(&[]), Outcome::Held);
    assert_eq!(after_a_pass(&["a"]), Outcome::Inconclusive);
}
