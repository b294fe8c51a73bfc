//! Failures that are not tied to a request.

use ktrial_wire::ErrorCode;

use crate::core::Core;
use crate::core::log::InternalTopic;
use crate::core::types::{BrokerId, Millis, TopicPartition};
use crate::engine::Gate;
use crate::history::What;
use crate::{Error, Result};

/// Something done to the cluster from outside. [`Cluster`](crate::Cluster) documents each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    AdvanceClock {
        ms: Millis,
    },
    ExpireTransaction {
        transactional_id: String,
    },
    ExpireTransactionalId {
        transactional_id: String,
    },
    ExpireProducer {
        producer_id: i64,
    },
    ExpireOffsets {
        group: String,
    },
    CleanTopic {
        topic: String,
    },
    EvictMember {
        group: String,
        member_id: String,
    },
    EvictGroup {
        group: String,
    },
    EvictClient {
        client_id: String,
    },
    CutOff {
        client_id: String,
    },
    Heal {
        client_id: String,
    },
    StopBroker {
        broker: BrokerId,
    },
    StartBroker {
        broker: BrokerId,
    },
    MoveLeader {
        partition: TopicPartition,
        to: BrokerId,
    },
    /// With no broker to move to, the coordinator crashes and comes back in the same place.
    ReplaceCoordinator {
        topic: InternalTopic,
        key: String,
        to: Option<BrokerId>,
    },
}

impl Gate {
    pub(crate) fn perform(&mut self, operation: &Operation) -> Result<()> {
        tracing::info!(?operation, "performing an operation");
        // It is recorded ahead of its effects. One that is refused has none.
        self.recorder.record(self.core.env.now, What::Operation(operation.clone()));
        self.carry_out(operation).inspect_err(|_| self.recorder.retract())?;
        self.settle();
        Ok(())
    }

    fn carry_out(&mut self, operation: &Operation) -> Result<()> {
        let Core { env, txns, groups, .. } = &mut self.core;
        match operation {
            Operation::AdvanceClock { ms } => {
                let later = env.now.saturating_add(*ms);
                self.advance_to(later);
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
                self.cut_off.insert(client_id.clone());
                self.close_where(|peer| *peer.client_id == **client_id);
            }
            Operation::Heal { client_id } => {
                if !self.cut_off.remove(client_id) {
                    return Err(Error::not_found("cut-off client", client_id));
                }
            }
            &Operation::StopBroker { broker } => self.set_running(broker, false)?,
            &Operation::StartBroker { broker } => self.set_running(broker, true)?,
            Operation::MoveLeader { partition, to } => self.elect(partition, *to)?,
            Operation::ReplaceCoordinator { topic, key, to } => {
                let shard = TopicPartition::new(topic.name(), env.partition_for(*topic, key));
                let successor = to.or(env.coordinator(*topic, key).ok());
                let offline =
                    || Error::refused(format!("{key:?} has no coordinator; start a broker first"));
                self.elect(&shard, successor.ok_or_else(offline)?)?;
            }
        }
        Ok(())
    }

    fn set_running(&mut self, broker: BrokerId, running: bool) -> Result<()> {
        if self.is_running(broker)? == running {
            let state = if running { "running" } else { "stopped" };
            return Err(Error::refused(format!("broker {broker} is already {state}")));
        }
        self.close_where(|peer| peer.broker == broker);
        self.core.env.set_broker_running(broker, running);
        Ok(())
    }

    fn elect(&mut self, partition: &TopicPartition, leader: BrokerId) -> Result<()> {
        if !self.is_running(leader)? {
            return Err(Error::refused(format!("broker {leader} is stopped; start it first")));
        }
        let logs = &mut self.core.env.logs;
        logs.partition(partition)
            .map_err(|_| Error::not_found("partition", partition.to_string()))?;
        logs.elect(partition, Some(leader));
        Ok(())
    }

    fn is_running(&self, broker: BrokerId) -> Result<bool> {
        let known = self.core.env.brokers.get(broker);
        known.map(|broker| broker.running).ok_or_else(|| Error::not_found("broker", broker))
    }
}

fn expired(done: Result<bool, ErrorCode>, id: &str, obstacle: &str) -> Result<()> {
    match done {
        Ok(true) => Ok(()),
        Ok(false) => Err(Error::refused(format!("transactional id {id:?} {obstacle}"))),
        Err(_) => Err(Error::not_found("transactional id", id)),
    }
}
