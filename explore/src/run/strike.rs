//! Carrying out each hazard.
//!
//! A fault starts with a rule. If it is more than a rule, that holds its request for the rest to be
//! done here. Whatever is done, the cluster is left in a state that Kafka could be in.

use std::time::Duration;

use ktrial::harness::Request;
use ktrial::{Api, Cluster, Operation, Rule};
use nix::sys::signal::Signal;

use super::Halt;
use super::clock::Span;
use super::rest::Output;
use super::supervisor::Supervisor;
use crate::hazard::{Hazard, goes_to_group_coordinator, goes_to_leader, is_commit, is_write};
use crate::schedule::{FIRST_INSTANCE, Fault};

/// Lets a worker whose request is held do what it does meanwhile, such as commit too early.
const RUN_ON: Duration = Duration::from_millis(150);
/// What Kubernetes leaves between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct Armed {
    fault: Fault,
    rule: ktrial::Fault,
    phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Waiting,
    InProgress,
    /// A fault whose trigger came may still have found nothing to act on.
    Over {
        happened: bool,
    },
}

pub(super) fn arm(cluster: &Cluster, fault: Fault) -> ktrial::Result<Armed> {
    let trigger = fault.trigger;
    let error = fault.hazard.error_for(trigger.api).unwrap_or_default();
    let rule = match fault.hazard {
        Hazard::DropRequest => Rule::drop_request(),
        Hazard::DropResponse => Rule::drop_response(),
        Hazard::AbortableError | Hazard::FinalError => Rule::error(error),
        Hazard::LastingError => Rule::error(error).until_removed(),
        Hazard::ErrorAfterApply if trigger.api == Api::EndTxn => Rule::hold_response(),
        Hazard::ErrorAfterApply => Rule::error_after_apply(error),
        Hazard::LateResponse => Rule::hold_response().until_removed(),
        Hazard::Stall | Hazard::StallThenKill => Rule::hold().until_removed(),
        Hazard::LateMarkers => Rule::hold_markers(),
        _ => Rule::hold(),
    };
    let rule = rule.api(trigger.api).nth(trigger.nth).listener(trigger.instance - FIRST_INSTANCE);
    let rule = cluster.add_fault(if trigger.api == Api::Fetch { rule.nonempty() } else { rule })?;
    Ok(Armed { fault, rule, phase: Phase::Waiting })
}

impl Armed {
    pub(super) fn is_sprung_by(&self, request: &Request) -> bool {
        self.phase == Phase::Waiting && request.rule == Some(self.rule.id())
    }

    pub(super) fn spring(&mut self) {
        self.phase = Phase::InProgress;
    }

    pub(super) fn is_in_progress(&self) -> bool {
        self.phase == Phase::InProgress
    }

    pub(super) fn has_happened(&self) -> bool {
        matches!(self.phase, Phase::InProgress | Phase::Over { happened: true })
    }

    /// Takes the rule out of force, if it still is. A request that it holds is lost.
    pub(super) fn disarm(&self) {
        _ = self.rule.clone().remove();
    }
}

/// A fault that has fallen due.
#[derive(Clone, Copy)]
struct Strike<'a> {
    instance: usize,
    request: &'a Request,
    rule: &'a ktrial::Fault,
}

impl Strike<'_> {
    /// Lets through what the rule holds, and all that comes after.
    fn release(self) -> ktrial::Result<()> {
        self.rule.release()?;
        self.discard()
    }

    fn discard(self) -> ktrial::Result<()> {
        self.rule.clone().remove()
    }
}

