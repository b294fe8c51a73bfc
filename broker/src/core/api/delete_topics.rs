//! DeleteTopics. An internal topic that is deleted comes back empty.

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::delete_topics_response::DeletableTopicResult;
use ktrial_wire::messages::{DeleteTopicsRequest, DeleteTopicsResponse, TopicName};
use uuid::Uuid;

use super::serve::{Serve, mentions, text};
use super::{Call, Subject};
use crate::core::acl::ResourceType;
use crate::core::context::Context;
use crate::core::log::Logs;

/// A topic by name or by id.
type Target<'a> = (Option<&'a TopicName>, Uuid);

impl Serve for DeleteTopicsRequest {
    type Response = DeleteTopicsResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<DeleteTopicsResponse> {
        let env = &mut *context.env;
        if !env.settings.delete_topics {
            let error = if call.version < 3 {
                ErrorCode::InvalidRequest
            } else {
                ErrorCode::TopicDeletionDisabled
            };
            return Some(self.refuse(call.version, error));
        }
        let mut mentions = mentions(targets(self));
        let results = targets(self).filter_map(|target @ (name, id)| {
            if name.is_some() != id.is_nil() || mentions.remove(&target)? > 1 {
                return Some(failed(target, ErrorCode::InvalidRequest));
            }
            let named = name.map_or("", |name| name);
            let found = env.logs.find_topic(named, id);
            let allowed = call.check_topic(found.map_or(named, |topic| &topic.name));
            let (name, id) = match (allowed, found) {
                (Ok(()), Ok(topic)) => (topic.name.clone(), topic.id),
                // Whoever may describe a topic is told the name behind its id.
                (Err(error), Ok(topic)) if call.may_see(env, ResourceType::Topic, &topic.name) => {
                    return Some(failed(target, error).with_name(Some(text(&topic.name))));
                }
                (Err(error), _) | (_, Err(error)) => return Some(failed(target, error)),
            };
            env.logs.delete_topic(&name);
            Some(DeletableTopicResult::default().with_name(Some(text(&name))).with_topic_id(id))
        });
        let response = DeleteTopicsResponse::default().with_responses(results.collect());
        if let Err(refusal) = env.create_internal_topics() {
            tracing::warn!(reason = refusal.message, "an internal topic cannot be created again");
        }
        Some(response)
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> DeleteTopicsResponse {
        DeleteTopicsResponse::default()
            .with_responses(targets(self).map(|target| failed(target, error)).collect())
    }

    fn error_codes(response: &DeleteTopicsResponse) -> impl Iterator<Item = i16> {
        response.responses.iter().map(|topic| topic.error_code)
    }

    fn subject<'a>(&'a self, logs: &'a Logs) -> Subject<'a> {
        let name = |(name, id): Target<'a>| {
            name.map(|name| name.as_str()).or_else(|| Some(&logs.topic_by_id(id).ok()?.name))
        };
        targets(self).filter_map(name).fold(Subject::default(), Subject::with_topic)
    }
}

fn targets(request: &DeleteTopicsRequest) -> impl Iterator<Item = Target<'_>> {
    let named = request.topic_names.iter().map(|name| (Some(name), Uuid::nil()));
    named.chain(request.topics.iter().map(|topic| (topic.name.as_ref(), topic.topic_id)))
}

fn failed((name, id): Target<'_>, error: ErrorCode) -> DeletableTopicResult {
    DeletableTopicResult::default()
        .with_name(name.cloned())
        .with_topic_id(id)
        .with_error_code(error.code())
}
