//! Flume's file sink rolls a whole batch back when it meets an event that it cannot write, such as
//! one with no timestamp. The lines before that event stay in the files. It then takes the same
//! batch again, so it writes those lines for ever while its channel fills up.
//!
//! Here the batch has 5,000 events, and the bad one follows the first 4,000. The flawed sink is in
//! the example `kafka_source_bug`.

use crate::plant::{BATCH, Parts, Plant};

async fn a_bad_event_does_not_hold_up_the_rest(parts: Parts) {
    let plant = Plant::new().await.unwrap();
    let mut sink = plant.sink(parts).unwrap();

    for _ in 0..3 {
        _ = sink.step().await;
    }

    let (written, left) = (plant.lines_written().unwrap(), plant.clogged.len());
    assert!((written, left) == (BATCH - 1, 0), "{written} lines were written, and {left} are left");
    assert_eq!(plant.dead_letters.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn ours_passes() {
    a_bad_event_does_not_hold_up_the_rest(Parts::Ours).await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "12000 lines were written, and 5000 are left")]
async fn flumes_fails() {
    a_bad_event_does_not_hold_up_the_rest(Parts::Flume).await;
}
