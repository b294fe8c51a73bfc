//! The user's programs: starting one, and ending it with everything that it started.

mod family;
mod starvation;
mod tail;

use std::fs::File;
use std::io::{self, IsTerminal};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use self::family::Family;
pub use self::family::Orphanage;
pub(crate) use self::tail::{Tail, Transcript, excerpt};
use crate::error::{Error, Result};

const EXIT_POLL: Duration = Duration::from_millis(10);
/// How long [`Process::terminate`] leaves between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(3);

/// A running program. Dropping it kills the program and its descendants, and waits for them.
#[derive(Debug)]
pub struct Process {
    child: Child,
    family: Family,
    /// Whether it has ktrial's own input and output. It is then the only program that ktrial runs,
    /// so every orphan that ktrial has adopted is its descendant.
    is_attached: bool,
}

impl Process {
    /// Starts a program that reads nothing, and whose output goes to `tail`. If it is the worker,
    /// `instance` says which.
    pub(crate) fn captured(
        mut command: Command,
        tail: &Tail,
        instance: Option<usize>,
    ) -> Result<Self> {
        let pipes = tail.pipe(instance).and_then(|output| Ok((output.try_clone()?, output)));
        let (stdout, stderr) = pipes.map_err(Error::io("capture a program's output"))?;
        command.stdin(Stdio::null()).stdout(stdout).stderr(stderr);
        // What Python has buffered is lost when it is killed.
        command.env("PYTHONUNBUFFERED", "1");
        Self::start(command, false)
    }

    /// Like [`captured`](Self::captured), but only its errors go to `tail`.
    pub(crate) fn printing_to(mut command: Command, stdout: File, tail: &Tail) -> Result<Self> {
        let stderr = tail.pipe(None).map_err(Error::io("capture a program's output"))?;
        command.stdin(Stdio::null()).stdout(stdout).stderr(stderr);
        Self::start(command, false)
    }

    /// Starts a program on ktrial's own input and output.
    pub fn attached(command: Command) -> Result<Self> {
        Self::start(command, true)
    }

    fn start(mut command: Command, is_attached: bool) -> Result<Self> {
        // Only a terminal's foreground process group may read from it.
        let own_group = !(is_attached && io::stdin().is_terminal());
        let family = Family::new(&mut command, own_group);
        let child = command.spawn().map_err(|source| Error::CannotStart {
            program: command.get_program().to_string_lossy().into_owned(),
            source,
        })?;
        Ok(Self { child, family, is_attached })
    }

    /// After SIGTERM a wrapper script is gone at once, so its descendants must have exited too.
    pub(crate) fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        let status = self.child.try_wait().map_err(Error::io("wait for a program"))?;
        Ok(status.filter(|_| !self.family.is_leaving()))
    }

    /// Waits for the program to exit. Gives `None` once `gives_up` says so.
    pub fn wait(&mut self, gives_up: impl Fn() -> bool) -> Result<Option<ExitStatus>> {
        loop {
            if self.is_attached {
                // A test suite may be waiting for a daemon of its own to disappear.
                self.family.reap_orphans(&self.child);
            }
            match self.exit_status()? {
                None if !gives_up() => sleep(EXIT_POLL),
                status => return Ok(status),
            }
        }
    }

    /// Whether it has work to do, and is hardly ever given a processor for it.
    pub(crate) fn is_starved(&self) -> bool {
        starvation::is_starved(self.child.id())
    }

    /// Signals the program and the others in its process group.
    pub(crate) fn signal(&self, signal: Signal) {
        self.family.signal(&self.child, signal);
    }

    /// Sends SIGTERM to the program and its descendants.
    pub(crate) fn ask_to_exit(&mut self) {
        let is_running = matches!(self.child.try_wait(), Ok(None));
        self.family.ask_to_leave(is_running.then_some(&self.child));
    }

    /// Sends SIGTERM, gives the program and its descendants a moment to exit, and kills what is left.
    pub fn terminate(mut self) {
        self.ask_to_exit();
        let asked_at = Instant::now();
        _ = self.wait(|| asked_at.elapsed() >= GRACE);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.family.kill();
        if self.child.kill().is_ok() {
            _ = self.child.wait();
        }
    }
}

/// Completes "the worker ...".
pub fn describe_exit(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("exited with status {code}"),
        None => format!("was ended by {status}"),
    }
}
