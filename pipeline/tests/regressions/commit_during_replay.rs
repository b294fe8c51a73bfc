//! A channel that keeps rolled-back events in memory has read further than its sink has got. If a
//! commit stores the offset that the channel has read up to, a crash loses the events in memory.
//!
//! Flume avoids this by storing no offset until it has handed them all out again. The flaw is made up.

use std::collections::VecDeque;

use ktrial_pipeline::{Event, KafkaOutlet, Outlet, Result, async_trait};

use crate::testing::{Kafka, drain, take_some};

struct CommitsAllItRead {
    reader: KafkaOutlet,
    lent: Vec<Event>,
    rolled_back: VecDeque<Event>,
}

#[async_trait]
impl Outlet for CommitsAllItRead {
    async fn lend(&mut self) -> Result<Option<Event>> {
        let event = match self.rolled_back.pop_front() {
            None => self.reader.lend().await?,
            again => again,
        };
        Ok(event.inspect(|event| self.lent.push(event.clone())))
    }

    async fn release(&mut self) -> Result<()> {
        self.reader.release().await.map(|()| self.lent.clear())
    }

    fn restore(&mut self) {
        self.lent.drain(..).rev().for_each(|event| self.rolled_back.push_front(event));
    }
}

async fn a_commit_covers_only_its_own_events<O: Outlet>(outlet: impl Fn(KafkaOutlet) -> O) {
    let kafka = Kafka::holding(1..=5).await;
    let mut outlet = outlet(kafka.outlet().await);
    let mut take = outlet.begin();
    take_some(&mut take, 5).await;
    take.rollback();

    let mut take = outlet.begin();
    assert_eq!(take_some(&mut take, 2).await, ["1", "2"]);
    take.commit().await.unwrap();
    kafka.crash(outlet);

    let left = drain(&mut kafka.outlet().await).await;
    assert!(left == ["3", "4", "5"], "the successor found {left:?}");
}

#[tokio::test(start_paused = true)]
async fn ours_passes() {
    a_commit_covers_only_its_own_events(|outlet| outlet).await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "the successor found []")]
async fn flawed_fails() {
    let flawed =
        |reader| CommitsAllItRead { reader, lent: Vec::new(), rolled_back: VecDeque::new() };
    a_commit_covers_only_its_own_events(flawed).await;
}
