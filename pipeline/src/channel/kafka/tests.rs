use std::time::Duration;

use super::*;
use crate::testing::{Kafka, TOPIC, events, take_some};
use crate::{Error, Event, Inlet, Outlet};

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
