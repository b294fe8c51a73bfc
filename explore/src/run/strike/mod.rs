//! Carrying out each hazard. Whatever is done, the cluster is left in a state that Kafka could be in.

mod cluster;
mod processes;
mod rebalances;
mod sinks;
mod stalls;

use std::time::Duration;

use ktrial::Api;
use ktrial::harness::Request;

use crate::hazard::Hazard;
use crate::run::Halt;
use crate::run::armed::Strike;
use crate::run::clock::Span;
use crate::run::supervisor::Supervisor;
use crate::schedule::Fault;

/// Lets a worker whose request is held do what it does meanwhile, such as commit too early.
const RUN_ON: Duration = Duration::from_millis(150);

impl Supervisor<'_> {
    pub(super) fn strike(&mut self, index: usize, request: &Request) -> Result<(), Halt> {
        let Fault { hazard, trigger } = self.armed[index].fault;
        let rule = self.armed[index].rule.clone();
        let strike = Strike { instance: trigger.instance, request, rule: &rule };
        self.instance_mut(trigger.instance).was_struck = true;
        let happened = self.carry_out(hazard, strike)?;
        self.armed[index].end(happened);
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
            Hazard::FirstPartRefused | Hazard::LastPartRefused => {}
            Hazard::ErrorAfterApply if api != Api::EndTxn => {}
            Hazard::RetriableError if api == Api::OffsetFetch => {
                if let Some(group) = &strike.request.group {
                    self.cluster().crash_group_coordinator(group)?;
                }
                strike.rule.release_with_error(error)?;
            }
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
            Hazard::KillAtSink => return self.kill_at_sink(strike),
            Hazard::LoseState => self.lose_state(strike)?,
            Hazard::StallThenKill => self.stall_then_kill(strike)?,
            Hazard::PartitionDown => self.partition_down(strike, error)?,
            Hazard::Stall | Hazard::LateResponse => {
                self.outlast(strike, self.longest_fault())?;
                strike.release()?;
            }
            Hazard::LastingError => self.outlast_retries(strike)?,
            Hazard::LastingRefusal => self.outlast_attempts(strike)?,
            Hazard::LateMarkers => _ = self.wait_until(self.pace().rhythm, |_| false)?,
            Hazard::Timeout => return self.time_out(strike),
            Hazard::Evict => return self.evict_at(strike),
            Hazard::Terminate => self.terminate(strike)?,
            Hazard::Zombie => return self.zombie(strike),
            Hazard::SecondInstance => return self.second_instance(strike),
            Hazard::Rebalance => return self.rebalance(strike),
            Hazard::MissingTopic => return self.hide_output(strike),
            Hazard::LoseTail => return self.lose_tail(strike),
            Hazard::StopBroker => self.stop_broker(strike)?,
        }
        Ok(true)
    }
}
