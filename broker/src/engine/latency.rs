//! How long a broker takes to answer.

use std::time::Duration;

use crate::core::api::Request;
use crate::core::settings::Settings;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Latency {
    of_every_answer: Duration,
    group_linger: Duration,
}

impl Latency {
    pub(super) fn new(settings: &Settings) -> Self {
        let period = |ms: i32| Duration::from_millis(ms.unsigned_abs().into());
        Self {
            of_every_answer: period(settings.response_latency_ms),
            group_linger: period(settings.group_linger_ms),
        }
    }

    /// Kafka's group coordinator lingers before each of its writes. Here it does so only when a
    /// member of a consumer group joins or leaves, because librdkafka has a race that a quicker
    /// answer sets off.
    pub(crate) fn of(&self, request: &Request) -> Duration {
        match request {
            Request::ConsumerGroupHeartbeat(beat) if beat.member_epoch <= 0 => {
                self.of_every_answer + self.group_linger
            }
            _ => self.of_every_answer,
        }
    }
}
