//! In Flume, a thread has one transaction on a channel, whether it puts or takes. The Kafka channel
//! remembers only which of the two came last, and commits or rolls back only that kind. So a put
//! that is followed by a take vanishes. And a take that is followed by a put is not rolled back, so
//! the next commit passes over its event.

use std::sync::{Arc, Mutex};

use ktrial_pipeline::{Event, Inlet, KafkaInlet, KafkaOutlet, Outlet, Result, async_trait};

use crate::testing::{Kafka, drain, take_some};

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    Put,
    Take,
}

/// One end of a channel whose two ends share their transaction.
struct Shared<End> {
    end: End,
    last: Arc<Mutex<Option<Operation>>>,
}

impl<End> Shared<End> {
    fn note(&self, operation: Operation) {
        *self.last.lock().unwrap() = Some(operation);
    }

    fn last_was(&self, operation: Operation) -> bool {
        *self.last.lock().unwrap() == Some(operation)
    }
}

#[async_trait]
impl Inlet for Shared<KafkaInlet> {
    fn admit(&self, event: &Event, staged: usize) -> Result<()> {
        self.note(Operation::Put);
        self.end.admit(event, staged)
    }

    async fn store(&mut self, events: Vec<Event>) -> Result<()> {
        if self.last_was(Operation::Put) { self.end.store(events).await } else { Ok(()) }
    }
}

#[async_trait]
impl Outlet for Shared<KafkaOutlet> {
    async fn lend(&mut self) -> Result<Option<Event>> {
        self.note(Operation::Take);
        self.end.lend().await
    }

    async fn release(&mut self) -> Result<()> {
        if self.last_was(Operation::Take) { self.end.release().await } else { Ok(()) }
    }

    fn restore(&mut self) {
        if self.last_was(Operation::Take) {
            self.end.restore();
        }
    }
}

async fn ours(kafka: &Kafka) -> (KafkaInlet, KafkaOutlet) {
    (kafka.inlet().await, kafka.outlet().await)
}

async fn flumes(kafka: &Kafka) -> (Shared<KafkaInlet>, Shared<KafkaOutlet>) {
    let ((inlet, outlet), last) = (ours(kafka).await, Arc::default());
    (Shared { end: inlet, last: Arc::clone(&last) }, Shared { end: outlet, last })
}

async fn a_commit_covers_both<I: Inlet, O: Outlet>(ends: impl AsyncFn(&Kafka) -> (I, O)) {
    let kafka = Kafka::holding(1..=1).await;
    let (mut inlet, mut outlet) = ends(&kafka).await;

    let (mut put, mut take) = (inlet.begin(), outlet.begin());
    put.put(Event::new("2")).unwrap();
    assert_eq!(take_some(&mut take, 1).await, ["1"]);
    put.commit().await.unwrap();
    take.commit().await.unwrap();

    let left = drain(&mut outlet).await;
    assert!(left == ["2"], "after the commit the channel had {left:?}");
}

async fn a_rollback_covers_both<I: Inlet, O: Outlet>(ends: impl AsyncFn(&Kafka) -> (I, O)) {
    let kafka = Kafka::holding(1..=2).await;
    let (mut inlet, mut outlet) = ends(&kafka).await;

    let (mut put, mut take) = (inlet.begin(), outlet.begin());
    assert_eq!(take_some(&mut take, 1).await, ["1"]);
    put.put(Event::new("3")).unwrap();
    put.rollback();
    take.rollback();

    let left = drain(&mut outlet).await.join(" ");
    assert!(left == "1 2", "after the rollback the channel had only {left}");
}

#[tokio::test(start_paused = true)]
async fn ours_passes_on_a_commit() {
    a_commit_covers_both(ours).await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "after the commit the channel had []")]
async fn flumes_fails_on_a_commit() {
    a_commit_covers_both(flumes).await;
}

#[tokio::test(start_paused = true)]
async fn ours_passes_on_a_rollback() {
    a_rollback_covers_both(ours).await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "after the rollback the channel had only 2")]
async fn flumes_fails_on_a_rollback() {
    a_rollback_covers_both(flumes).await;
}
