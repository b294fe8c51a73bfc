//! `ktrial serve`: a cluster that runs until it is told to stop.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use ktrial::{Builder, Cluster};
use tokio::sync::oneshot;

use crate::control::{self, Control};
use crate::error::{Error, Result};
use crate::options::ClusterOptions;
use crate::schemas::SchemaOptions;
use crate::signals::StopSignals;

const KAFKA_PORT: u16 = 9092;

#[derive(Debug, clap::Args)]
// The language bindings give their own flags first, and then the user's.
#[command(args_override_self = true)]
#[command(after_help = "\
Once ready, it prints the bootstrap address on one line and the control URL on the next.
A schema registry is at the control URL with /registry after it.

Examples:
  ktrial serve --topic orders:3
  ktrial serve --port 0 --brokers 3 --set transaction.version=1
  ktrial serve --host 0.0.0.0 --advertised-host kafka
  ktrial serve --data-dir ~/.local/share/ktrial")]
pub(crate) struct Serve {
    /// The control API's port on 127.0.0.1 [default: 9192, or a free one if --port is given]
    #[arg(long, value_name = "N")]
    control_port: Option<u16>,

    /// Keeps the data in this folder, and resumes from what is there [default: memory alone]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,

    /// Also stops when standard input closes, so as not to outlive the process that started it
    #[arg(long)]
    stop_on_eof: bool,

    #[command(flatten)]
    schemas: SchemaOptions,

    #[command(flatten)]
    cluster: ClusterOptions,
}

impl Serve {
    pub(crate) async fn execute(self) -> Result<ExitCode> {
        let mut signals = StopSignals::catch()?;
        let builder = self.cluster.builder().port(self.cluster.port.unwrap_or(KAFKA_PORT));
        let cluster = Arc::new(self.data_dir.iter().fold(builder, Builder::data_dir).start()?);
        let control = self.start_control(&cluster)?;
        announce(&cluster.bootstrap_servers(), control.url())?;
        tokio::select! {
            () = signals.next() => {}
            () = end_of_input(), if self.stop_on_eof => {}
        }
        Ok(ExitCode::SUCCESS)
    }

    fn start_control(&self, cluster: &Arc<Cluster>) -> Result<Control> {
        let registry = self.schemas.registry()?;
        let start = |port| Control::start(cluster.clone(), registry.clone(), port);
        match (self.control_port, self.cluster.port) {
            (Some(port), _) => start(port),
            (None, Some(_)) => start(0),
            // Nobody asked for this port, so its being taken is no reason to fail.
            (None, None) => start(control::DEFAULT_PORT).or_else(|_| start(0)),
        }
    }
}

fn announce(bootstrap: &str, control_url: &str) -> Result<()> {
    let addresses = format!("{bootstrap}\n{control_url}\n");
    io::stdout().write_all(addresses.as_bytes()).map_err(Error::io("print the addresses"))?;
    if io::stderr().is_terminal() {
        _ = writeln!(
            io::stderr(),
            "Ready: the bootstrap address, then the control URL. Ctrl-C stops."
        );
    }
    Ok(())
}

/// Tokio's own standard input would keep the runtime from stopping while it waits in a read.
async fn end_of_input() {
    let (sender, ended) = oneshot::channel();
    let read = move || _ = sender.send(io::copy(&mut io::stdin(), &mut io::sink()));
    _ = std::thread::Builder::new().spawn(read);
    _ = ended.await;
}
