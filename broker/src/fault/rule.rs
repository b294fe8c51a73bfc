//! A fault rule: which requests it matches, and what happens to them.

use std::time::Duration;

use ktrial_wire::{ErrorCode, error_by_name, error_name, known_errors};
use serde::Deserialize;

use crate::core::api::{Api, Call, Request, Scope, Subject};
use crate::core::log::{Logs, Topic};
use crate::core::types::ListenerId;
use crate::error::{Error, Result};
use crate::text::suggest::nearest;

/// A failure to inject, and the requests that it strikes.
///
/// Start from the action, and narrow the match from every request:
///
/// ```
/// use ktrial::{Api, Rule};
///
/// let rule = Rule::drop_response().api(Api::EndTxn).nth(2);
/// assert_eq!(rule, "api=EndTxn,nth=2,action=drop_response".parse()?);
/// assert_eq!(rule, r#"{"api": "EndTxn", "nth": 2, "action": "drop_response"}"#.parse()?);
/// # Ok::<(), ktrial::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "a rule does nothing until it is passed to `Cluster::add_fault`"]
pub struct Rule {
    pub(crate) action: Action<String>,
    pub(crate) api: Option<Api>,
    pub(crate) client_id: Option<String>,
    pub(crate) transactional_id: Option<String>,
    pub(crate) group: Option<String>,
    pub(crate) scope: Scope,
    pub(crate) broker: Option<i32>,
    pub(crate) listener: Option<ListenerId>,
    pub(crate) nonempty: bool,
    pub(crate) nth: u64,
    pub(crate) times: Times,
}

/// How many matches a rule fires on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case", expecting = r#"give a number from 1 up, or "forever""#)]
pub(crate) enum Times {
    Forever,
    #[serde(untagged)]
    Exactly(u64),
}

impl Times {
    pub(super) fn exceeds(self, hits: u64) -> bool {
        match self {
            Self::Forever => true,
            Self::Exactly(times) => times > hits,
        }
    }
}

/// `E` is an error's name until the rule is checked, and the error from then on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action<E = ErrorCode> {
    Error(E),
    ErrorAfterApply(E),
    DropRequest,
    DropResponse,
    Delay { ms: u64 },
    DelayResponse { ms: u64 },
    Throttle { ms: u64 },
    Hold,
    HoldResponse,
    HoldMarkers { after: usize },
}

impl<E> Action<E> {
    /// Whether it keeps the request from the broker, for now or for good.
    pub(crate) fn intercepts(&self) -> bool {
        matches!(self, Self::Error(_) | Self::DropRequest | Self::Delay { .. } | Self::Hold)
    }

    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Error(_) => "error",
            Self::ErrorAfterApply(_) => "error_after_apply",
            Self::DropRequest => "drop_request",
            Self::DropResponse => "drop_response",
            Self::Delay { .. } => "delay",
            Self::DelayResponse { .. } => "delay_response",
            Self::Throttle { .. } => "throttle",
            Self::Hold => "hold",
            Self::HoldResponse => "hold_response",
            Self::HoldMarkers { .. } => "hold_markers",
        }
    }
}

impl Rule {
    pub(crate) fn new(action: Action<String>) -> Self {
        Self {
            api: matches!(action, Action::HoldMarkers { .. }).then_some(Api::EndTxn),
            action,
            client_id: None,
            transactional_id: None,
            group: None,
            scope: Scope::default(),
            broker: None,
            listener: None,
            nonempty: false,
            nth: 1,
            times: Times::Exactly(1),
        }
    }

    /// Answers with a Kafka error, such as `"NOT_COORDINATOR"`, and does not apply the request.
    pub fn error(name: impl Into<String>) -> Self {
        Self::new(Action::Error(name.into()))
    }

    /// Applies the request, and answers with a Kafka error all the same.
    pub fn error_after_apply(name: impl Into<String>) -> Self {
        Self::new(Action::ErrorAfterApply(name.into()))
    }

    /// Refuses a SASL login as if its password were wrong, and closes the connection.
    pub fn refuse_login() -> Self {
        Self::error("SASL_AUTHENTICATION_FAILED").api(Api::SaslAuthenticate)
    }

    /// Closes the connection, and does not apply the request.
    pub fn drop_request() -> Self {
        Self::new(Action::DropRequest)
    }

    /// Applies the request, and closes the connection in place of answering.
    pub fn drop_response() -> Self {
        Self::new(Action::DropResponse)
    }

    /// Applies and answers the request late, by the cluster's clock.
    pub fn delay(by: Duration) -> Self {
        Self::new(Action::Delay { ms: millis(by) })
    }

    /// Applies the request at once, and sends its response late, by the cluster's clock.
    pub fn delay_response(by: Duration) -> Self {
        Self::new(Action::DelayResponse { ms: millis(by) })
    }

    /// Does what Kafka does to a client over its quota: reports this time in the response, and reads
    /// nothing more from the connection for that long. A throttled fetch returns no records.
    pub fn throttle(by: Duration) -> Self {
        Self::new(Action::Throttle { ms: millis(by) })
    }

    /// Keeps the request until [`Fault::release`](crate::Fault::release), which applies it even if
    /// its connection has closed since.
    pub fn hold() -> Self {
        Self::new(Action::Hold)
    }

    /// Applies the request, and keeps its response until [`Fault::release`](crate::Fault::release).
    pub fn hold_response() -> Self {
        Self::new(Action::HoldResponse)
    }

    /// Answers EndTxn, and keeps its markers until [`Fault::release`](crate::Fault::release).
    pub fn hold_markers() -> Self {
        Self::hold_markers_after(0)
    }

