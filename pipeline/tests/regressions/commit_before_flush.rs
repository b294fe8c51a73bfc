//! A sink that commits its take before it flushes its files holds the only copy of those events in
//! its memory. A crash between the two loses them.
//!
//! Flume's sinks flush first. The flaw is made up.

use std::fs;
use std::time::Duration;

use ktrial::{Api, Rule};
use ktrial_pipeline::{BucketedFiles, FileSink, KafkaOutlet, Outlet, Result, Stage, async_trait};
use tempfile::TempDir;

use crate::testing::{Kafka, drain};

struct CommitsFirst {
    outlet: KafkaOutlet,
    files: BucketedFiles,
}

#[async_trait]
impl Stage for CommitsFirst {
    async fn step(&mut self) -> Result<usize> {
        let (mut take, mut count) = (self.outlet.begin(), 0);
        while let Some(event) = take.take().await? {
            self.files.append(&event)?;
            count += 1;
        }
        take.commit().await?;
        self.files.flush().map(|()| count)
    }
}

async fn a_crash_at_the_commit_loses_nothing<S: Stage>(
    sink: impl Fn(KafkaOutlet, BucketedFiles) -> S,
) {
    let (kafka, folder) = (Kafka::holding(1..=2).await, TempDir::new().unwrap());
    let mut sink = sink(kafka.outlet().await, BucketedFiles::new(folder.path(), "out").unwrap());

    // The commit takes effect, and the process dies before it hears so.
    kafka.cluster.add_fault(Rule::hold_response().api(Api::OffsetCommit)).unwrap();
    tokio::time::timeout(Duration::from_secs(5), sink.step()).await.unwrap_err();
    kafka.crash(sink);

    assert!(drain(&mut kafka.outlet().await).await.is_empty());
    let written = fs::read_to_string(folder.path().join("out.1.tmp")).unwrap();
    assert!(written == "1\n2\n", "the channel is empty, and the file has {} bytes", written.len());
}

#[tokio::test(start_paused = true)]
async fn ours_passes() {
    a_crash_at_the_commit_loses_nothing(FileSink::new).await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "the channel is empty, and the file has 0 bytes")]
async fn flawed_fails() {
    a_crash_at_the_commit_loses_nothing(|outlet, files| CommitsFirst { outlet, files }).await;
}
