//! The Kafka channel of Flume 1.7 remembered the last offset of every partition that it had ever
//! read, and sent them all with each commit. After a rebalance that moved another member's offset
//! back, so a restart repeated that member's work.
//!
//! The report is FLUME-3027. Flume 1.8 has the fix.

use ktrial_client::Consumer;
use ktrial_pipeline::{KafkaOutlet, Outlet};

use crate::support::flume_outlet::{FlumeOutlet, Release};
use crate::testing::{Kafka, drain, put_all};

async fn put_ten_in_each_partition(kafka: &Kafka) {
    for partition in 0..2 {
        put_all(&mut kafka.inlet().await.default_partition(partition), 1..=10).await.unwrap();
    }
}

async fn a_member_commits_only_its_own_partitions<O: Outlet>(outlet: impl Fn(Consumer) -> O) {
    let kafka = Kafka::new(2);
    put_ten_in_each_partition(&kafka).await;
    let mut old = outlet(kafka.join().await);
    assert_eq!(drain(&mut old).await.len(), 20);
    let mut new = outlet(kafka.join().await);
    // Both must poll while the group shares the partitions out.
    for _ in 0..30 {
        tokio::join!(biased; drain(&mut old), drain(&mut new));
    }

    put_ten_in_each_partition(&kafka).await;
    assert_eq!(drain(&mut new).await.len(), 10);
    assert_eq!(drain(&mut old).await.len(), 10);

    let lowest = kafka.offset(0).min(kafka.offset(1)).unwrap();
    assert!(lowest == 20, "an offset went back from 20 to {lowest}");
}

#[tokio::test(start_paused = true)]
async fn ours_passes() {
    a_member_commits_only_its_own_partitions(|consumer| KafkaOutlet::new(consumer).unwrap()).await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "an offset went back from 20 to 10")]
async fn flumes_fails() {
    let flumes = |consumer| FlumeOutlet::new(Release::V1_7, consumer);
    a_member_commits_only_its_own_partitions(flumes).await;
}
