//! Turning a classic group into a consumer group and back, while its members go on working.

use ktrial_wire::ErrorCode;
use ktrial_wire::sorted::SortedSet;

use crate::core::group::classic::{ClassicGroup, choose_protocol};
use crate::core::group::consumer::{
    ClassicMetadata, ConsumerGroup, CurrentAssignment, Epoch, MemberMetadata, MemberState, Owned,
    Partitions, named,
};
use crate::core::group::embedded::{Assignment, CONSUMER, Subscription};
use crate::core::group::member::JoinDetails;
use crate::core::group::record::GroupRecord;
use crate::core::group::snapshot::{LoggedMember, Snapshot};
use crate::core::group::turn::Turn;
use crate::core::log::Logs;
use crate::core::refusal::Refusal;

impl Turn<'_> {
    /// The consumer group that this one would become. Nothing is logged yet.
    pub(super) fn plan_upgrade(&mut self) -> Result<ConsumerGroup, Refusal> {
        let (classic, env) = (&mut self.unlogged.classic, &*self.effects.env);
        let mut group = ConsumerGroup::default();
        if classic.is_empty() {
            return Ok(group);
        } else if !env.settings.consumer_migration.upgrade {
            return Err(cannot_upgrade("group.consumer.migration.policy forbids it"));
        } else if classic.protocol_type() != CONSUMER {
            return Err(cannot_upgrade("its members are not consumers"));
        } else if classic.members().len() > env.settings.consumer_group_max_size {
            return Err(cannot_upgrade("it has more members than group.consumer.max.size"));
        }
        classic.release_parked(ErrorCode::RebalanceInProgress, self.effects.replies);
        let number = classic.generation();
        for (id, logged) in classic.members() {
            let (member, assigned) = convert_member(logged, classic.protocol(), &env.logs)?;
            group.set_member(id.to_owned(), Some(member));
            group.set_target(id.to_owned(), Some(assigned.clone()));
            let (state, revoking) = (MemberState::Stable, Partitions::new());
            let current = CurrentAssignment {
                epoch: number,
                previous_epoch: number,
                state,
                assigned,
                revoking,
            };
            group.set_assignment(id.to_owned(), Some(current));
        }
        group.epoch = Some(Epoch { number, topics_hash: group.topics_hash(&env.logs) });
        Ok(group)
    }

    pub(super) fn upgrade(&mut self, planned: ConsumerGroup) {
        self.erase_membership();
        self.unlogged.exists = true;
        let ConsumerGroup { epoch: Some(epoch), members, targets, assignments, .. } = planned
        else {
            return;
        };
        tracing::info!(group = self.effects.id, "a classic group became a consumer group");
        let effects = &mut self.effects;
        for (id, member) in members {
            if let Some(classic) = &member.classic {
                effects.extend_session(&id, classic.session_timeout_ms);
            }
            effects.record(GroupRecord::MemberMetadata(id, Some(member)));
        }
        effects.record(GroupRecord::Epoch(Some(epoch)));
        for (id, target) in targets {
            effects.record(GroupRecord::Target(id, Some(target)));
        }
        effects.record(GroupRecord::TargetEpoch(Some(epoch.number)));
        for (id, current) in assignments {
            effects.record(GroupRecord::CurrentAssignment(id, Some(current)));
        }
    }

    /// Whether the members other than `leavers` could form a classic group.
    pub(super) fn can_downgrade_without(&self, leavers: &SortedSet<&str>) -> bool {
        let settings = &self.effects.env.settings;
        let group = self.consumer();
        let leaving = || leavers.iter().filter_map(|id| group.members.get(*id));
        let others = group.members.len() - leaving().count();
        let classic_leavers = leaving().filter(|member| member.classic.is_some()).count();
        settings.consumer_migration.downgrade
            && group.roster().classic_members() - classic_leavers == others
            && (1..=settings.group_max_size).contains(&others)
    }

    /// Makes a stable classic group in which the members other than `leavers` have their targets.
    pub(super) fn downgrade(&mut self, leavers: &SortedSet<&str>, generation: i32) {
        let group = self.consumer();
        let others = group.members.iter().filter(|(id, _)| !leavers.contains(id.as_str()));
        let staying: Vec<_> =
            others.filter_map(|(id, member)| Some((id, join_details(member)?))).collect();
        let protocol = choose_protocol(staying.iter().map(|(_, details)| &details.protocols));
        let mut members = Vec::new();
        for (id, details) in staying {
            let subscription = protocol.as_ref().and_then(|name| details.protocols.metadata(name));
            let target = named(group.target(id), &self.effects.env.logs);
            let assignment =
                Assignment::encode(&target, &subscription.cloned().unwrap_or_default());
            members.push((id.clone(), LoggedMember { details, assignment }));
        }
        let leader = members.first().map(|(id, _)| id.clone());
        let (protocol_type, changed_at) = (CONSUMER.to_owned(), self.effects.env.now);
        tracing::info!(group = self.effects.id, "a consumer group became a classic group");
        self.erase_membership();
        self.unlogged.exists = true;
        self.unlogged.classic = ClassicGroup::restore(Snapshot {
            protocol_type,
            generation,
            protocol,
            leader,
            changed_at,
            members,
        });
        self.unlogged.classic.save(&mut self.effects);
        self.unlogged.classic.resume(&mut self.effects);
    }
}

fn convert_member(
    logged: &LoggedMember,
    protocol: Option<&str>,
    logs: &Logs,
) -> Result<(MemberMetadata, Partitions), Refusal> {
    let unreadable = |_| cannot_upgrade("a member's subscription or assignment cannot be read");
    let assignment = Assignment::decode(&logged.assignment).map_err(unreadable)?;
    if assignment.has_user_data {
        return Err(cannot_upgrade("its assignor keeps data of its own, which would be lost"));
    }
    // Kafka fails in this way on a group that has yet to choose its first protocol.
    let metadata = protocol.and_then(|name| logged.details.protocols.metadata(name));
    let metadata = metadata.ok_or(ErrorCode::UnknownServerError)?;
    let Subscription { topics, rack, .. } = Subscription::decode(metadata).map_err(unreadable)?;
    let assigned = Owned::from_names(assignment.partitions, logs).iter().collect();
    Ok((MemberMetadata::of_classic_member(logged.details.clone(), topics, rack), assigned))
}

fn join_details(member: &MemberMetadata) -> Option<JoinDetails> {
    let MemberMetadata { instance_id, client, rebalance_timeout_ms, classic, .. } = member.clone();
    let ClassicMetadata { session_timeout_ms, protocols } = classic?;
    Some(JoinDetails { instance_id, client, rebalance_timeout_ms, session_timeout_ms, protocols })
}

fn cannot_upgrade(reason: &str) -> Refusal {
    let message = format!("this classic group cannot become a consumer group: {reason}");
    Refusal::new(ErrorCode::GroupIdNotFound, message)
}
