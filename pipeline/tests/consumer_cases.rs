//! Eight things that a user of consumer groups relies on, in simulated time.
#![cfg(test)]

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ktrial::{Cluster, NewRecord, Until};
use ktrial_client::{
    Client, ConsumerBuilder, Error, Message, OffsetReset, Position, TopicPartition,
};
use ktrial_pipeline::DelayQueue;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

const SECOND: Duration = Duration::from_secs(1);
const FIVE_MINUTES: Duration = Duration::from_secs(300);

struct Kafka {
    cluster: Cluster,
    client: Client,
}

/// Some members of the group, which die together when it is dropped.
struct Process {
    seen: Arc<Mutex<Vec<u32>>>,
    threads: JoinSet<()>,
}

impl Kafka {
    fn new(partitions: i32) -> Self {
        let cluster = Cluster::builder().topic("lines", partitions).simulate().unwrap();
        Self { client: Client::simulated(cluster.network()), cluster }
    }

    fn write(&self, numbers: Range<u32>) {
        self.cluster
            .write("lines", numbers.map(|n| NewRecord::new().value(n.to_string())))
            .unwrap();
    }

    fn member(&self) -> ConsumerBuilder {
        self.client.consumer().group("readers").offset_reset(OffsetReset::Earliest)
    }

    async fn process(&self, threads: usize) -> Process {
        let mut process = Process { seen: Arc::default(), threads: JoinSet::new() };
        for _ in 0..threads {
            let mut consumer =
                self.member().auto_commit(5 * SECOND).subscribe(["lines"]).await.unwrap();
            let seen = process.seen.clone();
            process.threads.spawn(async move {
                loop {
                    let message = consumer.recv().await.unwrap();
                    seen.lock().unwrap().push(number(&message));
                }
            });
        }
        process
    }

    async fn wait(&self, until: Until) {
        self.cluster.wait_async(until.timeout(FIVE_MINUTES)).await.unwrap();
    }

    async fn drain(&self, numbers: Range<u32>) {
        self.write(numbers);
        self.wait(Until::group_drained("readers", "lines")).await;
    }

    fn offsets(&self) -> Vec<i64> {
        self.cluster.group_offsets("readers").unwrap().into_values().collect()
    }

    async fn delay_queue(&self) -> DelayQueue {
        let (consumer, network) =
            (self.member().subscribe(["lines"]).await, self.cluster.network());
        DelayQueue::new(consumer.unwrap(), FIVE_MINUTES).unwrap().clock(move || network.now())
    }
}

impl Process {
    fn take_seen(&self) -> Vec<u32> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }
}

fn number(message: &Message) -> u32 {
    str::from_utf8(message.value().unwrap()).unwrap().parse().unwrap()
}

#[tokio::test(start_paused = true)]
async fn case_1_two_threads_and_eight_share_ten_partitions() {
    let kafka = Kafka::new(10);
    let (small, large) = (kafka.process(2).await, kafka.process(8).await);
    kafka.wait(Until::group_stable("readers", 10)).await;

    kafka.drain(0..10_000).await;

    let (small, large) = (small.take_seen(), large.take_seen());
    assert_eq!((small.len(), large.len()), (2000, 8000));
    assert_eq!(BTreeSet::from_iter([small, large].concat()), (0..10_000).collect());
}

#[tokio::test(start_paused = true)]
async fn case_2_the_survivor_takes_over_once_the_sessions_end() {
    let kafka = Kafka::new(10);
    let (doomed, survivor) = (kafka.process(5).await, kafka.process(5).await);
    kafka.wait(Until::group_stable("readers", 10)).await;

    drop(doomed);
    let killed_at = Instant::now();
    kafka.drain(0..1000).await;

    assert!((42..60).contains(&killed_at.elapsed().as_secs()), "{:?}", killed_at.elapsed());
    assert_eq!(BTreeSet::from_iter(survivor.take_seen()), (0..1000).collect());
}

#[tokio::test(start_paused = true)]
async fn case_3_a_process_that_rejoins_gets_its_share_and_only_uncommitted_lines_repeat() {
    let kafka = Kafka::new(10);
    let (doomed, survivor) = (kafka.process(5).await, kafka.process(5).await);
    kafka.wait(Until::group_stable("readers", 10)).await;
    kafka.drain(0..1000).await;
    // The next automatic commit is seconds away.
    kafka.write(1000..1100);
    sleep(SECOND).await;
    let before_the_kill = doomed.take_seen();
    drop(doomed);
    kafka.drain(1100..2000).await;

    let returned = kafka.process(5).await;
    kafka.wait(Until::group_stable("readers", 10)).await;
    kafka.drain(2000..3000).await;

    assert_eq!(returned.seen.lock().unwrap().len(), 500);
    let mut all = [before_the_kill, survivor.take_seen(), returned.take_seen()].concat();
    all.sort();
    let repeats: Vec<_> =
        all.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]).collect();
    assert!(
        repeats.len() == 50 && repeats.iter().all(|line| (1000..1100).contains(line)),
        "{repeats:?}"
    );
    assert_eq!(BTreeSet::from_iter(all), (0..3000).collect());
}

