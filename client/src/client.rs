//! The settings that producers, consumers and admins share.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fmt, io};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use ktrial_wire::{Simulation, StrBytes};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::net::{bounded, text};
use crate::{Admin, ConsumerBuilder, ProducerBuilder, lock};

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send {}
impl<S: AsyncRead + AsyncWrite + Send> Stream for S {}

pub(crate) type BoxStream = std::pin::Pin<Box<dyn Stream>>;
type Connector = dyn Fn(String) -> BoxFuture<'static, io::Result<BoxStream>> + Send + Sync;

/// Where a cluster is and how to talk to it.
///
/// It holds no connections: each producer, consumer and admin made from it has its own.
#[derive(Clone)]
pub struct Client {
    pub(crate) bootstrap: Vec<Arc<str>>,
    pub(crate) id: StrBytes,
    pub(crate) request_timeout: Duration,
    pub(crate) operation_timeout: Duration,
    pub(crate) metadata_max_age: Duration,
    pub(crate) connector: Arc<Connector>,
    #[cfg(feature = "sasl")]
    pub(crate) sasl: Option<crate::Sasl>,
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<crate::Tls>,
    clock: Arc<dyn Fn() -> SystemTime + Send + Sync>,
    random: Arc<Mutex<fastrand::Rng>>,
}

impl Client {
    /// A client of the cluster at `bootstrap_servers`: one or more `host:port`, with commas between.
    pub fn new(bootstrap_servers: impl AsRef<str>) -> Self {
        let addresses = bootstrap_servers.as_ref().split(',').map(str::trim);
        Self {
            bootstrap: addresses.filter(|address| !address.is_empty()).map(Arc::from).collect(),
            id: text("ktrial-client"),
            request_timeout: Duration::from_secs(30),
            operation_timeout: Duration::from_secs(60),
            metadata_max_age: Duration::from_secs(300),
            connector: erase(connect_tcp),
            #[cfg(feature = "sasl")]
            sasl: None,
            #[cfg(feature = "tls")]
            tls: None,
            clock: Arc::new(SystemTime::now),
            random: generator(RandomState::new().hash_one(())),
        }
    }

    /// A client of a simulated cluster. Give it `ktrial::Cluster::network()`.
    ///
    /// It connects in memory, reads the cluster's clock, and draws its random choices from the
    /// cluster's seed. On a paused single-threaded runtime that seed fixes the whole history.
    pub fn simulated(network: impl Simulation) -> Self {
        let clock = network.clone();
        Self::new(network.bootstrap_servers())
            .seed(network.next_seed())
            .clock(move || clock.now())
            .connector(move |address| std::future::ready(network.dial(&address)))
    }

    /// The name that brokers know this client by. The default is `ktrial-client`.
    #[must_use]
    pub fn client_id(mut self, id: impl AsRef<str>) -> Self {
        self.id = text(id.as_ref());
        self
    }

    /// How long to wait for a connection or an answer before reconnecting. The default is 30 s.
    #[must_use]
    pub fn request_timeout(mut self, timeout: Duration) -> Self {
        self.request_timeout = bounded(timeout);
        self
    }

    /// How long a call such as a commit goes on retrying. The default is 60 s.
    #[must_use]
    pub fn operation_timeout(mut self, timeout: Duration) -> Self {
        self.operation_timeout = bounded(timeout);
        self
    }

    /// How often to look for new partitions. The default is 5 minutes.
    #[must_use]
    pub fn metadata_max_age(mut self, age: Duration) -> Self {
        self.metadata_max_age = bounded(age).max(Duration::from_millis(1));
        self
    }

    /// Logs in on every connection, and again before its session ends. A refused login is not
    /// retried.
    #[cfg(feature = "sasl")]
    #[must_use]
    pub fn sasl(mut self, sasl: crate::Sasl) -> Self {
        self.sasl = Some(sasl);
        self
    }

    /// Speaks TLS on every connection.
    #[cfg(feature = "tls")]
    #[must_use]
    pub fn tls(mut self, tls: crate::Tls) -> Self {
        self.tls = Some(tls);
        self
    }

    /// Replaces TCP with any stream, such as a tunnel or a simulated network. `connect` is given a
    /// broker's `host:port`.
    #[must_use]
    pub fn connector<Connecting, S>(
        mut self,
        connect: impl Fn(String) -> Connecting + Send + Sync + 'static,
    ) -> Self
    where
        Connecting: Future<Output = io::Result<S>> + Send + 'static,
        S: AsyncRead + AsyncWrite + Send + 'static,
    {
        self.connector = erase(connect);
        self
    }

    /// Replaces the system's clock as the source of record timestamps. Timeouts follow tokio's.
    #[must_use]
    pub fn clock(mut self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.clock = Arc::new(now);
        self
    }

    /// Fixes every random choice: retry jitter, partitions for records without keys, member ids.
    ///
    /// Clones draw from one sequence. Make the members of a group from clones of one client, or
    /// give them different seeds, so that their ids differ.
    #[must_use]
    pub fn seed(mut self, seed: u64) -> Self {
        self.random = generator(seed);
        self
    }

    /// Starts to configure a producer, plain or transactional.
    pub fn producer(&self) -> ProducerBuilder {
        ProducerBuilder::new(self.clone())
    }

    /// Starts to configure a consumer.
    pub fn consumer(&self) -> ConsumerBuilder {
        ConsumerBuilder::new(self.clone())
    }

    /// An admin, which connects when it is first used.
    pub fn admin(&self) -> Admin {
        Admin::new(self.clone())
    }

    pub(crate) fn timestamp(&self) -> i64 {
        let since_epoch = (self.clock)().duration_since(UNIX_EPOCH).unwrap_or_default();
        i64::try_from(since_epoch.as_millis()).unwrap_or(i64::MAX)
    }

    pub(crate) fn random(&self) -> MutexGuard<'_, fastrand::Rng> {
        lock(&self.random)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut client = formatter.debug_struct("Client");
        client.field("bootstrap", &self.bootstrap).field("id", &self.id).finish_non_exhaustive()
    }
}

fn generator(seed: u64) -> Arc<Mutex<fastrand::Rng>> {
    Arc::new(Mutex::new(fastrand::Rng::with_seed(seed)))
}

fn erase<Connecting, S>(
    connect: impl Fn(String) -> Connecting + Send + Sync + 'static,
) -> Arc<Connector>
where
    Connecting: Future<Output = io::Result<S>> + Send + 'static,
    S: Stream + 'static,
{
    Arc::new(move |address| connect(address).map_ok(|stream| Box::pin(stream) as BoxStream).boxed())
}

async fn connect_tcp(address: String) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}
