//! Flume's Kafka channel adds rolled-back events to the end of a list, and hands that list out
//! before it reads on. If a second rollback comes while the list is only partly handed out, the
//! events of that transaction go behind the rest.

use ktrial_client::Consumer;
use ktrial_pipeline::{KafkaOutlet, Outlet};

use crate::support::flume_outlet::{FlumeOutlet, Release};
use crate::testing::{Kafka, drain, take_some};

async fn two_rollbacks_keep_the_order<O: Outlet>(outlet: impl Fn(Consumer) -> O) {
    let kafka = Kafka::holding(1..=5).await;
    let mut outlet = outlet(kafka.join().await);

    for count in [5, 2] {
        let mut take = outlet.begin();
        assert_eq!(take_some(&mut take, count).await.len(), count);
        take.rollback();
    }

    let order = drain(&mut outlet).await.join(" ");
    assert!(order == "1 2 3 4 5", "the events came as {order}");
}

#[tokio::test(start_paused = true)]
async fn ours_passes() {
    two_rollbacks_keep_the_order(|consumer| KafkaOutlet::new(consumer).unwrap()).await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "the events came as 3 4 5 1 2")]
async fn flumes_fails() {
    two_rollbacks_keep_the_order(|consumer| FlumeOutlet::new(Release::V1_11, consumer)).await;
}
