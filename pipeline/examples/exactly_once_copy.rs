//! One topic to another through a two-phase-commit sink, with a crash halfway: exactly once.
//!
//! It uses the cluster that `KAFKA_BOOTSTRAP_SERVERS` names, or else starts a ktrial.

use std::env;
use std::time::Duration;

use ktrial_client::{Client, Message, NewTopic, OffsetReset, Record};
use ktrial_pipeline::{BoxError, CheckpointedJob, TwoPhaseSettings};

const INTERVAL: Duration = Duration::from_millis(200);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let ktrial = ktrial::Cluster::builder().start()?;
    let client =
        Client::new(env::var("KAFKA_BOOTSTRAP_SERVERS").unwrap_or(ktrial.bootstrap_servers()));
    let [orders, copies] =
        ["orders", "copies"].map(|name| format!("{name}-{}", std::process::id()));
    client.admin().create_topic(NewTopic::new(&*orders, 4)).await?;
    client.admin().create_topic(NewTopic::new(&*copies, 1)).await?;
    let checkpoints = tempfile::tempdir()?;
    let copy = |order: &Message| order.key().map(|key| Record::to(&*copies).key(key.clone()));

    let producer = client.producer().connect().await?;
    for (round, subtasks) in [(0, 3), (1, 2)] {
        for number in 100 * round..100 * (round + 1) {
            producer.send(Record::to(&*orders).key(format!("{number:03}"))).await?;
        }
        producer.flush().await?;
        let settings = TwoPhaseSettings::new(client.clone(), &copies).parallelism(subtasks);
        let mut job = CheckpointedJob::restore(&settings, &orders, &checkpoints).await?;
        let mut copied = 0;
        while copied < 100 {
            copied += job.step(INTERVAL, copy).await?;
        }
        println!("{subtasks} subtasks copied {copied} orders, and crashed");
    }

    let reader = client.consumer().group(&*copies).offset_reset(OffsetReset::Earliest);
    let (mut reader, mut keys) = (reader.subscribe([&*copies]).await?, Vec::new());
    while keys.len() < 200 {
        keys.extend(reader.recv().await?.key().cloned());
    }
    keys.sort();
    assert_eq!(keys, Vec::from_iter((0..200).map(|number| format!("{number:03}"))));
    println!("{copies} has each of the {} orders once", keys.len());
    Ok(())
}

#[test]
fn every_order_is_copied_once() -> Result<(), BoxError> {
    main()
}
