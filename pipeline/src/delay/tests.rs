use ktrial_client::ConsumerBuilder;
use tokio::time::{Instant, sleep, timeout};

use super::*;
use crate::testing::{GROUP, Kafka, TOPIC};

const MINUTE: Duration = Duration::from_secs(60);

async fn queue(kafka: &Kafka, member: ConsumerBuilder, delay: Duration) -> DelayQueue {
    let network = kafka.cluster.network();
    DelayQueue::unchecked(member.subscribe([TOPIC]).await.unwrap(), delay)
        .clock(move || network.now())
}

fn one_record() -> Kafka {
    let kafka = Kafka::new(1);
    kafka.cluster.write(TOPIC, [("key", "later")]).unwrap();
    kafka
}

#[tokio::test(start_paused = true)]
async fn scenario_21_long_delay() {
    async fn commit_after_six_minutes(stop_polling: bool) -> Result<()> {
        let (kafka, start) = (one_record(), Instant::now());
        let mut queue = queue(&kafka, kafka.member(), 6 * MINUTE).await;
        if stop_polling {
            timeout(Duration::from_secs(1), queue.recv()).await.unwrap_err();
            sleep(queue.soonest().unwrap().1).await;
        }
        queue.recv().await.unwrap();
        assert_eq!(start.elapsed().as_secs(), 360);
        queue.commit().await
    }

    let evicted = commit_after_six_minutes(true).await.unwrap_err();
    assert!(evicted.to_string().contains("UNKNOWN_MEMBER_ID"), "{evicted}");
    commit_after_six_minutes(false).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn scenario_22_delay_crash() {
    async fn is_redelivered(auto_commit: bool) -> bool {
        let kafka = one_record();
        let member =
            if auto_commit { kafka.member().auto_commit(MINUTE / 12) } else { kafka.member() };
        let mut doomed = queue(&kafka, member, 5 * MINUTE).await;
        timeout(MINUTE, doomed.recv()).await.unwrap_err();
        drop(doomed);
        kafka.cluster.evict_group(GROUP).unwrap();
        timeout(10 * MINUTE, queue(&kafka, kafka.member(), 5 * MINUTE).await.recv()).await.is_ok()
    }

    assert!(!is_redelivered(true).await);
    assert!(is_redelivered(false).await);
}