#[tokio::test(start_paused = true)]
async fn case_4_automatic_commits_come_with_polls_every_five_seconds() {
    let kafka = Kafka::new(2);
    kafka.write(0..5);
    let mut consumer = kafka.member().auto_commit(5 * SECOND).subscribe(["lines"]).await.unwrap();
    for _ in 0..5 {
        consumer.recv().await.unwrap();
    }

    timeout(4 * SECOND, consumer.poll()).await.unwrap_err();
    sleep(10 * SECOND).await;
    assert!(kafka.offsets().is_empty(), "time alone commits nothing");
    timeout(SECOND, consumer.poll()).await.unwrap_err();

    assert_eq!(kafka.offsets(), [3, 2]);
    let log = kafka.cluster.committed_records("__consumer_offsets").unwrap();
    assert!(log.iter().any(|record| record.key_text().contains("readers\0\x05lines")));
}

#[tokio::test(start_paused = true)]
async fn case_5_a_missing_or_out_of_range_offset_is_reset_as_asked() {
    async fn first_line(reset: OffsetReset, offset: Option<i64>) -> Result<u32, Error> {
        let (kafka, partition) = (Kafka::new(1), TopicPartition::new("lines", 0));
        kafka.write(0..3);
        let mut consumer = kafka.member().offset_reset(reset).assign([partition.clone()]).await?;
        consumer.seek(&partition, offset.map_or(Position::Committed, Position::Offset))?;
        if let Ok(first) = timeout(SECOND, consumer.recv()).await {
            return first.map(|message| number(&message));
        }
        kafka.write(3..4);
        consumer.recv().await.map(|message| number(&message))
    }

    for offset in [None, Some(99)] {
        assert_eq!(first_line(OffsetReset::Earliest, offset).await, Ok(0));
        assert_eq!(first_line(OffsetReset::Latest, offset).await, Ok(3));
    }
    assert!(matches!(first_line(OffsetReset::None, None).await, Err(Error::NoOffset(_))));
    let out_of_range = first_line(OffsetReset::None, Some(99)).await;
    assert!(matches!(out_of_range, Err(Error::OffsetOutOfRange { offset: 99, .. })));
}

#[tokio::test(start_paused = true)]
async fn case_6_a_manual_commit_comes_at_the_100th_message_and_not_the_99th() {
    let kafka = Kafka::new(1);
    kafka.write(0..150);
    let mut consumer = kafka.member().subscribe(["lines"]).await.unwrap();

    for count in 1..=150 {
        consumer.recv().await.unwrap();
        if count % 100 == 0 {
            consumer.commit().await.unwrap();
        }
        sleep(SECOND).await;
        assert_eq!(kafka.offsets(), if count < 100 { vec![] } else { vec![100] });
    }
}

#[tokio::test(start_paused = true)]
async fn case_7_a_hundred_messages_each_come_five_minutes_late() {
    let (kafka, start) = (Kafka::new(3), Instant::now());
    let mut queue = kafka.delay_queue().await;
    let write = async {
        for line in 0..100 {
            kafka.write(line..line + 1);
            sleep(SECOND).await;
        }
    };
    let read = async {
        for line in 0..100 {
            assert_eq!(number(&queue.recv().await.unwrap()), line);
            assert_eq!(start.elapsed().as_secs(), 300 + u64::from(line));
            queue.commit().await.unwrap();
        }
    };

    tokio::join!(biased; write, read);

    assert_eq!(kafka.cluster.state().groups[0].generation, 1, "the member was never evicted");
    assert_eq!(kafka.offsets(), [100]);
}

#[tokio::test(start_paused = true)]
async fn case_8_a_crash_during_the_delay_loses_nothing() {
    let kafka = Kafka::new(1);
    kafka.write(0..1);
    sleep(60 * SECOND).await;
    kafka.write(1..100);
    let mut doomed = kafka.delay_queue().await;
    assert_eq!(number(&doomed.recv().await.unwrap()), 0);
    timeout(30 * SECOND, doomed.recv()).await.unwrap_err();
    doomed.commit().await.unwrap();
    drop(doomed);

    let mut successor = kafka.delay_queue().await;
    for line in 1..100 {
        assert_eq!(number(&successor.recv().await.unwrap()), line);
    }
}
