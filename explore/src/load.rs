//! How busy the machine is. It decides how many runs start, and how much a silence proves.

use std::fs;
use std::num::NonZeroUsize;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage};
use nix::sys::time::TimeValLike;

const SAMPLE_INTERVAL: Duration = Duration::from_millis(50);
/// How much of the average the newest sample makes up.
const SAMPLE_WEIGHT: f64 = 0.2;
const MAX_JOBS: usize = 48;
const FILES_PER_RUN: u64 = 40;

/// The machine's load, sampled on demand. Where there is no `/proc`, the machine counts as idle.
#[derive(Debug)]
pub(crate) struct Load {
    /// Every processor of the machine, which in a container may be more than ktrial may use.
    processors: f64,
    /// Those that ktrial may use.
    cores: f64,
    average: Mutex<(Instant, f64)>,
}

impl Load {
    pub(crate) fn new() -> Self {
        let stat = fs::read_to_string("/proc/stat").unwrap_or_default();
        // The first line is the total of the others.
        let processors = stat.lines().skip(1).filter(|line| line.starts_with("cpu")).count();
        Self {
            processors: processors.max(1) as f64,
            cores: cores() as f64,
            average: Mutex::new((Instant::now(), runnable_threads().unwrap_or(0.0))),
        }
    }

    /// How many times longer work takes now than on an idle machine.
    pub(crate) fn slowdown(&self) -> f64 {
        let (sampled_at, runnable) =
            &mut *self.average.lock().unwrap_or_else(PoisonError::into_inner);
        if sampled_at.elapsed() >= SAMPLE_INTERVAL {
            *sampled_at = Instant::now();
            *runnable += SAMPLE_WEIGHT * (runnable_threads().unwrap_or(0.0) - *runnable);
        }
        (*runnable / self.processors).max(1.0)
    }

    /// How long to leave between the starts of runs that each use this much CPU time, so that they
    /// fill the cores that are free and no more.
    pub(crate) fn spacing(&self, cpu_time: Duration) -> Duration {
        // A run that is slowed down also lasts longer, and uses some CPU time for as long as it
        // lives. So load counts twice, up to where other programs would be left the whole machine.
        let slowdown = self.slowdown();
        cpu_time.mul_f64(slowdown * slowdown.min(3.0) / self.cores)
    }
}

/// The threads that run or wait for a processor, apart from the one that asks.
fn runnable_threads() -> Option<f64> {
    let line = fs::read_to_string("/proc/loadavg").ok()?;
    let (runnable, _) = line.split_whitespace().nth(3)?.split_once('/')?;
    runnable.parse().ok().map(|threads: f64| threads - 1.0)
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// How many runs the free memory and the limit on open files have room for. Runs mostly wait, so
/// that is more than there are cores.
pub(crate) fn room_for_runs() -> usize {
    let files = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft);
    let largest_worker_kb = getrusage(UsageWho::RUSAGE_CHILDREN).map_or(0, |it| it.max_rss());
    // Half is left for the machine's other work, and for second instances.
    let by_memory = available_kb().map_or(4 * cores() as u64, |available| {
        available / 2 / largest_worker_kb.unsigned_abs().max(1)
    });
    by_memory.min(files / FILES_PER_RUN).clamp(1, MAX_JOBS.max(cores()) as u64) as usize
}

/// A container's own limit counts where it is the lower.
fn available_kb() -> Option<u64> {
    let report = fs::read_to_string("/proc/meminfo").ok()?;
    let line = report.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    let machine: u64 = line.split_whitespace().next()?.parse().ok()?;
    let limit = fs::read_to_string("/sys/fs/cgroup/memory.max").unwrap_or_default();
    Some(limit.trim().parse().map_or(machine, |bytes: u64| machine.min(bytes / 1024)))
}

/// The CPU time of every descendant that has been reaped.
pub(crate) fn children_cpu_time() -> Duration {
    let micros = getrusage(UsageWho::RUSAGE_CHILDREN)
        .map_or(0, |usage| (usage.user_time() + usage.system_time()).num_microseconds());
    Duration::from_micros(micros.unsigned_abs())
}
