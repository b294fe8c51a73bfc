//! What every request, wait and report costs at one size, and at ten times that.
//!
//! Each line does N things in a cluster that has N of them, so its cost should grow tenfold.

mod groups;
mod members;
mod records;
mod security;
mod topics;
mod transactions;

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::rc::Rc;
use std::task::{Context, Waker};
use std::time::Duration;

use anyhow::{Result, ensure};
use ktrial::{Builder, Cluster, Until};
use ktrial_wire::messages::{ApiKey, ApiVersionsRequest};
use ktrial_wire::protocol::Request;
use nix::time::ClockId;

use crate::session::Session;
use crate::table::median;

/// A line whose cost grows by more than this is marked.
const HIGHEST_RATIO: f64 = 15.0;
/// How often a request or report is repeated if its answer itself grows with the cluster.
const LISTINGS: usize = 5;
/// How many requests are sent before their answers are read, since waking the broker for each would
/// drown what they cost.
const REQUESTS_AHEAD: usize = 100;

/// One cluster, and the costs that have been measured on it.
struct Scene<'r> {
    cluster: Rc<Cluster>,
    session: Session,
    size: usize,
    results: &'r mut Results,
}

#[derive(Default)]
struct Results {
    /// The name of each line, and its CPU time in milliseconds.
    lines: Vec<(String, f64)>,
    requests_sent: BTreeSet<&'static str>,
}

pub(crate) async fn measure(size: usize, rounds: usize) -> Result<()> {
    // Each member of the larger classic group has a connection, with both of its ends here.
    let (needed, allowed) = (2 * 10 * size + 100, crate::scale::allow_many_files()?);
    ensure!(
        needed as u64 <= allowed,
        "this needs {needed} open files, and the limit is {allowed}; give a smaller --size"
    );
    let mut runs = [Vec::new(), Vec::new()];
    for _ in 0..rounds {
        for (runs, size) in runs.iter_mut().zip([size, 10 * size]) {
            runs.push(run(size).await?);
        }
    }
    println!("| CPU ms | N = {size} | N = {} | ratio |\n|---|--:|--:|--:|", 10 * size);
    for (index, (name, _)) in runs[0].iter().take(1).flat_map(|first| &first.lines).enumerate() {
        let [small, large] = runs.each_ref().map(|runs| {
            median(&Vec::from_iter(runs.iter().map(|run| run.lines[index].1))).unwrap_or_default()
        });
        let mark = if large > HIGHEST_RATIO * small { " (!)" } else { "" };
        println!("| {name} | {small:.1} | {large:.1} | {:.1}{mark} |", large / small);
    }
    Ok(())
}

async fn run(size: usize) -> Result<Results> {
    let mut results = Results::default();
    topics::measure(size, &mut results).await?;
    records::measure(size, &mut results).await?;
    transactions::measure(size, &mut results).await?;
    groups::measure(size, &mut results).await?;
    members::measure(size, &mut results).await?;
    security::measure(size, &mut results).await?;

    let mut scene = Scene::start(Cluster::builder(), size, &mut results).await?;
    let served = scene.session.call(&ApiVersionsRequest::default(), 0, |_| Ok(())).await?;
    for api in served.api_keys.iter().flat_map(|api| ApiKey::try_from(api.api_key)) {
        let name = format!("{api:?}");
        ensure!(scene.results.requests_sent.contains(&*name), "no line sends {name}");
    }
    drop(scene);
    Ok(results)
}

/// The CPU time of this thread and of all others so far, in milliseconds.
fn cpu() -> Result<[f64; 2]> {
    let millis = |clock: ClockId| clock.now().map(|time| Duration::from(time).as_secs_f64() * 1e3);
    let own = millis(ClockId::CLOCK_THREAD_CPUTIME_ID)?;
    Ok([own, millis(ClockId::CLOCK_PROCESS_CPUTIME_ID)? - own])
}

/// Responses have no type in common, but each of their errors is in a field named `error_code`.
fn check(response: &impl Debug) -> Result<()> {
    let text = format!("{response:?}");
    let mut codes = text.split("error_code: ").skip(1);
    ensure!(codes.all(|code| code.starts_with('0')), "a request failed: {text:.2000}");
    Ok(())
}

