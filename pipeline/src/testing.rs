//! Shorthand for the tests beside each component, and for those in `tests/regressions`.

use std::ops::RangeInclusive;

use ktrial::Cluster;
use ktrial_client::{Client, Consumer, ConsumerBuilder, OffsetReset};
use ktrial_pipeline::{Event, Inlet, KafkaInlet, KafkaOutlet, MemoryChannel, Outlet, Result, Take};

pub(crate) const TOPIC: &str = "channel";
pub(crate) const GROUP: &str = "flume";

/// A simulated cluster with one topic.
pub(crate) struct Kafka {
    pub(crate) cluster: Cluster,
    pub(crate) client: Client,
}

impl Kafka {
    pub(crate) fn new(partitions: i32) -> Self {
        let cluster = Cluster::builder().topic(TOPIC, partitions).simulate().unwrap();
        Self { client: Client::simulated(cluster.network()), cluster }
    }

    /// One partition, with an event for each number.
    pub(crate) async fn holding(bodies: RangeInclusive<u32>) -> Self {
        let kafka = Self::new(1);
        put_all(&mut kafka.inlet().await, bodies).await.unwrap();
        kafka
    }

    pub(crate) async fn inlet(&self) -> KafkaInlet {
        KafkaInlet::new(self.client.producer().connect().await.unwrap(), TOPIC)
    }

    pub(crate) async fn outlet(&self) -> KafkaOutlet {
        KafkaOutlet::new(self.join().await).unwrap()
    }

    pub(crate) async fn join(&self) -> Consumer {
        self.member().subscribe([TOPIC]).await.unwrap()
    }

    pub(crate) fn member(&self) -> ConsumerBuilder {
        self.client.consumer().group(GROUP).offset_reset(OffsetReset::Earliest)
    }

    pub(crate) fn committed(&self, topic: &str) -> Vec<String> {
        let records = self.cluster.committed_records(topic).unwrap();
        records.iter().map(|record| record.value_text().into()).collect()
    }

    pub(crate) fn offset(&self, partition: i32) -> Option<i64> {
        self.cluster.group_offsets(GROUP).unwrap().get(&(TOPIC.to_owned(), partition)).copied()
    }
}

pub(crate) async fn channel_of(bodies: RangeInclusive<u32>) -> MemoryChannel {
    let channel = MemoryChannel::new(100, 100).unwrap();
    put_all(&mut channel.inlet(), bodies).await.unwrap();
    channel
}

pub(crate) async fn put_all(inlet: &mut impl Inlet, bodies: RangeInclusive<u32>) -> Result<()> {
    let mut put = inlet.begin();
    bodies.into_iter().try_for_each(|body| put.put(Event::new(body.to_string())))?;
    put.commit().await
}

/// Up to `limit` events.
pub(crate) async fn events(take: &mut Take<'_>, limit: usize) -> Vec<Event> {
    let mut events = Vec::new();
    while events.len() < limit
        && let Some(event) = take.take().await.unwrap()
    {
        events.push(event);
    }
    events
}

/// The bodies of up to `limit` events.
pub(crate) async fn take_some(take: &mut Take<'_>, limit: usize) -> Vec<String> {
    let events = events(take, limit).await;
    events.iter().map(|event| String::from_utf8_lossy(&event.body).into()).collect()
}

/// Takes and commits all that there is.
pub(crate) async fn drain(outlet: &mut impl Outlet) -> Vec<String> {
    let mut take = outlet.begin();
    let bodies = take_some(&mut take, usize::MAX).await;
    take.commit().await.unwrap();
    bodies
}
