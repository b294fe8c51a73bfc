//! Long polls: fetches that wait for a write, a marker, a new leader or their deadline.

use ktrial_wire::sorted::{SortedMap, SortedSet};

use super::plan::Plan;
use super::reply::FetchReply;
use crate::core::env::Env;
use crate::core::timers::Timers;
use crate::core::types::{Millis, Ticket, TopicPartition};

#[derive(Debug, Default)]
pub(crate) struct WaitingFetches {
    plans: SortedMap<Ticket, Plan>,
    watchers: SortedSet<(TopicPartition, Ticket)>,
    deadlines: Timers<Ticket>,
    /// Those that have had a partition change since they were last looked at.
    woken: SortedSet<Ticket>,
}

impl WaitingFetches {
    pub(crate) fn park(&mut self, ticket: Ticket, plan: Plan, deadline: Millis) {
        self.watchers.extend(plan.partitions().map(|partition| (partition, ticket)));
        self.deadlines.set(ticket, deadline);
        self.plans.insert(ticket, plan);
    }

    pub(crate) fn wake(&mut self, partition: &TopicPartition) {
        let watchers = self.watchers.iter_from(&(partition.clone(), Ticket(0)));
        for (_, ticket) in watchers.take_while(|(watched, _)| watched == partition) {
            self.woken.insert(*ticket);
        }
    }

    /// Forgets a fetch whose client has gone, and says whether it was waiting.
    pub(crate) fn cancel(&mut self, ticket: Ticket) -> bool {
        self.take(ticket).is_some()
    }

    pub(crate) fn next_deadline(&self) -> Option<Millis> {
        self.deadlines.next_deadline()
    }

    pub(crate) fn next_ready(&mut self, env: &Env) -> Option<(Ticket, FetchReply)> {
        let is_ready =
            |ticket: &Ticket| self.plans.get(ticket).is_some_and(|plan| plan.is_ready(env));
        let ready = std::iter::from_fn(|| self.woken.pop_first()).find(is_ready);
        let ticket = ready.or_else(|| self.deadlines.pop_due(env.now))?;
        Some((ticket, self.take(ticket)?.read(env)))
    }

    fn take(&mut self, ticket: Ticket) -> Option<Plan> {
        let plan = self.plans.remove(&ticket)?;
        self.deadlines.cancel(&ticket);
        for partition in plan.partitions() {
            self.watchers.remove(&(partition, ticket));
        }
        Some(plan)
    }
}
