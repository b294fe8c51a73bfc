use std::collections::VecDeque;
use std::time::Duration;

use async_trait::async_trait;
use ktrial::{NewRecord, Rule};
use ktrial_client::{GroupProtocol, Offsets};

use super::*;
use crate::testing::{GROUP, Kafka, TOPIC, drain, events, put_all, take_some};
use crate::{Error, Event, Inlet, Outlet, Result, avro};

impl Kafka {
    async fn holding(bodies: std::ops::RangeInclusive<u32>) -> Self {
        let kafka = Self::new(1);
        put_all(&mut kafka.inlet().await, bodies).await.unwrap();
        kafka
    }

    async fn inlet(&self) -> KafkaInlet {
        KafkaInlet::new(self.client.producer().connect().await.unwrap(), TOPIC)
    }

    async fn outlet(&self) -> KafkaOutlet {
        KafkaOutlet::new(self.member().subscribe([TOPIC]).await.unwrap()).unwrap()
    }

    async fn successor_of(&self, crashed: impl Outlet) -> KafkaOutlet {
        drop(crashed);
        self.cluster.evict_group(GROUP).unwrap();
        self.outlet().await
    }
}

/// Faulty: rolled-back events go to the back of a queue, as in Flume, and a commit covers all that
/// was ever taken, which Flume avoids.
struct ReplayQueue {
    real: KafkaOutlet,
    lent: Vec<Event>,
    failed: VecDeque<Event>,
}

impl ReplayQueue {
    fn over(real: KafkaOutlet) -> Self {
        Self { real, lent: Vec::new(), failed: VecDeque::new() }
    }
}

#[async_trait]
impl Outlet for ReplayQueue {
    async fn lend(&mut self) -> Result<Option<Event>> {
        let event = match self.failed.pop_front() {
            None => self.real.lend().await?,
            failed => failed,
        };
        self.lent.extend(event.clone());
        Ok(event)
    }

    async fn release(&mut self) -> Result<()> {
        self.lent.clear();
        self.real.release().await
    }

    fn restore(&mut self) {
        self.failed.extend(self.lent.drain(..));
    }
}

#[tokio::test(start_paused = true)]
async fn scenario_03_replay_order() {
    async fn roll_back_twice(mut outlet: impl Outlet) -> Vec<String> {
        take_some(&mut outlet.begin(), 5).await;
        take_some(&mut outlet.begin(), 2).await;
        drain(&mut outlet).await
    }

    let kafka = Kafka::holding(1..=5).await;
    let faulty = ReplayQueue::over(kafka.outlet().await);
    assert_eq!(roll_back_twice(faulty).await, ["3", "4", "5", "1", "2"]);

    let kafka = Kafka::holding(1..=5).await;
    assert_eq!(roll_back_twice(kafka.outlet().await).await, ["1", "2", "3", "4", "5"]);
}

#[tokio::test(start_paused = true)]
async fn scenario_04_partial_replay() {
    async fn left_after_a_crash(kafka: &Kafka, mut outlet: impl Outlet) -> Vec<String> {
        take_some(&mut outlet.begin(), 5).await;
        let mut take = outlet.begin();
        assert_eq!(take_some(&mut take, 2).await, ["1", "2"]);
        take.commit().await.unwrap();
        drain(&mut kafka.successor_of(outlet).await).await
    }

    let kafka = Kafka::holding(1..=5).await;
    assert!(left_after_a_crash(&kafka, ReplayQueue::over(kafka.outlet().await)).await.is_empty());

    let kafka = Kafka::holding(1..=5).await;
    assert_eq!(left_after_a_crash(&kafka, kafka.outlet().await).await, ["3", "4", "5"]);
}

