//! A cluster with a fresh topic, and shorthand for using it.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use ktrial_client::{
    Admin, Client, Consumer, ConsumerBuilder, Isolation, Message, NewTopic, OffsetReset, Record,
    TopicPartition,
};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) struct Stage {
    pub(crate) client: Client,
    pub(crate) admin: Admin,
    /// The topic's name, which is unique and so serves as a group or transactional id too.
    pub(crate) name: String,
    _cluster: Option<ktrial::Cluster>,
}

impl Stage {
    pub(crate) async fn new(partitions: i32) -> Self {
        let mut cluster = None;
        let client = Client::new(std::env::var("KAFKA_BOOTSTRAP_SERVERS").unwrap_or_else(|_| {
            let plan = ktrial::Cluster::builder().brokers(3);
            let plan = plan.set("group.consumer.heartbeat.interval.ms", 50);
            cluster.insert(plan.start().unwrap()).bootstrap_servers()
        }));
        let name = format!("scenario-{:x}", RandomState::new().hash_one(()));
        let admin = client.admin();
        admin.create_topic(NewTopic::new(&*name, partitions)).await.unwrap();
        Self { client, admin, name, _cluster: cluster }
    }

    pub(crate) async fn another_topic(&self, suffix: &str, partitions: i32) -> String {
        let name = format!("{}-{suffix}", self.name);
        self.admin.create_topic(NewTopic::new(&*name, partitions)).await.unwrap();
        name
    }

    pub(crate) fn partition(&self, number: i32) -> TopicPartition {
        TopicPartition::new(&*self.name, number)
    }

    pub(crate) fn record(&self, value: impl ToString) -> Record {
        Record::to(&*self.name).value(value.to_string())
    }

    pub(crate) async fn write(
        &self,
        partition: i32,
        values: impl IntoIterator<Item = impl ToString>,
    ) {
        let producer = self.client.producer().connect().await.unwrap();
        for value in values {
            producer.send(self.record(value).partition(partition)).await.unwrap();
        }
        producer.close().await.unwrap();
    }

    /// A consumer that starts from the beginning.
    pub(crate) fn reader(&self) -> ConsumerBuilder {
        let reader = self.client.consumer().offset_reset(OffsetReset::Earliest);
        reader.fetch_max_wait(Duration::from_millis(50))
    }

    /// A reader in the stage's group, quick to notice a rebalance.
    pub(crate) fn member(&self) -> ConsumerBuilder {
        self.reader().group(&*self.name).heartbeat_interval(Duration::from_millis(50))
    }

    /// Everything in `topic` that a reader may see, once no transaction is open in it.
    pub(crate) async fn read_all(&self, topic: &str, isolation: Isolation) -> Vec<Message> {
        let ends = self.admin.end_offsets(topic, Isolation::ReadUncommitted).await.unwrap();
        let reader = self.reader().isolation(isolation).assign(ends.keys().cloned());
        let mut reader = reader.await.unwrap();
        let mut messages = Vec::new();
        soon(async {
            loop {
                let positions = reader.positions();
                if ends.iter().all(|(partition, end)| positions.get(partition) >= Some(end)) {
                    break;
                }
                // Markers and aborted records move the position without ending a poll.
                let poll = tokio::time::timeout(Duration::from_millis(10), reader.poll());
                messages.extend(poll.await.into_iter().flat_map(Result::unwrap));
            }
        })
        .await;
        messages.sort_by_key(|message| message.partition().clone());
        messages
    }

    pub(crate) async fn committed_values(&self) -> Vec<String> {
        values(&self.read_all(&self.name, Isolation::ReadCommitted).await)
    }

    /// The group's committed offset in one partition, once no transaction holds it in suspense.
    pub(crate) async fn committed_offset(&self, number: i32) -> i64 {
        let partition = self.partition(number);
        let mut reader = self.member().assign([partition.clone()]).await.unwrap();
        reader.position(&partition).await.unwrap()
    }
}

pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("the test is stuck")
}

pub(crate) fn value(message: &Message) -> String {
    String::from_utf8(message.value().unwrap().to_vec()).unwrap()
}

pub(crate) fn values(messages: &[Message]) -> Vec<String> {
    messages.iter().map(value).collect()
}

pub(crate) fn numbers(range: std::ops::Range<i32>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}

/// The values of the next `count` messages.
pub(crate) async fn take(consumer: &mut Consumer, count: usize) -> Vec<String> {
    let mut taken = Vec::new();
    while taken.len() < count {
        taken.push(value(&soon(consumer.recv()).await.unwrap()));
    }
    taken
}