    /// Like [`hold_markers`](Self::hold_markers), once the first `markers` of them are written.
    pub fn hold_markers_after(markers: usize) -> Self {
        Self::new(Action::HoldMarkers { after: markers })
    }

    /// Matches only this kind of request.
    pub fn api(self, api: Api) -> Self {
        Self { api: Some(api), ..self }
    }

    /// Matches only requests from clients with this `client.id`.
    pub fn client_id(self, client_id: impl Into<String>) -> Self {
        Self { client_id: Some(client_id.into()), ..self }
    }

    /// Matches only requests that name this transactional id.
    pub fn transactional_id(self, transactional_id: impl Into<String>) -> Self {
        Self { transactional_id: Some(transactional_id.into()), ..self }
    }

    /// Matches only requests that name this group.
    pub fn group(self, group: impl Into<String>) -> Self {
        Self { group: Some(group.into()), ..self }
    }

    /// Matches only requests that name this topic. An [`error`](Self::error) spares the others.
    pub fn topic(mut self, topic: impl Into<String>) -> Self {
        self.scope.topic = Some(topic.into());
        self
    }

    /// Matches only requests that name this partition. An [`error`](Self::error) spares the others.
    pub fn partition(mut self, partition: i32) -> Self {
        self.scope.partition = Some(partition);
        self
    }

    /// Matches only requests to this broker. Brokers are numbered from 1.
    pub fn broker(self, broker: i32) -> Self {
        Self { broker: Some(broker), ..self }
    }

    /// Matches only requests to this listener, which need not be open yet. The rule's text and JSON
    /// leave it out. This is not a stable API.
    #[doc(hidden)]
    pub fn listener(self, listener: usize) -> Self {
        Self { listener: Some(listener), ..self }
    }

    /// Matches only fetches that find something, since the number of empty ones depends on timing.
    pub fn nonempty(self) -> Self {
        Self { nonempty: true, api: self.api.or(Some(Api::Fetch)), ..self }
    }

    /// Fires on the `nth` match, not the first.
    pub fn nth(self, nth: u64) -> Self {
        Self { nth, ..self }
    }

    /// Fires on this many matches in a row, not one.
    pub fn times(self, times: u64) -> Self {
        Self { times: Times::Exactly(times), ..self }
    }

    /// Fires on every match from the [`nth`](Self::nth), until [`Fault::remove`](crate::Fault::remove).
    pub fn until_removed(self) -> Self {
        Self { times: Times::Forever, ..self }
    }

    /// Refuses a rule that could never fire, and resolves its error's name.
    pub(crate) fn check(&self) -> Result<Action> {
        let wrong_api =
            |field, api: Api| Error::field(field, format!("this works only with api {api}"));
        for (field, is_zero) in [("nth", self.nth == 0), ("times", !self.times.exceeds(0))] {
            if is_zero {
                return Err(Error::field(field, "give a number from 1 up"));
            }
        }
        if self.scope.partition.is_some_and(|partition| partition < 0) {
            return Err(Error::field("partition", "give a number from 0 up"));
        }
        if self.nonempty && self.api != Some(Api::Fetch) {
            return Err(wrong_api("nonempty", Api::Fetch));
        }
        Ok(match &self.action {
            Action::Error(name) => Action::Error(known_error(name)?),
            Action::ErrorAfterApply(name) => Action::ErrorAfterApply(known_error(name)?),
            Action::DropRequest => Action::DropRequest,
            Action::DropResponse => Action::DropResponse,
            &Action::Delay { ms } => Action::Delay { ms },
            &Action::DelayResponse { ms } => Action::DelayResponse { ms },
            Action::Throttle { ms: 0 } => {
                return Err(Error::field("ms", "give a number from 1 up"));
            }
            &Action::Throttle { ms } => Action::Throttle { ms },
            Action::Hold => Action::Hold,
            Action::HoldResponse => Action::HoldResponse,
            &Action::HoldMarkers { after } if self.api == Some(Api::EndTxn) => {
                Action::HoldMarkers { after }
            }
            Action::HoldMarkers { .. } => return Err(wrong_api("action", Api::EndTxn)),
        })
    }

    pub(crate) fn matches(
        &self,
        call: &Call,
        request: &Request,
        subject: &Subject<'_>,
        logs: &Logs,
    ) -> bool {
        let among = |wanted: &Option<String>, names: &[&str]| {
            wanted.as_deref().is_none_or(|name| names.contains(&name))
        };
        self.api.is_none_or(|wanted| wanted == request.api())
            && self.broker.is_none_or(|broker| broker == call.broker)
            && self.listener.is_none_or(|listener| listener == call.listener)
            && among(&self.client_id, &[&call.client_id])
            && among(&self.transactional_id, &subject.transactional_ids)
            && among(&self.group, &subject.groups)
            && (self.scope.is_everything()
                || subject.partitions.iter().any(|&(topic, index)| self.scope.covers(topic, index))
                // Clients ask for all metadata so often that only a rule meant for that may count it.
                || self.api.is_some() && self.covers_any(&request.described_topics(call.version, logs)))
    }

    fn covers_any(&self, topics: &[&Topic]) -> bool {
        let index = self.scope.partition;
        let has_partition =
            |topic: &Topic| index.is_none_or(|index| topic.partition(index).is_ok());
        topics.iter().any(|topic| self.scope.covers(&topic.name, index) && has_partition(topic))
    }
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

pub(crate) fn known_error(name: &str) -> Result<ErrorCode> {
    error_by_name(name).ok_or_else(|| {
        let nearest = nearest(name, known_errors().map(error_name));
        Error::field("error", format!("Kafka has no error {name:?}; the nearest is {nearest:?}"))
    })
}
