//! Exactly-once workers that come and go, on topics with retention, while memory is watched.

use std::cell::Cell;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Result, ensure};
use ktrial_client::{Client, GroupProtocol, Message, OffsetReset, Processor, Record, Step};
use tokio::time::{MissedTickBehavior, interval, timeout};

use crate::peer::{Peer, Running};

const FLAGS: [&str; 6] = [
    "--topic=orders:6",
    "--topic=invoices:6",
    "--set=log.retention.ms=20000",
    "--set=log.roll.ms=5000",
    "--set=log.retention.check.interval.ms=1000",
    "--set=group.consumer.heartbeat.interval.ms=200",
];
/// How much the peak of the last third may exceed that of the middle third.
const TOLERANCE: f64 = 1.05;

#[derive(Default)]
struct Counts {
    transactions: Cell<u64>,
    joins: Cell<u64>,
}

pub(crate) async fn run(minutes: u32) -> Result<()> {
    let broker = Peer::Ktrial.start_with(&FLAGS)?;
    let (client, counts) = (Client::new(&broker.address), Counts::default());
    let groups = [("classic", GroupProtocol::Range), ("kip-848", GroupProtocol::Consumer)];
    let workers = groups.into_iter().flat_map(|group| [5, 7, 11].map(|life| (group, life)));
    let workers = workers.map(|(group, life)| work(&client, group, life, &counts));
    tokio::select! {
        watched = watch(&broker, minutes, &counts) => watched,
        failed = feed(&client) => failed.map(drop),
        failed = futures_util::future::try_join_all(workers) => failed.map(drop),
    }
}

async fn watch(broker: &Running, minutes: u32, counts: &Counts) -> Result<()> {
    println!("| Minute | Transactions | Joins | Peak memory, MB |\n|--:|--:|--:|--:|");
    let (mut samples, mut seconds) = (Vec::new(), interval(Duration::from_secs(1)));
    let peak = |samples: &[f64]| samples.iter().copied().fold(0.0, f64::max) / 1e6;
    for minute in 1..=minutes {
        for _ in 0..60 {
            seconds.tick().await;
            samples.push(broker.memory()?);
        }
        let (transactions, joins) = (counts.transactions.get(), counts.joins.get());
        let memory = peak(&samples[samples.len() - 60..]);
        println!("| {minute} | {transactions} | {joins} | {memory:.0} |");
    }
    let third = samples.len() / 3;
    let (middle, last) = (peak(&samples[third..2 * third]), peak(&samples[2 * third..]));
    ensure!(last <= middle * TOLERANCE, "memory grew from {middle:.0} MB to {last:.0} MB");
    Ok(())
}

/// Writes 4 MB a second, in bursts. Each burst becomes about one transaction of each worker, so the
/// live data does not depend on how fast the machine is.
async fn feed(client: &Client) -> Result<Infallible> {
    let producer = client.producer().connect().await?;
    let mut bursts = interval(Duration::from_millis(10));
    bursts.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        bursts.tick().await;
        for key in 0..40 {
            producer.send(Record::to("orders").key(vec![key]).value(vec![key; 1000])).await?;
        }
        producer.flush().await?;
    }
}

/// A worker that leaves its group every `life` seconds, and joins it again.
async fn work(
    client: &Client,
    (group, protocol): (&str, GroupProtocol),
    life: u64,
    counts: &Counts,
) -> Result<Infallible> {
    let copy = async |order: Message| {
        anyhow::Ok([Record::to("invoices").value(order.value().cloned().unwrap_or_default())])
    };
    loop {
        let consumer = client.consumer().group(group).protocol(protocol);
        let consumer = consumer.heartbeat_interval(Duration::from_millis(200));
        let consumer = consumer.offset_reset(OffsetReset::Earliest).subscribe(["orders"]).await?;
        let producer = client.producer().connect_transactional(format!("{group}-{life}")).await?;
        let mut processor = Processor::new(consumer, producer)?;
        counts.joins.update(|joins| joins + 1);
        let steps = async {
            loop {
                if let Step::Committed(_) = processor.step(copy).await? {
                    counts.transactions.update(|transactions| transactions + 1);
                }
            }
        };
        let ended: Result<Result<Infallible, ktrial_client::ProcessError<_>>, _> =
            timeout(Duration::from_secs(life), steps).await;
        if let Ok(Err(error)) = ended {
            anyhow::bail!("a worker failed: {error}");
        }
        processor.close().await?;
    }
}
