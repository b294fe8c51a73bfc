//! Taking the snapshot.

use ktrial_wire::sorted::{SortedMap, SortedSet};

use super::{
    Broker, Denial, Group, Member, Partition, PartitionId, PendingOffset, Position, Replica, State,
    Topic, Transaction, Writer,
};
use crate::core::Core;
use crate::core::log::{self, InternalTopic, Standing};
use crate::core::txn::{Phase, Txn};
use crate::core::types::TopicPartition;
use crate::core::{brokers, group};
use crate::engine::View;

/// The partitions that each group lists.
#[derive(Clone, Copy)]
pub(crate) enum Positions {
    /// Those of each topic that it subscribes to or has offsets for.
    All,
    /// Those that it has offsets for.
    Stored,
}

impl State {
    pub(crate) fn of(view: View<'_>, positions: Positions) -> Self {
        let core = view.core();
        let ids_by_producer = core.txns.iter().map(|(id, txn)| (txn.producer.id, id)).collect();
        let describe = Describer { core, ids_by_producer, positions };
        let topics = core.env.logs.topics();
        let topics = topics.filter(|topic| InternalTopic::named(&topic.name).is_none());
        Self {
            now_ms: core.env.now,
            brokers: core.env.brokers.all().iter().map(broker).collect(),
            topics: topics.map(|topic| describe.topic(topic)).collect(),
            groups: core
                .groups
                .iter()
                .filter_map(|(id, group)| describe.group(id, group))
                .collect(),
            transactions: core.txns.iter().filter_map(|(id, txn)| describe.txn(id, txn)).collect(),
            settings_without_effect: core.env.settings.without_effect().iter().cloned().collect(),
            acls: core.env.authorizer.acls().iter().map(ToString::to_string).collect(),
            denials: Denial::all(&core.env.authorizer),
            faults: view.faults(),
            cut_off: view.cut_off_clients(),
            connections: view.connection_count(),
            requests: view.request_counts(),
            storage_error: view.check_journal().err().map(|error| error.to_string()),
        }
    }
}

/// Turns the core's own types into the public ones.
struct Describer<'a> {
    core: &'a Core,
    ids_by_producer: SortedMap<i64, &'a str>,
    positions: Positions,
}

impl Describer<'_> {
    fn topic(&self, topic: &log::Topic) -> Topic {
        let partition = |log: &log::Partition| Partition {
            partition: log.id.index,
            leader: log.leadership.leader(),
            leader_epoch: log.leadership.epoch(),
            start_offset: log.start_offset(),
            stable_offset: log.stable_offset(),
            end_offset: log.end_offset(),
            held_by: log.producers.oldest_open().map(|(_, id)| self.writer(id, &log.id)),
            high_watermark: log.high_watermark(),
            replicas: log.leadership.replicas().iter().map(|&id| replica(log, id)).collect(),
        };
        Topic {
            name: topic.name.to_string(),
            partitions: topic.partitions.iter().map(partition).collect(),
        }
    }

    fn writer(&self, producer_id: i64, written: &TopicPartition) -> Writer {
        let id = self.ids_by_producer.get(&producer_id);
        let unmarked = id.and_then(|id| self.core.txns.unmarked_partitions(id));
        Writer {
            producer_id,
            transactional_id: id.map(|id| id.to_string()),
            hanging: unmarked.is_none_or(|partitions| !partitions.contains(written)),
        }
    }

    fn group(&self, id: &str, group: &group::Group) -> Option<Group> {
        let (env, membership) = (&self.core.env, group.membership());
        let state_log = env.state_partition(InternalTopic::Offsets, id).ok()?;
        let member = |view: group::MemberView<'_>| Member {
            id: view.id.to_owned(),
            instance_id: view.instance_id.map(str::to_owned),
            client_id: view.client.id.clone(),
            session_left_ms: group.session_end(view.id).map(|end| end.saturating_sub(env.now)),
            partitions: view.partitions.iter().map(partition_id).collect(),
        };
        let logs = self.logs_of(group).into_iter();
        Some(Group {
            id: id.to_owned(),
            coordinator: state_log.leadership.leader()?,
            protocol: membership.kind().to_owned(),
            state: membership.state().to_owned(),
            generation: membership.generation(),
            members: membership.members(&env.logs).into_iter().map(member).collect(),
            awaited: membership.awaited().into_iter().map(str::to_owned).collect(),
            offsets: logs.map(|log| self.position(group, &state_log.id, log)).collect(),
        })
    }

    fn logs_of(&self, group: &group::Group) -> Vec<&log::Partition> {
        let (logs, stored) = (&self.core.env.logs, group.offsets().partitions());
        if let Positions::Stored = self.positions {
            return SortedSet::from_iter(stored)
                .into_iter()
                .flat_map(|id| logs.partition(id))
                .collect();
        }
        let mut topics: SortedSet<_> = stored.map(|id| &*id.topic).collect();
        topics.extend(group.membership().subscribed_topics().unwrap_or_default());
        let topics = topics.into_iter().flat_map(|name| logs.topic(name));
        topics.flat_map(|topic| &topic.partitions).collect()
    }

    fn position(
        &self,
        group: &group::Group,
        state_log: &TopicPartition,
        log: &log::Partition,
    ) -> Position {
        let committed = group.offsets().get(&log.id).map(|offset| offset.offset);
        let pending = group.offsets().pending_for(&log.id).map(|(producer_id, offset)| {
            PendingOffset { offset: offset.offset, writer: self.writer(producer_id, state_log) }
        });
        Position {
            topic: log.id.topic.to_string(),
            partition: log.id.index,
            committed,
            pending: pending.collect(),
            lag: log.count_deliverable(committed.unwrap_or(0)),
        }
    }

    fn txn(&self, id: &str, txn: &Txn) -> Option<Transaction> {
        let env = &self.core.env;
        let open = matches!(txn.phase, Phase::Ongoing | Phase::Prepare(_));
        let since = if open && txn.started_at >= 0 { txn.started_at } else { txn.updated_at };
        Some(Transaction {
            transactional_id: id.to_owned(),
            coordinator: env.coordinator(InternalTopic::Transactions, id).ok()?,
            state: txn.phase.name().to_owned(),
            open,
            producer_id: txn.producer.id,
            epoch: txn.producer.epoch,
            age_ms: env.now.saturating_sub(since),
            timeout_ms: txn.timeout_ms,
            partitions: self.core.txns.unmarked_partitions(id)?.iter().map(partition_id).collect(),
        })
    }
}

fn broker(broker: &brokers::Broker) -> Broker {
    Broker { id: broker.id, address: broker.address(), running: broker.running }
}

fn replica(log: &log::Partition, broker: i32) -> Replica {
    let replicas = log.leadership.replicas();
    Replica {
        broker,
        end_offset: log.extent_on(broker).end_offset,
        in_sync: replicas.standing_of(broker) == Standing::InSync,
        held: replicas.is_held(broker),
    }
}

fn partition_id(id: &TopicPartition) -> PartitionId {
    PartitionId { topic: id.topic.to_string(), partition: id.index }
}
