//! Starting each broker as a process, and reading what it has used.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::time::ClockId;
use nix::unistd::Pid;

use crate::session::Session;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Peer {
    Ktrial,
    Kafka,
    Kfake,
    Mock,
    Bare,
}

/// A broker's process. Dropping it ends the process.
pub(crate) struct Running {
    peer: Peer,
    child: Child,
    output: BufReader<ChildStdout>,
    /// For Kafka, this is not the child, which is a script.
    broker: Pid,
    pub(crate) address: String,
    pub(crate) started: Instant,
}

fn repository() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

pub(crate) fn peer_binary(name: &str) -> PathBuf {
    repository().join("target/peers/release").join(name)
}

impl Peer {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ktrial => "ktrial",
            Self::Kafka => "Kafka",
            Self::Kfake => "kfake",
            Self::Mock => "librdkafka mock",
            Self::Bare => "bare server",
        }
    }

    pub(crate) fn start(self) -> Result<Running> {
        self.start_with(&[])
    }

    /// `flags` are for `ktrial serve`, and the other peers go without.
    pub(crate) fn start_with(self, flags: &[&str]) -> Result<Running> {
        let this = env::current_exe()?;
        match self {
            Self::Ktrial => {
                let serve = [&["serve", "--port", "0", "--stop-on-eof"], flags].concat();
                self.host(&this.with_file_name("ktrial"), &serve)
            }
            Self::Kafka => start_kafka(),
            Self::Kfake => self.host(&peer_binary("kfake"), &[]),
            Self::Mock => self.host(&peer_binary("librdkafka-peer"), &[]),
            Self::Bare => self.host(&this, &["host-bare"]),
        }
    }

    /// A process that has the broker as a library, so that [`Running::renew`] works.
    pub(crate) fn embed(self) -> Result<Running> {
        match self {
            Self::Ktrial => self.host(&env::current_exe()?, &["host-ktrial"]),
            _ => self.start(),
        }
    }

    fn host(self, program: &Path, arguments: &[&str]) -> Result<Running> {
        let mut running = self.spawn(program, arguments)?;
        running.read_address()?;
        Ok(running)
    }

    fn spawn(self, program: &Path, arguments: &[&str]) -> Result<Running> {
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let started = Instant::now();
        let mut child = command.spawn().ok().context("not installed")?;
        let output = BufReader::new(child.stdout.take().context("no output")?);
        let broker = Pid::from_raw(child.id() as i32);
        Ok(Running { peer: self, child, output, broker, address: String::new(), started })
    }
}

/// The clock starts with the broker's JVM, after the script has formatted its storage.
fn start_kafka() -> Result<Running> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let arguments = ["serve", "--port", &address.port().to_string()];
    let mut running = Peer::Kafka.spawn(&repository().join("tests/kafka.sh"), &arguments)?;
    let script = running.broker;
    let is_broker = |pid: &i32| {
        let command = fs::read_to_string(format!("/proc/{pid}/cmdline"));
        command.is_ok_and(|command| command.contains("kafka.Kafka"))
    };
    while running.broker == script || TcpStream::connect(address).is_err() {
        ensure!(running.child.try_wait()?.is_none(), "not installed");
        if running.broker == script {
            let children = fs::read_to_string(format!("/proc/{script}/task/{script}/children"))?;
            let broker = children.split_whitespace().flat_map(str::parse).find(is_broker);
            (running.broker, running.started) =
                (broker.map_or(script, Pid::from_raw), Instant::now());
        }
        thread::sleep(Duration::from_millis(5));
    }
    running.address = address.to_string();
    Ok(running)
}

impl Running {
    pub(crate) async fn connect(&self) -> Result<Session> {
        Session::open(&self.address, self.peer == Peer::Bare).await
    }

    /// Stops the cluster and starts another in the same process.
    pub(crate) fn renew(&mut self) -> Result<()> {
        self.child.stdin.as_mut().context("no input")?.write_all(b"\n")?;
        self.read_address()
    }

    /// The CPU time of all its threads so far, in seconds, the kernel's share included.
    pub(crate) fn cpu(&self) -> Result<f64> {
        Ok(Duration::from(ClockId::pid_cpu_clock_id(self.broker)?.now()?).as_secs_f64())
    }

    /// Resident memory, in bytes.
    pub(crate) fn memory(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.broker))?;
        let size =
            status.lines().find_map(|line| line.strip_prefix("VmRSS:")).context("it died")?;
        Ok(size.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0)
    }

    fn read_address(&mut self) -> Result<()> {
        let mut line = String::new();
        ensure!(self.output.read_line(&mut line)? > 0, "it did not start");
        self.address = line.trim().to_owned();
        Ok(())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Not SIGKILL, so that Kafka's script can clean up.
        _ = kill(Pid::from_raw(self.child.id() as i32), Signal::SIGTERM);
        _ = self.child.wait();
    }
}
