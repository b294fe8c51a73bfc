//! The pipeline of the story: a Kafka source, a healthy channel, and a clogged one with a sink.

use std::fs;
use std::time::Duration;

use ktrial::Cluster;
use ktrial_client::{Client, OffsetReset};
use ktrial_pipeline::{
    BoxError, BucketedFiles, ChannelProcessor, Event, FileSink, Inlet, KafkaSource, MemoryChannel,
    Stage,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::faulty::{FaultySink, FaultySource};

pub(crate) const BATCH: usize = 5000;
pub(crate) const WRITABLE: usize = 4000;
pub(crate) const RECORD: &str = r#"{"name":"ada","languages":["c","go"]}"#;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Parts {
    Flume,
    Ours,
}

pub(crate) struct Plant {
    cluster: Cluster,
    folder: TempDir,
    pub(crate) healthy: MemoryChannel,
    pub(crate) clogged: MemoryChannel,
    pub(crate) dead_letters: MemoryChannel,
}

impl Plant {
    /// The clogged channel is full, and the event after the first 4,000 has no timestamp.
    pub(crate) async fn new() -> Result<Self, BoxError> {
        let cluster = Cluster::builder().topic("people", 1).simulate()?;
        cluster.write("people", [("ada", RECORD)])?;
        let channel = || MemoryChannel::new(BATCH, BATCH);
        let (healthy, clogged, dead_letters) = (channel()?, channel()?, channel()?);
        let mut inlet = clogged.inlet();
        let mut put = inlet.begin();
        for number in 0..BATCH {
            let event = Event::new(number.to_string());
            put.put(if number == WRITABLE { event } else { event.header("timestamp", 0) })?;
        }
        put.commit().await?;
        Ok(Self { cluster, folder: TempDir::new()?, healthy, clogged, dead_letters })
    }

    pub(crate) async fn source(
        &self,
        parts: Parts,
        intercept: bool,
    ) -> Result<Box<dyn Stage>, BoxError> {
        let member = Client::simulated(self.cluster.network()).consumer().group("flume");
        let consumer = member.offset_reset(OffsetReset::Earliest).subscribe(["people"]).await?;
        let processor = ChannelProcessor::new("healthy", self.healthy.inlet())
            .channel("clogged", self.clogged.inlet())?
            .interceptor(
                move |event| if intercept { one_row_per_language(event) } else { Ok(true) },
            );
        Ok(match parts {
            Parts::Flume => Box::new(FaultySource { consumer, processor, retained: Vec::new() }),
            Parts::Ours => Box::new(KafkaSource::new(consumer, processor)?),
        })
    }

    pub(crate) fn sink(&self, parts: Parts) -> Result<Box<dyn Stage>, BoxError> {
        let files =
            BucketedFiles::new(self.folder.path(), "events-%Y")?.roll_at(Duration::ZERO, 0, 0);
        let outlet = self.clogged.outlet();
        Ok(match parts {
            Parts::Flume => Box::new(FaultySink { outlet, files, batch_size: BATCH }),
            Parts::Ours => {
                let sink = FileSink::new(outlet, files).batch_size(BATCH);
                Box::new(sink.dead_letters(self.dead_letters.inlet()))
            }
        })
    }

    pub(crate) fn lines_written(&self) -> Result<usize, BoxError> {
        let files = fs::read_dir(self.folder.path())?;
        files.map(|file| Ok(fs::read_to_string(file?.path())?.lines().count())).sum()
    }

    pub(crate) fn committed_offset(&self) -> Result<i64, BoxError> {
        Ok(self.cluster.group_offsets("flume")?.into_values().sum())
    }
}

fn one_row_per_language(event: &mut Event) -> Result<bool, BoxError> {
    let person: Value = serde_json::from_slice(&event.body)?;
    let languages =
        person["languages"].as_array().ok_or_else(|| format!("cannot expand {person}"))?;
    let rows =
        languages.iter().map(|language| json!({"name": person["name"], "language": language}));
    event.body = Value::from_iter(rows).to_string().into();
    Ok(true)
}
