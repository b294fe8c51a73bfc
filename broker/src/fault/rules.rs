//! The rules in force, and their counts.

use std::sync::Arc;

use ktrial_wire::sorted::SortedMap;
use serde::Serialize;

use super::rule::{Action, Rule};
use crate::core::api::{Call, Request};
use crate::core::log::Logs;
use crate::core::types::Ticket;
use crate::error::{Error, Result};

#[derive(Debug, Default)]
pub(crate) struct Rules {
    active: SortedMap<u64, ActiveRule>,
    last_id: u64,
}

#[derive(Debug)]
pub(crate) struct ActiveRule {
    pub(crate) id: u64,
    pub(crate) rule: Rule,
    hits: u64,
    pub(crate) action: Action,
    pub(crate) holding: Vec<Held>,
    matches: u64,
}

/// What a rule keeps until it is released.
#[derive(Debug)]
pub(crate) enum Held {
    Request(Ticket),
    /// It may not exist yet.
    Response(Ticket),
    /// Those of a transactional id.
    Markers(Arc<str>),
}

/// When the rules look at a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Moment {
    Arrival,
    /// Only [`Rule::nonempty`] rules look then, and they look at no other time.
    FetchFoundBatches,
}

/// A rule, and what it has done so far.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FaultStatus {
    /// The rule's number. They count from 1.
    pub id: u64,
    /// The rule as it was added.
    #[serde(flatten)]
    pub rule: Rule,
    /// How many requests it has struck.
    pub hits: u64,
    /// How many requests, responses, or transactions' markers, it is holding.
    pub held: usize,
}

impl ActiveRule {
    fn status(&self) -> FaultStatus {
        FaultStatus {
            id: self.id,
            rule: self.rule.clone(),
            hits: self.hits,
            held: self.holding.len(),
        }
    }
}

impl Rules {
    pub(crate) fn add(&mut self, rule: Rule) -> Result<u64> {
        let action = rule.check()?;
        self.last_id += 1;
        let id = self.last_id;
        self.active
            .insert(id, ActiveRule { id, rule, action, hits: 0, holding: Vec::new(), matches: 0 });
        Ok(id)
    }

    pub(crate) fn statuses(&self) -> Vec<FaultStatus> {
        self.active.values().map(ActiveRule::status).collect()
    }

    pub(crate) fn status(&self, id: u64) -> Result<FaultStatus> {
        let active = self.active.get(&id).ok_or_else(|| Error::not_found("fault rule", id))?;
        Ok(active.status())
    }

    pub(crate) fn take_held(&mut self, id: u64) -> Result<Vec<Held>> {
        let active = self.active.get_mut(&id).ok_or_else(|| Error::not_found("fault rule", id))?;
        Ok(std::mem::take(&mut active.holding))
    }

    pub(crate) fn remove(&mut self, id: u64) {
        let removed = self.active.remove(&id);
        debug_assert!(removed.is_none_or(|rule| rule.holding.is_empty()), "nothing stays held");
    }

    /// Ids are not used again, so that an old handle cannot reach a new rule.
    pub(crate) fn clear(&mut self) {
        self.active.clear();
    }

    /// Counts a request against each rule that it matches, and gives the oldest that is due. Any
    /// other that is due fires on its next match.
    pub(crate) fn fire(
        &mut self,
        call: &Call,
        request: &Request,
        logs: &Logs,
        moment: Moment,
    ) -> Option<&mut ActiveRule> {
        let mut subject = None;
        let mut fired = None;
        for active in self.active.values_mut() {
            let rule = &active.rule;
            if rule.nonempty == (moment == Moment::FetchFoundBatches)
                && rule.times.exceeds(active.hits)
                && rule.matches(
                    call,
                    request,
                    subject.get_or_insert_with(|| request.subject(logs)),
                    logs,
                )
            {
                active.matches += 1;
                if fired.is_none() && active.matches >= rule.nth {
                    active.hits += 1;
                    fired = Some(active);
                }
            }
        }
        fired
    }
}
