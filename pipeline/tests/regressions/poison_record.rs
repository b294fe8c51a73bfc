//! When Flume's Kafka channel meets a record that is not an event, it fails that one take. It has
//! already moved past the record, and never comes back to it. The next commit covers the record,
//! which is then gone with only a line in the log to show for it.

use ktrial::NewRecord;
use ktrial_pipeline::{Error, KafkaOutlet, Outlet, Result};

use crate::support::flume_outlet::{FlumeOutlet, Release};
use crate::testing::{Kafka, TOPIC, put_all};

const DEAD_LETTERS: &str = "dead-letters";

/// Gives the cluster, and what each of a sink's three attempts came to.
async fn no_record_is_dropped<O: Outlet>(
    outlet: impl AsyncFn(&Kafka) -> O,
) -> (Kafka, Vec<Result<()>>) {
    let kafka = Kafka::holding(1..=1).await;
    kafka.cluster.create_topic(DEAD_LETTERS, 1).unwrap();
    kafka.cluster.write(TOPIC, [NewRecord::new().value("garbage")]).unwrap();
    put_all(&mut kafka.inlet().await, 2..=2).await.unwrap();
    let mut outlet = outlet(&kafka).await;

    let mut attempts = Vec::new();
    for _ in 0..3 {
        attempts.push(take_one(&mut outlet).await);
    }

    let offset = kafka.offset(0).unwrap();
    let kept = offset <= 1 || kafka.committed(DEAD_LETTERS) == ["garbage"];
    assert!(kept, "offset {offset} was committed, and the record at 1 is nowhere");
    (kafka, attempts)
}

async fn take_one(outlet: &mut impl Outlet) -> Result<()> {
    let mut take = outlet.begin();
    take.take().await?;
    take.commit().await
}

async fn with_dead_letters(kafka: &Kafka) -> KafkaOutlet {
    let producer = kafka.client.producer().connect().await.unwrap();
    kafka.outlet().await.dead_letters(producer, DEAD_LETTERS)
}

async fn flumes(kafka: &Kafka) -> FlumeOutlet {
    FlumeOutlet::new(Release::V1_11, kafka.join().await)
}

#[tokio::test(start_paused = true)]
async fn ours_passes_by_halting() {
    let (_, attempts) = no_record_is_dropped(Kafka::outlet).await;

    let halts = |attempt: &_| matches!(attempt, Err(Error::Undecodable { offset: 1, .. }));
    assert!(attempts[1..].iter().all(halts), "{attempts:?}");
}

#[tokio::test(start_paused = true)]
async fn ours_passes_by_setting_it_aside() {
    let (kafka, _) = no_record_is_dropped(with_dead_letters).await;

    assert_eq!(kafka.offset(0), Some(3));
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "offset 3 was committed, and the record at 1 is nowhere")]
async fn flumes_fails() {
    no_record_is_dropped(flumes).await;
}
