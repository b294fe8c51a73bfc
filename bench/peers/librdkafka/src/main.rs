//! librdkafka in the benchmark: its mock cluster, and its client to compare ours with.

use std::error::Error;
use std::io;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const PATIENCE: Duration = Duration::from_secs(60);

fn main() -> Result<()> {
    match &Vec::from_iter(std::env::args().skip(1))[..] {
        [] => host_mock(),
        [address, topic, records, bytes] => {
            let mut settings = ClientConfig::new();
            settings.set("bootstrap.servers", address);
            let writing = write(settings.clone(), topic, records.parse()?, bytes.parse()?)?;
            let reading = read(settings, topic, records.parse()?)?;
            println!("{} {}", writing.as_secs_f64(), reading.as_secs_f64());
            Ok(())
        }
        _ => Err("give nothing, or ADDRESS TOPIC RECORDS BYTES".into()),
    }
}

/// Prints a cluster's address, and replaces it at each line of input.
fn host_mock() -> Result<()> {
    loop {
        let cluster = MockCluster::new(1)?;
        println!("{}", cluster.bootstrap_servers());
        if io::stdin().read_line(&mut String::new())? == 0 {
            return Ok(());
        }
    }
}

/// The clock starts once a first record has been acknowledged, to leave connecting out.
fn write(
    mut settings: ClientConfig,
    topic: &str,
    records: usize,
    bytes: usize,
) -> Result<Duration> {
    let producer: BaseProducer = settings.set("enable.idempotence", "true").create()?;
    let value = vec![b'x'; bytes];
    let send = |count| {
        for _ in 0..count {
            let record = || BaseRecord::<(), _>::to(topic).payload(&value);
            while let Err((error, _)) = producer.send(record()) {
                if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) {
                    return Err(error);
                }
                producer.poll(Duration::from_millis(1));
            }
        }
        // rdkafka's `flush` polls in steps of 100 ms.
        while producer.in_flight_count() > 0 {
            producer.poll(Duration::from_millis(1));
        }
        Ok(())
    };
    send(1)?;
    let started = Instant::now();
    send(records)?;
    Ok(started.elapsed())
}

/// The clock starts at the first record, to leave connecting out.
fn read(mut settings: ClientConfig, topic: &str, records: usize) -> Result<Duration> {
    // By default it stops fetching for a second whenever its queue is full.
    settings.set("group.id", "unused").set("fetch.queue.backoff.ms", "1");
    let consumer: BaseConsumer = settings.set("enable.auto.commit", "false").create()?;
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_offset(topic, 0, Offset::Beginning)?;
    consumer.assign(&partitions)?;
    let receive = |count| {
        (0..count).try_for_each(|_| -> Result<()> {
            consumer.poll(PATIENCE).ok_or("the records stopped coming")??;
            Ok(())
        })
    };
    receive(1)?;
    let started = Instant::now();
    receive(records)?;
    Ok(started.elapsed())
}
