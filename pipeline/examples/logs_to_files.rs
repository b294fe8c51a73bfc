//! Log files, through a Kafka channel, into files by host: at least once.
//!
//! It uses the cluster that `KAFKA_BOOTSTRAP_SERVERS` names, or else starts a ktrial.

use std::time::Duration;
use std::{env, fs};

use ktrial_client::{Client, NewTopic, OffsetReset};
use ktrial_pipeline::{
    BoxError, BucketedFiles, ChannelProcessor, FileSink, KafkaInlet, KafkaOutlet, Runner, Taildir,
};

const LINES: u64 = 1000;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let ktrial = ktrial::Cluster::builder().start()?;
    let client =
        Client::new(env::var("KAFKA_BOOTSTRAP_SERVERS").unwrap_or(ktrial.bootstrap_servers()));
    let topic = format!("logs-{}", std::process::id());
    client.admin().create_topic(NewTopic::new(&*topic, 3)).await?;
    let folder = tempfile::tempdir()?;
    let log: String = (0..LINES).map(|line| format!("host{} request {line}\n", line % 2)).collect();
    fs::write(folder.path().join("access.log"), &log)?;

    let inlet = KafkaInlet::new(client.producer().connect().await?, &*topic);
    let processor = ChannelProcessor::new("kafka", inlet).interceptor(|event| {
        let host = str::from_utf8(&event.body)?.split(' ').next().unwrap_or_default();
        event.headers.insert("host".to_owned(), host.to_owned());
        Ok(true)
    });
    let source = Taildir::open(folder.path().join("positions.json"), processor)?;
    let member = client.consumer().group(&*topic).offset_reset(OffsetReset::Earliest);
    let outlet = KafkaOutlet::new(member.subscribe([&*topic]).await?)?;
    let files = BucketedFiles::new(folder.path(), "out/%{host}")?.roll_at(Duration::ZERO, 0, 0);

    let mut runner = Runner::new();
    runner.source("tail", source.follow(folder.path(), r".*\.log")?);
    runner.sink("files", FileSink::new(outlet, files));
    while runner.counters()["files"].events < LINES {
        if let Ok(error) = tokio::time::timeout(Duration::from_millis(100), runner.halted()).await {
            return Err(error.into());
        }
    }
    println!("{:?}", runner.counters());
    runner.stop(Duration::ZERO).await?;

    for host in ["host0", "host1"] {
        let written = fs::read_to_string(folder.path().join(format!("out/{host}.1")))?;
        assert!(
            log.lines().filter(|line| line.starts_with(host)).all(|line| written.contains(line))
        );
        println!("out/{host}.1 has {} lines", written.lines().count());
    }
    Ok(client.admin().delete_topic(&topic).await?)
}

#[test]
fn every_line_arrives() -> Result<(), BoxError> {
    main()
}