#[tokio::test(start_paused = true)]
async fn scenario_05_partial_put() {
    async fn put_twice(kafka: &Kafka, inlet: KafkaInlet) -> Vec<String> {
        let mut inlet = inlet.format(Format::Body).partition_header("partition");
        kafka
            .cluster
            .add_fault(Rule::error("INVALID_RECORD").api(ktrial::Api::Produce).partition(1))
            .unwrap();
        for succeeds in [false, true] {
            let mut put = inlet.begin();
            put.put(Event::new("a").header("partition", 0)).unwrap();
            put.put(Event::new("b").header("partition", 1)).unwrap();
            assert_eq!(put.commit().await.is_ok(), succeeds);
        }
        kafka.committed(TOPIC)
    }

    let kafka = Kafka::new(2);
    assert_eq!(put_twice(&kafka, kafka.inlet().await).await, ["a", "a", "b"]);

    let kafka = Kafka::new(2);
    let producer = kafka.client.producer().connect_transactional("puts").await.unwrap();
    assert_eq!(put_twice(&kafka, KafkaInlet::transactional(producer, TOPIC)).await, ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn scenario_06_poison_record() {
    let poisoned = || {
        let kafka = Kafka::new(1);
        let values =
            [avro::encode(&Event::new("1")), "garbage".into(), avro::encode(&Event::new("2"))];
        kafka.cluster.write(TOPIC, values.map(|value| NewRecord::new().value(value))).unwrap();
        kafka
    };

    // Faulty: the record fails one take, and counts as taken all the same.
    let kafka = poisoned();
    let mut outlet = kafka.outlet().await;
    outlet.lend().await.unwrap();
    outlet.lend().await.unwrap_err();
    outlet.intake.take();
    assert_eq!(drain(&mut outlet).await, ["2"]);
    assert_eq!(kafka.offset(0), Some(3));

    // Correct: it halts there, however often it is asked.
    let kafka = poisoned();
    let mut outlet = kafka.outlet().await;
    let mut take = outlet.begin();
    take_some(&mut take, 1).await;
    for _ in 0..2 {
        assert!(matches!(take.take().await, Err(Error::Undecodable { offset: 1, .. })));
    }
    take.commit().await.unwrap();
    assert_eq!(kafka.offset(0), Some(1));

    // Or it sets the record aside.
    let mut outlet = outlet.dead_letters(kafka.client.producer().connect().await.unwrap(), "dead");
    assert_eq!(drain(&mut outlet).await, ["2"]);
    assert_eq!((kafka.offset(0), kafka.committed("dead")), (Some(3), vec!["garbage".to_owned()]));
}

#[tokio::test(start_paused = true)]
async fn scenario_07_mixed_transaction() {
    async fn put_then_take(commit_follows_the_last_operation: bool) -> Vec<String> {
        let kafka = Kafka::holding(1..=1).await;
        let (mut inlet, mut outlet) = (kafka.inlet().await, kafka.outlet().await);
        let (mut put, mut take) = (inlet.begin(), outlet.begin());
        put.put(Event::new("2")).unwrap();
        take_some(&mut take, 1).await;
        take.commit().await.unwrap();
        if !commit_follows_the_last_operation {
            put.commit().await.unwrap();
        }
        drain(&mut outlet).await
    }

    assert!(put_then_take(true).await.is_empty());
    // Correct: a mixture does not compile (see `Take`), so each direction has its own commit.
    assert_eq!(put_then_take(false).await, ["2"]);
}

#[tokio::test(start_paused = true)]
async fn scenario_08_stale_offset() {
    async fn offset_of_the_moved_partition(remember_offsets: bool) -> Option<i64> {
        let kafka = Kafka::new(2);
        let fill = async |partition, count| {
            let mut inlet = kafka.inlet().await.default_partition(partition);
            put_all(&mut inlet, 1..=count).await.unwrap();
        };
        let join = async || {
            let member = kafka.member().protocol(GroupProtocol::CooperativeSticky);
            KafkaOutlet::new(member.subscribe([TOPIC]).await.unwrap()).unwrap()
        };
        let mut remembered = Offsets::new();
        let mut work = async |old: &mut KafkaOutlet| {
            while old.lend().await.unwrap().is_some() {}
            if remember_offsets {
                remembered.extend(old.intake.taken_offsets());
            }
            old.release().await.unwrap();
            old.intake.consumer.commit_offsets(&remembered).await.unwrap();
        };
        fill(0, 10).await;
        fill(1, 10).await;
        let mut old = join().await;
        work(&mut old).await;

        let mut new = join().await;
        while new.intake.consumer.assignment().is_empty() {
            tokio::join!(biased; drain(&mut old), drain(&mut new));
        }
        let moved = new.intake.consumer.assignment()[0].partition();
        fill(moved, 10).await;
        assert_eq!(drain(&mut new).await.len(), 10);
        fill(1 - moved, 1).await;
        work(&mut old).await;
        kafka.offset(moved)
    }

    assert_eq!(offset_of_the_moved_partition(true).await, Some(10));
    assert_eq!(offset_of_the_moved_partition(false).await, Some(20));
}

#[tokio::test(start_paused = true)]
async fn scenario_19_sequence_gap() {
    use bytes::Buf;
    use ktrial_raw_client::{Partition, produced};
    use ktrial_wire::messages::ProduceRequest;
    use ktrial_wire::{BatchBuilder, ErrorCode};
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    async fn send(kafka: &Kafka, sequence: i32) -> Option<ErrorCode> {
        let mut batch = BatchBuilder::new();
        batch.push(0, None, Some(sequence.to_string().as_bytes()), &[]);
        let batch = batch.finish(|header| {
            (header.producer_id, header.producer_epoch, header.base_sequence) = (7, 0, sequence);
        });
        let request = Partition::new(TOPIC, 0).produce_request(batch.to_bytes());
        let mut frame = ktrial_wire::encode_request(&request, 9, 0, None).unwrap();

        let mut broker =
            kafka.cluster.network().connect(&kafka.cluster.bootstrap_servers()).unwrap();
        broker.write_all(&frame.copy_to_bytes(frame.remaining())).await.unwrap();
        let mut answer = vec![0; broker.read_u32().await.unwrap() as usize];
        broker.read_exact(&mut answer).await.unwrap();
        let (_, answer) =
            ktrial_wire::decode_response::<ProduceRequest>(answer.into(), 9, 1000).unwrap();
        produced(&answer).err()
    }

    // Faulty: a broker with no last sequence number to compare with takes any.
    let kafka = Kafka::new(1);
    send(&kafka, 0).await;
    kafka.cluster.expire_producer(7).unwrap();
    assert_eq!(send(&kafka, 2).await, None);
    assert_eq!(kafka.committed(TOPIC), ["0", "2"]);

    let kafka = Kafka::new(1);
    send(&kafka, 0).await;
    assert_eq!(send(&kafka, 2).await, Some(ErrorCode::OutOfOrderSequenceNumber));
    assert_eq!(kafka.committed(TOPIC), ["0"]);
}

#[tokio::test(start_paused = true)]
async fn scenario_20_failover() {
    async fn killed_halfway_through_a_batch(commit_first: bool) -> Vec<String> {
        let kafka = Kafka::holding(1..=6).await;
        let mut outlet = kafka.outlet().await;
        let mut take = outlet.begin();
        let batch = take_some(&mut take, 4).await;
        if commit_first {
            take.commit().await.unwrap()
        } else {
            drop(take)
        }
        [&batch[..2], &drain(&mut kafka.successor_of(outlet).await).await].concat()
    }

    assert_eq!(killed_halfway_through_a_batch(true).await, ["1", "2", "5", "6"]);
    assert_eq!(
        killed_halfway_through_a_batch(false).await,
        ["1", "2", "1", "2", "3", "4", "5", "6"]
    );
}

#[tokio::test(start_paused = true)]
async fn headers_choose_the_key_and_partition_and_come_back() {
    let kafka = Kafka::new(3);
    let mut inlet = kafka.inlet().await.partition_header("shard").default_partition(1);
    let sent = [
        Event::new("a").header("host", "h"),
        Event::new("b").header("shard", 2).header("key", "k"),
    ];

    let mut put = inlet.begin();
    sent.iter().for_each(|event| put.put(event.clone()).unwrap());
    assert!(matches!(put.put(Event::new("c").header("shard", "two")), Err(Error::BadEvent(_))));
    put.commit().await.unwrap();

    let stored = kafka.cluster.committed_records(TOPIC).unwrap();
    let places: Vec<_> =
        stored.iter().map(|record| (record.partition, record.key_text())).collect();
    assert_eq!(places, [(1, "".into()), (2, "k".into())]);
    assert_eq!(events(&mut kafka.outlet().await.begin(), 2).await, sent);
}

#[tokio::test(start_paused = true)]
async fn a_rebalance_waits_for_the_open_transaction() {
    let kafka = Kafka::holding(1..=2).await;
    let mut first = kafka.outlet().await;
    take_some(&mut first.begin(), 1).await;
    assert_eq!(first.lend().await.unwrap(), Some(Event::new("1")));
    assert_eq!(first.lend().await.unwrap(), Some(Event::new("2")));

    let mut second = kafka.outlet().await;
    for _ in 0..20 {
        let (ours, theirs) = tokio::join!(biased; first.lend(), second.lend());
        assert_eq!((ours.unwrap(), theirs.unwrap()), (None, None));
    }
    first.release().await.unwrap();

    assert_eq!(kafka.offset(0), Some(2));
    first.close().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_consumer_that_commits_by_itself_is_refused() {
    let kafka = Kafka::new(1);
    let consumer = kafka.member().auto_commit(Duration::from_secs(5)).subscribe([TOPIC]).await;

    assert!(matches!(KafkaOutlet::new(consumer.unwrap()), Err(Error::Usage(_))));
}
