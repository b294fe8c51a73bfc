//! Hearing that the process should stop.

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::error::{Error, Result};

/// Catches Ctrl-C and SIGTERM from the moment that it is made.
#[derive(Debug)]
pub(crate) struct StopSignals {
    #[cfg(unix)]
    interrupt: Signal,
    #[cfg(unix)]
    terminate: Signal,
    #[cfg(unix)]
    hangup: Option<Signal>,
    #[cfg(windows)]
    interrupt: tokio::signal::windows::CtrlC,
}

#[cfg(unix)]
impl StopSignals {
    pub(crate) fn catch() -> Result<Self> {
        let catch = |kind| signal(kind).map_err(Error::io("catch signals"));
        Ok(Self {
            interrupt: catch(SignalKind::interrupt())?,
            terminate: catch(SignalKind::terminate())?,
            hangup: None,
        })
    }

    /// Catches SIGHUP too, unless `nohup` or the like has asked for it to be ignored.
    pub(crate) fn catch_with_hangup() -> Result<Self> {
        // Safe code cannot read how a signal is handled, but a child inherits that it is ignored.
        let probe = std::process::Command::new("/bin/sh").args(["-c", "kill -s HUP $$"]).status();
        let is_ignored = probe.is_ok_and(|status| status.success());
        let hangup = (!is_ignored).then(|| signal(SignalKind::hangup())).transpose();
        Ok(Self { hangup: hangup.map_err(Error::io("catch signals"))?, ..Self::catch()? })
    }

    pub(crate) async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
            Some(()) = async { self.hangup.as_mut()?.recv().await } => {}
        }
    }

    /// Runs `work` on a thread of its own, so that the runtime goes on serving the control API. It is
    /// given a way to ask whether a signal has come.
    pub(crate) async fn interrupt_blocking<T: Send + 'static>(
        mut self,
        work: impl FnOnce(&(dyn Fn() -> bool + Sync)) -> T + Send + 'static,
    ) -> Result<T> {
        use std::sync::Arc;
        use std::sync::atomic::{AtomicBool, Ordering};

        let has_come = Arc::new(AtomicBool::new(false));
        let seen = has_come.clone();
        let mut task = tokio::task::spawn_blocking(move || work(&|| seen.load(Ordering::Relaxed)));
        loop {
            tokio::select! {
                biased;
                () = self.next() => has_come.store(true, Ordering::Relaxed),
                done = &mut task => return done.map_err(|panic| Error::io("go on")(panic.into())),
            }
        }
    }
}

#[cfg(windows)]
impl StopSignals {
    pub(crate) fn catch() -> Result<Self> {
        Ok(Self { interrupt: tokio::signal::windows::ctrl_c().map_err(Error::io("catch Ctrl-C"))? })
    }

    pub(crate) async fn next(&mut self) {
        self.interrupt.recv().await;
    }
}

/// Sends this process SIGTERM once its standard input closes.
#[cfg(unix)]
pub(crate) fn terminate_at_end_of_input() -> Result<()> {
    let watch = || {
        _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        _ = nix::sys::signal::raise(nix::sys::signal::SIGTERM);
    };
    std::thread::Builder::new().spawn(watch).map(drop).map_err(Error::io("start a thread"))
}
