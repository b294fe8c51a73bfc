//! The data from which the web page draws its timeline.

use std::time::Duration;

use ktrial::Cluster;
use ktrial::verdict::{Outcome, OutputLine, WorkerRun};
use ktrial_wire::Outcome::{Abort, Commit};
use serde_json::{Value, json};

use super::steps::*;
use crate::support::Protocol::V2;
use crate::support::*;

fn data_in(page: &str) -> Value {
    let (_, rest) = page.split_once(r#"<script id="data" type="application/json">"#).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

fn data(cluster: &Cluster) -> Value {
    data_in(&cluster.history().to_html(&cluster.verdict(), "a test"))
}

/// One place of each array in an array.
fn column(rows: &Value, place: usize) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[place].clone()).collect()
}

/// A plain invoice, and then one each in a committed, an aborted and an open transaction.
fn billed_every_way() -> Cluster {
    let cluster = shop().start().unwrap();
    let (mut member, mut writer) = (Member::join(&cluster), Writer::start(&cluster, "t", V2));
    send(&cluster, &["a"]);
    member.commit(1).unwrap();
    for (offset, key, outcome) in [(2, "b", Some(Commit)), (3, "c", Some(Abort)), (4, "d", None)] {
        writer.append(INVOICES, &[key]).unwrap();
        writer.send_offset(&member, offset).unwrap();
        outcome.into_iter().for_each(|outcome| writer.end(outcome).unwrap());
    }
    cluster
}

#[test]
fn a_log_has_a_cell_for_each_batch_and_marker() {
    let data = data(&billed_every_way());

    let [log] = &data["logs"].as_array().unwrap()[..] else { panic!("{}", data["logs"]) };
    assert_eq!(
        [&log["name"], &log["stable"], &log["end"]],
        [&json!("invoices-0"), &json!(5), &json!(6)]
    );
    let kinds = ["plain", "committed", "commit", "aborted", "abort", "open"];
    assert_eq!(column(&log["cells"], 3), json!(kinds));
    assert_eq!(column(&log["cells"], 4), json!(["a", "b", null, "c", null, "d"]));
    assert_eq!(data["first"], 1);
}

#[test]
fn transactions_and_offsets_have_their_outcomes() {
    let data = data(&billed_every_way());

    assert_eq!(column(&data["transactions"], 2), json!(["committed", "aborted", "open"]));
    let commits = &data["offsets"][0]["commits"];
    assert_eq!(column(commits, 1), json!(["plain", "committed", "aborted", "open"]));
    assert_eq!(column(commits, 2), json!(["1", "2", "3", "4"]));
}

#[test]
fn a_log_leaves_out_what_went_with_its_topic_or_its_leader() {
    let keys = |cluster: &Cluster| column(&data(cluster)["logs"][0]["cells"], 4);
    let recreated = shop().start().unwrap();
    invoice(&recreated, &["old"]);
    recreate(&recreated, "invoices");
    invoice(&recreated, &["new"]);
    assert_eq!(keys(&recreated), json!(["new"]));

    let truncated = Cluster::builder().brokers(2).topic("invoices", 1).start().unwrap();
    invoice(&truncated, &["kept"]);
    truncated.hold_follower(2, "invoices").unwrap();
    invoice(&truncated, &["lost"]);
    truncated.lose_tail("invoices", 0).unwrap();
    assert_eq!(keys(&truncated), json!(["kept"]));
}

#[test]
fn the_page_of_a_run_has_the_workers_output_and_the_searchs_outcome() {
    let cluster = shop().start().unwrap();
    let at = cluster.now() + Duration::from_secs(1);
    let output = vec![OutputLine { at, instance: 2, text: "</script>".into() }];
    let run = WorkerRun { outcome: Outcome::Broken, replay: None, output, is_output_cut: false };

    let data = data_in(&cluster.history().to_html_of_run(&cluster.verdict(), "a test", &run));

    assert_eq!(data["outcome"], "broken");
    assert_eq!(column(&data["run"]["output"], 2), json!(["</script>"]));
}
