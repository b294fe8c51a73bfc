//! Log files, through a Kafka channel, into files by host: at least once.
//!
//! With no arguments it shows this on a log of its own. With `TOPIC LOGS OUT POSITION_FILE` it
//! follows the `.log` files in the folder `LOGS` until it is killed.
//!
//! It uses the cluster that `KAFKA_BOOTSTRAP_SERVERS` names, or else starts a ktrial.

use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use ktrial_client::{Client, NewTopic, OffsetReset};
use ktrial_pipeline::{
    BoxError, BucketedFiles, ChannelProcessor, FileSink, KafkaInlet, KafkaOutlet, Runner, Taildir,
};

const LINES: u64 = 1000;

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
        [topic, logs, out, positions] => {
            let [logs, out, positions] = [logs, out, positions].map(Path::new);
            Err(start(&client, topic, logs, out, positions).await?.halted().await.into())
        }
        _ => Err("give no arguments, or TOPIC LOGS OUT POSITION_FILE".into()),
    }
}

/// The first word of a line is its host.
async fn start(
    client: &Client,
    topic: &str,
    logs: &Path,
    out: &Path,
    positions: &Path,
) -> Result<Runner, BoxError> {
    let inlet = KafkaInlet::new(client.producer().connect().await?, topic);
    let processor = ChannelProcessor::new("kafka", inlet).interceptor(|event| {
        let line = String::from_utf8_lossy(&event.body);
        event.headers.insert("host".to_owned(), line.split(' ').take(1).collect());
        Ok(true)
    });
    let source = Taildir::open(positions, processor)?.follow(logs, r".*\.log")?;

    let member = client.consumer().group(topic).offset_reset(OffsetReset::Earliest);
    let outlet = KafkaOutlet::new(member.subscribe([topic]).await?)?;
    let files = BucketedFiles::new(out, "%{host}")?.roll_at(Duration::from_secs(3600), 0, 0);

    let mut runner = Runner::new();
    runner.source("tail", source);
    runner.sink("files", FileSink::new(outlet, files));
    Ok(runner)
}

async fn demonstrate(client: &Client) -> Result<(), BoxError> {
    let topic = format!("logs-{}", std::process::id());
    client.admin().create_topic(NewTopic::new(&*topic, 3)).await?;
    let folder = tempfile::tempdir()?;
    let [out, positions] = ["out", "positions.json"].map(|name| folder.path().join(name));
    let log: String = (0..LINES).map(|line| format!("host{} request {line}\n", line % 2)).collect();
    fs::write(folder.path().join("access.log"), &log)?;

    let mut runner = start(client, &topic, folder.path(), &out, &positions).await?;
    while runner.counters()["files"].events < LINES {
        if let Ok(error) = tokio::time::timeout(Duration::from_millis(100), runner.halted()).await {
            return Err(error.into());
        }
    }
    println!("{:?}", runner.counters());
    runner.stop(Duration::ZERO).await?;

    for host in ["host0", "host1"] {
        let written = fs::read_to_string(out.join(format!("{host}.1")))?;
        assert!(
            log.lines().filter(|line| line.starts_with(host)).all(|line| written.contains(line))
        );
        println!("out/{host}.1 has {} lines", written.lines().count());
    }
    Ok(client.admin().delete_topic(&topic).await?)
}

#[tokio::test]
async fn every_line_arrives() -> Result<(), BoxError> {
    let ktrial = ktrial::Cluster::builder().start()?;
    demonstrate(&Client::new(ktrial.bootstrap_servers())).await
}
