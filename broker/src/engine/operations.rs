//! Carrying out operations.

use std::time::Duration;

use ktrial_wire::ErrorCode;

use super::clock::Clock;
use super::dispatcher::Dispatcher;
use super::followers::{Followers, lose_tail};
use crate::core::Core;
use crate::core::env::Env;
use crate::core::log::InternalTopic;
use crate::core::metadata::MetadataRecord;
use crate::core::types::{BrokerId, TopicPartition};
use crate::error::{Error, Result};
use crate::fault::Operation;
use crate::history::EventKind;

impl Dispatcher {
    pub(super) fn perform(&mut self, operation: &Operation) -> Result<()> {
        tracing::info!(?operation, "performing an operation");
        // It is recorded ahead of its effects. One that is refused has none.
        self.recorder.record(self.core.env.now, EventKind::Operation(operation.clone()));
        self.carry_out(operation).inspect_err(|_| self.recorder.retract())?;
        self.settle();
        Ok(())
    }

    fn carry_out(&mut self, operation: &Operation) -> Result<()> {
        let Core { env, txns, groups, .. } = &mut self.core;
        match operation {
            Operation::AdvanceClock { ms } => {
                let ms = Clock::millis(Duration::from_millis(*ms));
                let later = env.now.saturating_add(ms);
                self.advance_to(later);
                // This comes last, so that a crash among the timers leaves a shorter move.
                let logs = &mut self.core.env.logs;
                logs.clock_moved_by = logs.clock_moved_by.saturating_add(ms);
            }
            Operation::ExpireTransaction { transactional_id: id } => {
                expired(txns.abort_open(env, id), id, "has no open transaction")?;
            }
            Operation::ExpireTransactionalId { transactional_id: id } => {
                expired(
                    txns.expire_idle(env, id),
                    id,
                    "is in a transaction; end or expire that first",
                )?;
            }
            Operation::ExpireProducer { producer_id } => {
                if !env.logs.forget_producer(*producer_id) {
                    return Err(Error::not_found(
                        "partition that can forget producer",
                        producer_id,
                    ));
                }
            }
            Operation::ExpireOffsets { group } => groups.expire_offsets(env, group)?,
            Operation::CleanTopic { topic } => {
                env.logs
                    .clean_topic(topic, env.now)
                    .map_err(|_| Error::not_found("topic", topic))?;
            }
            Operation::EvictMember { group, member_id } => {
                groups.evict_member(env, group, member_id)?;
            }
            Operation::EvictGroup { group } => groups.evict_group(env, group)?,
            Operation::EvictClient { client_id } => groups.evict_client(env, client_id),
            Operation::CutOff { client_id } => {
                self.connections.cut_off(client_id);
                self.close_where(&|peer| *peer.client_id == **client_id);
            }
            Operation::Heal { client_id } => {
                if !self.connections.heal(client_id) {
                    return Err(Error::not_found("cut-off client", client_id));
                }
            }
            Operation::ExpireSessions { user } => self.expire_sessions(user)?,
            &Operation::StopBroker { broker } => self.set_running(broker, false)?,
            &Operation::StartBroker { broker } => self.set_running(broker, true)?,
            Operation::MoveLeader { topic, partition, to } => {
                self.elect(&TopicPartition::new(topic, *partition), *to)?;
            }
            Operation::MoveTransactionCoordinator { transactional_id, to } => {
                self.move_coordinator(InternalTopic::Transactions, transactional_id, *to)?;
            }
            Operation::MoveGroupCoordinator { group, to } => {
                self.move_coordinator(InternalTopic::Offsets, group, *to)?;
            }
            Operation::CrashTransactionCoordinator { transactional_id } => {
                self.crash_coordinator(InternalTopic::Transactions, transactional_id)?;
            }
            Operation::CrashGroupCoordinator { group } => {
                self.crash_coordinator(InternalTopic::Offsets, group)?;
            }
            Operation::CreateAcl { acl } => env.create_acl(acl.parse()?)?,
            Operation::DeleteAcl { acl: text } => {
                let acl = text.parse()?;
                env.check_authorizer()?;
                if !env.authorizer.acls().contains(&acl) {
                    return Err(Error::not_found("ACL", text));
                }
                env.apply(MetadataRecord::AclDeleted(acl));
            }
            Operation::Note { .. } => {}
            &Operation::HoldFollower { broker, ref topic, partition } => {
                Followers { broker, topic: topic.as_deref(), partition }.hold(env)?;
            }
            &Operation::ReleaseFollower { broker, ref topic, partition } => {
                Followers { broker, topic: topic.as_deref(), partition }.release(env)?;
            }
            Operation::LoseTail { topic, partition } => {
                lose_tail(env, &TopicPartition::new(topic, *partition))?;
            }
        }
        Ok(())
    }

    fn move_coordinator(&mut self, topic: InternalTopic, key: &str, to: BrokerId) -> Result<()> {
        let partition = TopicPartition::new(topic.name(), self.core.env.partition_for(topic, key));
        self.elect(&partition, to)
    }

    /// A coordinator that is elected again in the same place starts from its log alone.
    fn crash_coordinator(&mut self, topic: InternalTopic, key: &str) -> Result<()> {
        let coordinator = self.core.env.coordinator(topic, key).map_err(|_| {
            Error::refused(format!("{key:?} has no coordinator; start a broker first"))
        })?;
        self.move_coordinator(topic, key, coordinator)
    }

    fn set_running(&mut self, broker: BrokerId, running: bool) -> Result<()> {
        if self.is_running(broker)? == running {
            let state = if running { "running" } else { "stopped" };
            return Err(Error::refused(format!("broker {broker} is already {state}")));
        }
        self.close_where(&|peer| peer.broker == broker);
        self.core.env.set_broker_running(broker, running);
        Ok(())
    }

    fn elect(&mut self, partition: &TopicPartition, leader: BrokerId) -> Result<()> {
        if !self.is_running(leader)? {
            return Err(Error::refused(format!("broker {leader} is stopped; start it first")));
        }
        let Env { logs, brokers, now, .. } = &mut self.core.env;
        logs.partition(partition)
            .map_err(|_| Error::not_found("partition", partition.to_string()))?;
        logs.hand_over(partition, leader, brokers, *now);
        Ok(())
    }

    fn is_running(&self, broker: BrokerId) -> Result<bool> {
        let known = self.core.env.brokers.get(broker);
        known.map(|broker| broker.running).ok_or_else(|| Error::not_found("broker", broker))
    }
}

fn expired(done: Result<bool, ErrorCode>, id: &str, obstacle: &str) -> Result<()> {
    match done {
        Err(ErrorCode::CoordinatorNotAvailable) => Err(Error::refused(format!(
            "the log of transactional id {id:?} has too few replicas in sync; bring one back first"
        ))),
        Ok(true) => Ok(()),
        Ok(false) => Err(Error::refused(format!("transactional id {id:?} {obstacle}"))),
        Err(_) => Err(Error::not_found("transactional id", id)),
    }
}
