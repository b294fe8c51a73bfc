//! When Kafka refuses an offset commit, Flume's Kafka channel logs that and reports success. The
//! sink believes that its events have left the channel, yet the next member is given them again.

use ktrial::{Api, Rule};
use ktrial_client::Consumer;
use ktrial_pipeline::{KafkaOutlet, Outlet};

use crate::support::flume_outlet::{FlumeOutlet, Release};
use crate::testing::{Kafka, take_some};

async fn a_refused_commit_is_reported<O: Outlet>(outlet: impl Fn(Consumer) -> O) {
    let kafka = Kafka::holding(1..=1).await;
    let mut outlet = outlet(kafka.join().await);
    kafka.cluster.add_fault(Rule::error("UNKNOWN_SERVER_ERROR").api(Api::OffsetCommit)).unwrap();

    let mut take = outlet.begin();
    assert_eq!(take_some(&mut take, 1).await, ["1"]);
    let committed = take.commit().await;

    assert_eq!(kafka.offset(0), None);
    assert!(committed.is_err(), "the commit reported success, and stored no offset");
}

#[tokio::test(start_paused = true)]
async fn ours_passes() {
    a_refused_commit_is_reported(|consumer| KafkaOutlet::new(consumer).unwrap()).await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "the commit reported success, and stored no offset")]
async fn flumes_fails() {
    a_refused_commit_is_reported(|consumer| FlumeOutlet::new(Release::V1_11, consumer)).await;
}
