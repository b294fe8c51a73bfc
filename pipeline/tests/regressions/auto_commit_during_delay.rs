//! A consumer that holds records until they are due must go on polling. With automatic commits,
//! those polls commit the records that it is still holding, and a crash then loses them.

use std::collections::VecDeque;
use std::time::Duration;

use ktrial::Network;
use ktrial_client::{Consumer, Message};
use ktrial_pipeline::{DelayQueue, Result};
use tokio::time::timeout;

use crate::support::delay::{DELAY, Delaying, time_until_due};
use crate::testing::{Kafka, TOPIC};

struct AutoCommitting {
    consumer: Consumer,
    network: Network,
    held: VecDeque<Message>,
}

impl Delaying for AutoCommitting {
    async fn join(kafka: &Kafka) -> Self {
        let member = kafka.member().auto_commit(Duration::from_secs(5));
        let consumer = member.subscribe([TOPIC]).await.unwrap();
        Self { consumer, network: kafka.cluster.network(), held: VecDeque::new() }
    }

    async fn next(&mut self) -> Result<Message> {
        loop {
            let wait = self.held.front().map_or(DELAY, |it| time_until_due(it, &self.network));
            match timeout(wait, self.consumer.poll()).await {
                Ok(messages) => self.held.extend(messages?),
                Err(_) => {
                    if let Some(message) = self.held.pop_front() {
                        return Ok(message);
                    }
                }
            }
        }
    }
}

async fn a_crash_during_the_delay_loses_nothing<Queue: Delaying>() {
    let kafka = Kafka::holding(1..=1).await;
    let mut doomed = Queue::join(&kafka).await;
    timeout(DELAY / 2, doomed.next()).await.unwrap_err();
    kafka.crash(doomed);

    let delivered = timeout(2 * DELAY, Queue::join(&kafka).await.next()).await;

    assert_eq!(delivered.expect("the successor never got the record").unwrap().offset(), 0);
}

#[tokio::test(start_paused = true)]
async fn ours_passes() {
    a_crash_during_the_delay_loses_nothing::<DelayQueue>().await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "the successor never got the record")]
async fn flawed_fails() {
    a_crash_during_the_delay_loses_nothing::<AutoCommitting>().await;
}
