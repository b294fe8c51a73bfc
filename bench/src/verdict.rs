//! What the verdict costs for each kind of promise, as the number of records grows.

use std::fs;

use anyhow::{Context, Result, ensure};
use ktrial::harness::List;
use ktrial::{Cluster, Identity, Promise, Row};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::table::Table;

const SIZES: [usize; 2] = [100_000, 1_000_000];
/// How many keys an aggregate has, however many records.
const AGGREGATE_KEYS: usize = 1000;

pub(crate) fn measure(rounds: usize) -> Result<()> {
    let mut table = Table::new("For each record", ["100,000 records", "1,000,000 records"]);
    for (column, size) in SIZES.into_iter().enumerate() {
        for (name, promise) in KINDS {
            let cluster = Cluster::builder().set("ktrial.max.history.bytes", i64::MAX);
            let cluster = cluster.topic("in", 3).topic("out", 3).topic("rejects", 3).start()?;
            cluster.promise(promise(&cluster, size)?)?;
            for _ in 0..rounds {
                let rows = ["CPU µs", "bytes"].map(|unit| format!("{name}: {unit}"));
                table.add(column, rows, cost(&cluster).map(|both| both.map(|it| it / size as f64)));
            }
        }
    }
    println!("{table}");
    Ok(())
}

/// Writes what a correct worker would have written, and gives its promise.
type Stage = fn(&Cluster, usize) -> ktrial::Result<Promise>;

const KINDS: [(&str, Stage); 9] = [
    ("a copy", |cluster, size| copy(cluster, size, size)),
    ("by a JSON pointer", |cluster, size| Ok(copy(cluster, size, size)?.by(Identity::json("/id")))),
    ("in order", |cluster, size| Ok(copy(cluster, size, size)?.ordered())),
    ("in order, with shared keys", |cluster, size| {
        Ok(copy(cluster, size, AGGREGATE_KEYS)?.ordered())
    }),
    ("dead letters", |cluster, size| {
        cluster.write("in", records(size, size))?;
        cluster.write("out", records(size, size).step_by(2))?;
        cluster.write("rejects", records(size, size).skip(1).step_by(2))?;
        Ok(Promise::exactly_once("in", "out").or_to("rejects"))
    }),
    ("a sink", |cluster, size| {
        cluster.write("in", records(size, size))?;
        cluster.set_sink("db", records(size, size).map(|(key, _)| key));
        Ok(Promise::exactly_once("in", "db"))
    }),
    ("usual values", |cluster, size| Ok(copy(cluster, size, size)?.with_usual_values(list(size)))),
    ("expected records", |cluster, size| {
        cluster.write("out", records(size, size))?;
        Ok(Promise::listing(list(size)).with_listed_values())
    }),
    ("final values", |cluster, size| {
        cluster.write("out", records(size, size))?;
        Ok(Promise::final_values(records(size, size), "out"))
    }),
];

fn records(size: usize, keys: usize) -> impl Iterator<Item = (String, String)> {
    (0..size).map(move |id| (format!("order-{}", id % keys), format!(r#"{{"id":{id}}}"#)))
}

fn list(size: usize) -> Vec<List> {
    vec![List { output: "out".into(), rows: records(size, size).map(Row::from).collect() }]
}

fn copy(cluster: &Cluster, size: usize, keys: usize) -> ktrial::Result<Promise> {
    cluster.write("in", records(size, keys))?;
    cluster.write("out", records(size, keys))?;
    Ok(Promise::exactly_once("in", "out"))
}

/// The CPU time of one verdict in microseconds, and the process's peak memory during it in bytes.
fn cost(cluster: &Cluster) -> Result<[f64; 2]> {
    let cpu = || {
        getrusage(UsageWho::RUSAGE_SELF)
            .map(|it| (it.user_time() + it.system_time()).num_microseconds())
    };
    // Linux then starts its record of the peak afresh.
    fs::write("/proc/self/clear_refs", "5")?;
    let before = cpu()?;
    let verdict = cluster.verdict();
    let micros = cpu()? - before;
    ensure!(verdict.held(), "{verdict}");
    let status = fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok([micros as f64, peak.context("no VmHWM")?.trim().parse::<f64>()? * 1024.0])
}
