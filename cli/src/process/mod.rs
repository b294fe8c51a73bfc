//! The user's programs: starting one, and ending it with everything that it started.

mod family;
mod tail;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use tokio::time::{sleep, timeout};

use self::family::Family;
pub(crate) use self::family::{Orphanage, children_cpu_time};
pub(crate) use self::tail::Tail;
use crate::error::{Error, Result};

const EXIT_POLL: Duration = Duration::from_millis(10);
/// How long a program has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(3);

/// A running program. Dropping it kills the program and its descendants, and waits for them.
#[derive(Debug)]
pub(crate) struct Process {
    child: Child,
    family: Family,
    /// At most one process is, and then there is no other.
    attached: bool,
}

/// `words` has the program, then its arguments.
pub(crate) fn command(words: &[OsString]) -> Command {
    let mut command = Command::new(words.first().cloned().unwrap_or_default());
    command.args(words.iter().skip(1));
    command
}

impl Process {
    /// Starts a program that reads nothing, and whose output goes to `tail`.
    pub(crate) fn captured(mut command: Command, tail: &Tail) -> Result<Self> {
        let pipes = tail.pipe().and_then(|output| Ok((output.try_clone()?, output)));
        let (stdout, stderr) = pipes.map_err(Error::io("capture a program's output"))?;
        command.stdin(Stdio::null()).stdout(stdout).stderr(stderr);
        // What Python has buffered is lost when it is killed.
        command.env("PYTHONUNBUFFERED", "1");
        Self::start(command, false)
    }

    /// Starts a program on ktrial's own input and output.
    pub(crate) fn attached(command: Command) -> Result<Self> {
        Self::start(command, true)
    }

    fn start(mut command: Command, attached: bool) -> Result<Self> {
        // Only a terminal's foreground process group may read from it.
        let own_group = !(attached && io::stdin().is_terminal());
        let family = Family::found(&mut command, own_group);
        let child = command.spawn().map_err(|source| Error::CannotStart {
            program: command.get_program().to_string_lossy().into_owned(),
            source,
        })?;
        Ok(Self { child, family, attached })
    }

    pub(crate) fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        self.child.try_wait().map_err(Error::io("wait for a program"))
    }

    pub(crate) async fn wait(&mut self) -> Result<ExitStatus> {
        loop {
            if self.attached {
                // A test suite may be waiting for a daemon of its own to disappear.
                self.family.reap_orphans(&self.child);
            }
            match self.exit_status()? {
                Some(status) => return Ok(status),
                None => sleep(EXIT_POLL).await,
            }
        }
    }

    /// Sends SIGTERM, and gives the program a moment to exit.
    pub(crate) async fn terminate(&mut self) {
        if matches!(self.exit_status(), Ok(None)) {
            self.family.terminate(&self.child);
            _ = timeout(GRACE, self.wait()).await;
        }
    }

    /// Drops this on another thread, since a large process takes a while to die.
    pub(crate) async fn kill(self) {
        _ = tokio::task::spawn_blocking(move || drop(self)).await;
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
pub(crate) fn describe_exit(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("exited with status {code}"),
        None => format!("was ended by {status}"),
    }
}
