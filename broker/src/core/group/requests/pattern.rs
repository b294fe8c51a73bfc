//! Subscriptions by regular expression.

use ktrial_wire::ErrorCode;
use ktrial_wire::sorted::SortedSet;
use regex_lite::Regex;

use crate::core::acl::{AclOperation, Requester, ResourceType};
use crate::core::group::consumer::ResolvedRegex;
use crate::core::group::record::GroupRecord;
use crate::core::group::turn::Turn;
use crate::core::re2;
use crate::core::refusal::Refusal;
use crate::core::types::Millis;

/// Kafka matches a group's patterns no more often than this, even for a new topic or pattern.
const MIN_REMATCH_INTERVAL_MS: Millis = 10_000;

/// A pattern must match the whole of a topic's name.
pub(super) fn compile(pattern: &str) -> Result<Regex, Refusal> {
    re2::compile(pattern).map_err(|error| {
        let message =
            format!("the subscription's regular expression is invalid ({error}): {pattern}");
        Refusal::new(ErrorCode::InvalidRegularExpression, message)
    })
}

impl Turn<'_> {
    /// Whether the group's patterns need matching, when a member is about to have `pattern`.
    pub(super) fn is_rematch_due(&self, pattern: &str) -> bool {
        let (group, env) = (self.consumer(), &*self.effects.env);
        let Some(last) = group.resolved_regexes.values().next() else {
            return !pattern.is_empty() || group.patterns().next().is_some();
        };
        let is_unmatched =
            |pattern: &str| !pattern.is_empty() && !group.resolved_regexes.contains_key(pattern);
        let age = env.now.saturating_sub(last.found_at);
        age > MIN_REMATCH_INTERVAL_MS
            && (age > env.settings.consumer_regex_refresh_ms
                || last.topic_creations != self.topics.creations
                || is_unmatched(pattern)
                || group.patterns().any(is_unmatched))
    }

    /// Matches every pattern against every topic that the member who asks may describe, and starts
    /// an epoch if that changes anything.
    pub(super) fn rematch(&mut self, requester: Requester<'_>) {
        let mut changed = false;
        for pattern in Vec::from_iter(self.consumer().patterns().map(str::to_owned)) {
            let Ok(regex) = compile(&pattern) else { continue };
            let env = &*self.effects.env;
            let names = env.logs.topics().map(|topic| &*topic.name).filter(|name| {
                env.authorizer.allows(requester, AclOperation::Describe, ResourceType::Topic, name)
            });
            let topics: SortedSet<_> =
                names.filter(|name| regex.is_match(name)).map(str::to_owned).collect();
            let old = self.consumer().resolved_regexes.get(&pattern);
            changed |= old.map_or(!topics.is_empty(), |old| old.topics != topics);
            let (topic_creations, found_at) = (self.topics.creations, self.effects.env.now);
            self.effects.record(GroupRecord::ResolvedRegex(
                pattern,
                Some(ResolvedRegex { topics, topic_creations, found_at }),
            ));
        }
        self.refresh_epoch(changed);
    }

    /// Forgets a pattern that a member has dropped, unless another has it.
    pub(super) fn release_pattern(&mut self, pattern: String) {
        if !pattern.is_empty() && !self.consumer().has_pattern(&pattern) {
            self.effects.record(GroupRecord::ResolvedRegex(pattern, None));
        }
    }
}