impl Supervisor<'_> {
    pub(super) fn strike(&mut self, index: usize, request: &Request) -> Result<(), Halt> {
        let Fault { hazard, trigger } = self.armed[index].fault;
        let rule = self.armed[index].rule.clone();
        let strike = Strike { instance: trigger.instance, request, rule: &rule };
        self.instance_mut(trigger.instance).was_struck = true;
        let happened = self.carry_out(hazard, strike)?;
        self.armed[index].disarm();
        self.armed[index].phase = Phase::Over { happened };
        let now = self.times.now;
        (self.times.active, self.times.advanced, self.times.next_reading) =
            (now, now, Duration::ZERO);
        self.restarts.fruitless = 0;
        Ok(())
    }

    /// Says whether the fault found anything to act on.
    fn carry_out(&mut self, hazard: Hazard, strike: Strike<'_>) -> Result<bool, Halt> {
        let api = strike.request.api;
        let error = hazard.error_for(api).unwrap_or_default();
        match hazard {
            Hazard::DropRequest | Hazard::DropResponse => {}
            Hazard::AbortableError | Hazard::FinalError => {}
            Hazard::ErrorAfterApply if api != Api::EndTxn => {}
            Hazard::ErrorAfterApply | Hazard::RetriableError => {
                self.move_away(strike.request)?;
                strike.rule.release_with_error(error)?;
            }
            Hazard::MoveLeader | Hazard::MoveCoordinator => {
                self.move_away(strike.request)?;
                strike.release()?;
            }
            Hazard::KillBefore => {
                self.wait_until(Span::of_work(RUN_ON), |_| false)?;
                self.crash(strike, Strike::discard)?;
            }
            Hazard::KillAfter => self.crash(strike, Strike::release)?,
            Hazard::LoseState => self.lose_state(strike)?,
            Hazard::StallThenKill => self.stall_then_kill(strike)?,
            Hazard::Stall | Hazard::LateResponse => {
                self.outlast(strike, self.longest_fault())?;
                strike.release()?;
            }
            Hazard::LastingError => self.outlast_retries(strike)?,
            Hazard::LateMarkers => _ = self.wait_until(self.pace().rhythm, |_| false)?,
            Hazard::Timeout => return self.time_out(strike),
            Hazard::Evict => return self.evict_at(strike),
            Hazard::Terminate => self.terminate(strike)?,
            Hazard::Zombie => return self.zombie(strike),
            Hazard::SecondInstance => return self.second_instance(strike),
            Hazard::MissingTopic => return self.hide_output(strike),
            Hazard::StopBroker => self.stop_broker(strike)?,
        }
        Ok(true)
    }

    /// How long a fault lasts if the worker sits it out.
    fn longest_fault(&self) -> Span {
        let patience = self.pace().patience;
        match self.context.options.timeout {
            Some(timeout) if timeout / 3 < patience.real => Span::of_timers(timeout / 3),
            _ => patience,
        }
    }

    /// `settle` says what becomes of the request, once its sender is dead.
    fn crash<'s>(
        &mut self,
        strike: Strike<'s>,
        settle: fn(Strike<'s>) -> ktrial::Result<()>,
    ) -> Result<(), Halt> {
        self.instance_mut(strike.instance).process = None;
        settle(strike)?;
        self.kill(strike.instance, "the worker was killed")?;
        self.start_again(strike.instance)
    }

    fn lose_state(&mut self, strike: Strike<'_>) -> Result<(), Halt> {
        self.instance_mut(strike.instance).process = None;
        self.stage.wipe_local_state(strike.instance)?;
        self.note("its local disk was lost");
        self.crash(strike, Strike::release)
    }

    /// Only the main instance comes back.
    fn start_again(&mut self, instance: usize) -> Result<(), Halt> {
        if instance == self.main { self.start(instance) } else { Ok(()) }
    }

    /// Gives the worker's own timers their turn, since one of them may commit what is not written.
    fn stall_then_kill(&mut self, strike: Strike<'_>) -> Result<(), Halt> {
        let (since, rhythm) = (self.wire.steps.len(), self.pace().rhythm);
        let offsets = self.progress.offsets.clone();
        self.wait_until(rhythm, |run| {
            let has_committed =
                run.wire.steps[since..].iter().any(|it| is_commit(it.trigger.api) && it.succeeded);
            has_committed && run.progress.offsets != offsets || run.has_exited(strike.instance)
        })?;
        self.crash(strike, Strike::discard)
    }

    /// Waits until the worker gives the request up: it exits, aborts, starts afresh or writes on.
    fn outlast(&mut self, strike: Strike<'_>, longest: Span) -> Result<(), Halt> {
        let (since, stalled) = (self.wire.steps.len(), strike.request.api);
        let gives_up = |api| match api {
            _ if api == stalled => false,
            // Other requests of the same transaction may have been on their way.
            Api::TxnOffsetCommit => false,
            Api::Produce => is_commit(stalled),
            Api::InitProducerId | Api::EndTxn => true,
            _ => false,
        };
        self.wait_until(longest, |run| {
            let mut later = run.wire.steps[since..].iter();
            run.has_exited(strike.instance)
                || later.any(|step| gives_up(step.trigger.api) || step.is_abort)
        })?;
        Ok(())
    }

    /// Keeps the rule in force until the client stops retrying, or has outlasted its own timeouts.
    fn outlast_retries(&mut self, strike: Strike<'_>) -> Result<(), Halt> {
        let (began, longest) = (self.times.now, self.longest_fault());
        // A client's back-off grows to a second by default.
        let pause = self.pace().rhythm + Span::of_timers(Duration::from_secs(1));
        while !self.since(began).exceeds(longest) && !self.has_exited(strike.instance) {
            let hits = strike.rule.hits();
            if !self.wait_until(pause, |_| strike.rule.hits() > hits)? {
                break;
            }
        }
        Ok(())
    }

    fn time_out(&mut self, strike: Strike<'_>) -> Result<bool, Halt> {
        let id = strike.request.transactional_id.as_ref();
        let has_expired = id.is_some_and(|id| self.cluster().expire_transaction(id).is_ok());
        strike.release()?;
        Ok(has_expired)
    }

    /// At a fetch, the input waits for the worker to join again, so that it does so with work in hand.
    fn evict_at(&mut self, strike: Strike<'_>) -> Result<bool, Halt> {
        let joins = self.instance(strike.instance).activity.joins;
        let has_evicted = self.evict(strike.instance);
        if has_evicted && strike.request.api == Api::Fetch {
            self.wait_until(self.rebalance_wait(), |run| {
                run.instance(strike.instance).activity.joins > joins
                    || run.has_exited(strike.instance)
            })?;
        }
        strike.release()?;
        Ok(has_evicted)
    }

    /// A member hears of a rebalance at its next heartbeat, which is due within a third of its session.
    fn rebalance_wait(&self) -> Span {
        self.pace().rhythm + Span::of_timers(self.wire.timeouts.session.unwrap_or_default() / 3)
    }

    /// At a fetch, the signal comes between two requests, while the records are being processed.
    fn terminate(&mut self, strike: Strike<'_>) -> Result<(), Halt> {
        let instance = strike.instance;
        if strike.request.api == Api::Fetch {
            strike.release()?;
            let since = self.wire.steps.len();
            let halfway = Span::of_timers(self.profile.processing / 2);
            self.wait_until(halfway, |run| {
                run.wire.steps[since..].iter().any(|step| is_write(step.trigger.api))
            })?;
        }
        self.note("the worker was sent SIGTERM");
        self.signal(instance, Signal::SIGTERM);
        if strike.request.api != Api::Fetch {
            let has_left = self.wait_until(self.pace().rhythm, |run| run.has_exited(instance))?;
            if has_left { strike.discard() } else { strike.release() }?;
        }
        let grace = GRACE.min(self.longest_fault().real);
        self.wait_until(Span::of_work(grace), |run| run.has_exited(instance))?;
        self.kill(instance, "the worker was shut down")?;
        self.start_again(instance)
    }

    /// At a fetch, the frozen instance has the records; otherwise its request waits with it.
    fn zombie(&mut self, strike: Strike<'_>) -> Result<bool, Halt> {
        let zombie = strike.instance;
        self.signal(zombie, Signal::SIGSTOP);
        self.note(&format!("instance {zombie} was frozen"));
        if strike.request.api == Api::Fetch {
            strike.rule.release()?;
        }
        self.evict(zombie);
        let successor = self.start_beside()?;
        if let Some(successor) = successor {
            self.main = successor;
            self.let_work(successor)?;
        }
        strike.release()?;
        self.signal(zombie, Signal::SIGCONT);
        self.note(&format!("instance {zombie} was thawed"));
        if successor.is_some() {
            self.times.active = self.times.now;
            self.wait_until(self.longest_fault(), |run| {
                run.has_exited(zombie) || run.is_resting()
            })?;
            self.kill(zombie, &format!("instance {zombie} was removed"))?;
        }
        Ok(successor.is_some())
    }

    fn second_instance(&mut self, strike: Strike<'_>) -> Result<bool, Halt> {
        let second = self.start_beside()?;
        if let Some(second) = second {
            self.wait_until(self.rebalance_wait(), |run| {
                run.instance(second).activity.joins > 0
                    || run.is_polling(second)
                    || run.has_exited(second)
            })?;
        }
        strike.release()?;
        if let Some(second) = second {
            self.let_work(second)?;
            self.stop(second, self.pace().rhythm, &format!("instance {second} left"))?;
        }
        Ok(second.is_some())
    }

    /// Starts another instance. Gives `None` if it never reaches the cluster, as when the first has
    /// a port or a lock that it needs.
    fn start_beside(&mut self) -> Result<Option<usize>, Halt> {
        let number = self.start_another()?;
        let has_arrived = |run: &Self| run.instance(number).activity.steps > 0;
        let startup = self.pace().rhythm * 2;
        self.wait_until(startup, |run| has_arrived(run) || run.has_exited(number))?;
        if has_arrived(self) {
            return Ok(Some(number));
        }
        self.kill(number, &format!("instance {number} could not start"))?;
        Ok(None)
    }

    /// Waits until the work is done, or an instance has done as much of it as it can for now.
    fn let_work(&mut self, instance: usize) -> Result<(), Halt> {
        self.times.active = self.times.now;
        self.wait_until(self.longest_fault(), |run| {
            let standing = run.standing();
            let is_done = standing.output == Output::Complete && standing.is_drained;
            is_done || run.is_resting() || run.has_exited(instance)
        })?;
        Ok(())
    }

    fn is_resting(&self) -> bool {
        self.since(self.times.active).exceeds(self.pace().rhythm)
    }

    /// A broker that has just started may not know of a topic yet.
    fn hide_output(&mut self, strike: Strike<'_>) -> Result<bool, Halt> {
        let output = self.context.options.guarantees.first().map_or("", |it| &it.output);
        let rule = Rule::error("UNKNOWN_TOPIC_OR_PARTITION").api(Api::Metadata).topic(output);
        let hiding = self.cluster().add_fault(rule.listener(strike.request.listener))?;
        let rhythm = self.pace().rhythm;
        if self.wait_until(rhythm, |_| hiding.hits() > 0)? {
            self.listen(Duration::ZERO)?;
            let seen = self.wire.metadata_responses;
            self.wait_until(rhythm, |run| run.wire.metadata_responses > seen)?;
        }
        strike.release()?;
        // A client that refreshes seldom may still ask when it first writes to the topic.
        let has_struck = self.wait_until(rhythm, |_| hiding.hits() > 0)?;
        hiding.remove()?;
        Ok(has_struck)
    }

    fn stop_broker(&mut self, strike: Strike<'_>) -> Result<(), Halt> {
        self.cluster().stop_broker(strike.request.broker)?;
        strike.discard()?;
        self.wait_until(self.pace().rhythm, |_| false)?;
        Ok(self.cluster().start_broker(strike.request.broker)?)
    }

    /// Takes from the request's broker what it led or coordinated for the request. With no other
    /// broker to take over, that broker gives it up and loads it again.
    fn move_away(&self, request: &Request) -> ktrial::Result<()> {
        let brokers = self.cluster().state().brokers;
        let running = brokers.iter().filter(|broker| broker.running).map(|broker| broker.id);
        let to = running.min_by_key(|&id| (id <= request.broker, id)).unwrap_or(request.broker);
        let moves = match (request.api, request.group.clone(), request.transactional_id.clone()) {
            (Api::FindCoordinator, ..) => Vec::new(),
            (api, ..) if goes_to_leader(api) => {
                let partitions = request.partitions.iter().cloned();
                partitions
                    .map(|(topic, partition)| Operation::MoveLeader { topic, partition, to })
                    .collect()
            }
            (api, Some(group), _) if goes_to_group_coordinator(api) => {
                vec![Operation::MoveGroupCoordinator { group, to }]
            }
            (_, _, Some(transactional_id)) => {
                vec![Operation::MoveTransactionCoordinator { transactional_id, to }]
            }
            _ => Vec::new(),
        };
        for operation in moves {
            // A request may name a partition that does not exist.
            match self.cluster().perform(operation) {
                Err(ktrial::Error::NotFound { .. }) => {}
                performed => performed?,
            }
        }
        Ok(())
    }
}
