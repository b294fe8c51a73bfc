//! The same jobs, from the same client, for each broker in turn.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures_util::future::{OptionFuture, try_join_all};
use ktrial_raw_client::Protocol;
use ktrial_wire::Outcome;

use crate::peer::{Peer, Running};
use crate::table::{Table, median};
use crate::writer::{Writer, plain_batch};

/// The JVM's compiler needs this long under load before Kafka is at its best.
const KAFKA_WARM_UP: Duration = Duration::from_secs(20);
const TRANSACTING: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Job {
    Start,
    LifeCycle,
    Bulk,
    OneProducer,
    ManyProducers,
    Memory,
}

pub(crate) async fn compare(peers: &[Peer], jobs: &[Job], rounds: usize) -> Result<()> {
    let mut table = Table::new("Cost", peers.iter().map(|peer| peer.name()));
    for &job in jobs {
        let warm_up = peers.contains(&Peer::Kafka).then(|| job.warm_kafka());
        let kafka = OptionFuture::from(warm_up).await.flatten();
        // Peers take turns within each round, so that a busy spell on the machine hits all alike.
        for (column, &peer) in (0..rounds).flat_map(|_| peers.iter().enumerate()) {
            job.measure(Stage { peer, kafka: kafka.as_ref() }, &mut table, column).await;
        }
    }
    println!("{table}");
    Ok(())
}

impl Job {
    async fn measure(self, stage: Stage<'_>, table: &mut Table, column: usize) {
        match self {
            Self::Start => {
                let rows = ["process start to first reply, ms", "idle memory, MB"];
                table.add(column, rows, start(stage.peer).await);
            }
            Self::LifeCycle => {
                let row = "start, create a topic, commit, read, stop, ms";
                table.add(column, [row], life_cycle(stage.peer).await);
            }
            Self::Bulk => {
                let rows = ["broker CPU", "time"].map(|it| format!("a GB in and out: {it}, ms"));
                table.add(column, rows, stage.play(bulk).await);
            }
            Self::OneProducer | Self::ManyProducers => {
                let producers = if self == Self::OneProducer { 1 } else { 64 };
                for protocol in [Protocol::V1, Protocol::V2] {
                    let job = async |it: &_| transact(it, protocol, producers, TRANSACTING).await;
                    let rows = ["broker CPU per transaction, µs", "transactions a second"];
                    let rows = rows.map(|row| format!("{producers} × {protocol:?}: {row}"));
                    table.add(column, rows, stage.play(job).await);
                }
            }
            Self::Memory => {
                let no_history = &["--set=ktrial.max.history.bytes=0"][..];
                for (records, flags, case) in [
                    (256, &[][..], "256 KB batches"),
                    (1, &[], "1 KB batches"),
                    (1, no_history, "1 KB batches, no history"),
                ] {
                    let row = format!("memory per stored byte, {case}");
                    table.add(column, [row], footprint(stage.peer, flags, records).await);
                }
            }
        }
    }

    /// `None` if the job does not use a running Kafka, or there is none to be had.
    async fn warm_kafka(self) -> Option<Running> {
        if matches!(self, Self::Start | Self::LifeCycle | Self::Memory) {
            return None;
        }
        let kafka = Peer::Kafka.start().ok()?;
        // A failure here is repeated, and reported, by the job itself.
        if self == Self::Bulk {
            _ = bulk(&kafka).await;
        } else {
            for protocol in [Protocol::V1, Protocol::V2] {
                _ = transact(&kafka, protocol, 16, KAFKA_WARM_UP).await;
            }
        }
        Some(kafka)
    }
}

/// Each job gets a new process, except that Kafka stays up to keep its compiled code.
struct Stage<'a> {
    peer: Peer,
    kafka: Option<&'a Running>,
}

impl Stage<'_> {
    async fn play<T>(&self, job: impl AsyncFnOnce(&Running) -> Result<T>) -> Result<T> {
        match self.peer {
            Peer::Kafka => job(self.kafka.context("not installed")?).await,
            peer => job(&peer.start()?).await,
        }
    }
}

