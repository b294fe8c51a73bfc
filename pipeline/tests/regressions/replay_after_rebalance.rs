//! Flume's Kafka channel keeps its list of rolled-back events when it loses their partition. The
//! partition's new owner delivers those events, and the old owner then delivers them again.

use std::time::Duration;

use ktrial_client::Consumer;
use ktrial_pipeline::{KafkaOutlet, Outlet};

use crate::support::flume_outlet::{FlumeOutlet, Release};
use crate::testing::{Kafka, drain, take_some};

async fn events_move_with_their_partition<O: Outlet>(outlet: impl Fn(Consumer) -> O) {
    let kafka = Kafka::holding(1..=3).await;
    let mut old = outlet(kafka.join().await);
    let mut take = old.begin();
    assert_eq!(take_some(&mut take, 3).await, ["1", "2", "3"]);
    take.rollback();

    // The old owner's sink backs off for so long that the group goes on without it.
    tokio::time::sleep(Duration::from_secs(600)).await;
    let mut new = outlet(kafka.join().await);
    assert_eq!(drain(&mut new).await, ["1", "2", "3"]);

    let again = drain(&mut old).await.join(" ");
    assert!(again.is_empty(), "the old owner delivered {again} again");
}

#[tokio::test(start_paused = true)]
async fn ours_passes() {
    events_move_with_their_partition(|consumer| KafkaOutlet::new(consumer).unwrap()).await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "the old owner delivered 1 2 3 again")]
async fn flumes_fails() {
    events_move_with_their_partition(|consumer| FlumeOutlet::new(Release::V1_11, consumer)).await;
}
