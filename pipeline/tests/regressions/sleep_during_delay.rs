//! The simplest way to deliver a record late is to sleep until it is due. That worked with the
//! consumer of Kafka 0.8. Today a member that does not poll for five minutes is put out of its
//! group, so its commit is refused and the record is delivered again.

use ktrial::Network;
use ktrial_client::{Consumer, Message};
use ktrial_pipeline::{DelayQueue, Result};
use tokio::time::{Instant, sleep};

use crate::support::delay::{DELAY, Delaying, time_until_due};
use crate::testing::Kafka;

struct Sleeper {
    consumer: Consumer,
    network: Network,
}

impl Delaying for Sleeper {
    async fn join(kafka: &Kafka) -> Self {
        Self { consumer: kafka.join().await, network: kafka.cluster.network() }
    }

    async fn next(&mut self) -> Result<Message> {
        let message = self.consumer.recv().await?;
        sleep(time_until_due(&message, &self.network)).await;
        Ok(self.consumer.commit().await.map(|()| message)?)
    }
}

async fn a_long_delay_keeps_the_membership<Queue: Delaying>() {
    let start = Instant::now();
    let kafka = Kafka::holding(1..=1).await;

    let delivered = Queue::join(&kafka).await.next().await;

    assert_eq!(start.elapsed().as_secs(), DELAY.as_secs());
    delivered.unwrap_or_else(|error| panic!("the commit was refused: {error}"));
    assert_eq!(kafka.offset(0), Some(1));
}

#[tokio::test(start_paused = true)]
async fn ours_passes() {
    a_long_delay_keeps_the_membership::<DelayQueue>().await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "UNKNOWN_MEMBER_ID")]
async fn flawed_fails() {
    a_long_delay_keeps_the_membership::<Sleeper>().await;
}
