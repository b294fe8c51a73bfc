//! The task that runs the cluster's timers when no request does.

use std::sync::Arc;

use super::task::catching_panics;
use crate::engine::{Engine, NextTimer};

/// Fires timers as they fall due, until the engine is stopped.
pub(crate) async fn run_timers(engine: Arc<Engine>) {
    catching_panics(&engine, fire_until_stopped(&engine)).await;
}

async fn fire_until_stopped(engine: &Engine) {
    loop {
        match engine.run_due_timers() {
            NextTimer::After(wait) => {
                _ = tokio::time::timeout(wait, engine.wake_timers.notified()).await;
            }
            NextTimer::NoneSet => engine.wake_timers.notified().await,
            NextTimer::EngineStopped => return,
        }
    }
}
