//! A queue that puts rolled-back events at its far end lets later events overtake them.
//!
//! Flume's memory channel gets this right. The flaw is made up.

use std::collections::VecDeque;

use ktrial_pipeline::{Event, Outlet, Result, async_trait};

use crate::testing::{channel_of, drain, take_some};

struct Requeueing {
    queue: VecDeque<Event>,
    lent: Vec<Event>,
}

#[async_trait]
impl Outlet for Requeueing {
    async fn lend(&mut self) -> Result<Option<Event>> {
        Ok(self.queue.pop_front().inspect(|event| self.lent.push(event.clone())))
    }

    async fn release(&mut self) -> Result<()> {
        self.lent.clear();
        Ok(())
    }

    fn restore(&mut self) {
        self.queue.extend(self.lent.drain(..));
    }
}

async fn a_rollback_keeps_the_order(mut one_to_five: impl Outlet) {
    let mut take = one_to_five.begin();
    take_some(&mut take, 2).await;
    take.rollback();

    let order = drain(&mut one_to_five).await.join(" ");
    assert!(order == "1 2 3 4 5", "the events came as {order}");
}

#[tokio::test(start_paused = true)]
async fn ours_passes() {
    a_rollback_keeps_the_order(channel_of(1..=5).await.outlet()).await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "the events came as 3 4 5 1 2")]
async fn flawed_fails() {
    let queue = (1..=5).map(|number| Event::new(number.to_string())).collect();
    a_rollback_keeps_the_order(Requeueing { queue, lent: Vec::new() }).await;
}
