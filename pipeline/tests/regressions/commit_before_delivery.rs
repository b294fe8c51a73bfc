//! A source that commits its offsets as soon as it has read a batch loses the batch if it is killed
//! before a channel has taken it. The member that takes over starts after those records.
//!
//! Flume's Kafka source commits last. The flaw is made up.

use std::time::Duration;

use ktrial_client::Consumer;
use ktrial_pipeline::{
    ChannelProcessor, Event, KafkaSource, MemoryChannel, Result, Stage, async_trait,
};

use crate::testing::{Kafka, TOPIC, channel_of, drain};

struct CommitsFirst {
    consumer: Consumer,
    processor: ChannelProcessor,
}

#[async_trait]
impl Stage for CommitsFirst {
    async fn step(&mut self) -> Result<usize> {
        let messages = self.consumer.poll().await?;
        self.consumer.commit().await?;
        let mut batch = self.processor.prepare(messages.iter().map(Event::from).collect())?;
        self.processor.deliver(&mut batch).await.map(|()| messages.len())
    }
}

async fn a_failover_leaves_no_gap<S: Stage>(source: impl Fn(Consumer, ChannelProcessor) -> S) {
    let kafka = Kafka::new(1);
    let into = |channel: &MemoryChannel| ChannelProcessor::new("channel", channel.inlet());

    // The first member is killed while it waits for room in its channel.
    kafka.cluster.write(TOPIC, [("key", "1"), ("key", "2")]).unwrap();
    let mut doomed = source(kafka.join().await, into(&channel_of(1..=100).await));
    tokio::time::timeout(Duration::from_secs(2), doomed.step()).await.unwrap_err();
    kafka.crash(doomed);

    kafka.cluster.write(TOPIC, [("key", "3")]).unwrap();
    let channel = MemoryChannel::new(100, 100).unwrap();
    source(kafka.join().await, into(&channel)).step().await.unwrap();

    let delivered = drain(&mut channel.outlet()).await.join(" ");
    assert!(delivered == "1 2 3", "the successor delivered only {delivered}");
}

#[tokio::test(start_paused = true)]
async fn ours_passes() {
    a_failover_leaves_no_gap(|consumer, processor| KafkaSource::new(consumer, processor).unwrap())
        .await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "the successor delivered only 3")]
async fn flawed_fails() {
    a_failover_leaves_no_gap(|consumer, processor| CommitsFirst { consumer, processor }).await;
}