impl<'r> Scene<'r> {
    async fn start(builder: Builder, size: usize, results: &'r mut Results) -> Result<Self> {
        let cluster = Rc::new(builder.set("ktrial.max.partitions", i32::MAX).start()?);
        let session = connect(&cluster).await?;
        Ok(Self { cluster, session, size, results })
    }

    /// Measures what the cluster's own thread spends on the requests of `work`.
    async fn requests<T>(
        &mut self,
        name: &str,
        work: impl AsyncFnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let [_, before] = cpu()?;
        let outcome = work(self).await.map_err(|error| error.context(name.to_owned()))?;
        self.results.lines.push((name.to_owned(), cpu()?[1] - before));
        Ok(outcome)
    }

    /// Measures a request for each number below N.
    async fn each<R: Request<Response: Debug>>(
        &mut self,
        name: &str,
        version: i16,
        request: impl Fn(usize) -> R,
    ) -> Result<Vec<R::Response>> {
        self.repeat(name, self.size, version, request).await
    }

    /// Measures a request whose answer lists N things.
    async fn listing<R: Request<Response: Debug> + Clone>(
        &mut self,
        name: &str,
        version: i16,
        request: R,
    ) -> Result<()> {
        self.repeat(name, LISTINGS, version, |_| request.clone()).await.map(drop)
    }

    async fn repeat<R: Request<Response: Debug>>(
        &mut self,
        name: &str,
        times: usize,
        version: i16,
        request: impl Fn(usize) -> R,
    ) -> Result<Vec<R::Response>> {
        self.requests(name, async |scene| {
            let mut responses = Vec::new();
            while responses.len() < times {
                let numbers = responses.len()..times.min(responses.len() + REQUESTS_AHEAD);
                for number in numbers.clone() {
                    scene.session.send(&request(number), version).await?;
                }
                for _ in numbers {
                    responses.push(scene.session.receive::<R>(version).await?);
                }
            }
            responses.last().map(check).transpose()?;
            Ok(responses)
        })
        .await
    }

    /// Measures calls to the cluster's handle, which do their work on this thread.
    fn calls(
        &mut self,
        name: &str,
        times: usize,
        call: impl Fn(&Cluster, usize) -> Result<()>,
    ) -> Result<()> {
        let [before, _] = cpu()?;
        (0..times).try_for_each(|number| call(&self.cluster, number))?;
        self.results.lines.push((name.to_owned(), cpu()?[0] - before));
        Ok(())
    }

    /// Measures the state, the history, the verdict and the page, each with its text.
    fn reports(&mut self, subject: &str) -> Result<()> {
        type Report = fn(&Cluster) -> String;

        let reports: [(_, Report); 4] = [
            ("state", |cluster| cluster.state_with_stored_offsets().to_string()),
            ("history", |cluster| cluster.history().to_string()),
            ("verdict", |cluster| cluster.verdict().to_string()),
            ("page", |cluster| cluster.history().to_html(&cluster.verdict(), "")),
        ];
        reports.into_iter().try_for_each(|(name, report)| {
            self.calls(&format!("the {name}, {subject}"), 1, |cluster, _| {
                std::hint::black_box(report(cluster));
                Ok(())
            })
        })
    }
}

impl Drop for Scene<'_> {
    fn drop(&mut self) {
        let sent = self.cluster.state_with_stored_offsets().requests.into_keys();
        self.results.requests_sent.extend(sent.map(|api| api.name()));
    }
}

async fn connect(cluster: &Cluster) -> Result<Session> {
    Session::open(cluster.bootstrap_servers().split(',').next().unwrap_or_default(), false).await
}

/// Starts waits that the cluster then checks after every request, until this is dropped.
fn pending<const N: usize>(cluster: &Cluster, waits: [Until; N]) -> Result<impl Sized + '_> {
    let mut waits = waits.map(|until| Box::pin(cluster.wait_async(until.timeout(Duration::MAX))));
    for wait in &mut waits {
        let progress = wait.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        ensure!(progress.is_pending(), "a wait is over before its line has begun");
    }
    Ok(waits)
}
