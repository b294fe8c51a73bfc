//! What the verdict costs for each kind of promise, as the number of records grows.

use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use ktrial::harness::List;
use ktrial::{Cluster, Identity, Promise, Row};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::table::Table;

/// How many keys an aggregate has, however many records.
const AGGREGATE_KEYS: usize = 1000;

/// Each measurement has a process of its own, so that none can reuse memory that another has freed.
pub(crate) fn measure(size: usize, rounds: usize) -> Result<()> {
    let mut table = Table::new("For each record", ["a tenth of the records", "all of them"]);
    for (kind, (name, _)) in KINDS.iter().enumerate() {
        for (column, size) in [size / 10, size].into_iter().enumerate().cycle().take(2 * rounds) {
            let mut process = Command::new(env::current_exe()?);
            let output = process.args(["judge", &kind.to_string(), &size.to_string()]).output()?;
            ensure!(output.status.success(), "{name}: {}", String::from_utf8(output.stderr)?);
            let printed = String::from_utf8(output.stdout)?;
            let (micros, bytes) = printed.trim().split_once(' ').context("no figures")?;
            let rows = ["CPU µs", "bytes"].map(|unit| format!("{name}: {unit}"));
            table.add(column, rows, Ok([micros.parse()?, bytes.parse()?]));
        }
    }
    println!("{table}");
    Ok(())
}

/// Prints what one verdict costs for each record. The history has its usual limit.
pub(crate) fn judge(kind: usize, size: usize) -> Result<()> {
    let (_, stage) = KINDS.get(kind).context("no such kind")?;
    let cluster = Cluster::builder().topic("in", 3).topic("out", 3).topic("rejects", 3).start()?;
    stage(&cluster, size)?;
    let [micros, bytes] = cost(&cluster)?.map(|cost| cost / size as f64);
    println!("{micros} {bytes}");
    Ok(())
}

/// Makes a promise, and writes what a correct worker would have written.
type Stage = fn(&Cluster, usize) -> ktrial::Result<()>;

const KINDS: [(&str, Stage); 9] = [
    ("a copy", |cluster, size| copy(cluster, size, size, |it| it)),
    ("by a JSON pointer", |cluster, size| {
        copy(cluster, size, size, |it| it.by(Identity::json("/id")))
    }),
    ("in order", |cluster, size| copy(cluster, size, size, Promise::ordered)),
    ("in order, with shared keys", |cluster, size| {
        copy(cluster, size, AGGREGATE_KEYS, Promise::ordered)
    }),
    ("dead letters", |cluster, size| {
        cluster.promise(Promise::exactly_once("in", "out").or_to("rejects"))?;
        cluster.write("in", records(size, size))?;
        cluster.write("out", records(size, size).step_by(2))?;
        cluster.write("rejects", records(size, size).skip(1).step_by(2))
    }),
    ("a sink", |cluster, size| {
        cluster.promise(Promise::exactly_once("in", "db"))?;
        cluster.set_sink("db", records(size, size).map(|(key, _)| key));
        cluster.write("in", records(size, size))
    }),
    ("usual values", |cluster, size| {
        copy(cluster, size, size, |it| it.with_usual_values(list(size)))
    }),
    ("expected records", |cluster, size| {
        cluster.promise(Promise::listing(list(size)).with_listed_values())?;
        cluster.write("out", records(size, size))
    }),
    ("final values", |cluster, size| {
        cluster.promise(Promise::final_values(records(size, size), "out"))?;
        cluster.write("out", records(size, size))
    }),
];

fn records(size: usize, keys: usize) -> impl Iterator<Item = (String, String)> {
    (0..size).map(move |id| (format!("order-{}", id % keys), format!(r#"{{"id":{id}}}"#)))
}

fn list(size: usize) -> Vec<List> {
    vec![List { output: "out".into(), rows: records(size, size).map(Row::from).collect() }]
}

fn copy(
    cluster: &Cluster,
    size: usize,
    keys: usize,
    refine: impl FnOnce(Promise) -> Promise,
) -> ktrial::Result<()> {
    cluster.promise(refine(Promise::exactly_once("in", "out")))?;
    cluster.write("in", records(size, keys))?;
    cluster.write("out", records(size, keys))
}

/// The CPU time of one verdict in microseconds, and how far it raises the process's memory in bytes.
fn cost(cluster: &Cluster) -> Result<[f64; 2]> {
    let cpu = || {
        getrusage(UsageWho::RUSAGE_SELF)
            .map(|it| (it.user_time() + it.system_time()).num_microseconds())
    };
    // Linux then starts its record of the peak afresh.
    fs::write("/proc/self/clear_refs", "5")?;
    let (before, resident) = (cpu()?, peak_memory()?);
    let verdict = cluster.verdict();
    let micros = cpu()? - before;
    ensure!(verdict.held(), "{verdict}");
    Ok([micros as f64, peak_memory()? - resident])
}

fn peak_memory() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(peak.context("no VmHWM")?.trim().parse::<f64>()? * 1024.0)
}
