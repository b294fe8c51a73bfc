//! Serving over TCP, on a thread of the cluster's own.

use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::runtime::{self, Handle, Runtime};

use super::connection::Connection;
use super::task::catching_panics;
use super::timers::run_timers;
use crate::core::settings::ClientAuth;
use crate::core::types::{BrokerId, ListenerId};
use crate::engine::Engine;
use crate::error::{Error, Result};

/// How long to leave a listener alone when the process is out of descriptors.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);

/// A listener and its port. Port 0 takes a free one.
pub(crate) fn bind(host: &str, port: u16) -> Result<(TcpListener, u16)> {
    let bound = TcpListener::bind((host, port)).and_then(|listener| {
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        Ok((listener, port))
    });
    bound.map_err(|source| Error::Listen { address: format!("{host}:{port}"), source })
}

/// What a connection's frames travel in.
#[derive(Clone, Debug)]
pub(crate) enum Transport {
    Plain,
    #[cfg(feature = "tls")]
    Tls(super::tls::Tls),
}

impl Transport {
    #[cfg(feature = "tls")]
    pub(crate) fn tls(folder: &Path, hosts: &[&str], client_auth: ClientAuth) -> Result<Self> {
        super::tls::Tls::open(folder, hosts, client_auth).map(Self::Tls)
    }

    #[cfg(not(feature = "tls"))]
    pub(crate) fn tls(folder: &Path, _: &[&str], _: ClientAuth) -> Result<Self> {
        let problem = "ktrial was built without it; turn on its Cargo feature `tls`".to_owned();
        Err(Error::Tls { path: folder.to_owned(), problem })
    }

    async fn serve(self, connection: Connection, mut stream: tokio::net::TcpStream) {
        match self {
            Self::Plain => {
                let (reader, writer) = stream.split();
                connection.run(reader, writer).await;
            }
            // Boxed, so that a plain connection's task does not have to make room for it.
            #[cfg(feature = "tls")]
            Self::Tls(tls) => Box::pin(tls.serve(connection, stream)).await,
        }
    }
}

/// The cluster's thread. It ends when the engine is stopped.
#[derive(Debug)]
pub(crate) struct Server {
    thread: JoinHandle<()>,
    runtime: Handle,
    transport: Transport,
}

impl Server {
    /// Serves broker 1 on the first socket, and so on.
    pub(crate) fn spawn(
        engine: Arc<Engine>,
        transport: Transport,
        sockets: Vec<TcpListener>,
    ) -> Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_io().enable_time().build();
        let runtime = runtime.map_err(Error::Spawn)?;
        let (handle, runtime) = (runtime.handle().clone(), NestableRuntime(Some(runtime)));
        start_accepting(&handle, &engine, &transport, 0, sockets)?;
        let serve = move || {
            let timers = run_timers(engine.clone());
            _ = engine.failure.catch(move || runtime.block_on(timers));
        };
        // The caller's subscriber, such as one test's, should also see the cluster's events.
        let subscriber = tracing::dispatcher::get_default(Clone::clone);
        let thread = thread::Builder::new()
            .name("ktrial".to_owned())
            .spawn(move || tracing::dispatcher::with_default(&subscriber, serve))
            .map_err(Error::Spawn)?;
        Ok(Self { thread, runtime: handle, transport })
    }

    /// Serves the brokers on the sockets of one more listener.
    pub(crate) fn serve(
        &self,
        engine: &Arc<Engine>,
        listener: ListenerId,
        sockets: Vec<TcpListener>,
    ) -> Result<()> {
        start_accepting(&self.runtime, engine, &self.transport, listener, sockets)
    }

    /// Returns once every socket is closed.
    pub(crate) fn join(self) {
        _ = self.thread.join();
    }
}

/// Unlike a bare runtime, this may be dropped inside another, as it is if a start fails there.
struct NestableRuntime(Option<Runtime>);

impl NestableRuntime {
    fn block_on(&self, future: impl Future<Output = ()>) {
        if let Some(runtime) = &self.0 {
            runtime.block_on(future);
        }
    }
}

impl Drop for NestableRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

fn start_accepting(
    runtime: &Handle,
    engine: &Arc<Engine>,
    transport: &Transport,
    listener: ListenerId,
    sockets: Vec<TcpListener>,
) -> Result<()> {
    let _inside = runtime.enter();
    let first = engine.read(|view| view.core().env.settings.first_broker());
    for (broker, socket) in (first..).zip(sockets) {
        let socket = tokio::net::TcpListener::from_std(socket).map_err(Error::Spawn)?;
        let (engine, transport) = (engine.clone(), transport.clone());
        runtime.spawn(async move {
            catching_panics(&engine, accept(&engine, transport, listener, broker, socket)).await
        });
    }
    Ok(())
}

/// A stopped broker keeps its port, so that no one else takes it, and hangs up on every caller.
async fn accept(
    engine: &Arc<Engine>,
    transport: Transport,
    listener: ListenerId,
    broker: BrokerId,
    socket: tokio::net::TcpListener,
) {
    let mut has_warned = false;
    loop {
        match socket.accept().await {
            Ok((stream, peer)) => {
                let Some(connection) =
                    Connection::open(engine, listener, broker, &peer.ip().to_string())
                else {
                    continue;
                };
                _ = stream.set_nodelay(true);
                tokio::spawn(transport.clone().serve(connection, stream));
            }
            Err(cause) => {
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!(%cause, "cannot accept a connection; see `ulimit -n`");
                }
                tokio::time::sleep(ACCEPT_BACKOFF).await;
            }
        }
    }
}
