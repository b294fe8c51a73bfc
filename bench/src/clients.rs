//! ktrial-client and librdkafka, each writing and reading one partition of Apache Kafka.

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use ktrial_client::{Client, OffsetReset, Record, TopicPartition};

use crate::brokers::new_name;
use crate::peer::{Peer, peer_binary};
use crate::table::Table;

const WARM_UP_ROUNDS: usize = 2;
const LOADS: [(usize, usize); 2] = [(2_000_000, 100), (300_000, 1000)];

pub(crate) async fn compare(rounds: usize) -> Result<()> {
    let mut table = Table::new("MB a second", ["ktrial-client", "librdkafka"]);
    let kafka = Peer::Kafka.start().context("the clients need Apache Kafka")?;
    let mut session = kafka.connect().await?;
    for round in 0..WARM_UP_ROUNDS + rounds {
        for ((records, bytes), column) in LOADS.into_iter().flat_map(|it| [(it, 0), (it, 1)]) {
            let topic = new_name();
            session.create_topic(&topic, 1).await?;
            let seconds = match column {
                0 => ours(&kafka.address, &topic, records, bytes).await,
                _ => librdkafka(&kafka.address, &topic, records, bytes),
            };
            if round >= WARM_UP_ROUNDS {
                let rows = ["writing", "reading"].map(|job| format!("{job} {bytes}-byte records"));
                let rates = seconds.map(|it| it.map(|time| (records * bytes) as f64 / 1e6 / time));
                table.add(column, rows, rates);
            }
        }
    }
    println!("{table}");
    Ok(())
}

/// Seconds to write, and to read. Each clock starts after a first record, to leave connecting out.
async fn ours(address: &str, topic: &str, records: usize, bytes: usize) -> Result<[f64; 2]> {
    let client = Client::new(address);
    let producer = client.producer().connect().await?;
    let record = Record::to(topic).value(Bytes::from(vec![b'x'; bytes]));
    producer.send(record.clone()).await?.await?;
    let started = Instant::now();
    for _ in 0..records {
        producer.send(record.clone()).await?;
    }
    producer.close().await?;
    let writing = started.elapsed();

    let consumer = client.consumer().offset_reset(OffsetReset::Earliest);
    let mut consumer = consumer.assign([TopicPartition::new(topic, 0)]).await?;
    consumer.recv().await?;
    let (started, mut received) = (Instant::now(), 0);
    while received < records {
        received += consumer.poll().await?.len();
    }
    Ok([writing, started.elapsed()].map(|time| time.as_secs_f64()))
}

fn librdkafka(address: &str, topic: &str, records: usize, bytes: usize) -> Result<[f64; 2]> {
    let arguments = [address, topic, &records.to_string(), &bytes.to_string()];
    let output = Command::new(peer_binary("librdkafka-peer")).args(arguments).output();
    let output = output.ok().context("not installed")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    let times = String::from_utf8(output.stdout)?;
    let (writing, reading) = times.trim().split_once(' ').context("no times")?;
    Ok([writing.parse()?, reading.parse()?])
}
