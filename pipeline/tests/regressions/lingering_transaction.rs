//! A job that crashes may leave transactions open that no saved checkpoint knows of. A sink that
//! aborts only the first of them leaves the others to time out. Until then, readers of committed
//! records see nothing that the restarted job writes.
//!
//! Flink gets this right, by trying ids until it finds an unused one. The flaw is made up.

use ktrial_client::Client;
use ktrial_pipeline::{Result, TwoPhaseSink};

use crate::support::flink_sink::{HookedSink, Hooks, Sink, initialise};
use crate::testing::{Kafka, TOPIC};

struct AbortsOnlyTheNext;

impl Hooks for AbortsOnlyTheNext {
    async fn abort_lingering(client: &Client, restored: u64) -> Result<()> {
        initialise(client, restored + 1).await.map(drop)
    }
}

async fn a_restart_leaves_nothing_open<S: Sink>() {
    let kafka = Kafka::new(1);
    let mut crashed = S::restore(&kafka.client, &[]).await.unwrap();
    for _ in 0..3 {
        crashed.checkpoint("unsaved").await.unwrap();
    }
    drop(crashed);

    let mut sink = S::restore(&kafka.client, &[]).await.unwrap();
    sink.checkpoint("a").await.unwrap();
    sink.notify_complete(1).await.unwrap();

    let visible = kafka.committed(TOPIC);
    assert!(visible == ["a"], "after a new commit readers see {visible:?}");
}

#[tokio::test(start_paused = true)]
async fn ours_passes() {
    a_restart_leaves_nothing_open::<TwoPhaseSink>().await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "after a new commit readers see []")]
async fn flawed_fails() {
    a_restart_leaves_nothing_open::<HookedSink<AbortsOnlyTheNext>>().await;
}
