//! One topic to another through a two-phase-commit sink: exactly once.
//!
//! With no arguments it shows this on topics of its own, with a crash halfway. With
//! `FROM TO CHECKPOINT_FOLDER` it copies until it is killed.
//!
//! It uses the cluster that `KAFKA_BOOTSTRAP_SERVERS` names, or else starts a ktrial.

use std::env;
use std::time::Duration;

use ktrial_client::{Client, Message, NewTopic, OffsetReset, Record};
use ktrial_pipeline::{BoxError, CheckpointedJob, TwoPhaseSettings};

const INTERVAL: Duration = Duration::from_millis(200);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let ktrial;
    let client = Client::new(match env::var("KAFKA_BOOTSTRAP_SERVERS") {
        Ok(servers) => servers,
        Err(_) => {
            ktrial = ktrial::Cluster::builder().start()?;
            ktrial.bootstrap_servers()
        }
    });
    match &Vec::from_iter(env::args().skip(1))[..] {
        [] => demonstrate(&client).await,
        // As a string, the error is printed with its advice.
        [from, to, folder] => {
            Ok(serve(client, from, to, folder).await.map_err(|it| it.to_string())?)
        }
        _ => Err("give no arguments, or FROM TO CHECKPOINT_FOLDER".into()),
    }
}

/// Any error ends the process. Starting it again restores the job from its last checkpoint.
async fn serve(client: Client, from: &str, to: &str, folder: &str) -> ktrial_pipeline::Result<()> {
    let settings = TwoPhaseSettings::new(client, to).parallelism(2);
    let mut job = CheckpointedJob::restore(&settings, from, folder).await?;
    loop {
        job.step(INTERVAL, |message| [copy(message, to)]).await?;
    }
}

fn copy(message: &Message, topic: &str) -> Record {
    let mut record = Record::to(topic);
    if let Some(key) = message.key() {
        record = record.key(key.clone());
    }
    if let Some(value) = message.value() {
        record = record.value(value.clone());
    }
    record
}

async fn demonstrate(client: &Client) -> Result<(), BoxError> {
    let [orders, copies] =
        ["orders", "copies"].map(|name| format!("{name}-{}", std::process::id()));
    client.admin().create_topic(NewTopic::new(&*orders, 4)).await?;
    client.admin().create_topic(NewTopic::new(&*copies, 1)).await?;
    let checkpoints = tempfile::tempdir()?;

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
            copied += job.step(INTERVAL, |order| [copy(order, &copies)]).await?;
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

#[tokio::test]
async fn every_order_is_copied_once() -> Result<(), BoxError> {
    let ktrial = ktrial::Cluster::builder().start()?;
    demonstrate(&Client::new(ktrial.bootstrap_servers())).await
}