pub(crate) fn new_name() -> String {
    static NAMES: AtomicU32 = AtomicU32::new(0);
    format!("bench-{}", NAMES.fetch_add(1, Ordering::Relaxed))
}

fn ms_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

async fn start(peer: Peer) -> Result<[f64; 2]> {
    let (mut times, mut memory) = (Vec::new(), 0.0);
    for _ in 0..if peer == Peer::Kafka { 1 } else { 20 } {
        let broker = peer.start()?;
        broker.connect().await?;
        times.push(ms_since(broker.started));
        memory = broker.memory()?;
    }
    Ok([median(&times).unwrap_or_default(), memory / 1e6])
}

/// What one test pays for a cluster of its own. Kafka cannot be embedded, so it pays for a process.
async fn life_cycle(peer: Peer) -> Result<[f64; 1]> {
    let one_test = async |broker: &Running| {
        let mut session = broker.connect().await?;
        session.create_topic("orders", 1).await?;
        let mut writer = Writer::start(session, ("orders", "checkout"), Protocol::V1).await?;
        writer.transact(Outcome::Commit).await?;
        writer.session.read_back("orders", 1).await
    };
    let mut broker = peer.embed()?;
    one_test(&broker).await?;
    match peer {
        Peer::Kafka => return Ok([ms_since(broker.started)]),
        Peer::Bare => bail!("has no cluster"),
        _ => {}
    }
    let mut times = Vec::new();
    for _ in 0..50 {
        let started = Instant::now();
        broker.renew()?;
        one_test(&broker).await?;
        times.push(ms_since(started));
    }
    Ok([median(&times).unwrap_or_default()])
}

async fn bulk(broker: &Running) -> Result<[f64; 2]> {
    const BATCHES: usize = 2000;

    let (topic, batch, mut session) = (new_name(), plain_batch(256, 1000), broker.connect().await?);
    session.create_topic(&topic, 1).await?;
    let (cpu, started) = (broker.cpu()?, Instant::now());
    session.write(&topic, &batch, BATCHES).await?;
    session.read_back(&topic, BATCHES).await?;
    let gigabytes = (BATCHES * batch.len()) as f64 / 1e9;
    Ok([(broker.cpu()? - cpu) * 1e3 / gigabytes, ms_since(started) / gigabytes])
}

/// Gives the broker's CPU per transaction in microseconds, and the transactions a second.
async fn transact(
    broker: &Running,
    protocol: Protocol,
    producers: usize,
    duration: Duration,
) -> Result<[f64; 2]> {
    let (topic, mut writers) = (new_name(), Vec::new());
    broker.connect().await?.create_topic(&topic, 1).await?;
    for _ in 0..producers {
        let session = broker.connect().await?;
        let mut writer = Writer::start(session, (&topic, &new_name()), protocol).await?;
        writer.transact(Outcome::Commit).await?;
        writers.push(writer);
    }
    let (cpu, started) = (broker.cpu()?, Instant::now());
    let counts = writers.iter_mut().map(async |writer| {
        let mut count = 0.0;
        while started.elapsed() < duration {
            writer.transact(Outcome::Commit).await?;
            count += 1.0;
        }
        anyhow::Ok(count)
    });
    let count: f64 = try_join_all(counts).await?.into_iter().sum();
    Ok([(broker.cpu()? - cpu) * 1e6 / count, count / started.elapsed().as_secs_f64()])
}

/// How much the process grows for each byte of batches.
async fn footprint(peer: Peer, flags: &[&str], records: usize) -> Result<[f64; 1]> {
    const STORED: usize = 32_000_000;

    if peer == Peer::Kafka {
        bail!("on disk");
    }
    let (broker, batch) = (peer.start_with(flags)?, plain_batch(records, 1000));
    let mut session = broker.connect().await?;
    session.create_topic("orders", 1).await?;
    let idle = broker.memory()?;
    session.write("orders", &batch, STORED / batch.len()).await?;
    let growth = broker.memory()? - idle;
    session.read_back("orders", STORED / batch.len()).await?;
    Ok([growth / STORED as f64])
}
