//! Shorthand for the tests beside each component.

use std::ops::RangeInclusive;

use ktrial::Cluster;
use ktrial_client::{Client, ConsumerBuilder, OffsetReset};

use crate::{Event, Inlet, MemoryChannel, Outlet, Result, Take};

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
