//! Keeping track of a program's descendants, so that none outlives it.
//!
//! A process group holds most of them. On Linux, ktrial also adopts those that leave the group,
//! and knows whose they are by a variable in their environment.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpgid};

const MARK: &str = "KTRIAL_FAMILY";
/// Kills its own group once its input closes, as it does even if ktrial gets SIGKILL.
const GUARD_SCRIPT: &str = "trap '' HUP INT TERM; read line; kill -s KILL 0";
/// A process of another user, or one stuck in the kernel, must not hang ktrial.
const DEATH_TIMEOUT: Duration = Duration::from_secs(10);

/// Dropping it kills and reaps what is left of the family.
#[derive(Debug)]
pub(super) struct Family {
    /// Leads the process group, and so keeps its id from being reused.
    guard: Option<Child>,
    mark: String,
    /// Those that were sent SIGTERM.
    leaving: Vec<Pid>,
}

impl Family {
    /// Makes `command` the first member.
    pub(super) fn new(command: &mut Command, own_group: bool) -> Self {
        static FOUNDED: AtomicU64 = AtomicU64::new(0);
        let mark = format!("{}-{}", std::process::id(), FOUNDED.fetch_add(1, Ordering::Relaxed));
        let guard = own_group.then(start_guard).flatten();
        if let Some(guard) = &guard {
            command.process_group(pid(guard).as_raw());
        }
        command.env(MARK, &mark);
        Self { guard, mark, leaving: Vec::new() }
    }

    pub(super) fn signal(&self, first: &Child, signal: Signal) {
        _ = match &self.guard {
            Some(guard) => killpg(pid(guard), signal),
            None => kill(pid(first), signal),
        };
        // A stopped guard could not clean up after a ktrial that is killed meanwhile.
        if let (Some(guard), Signal::SIGSTOP) = (&self.guard, signal) {
            _ = kill(pid(guard), Signal::SIGCONT);
        }
    }

    /// Sends SIGTERM to each member that is still there, and to none of them twice.
    pub(super) fn ask_to_leave(&mut self, first: Option<&Child>) {
        let mut members = children();
        members.retain(|&child| self.is_marked(child));
        members.extend(first.map(pid).filter(|first| !members.contains(first)));
        let mut next = 0;
        while let Some(&member) = members.get(next) {
            members.extend(children_of(member));
            next += 1;
        }
        let group = self.guard.as_ref().map(pid);
        if let Some(group) = group {
            _ = killpg(group, Signal::SIGTERM);
        }
        for &member in members.iter().filter(|&&member| getpgid(Some(member)).ok() != group) {
            _ = kill(member, Signal::SIGTERM);
        }
        self.leaving = members;
    }

    /// Whether a member that was asked to leave is still running.
    pub(super) fn is_leaving(&self) -> bool {
        // A process that has exited has no command line, even before it is reaped.
        let is_running =
            |it| fs::read(format!("/proc/{it}/cmdline")).is_ok_and(|it| !it.is_empty());
        self.leaving.iter().any(is_running)
    }

    pub(super) fn kill(&self) {
        if let Some(guard) = &self.guard {
            _ = killpg(pid(guard), Signal::SIGKILL);
        }
    }

    /// Reaps every other child that has exited, so this must be the only family.
    pub(super) fn reap_orphans(&self, first: &Child) {
        let own = [Some(pid(first)), self.guard.as_ref().map(pid)];
        for orphan in children().into_iter().filter(|&child| !own.contains(&Some(child))) {
            _ = waitpid(orphan, Some(WaitPidFlag::WNOHANG));
        }
    }

    fn is_marked(&self, process: Pid) -> bool {
        let wanted = format!("{MARK}={}", self.mark);
        let environment = fs::read(format!("/proc/{process}/environ")).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|entry| entry == wanted.as_bytes())
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        self.kill();
        if let Some(guard) = &self.guard {
            reap(Pid::from_raw(-pid(guard).as_raw()), Instant::now() + DEATH_TIMEOUT);
        }
        kill_children(|child| self.is_marked(child));
    }
}

/// While it exists, ktrial adopts its orphaned descendants. Dropping it kills any that remain.
#[derive(Debug)]
pub struct Orphanage {
    /// A shell that runs `exec ktrial` hands down its own children.
    inherited: Vec<Pid>,
}

impl Orphanage {
    /// This changes the whole process, so it is for a program and not for a library.
    pub fn open() -> Self {
        #[cfg(target_os = "linux")]
        let _ = nix::sys::prctl::set_child_subreaper(true);
        Self { inherited: children() }
    }
}

impl Drop for Orphanage {
    fn drop(&mut self) {
        kill_children(|child| !self.inherited.contains(&child));
    }
}

fn start_guard() -> Option<Child> {
    let mut guard = Command::new("/bin/sh");
    guard.args(["-c", GUARD_SCRIPT]).process_group(0);
    guard.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()
}

/// Each death makes ktrial the parent of the next generation.
fn kill_children(select: impl Fn(Pid) -> bool) {
    let deadline = Instant::now() + DEATH_TIMEOUT;
    while Instant::now() < deadline {
        let mut killed = children();
        killed.retain(|&child| select(child) && kill(child, Signal::SIGKILL).is_ok());
        if killed.is_empty() {
            return;
        }
        killed.into_iter().for_each(|child| reap(child, deadline));
    }
}

/// Waits for a child, or for every child in a group if `target` is its id negated.
fn reap(target: Pid, deadline: Instant) {
    while Instant::now() < deadline {
        match waitpid(target, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::StillAlive) => std::thread::sleep(Duration::from_millis(1)),
            Ok(_) => {}
            Err(_) => return,
        }
    }
}

fn children() -> Vec<Pid> {
    children_of(Pid::this())
}

/// Empty where there is no `/proc`.
fn children_of(parent: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    let numbers = lists.collect::<Vec<_>>().join(" ");
    numbers.split_whitespace().filter_map(|number| number.parse().ok()).map(Pid::from_raw).collect()
}

fn pid(child: &Child) -> Pid {
    Pid::from_raw(child.id().cast_signed())
}
