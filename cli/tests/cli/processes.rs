//! What becomes of a program and its descendants when `run` or `explore` is cut short.

use std::io::{BufRead, BufReader, Lines};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// A trial of a shell script, which reports to the test on descriptor 9.
struct Trial {
    ktrial: Child,
    reported: Lines<BufReader<ChildStdout>>,
}

impl Trial {
    fn start(wrapper: &str, flags: &str, script: &str) -> Self {
        let line = format!(r#"exec {wrapper} "$0" {flags} -- sh -c "$1" 9>&1 >/dev/null 2>&1"#);
        let mut shell = Command::new("sh");
        shell.args(["-c", &line, env!("CARGO_BIN_EXE_ktrial"), script]);
        let mut ktrial = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { reported: BufReader::new(ktrial.stdout.take().unwrap()).lines(), ktrial }
    }

    fn next_line(&mut self) -> String {
        self.reported.next().expect("the script has nothing more to say").unwrap()
    }

    fn signal(&self, signal: Option<Signal>) {
        kill(Pid::from_raw(self.ktrial.id().cast_signed()), signal).unwrap();
    }

    fn status(&mut self) -> Option<i32> {
        self.ktrial.wait().unwrap().code()
    }
}

/// Ignores SIGTERM, starts a child in a session of its own if it can, and reports their ids.
const STUBBORN: &str = "trap '' TERM; $(command -v setsid) sleep 600 & \
    echo $! >&9; echo $$ >&9; echo $KTRIAL_RUN_DIR >&9; wait";

#[test]
fn a_timeout_or_a_signal_leaves_no_process_or_folder_behind() {
    for (flags, signal, status) in [
        ("run --timeout=1", None, 4),
        ("run", Some(Signal::SIGINT), 130),
        ("run", Some(Signal::SIGHUP), 130),
        ("explore --exactly-once=a:b --timeout=1", None, 3),
        ("explore --exactly-once=a:b", Some(Signal::SIGTERM), 130),
        ("explore --exactly-once=a:b", Some(Signal::SIGHUP), 130),
    ] {
        let mut trial = Trial::start(HEEDING_HANGUPS, flags, STUBBORN);
        let (pids, folder) = ([trial.next_line(), trial.next_line()], trial.next_line());

        trial.signal(signal);

        assert_eq!(trial.status(), Some(status), "{flags} {signal:?}");
        for pid in pids {
            assert!(kill(Pid::from_raw(pid.parse().unwrap()), None).is_err(), "{pid} is alive");
        }
        assert!(!Path::new(&folder).exists(), "{folder} is left");
    }
}

/// The tests themselves may be running under `nohup`.
const HEEDING_HANGUPS: &str = r#"perl -e '$SIG{HUP} = "DEFAULT"; exec @ARGV'"#;

#[test]
fn a_run_under_nohup_outlives_a_hangup() {
    let mut trial = Trial::start("nohup", "run", "echo started >&9; cat");
    trial.next_line();

    trial.signal(Some(Signal::SIGHUP));

    // Waiting closes the command's input, which ends it.
    assert_eq!(trial.status(), Some(0));
}

#[cfg(target_os = "linux")]
#[test]
fn a_descendant_has_time_to_clean_up_though_its_wrapper_is_gone() {
    // It waits for its wrapper to be reaped, which is when a hasty ktrial would kill it.
    let cleans_up = r#"trap "while kill -0 $PPID; do :; done; echo cleaned >&9; exit" TERM
        sleep 600 & echo started >&9; wait"#;
    for escape in ["", "setsid"] {
        let mut trial = Trial::start("", "run", &format!("{escape} sh -c '{cleans_up}'; echo"));
        trial.next_line();

        trial.signal(Some(Signal::SIGINT));

        assert_eq!(trial.next_line(), "cleaned", "{escape}");
        assert_eq!(trial.status(), Some(130));
    }
}
