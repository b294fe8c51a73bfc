//! Tokio swallows a panic in a task, so every task of the cluster catches its own.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use crate::engine::Engine;

/// Runs `task` until it ends or panics. A panic becomes the cluster's failure.
pub(super) async fn catching_panics(engine: &Engine, task: impl Future<Output = ()>) {
    let mut task = pin!(task);
    poll_fn(|context| {
        engine.failure.catch(|| task.as_mut().poll(context)).unwrap_or(Poll::Ready(()))
    })
    .await;
}
