//! Turning a classic group into a consumer group and back, while its members go on working.

use std::collections::BTreeSet;

use ktrial_wire::ErrorCode;

use super::{ConsumerGroup, Epoch, Holding, Legacy, Owned, Partitions, Profile, Progress, named};
use crate::core::group::classic::{Classic, Seat, Snapshot, choose_protocol};
use crate::core::group::embedded::{Assignment, CONSUMER, Subscription};
use crate::core::group::logged::Entry;
use crate::core::group::member::Enrolment;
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
        } else if classic.seats().len() > env.settings.consumer_group_max_size {
            return Err(cannot_upgrade("it has more members than group.consumer.max.size"));
        }
        classic.release_parked(ErrorCode::RebalanceInProgress, self.effects.replies);
        let number = classic.generation();
        for (id, seat) in classic.seats() {
            let (profile, assigned) = read_seat(seat, classic.protocol(), &env.logs)?;
            group.profiles.insert(id.to_owned(), profile);
            group.targets.insert(id.to_owned(), assigned.clone());
            let (progress, revoking) = (Progress::Settled, Partitions::new());
            let holding =
                Holding { epoch: number, previous_epoch: number, progress, assigned, revoking };
            group.holdings.insert(id.to_owned(), holding);
        }
        group.epoch = Some(Epoch { number, topics_hash: group.topics_hash(&env.logs) });
        Ok(group)
    }

    pub(super) fn upgrade(&mut self, planned: ConsumerGroup) {
        self.erase_membership();
        self.unlogged.exists = true;
        let ConsumerGroup { epoch: Some(epoch), profiles, targets, holdings, .. } = planned else {
            return;
        };
        tracing::info!(group = self.effects.id, "a classic group became a consumer group");
        let effects = &mut self.effects;
        for (id, profile) in profiles {
            if let Some(legacy) = &profile.legacy {
                effects.extend_session(&id, legacy.session_timeout_ms);
            }
            effects.record(Entry::Profile(id, Some(profile)));
        }
        effects.record(Entry::Epoch(Some(epoch)));
        targets
            .into_iter()
            .for_each(|(id, target)| effects.record(Entry::Target(id, Some(target))));
        effects.record(Entry::TargetEpoch(Some(epoch.number)));
        holdings
            .into_iter()
            .for_each(|(id, holding)| effects.record(Entry::Holding(id, Some(holding))));
    }

    /// Whether the members other than `leavers` could form a classic group.
    pub(super) fn can_downgrade_without(&self, leavers: &BTreeSet<&str>) -> bool {
        let settings = &self.effects.env.settings;
        let others =
            || self.consumer().profiles.iter().filter(|(id, _)| !leavers.contains(id.as_str()));
        settings.consumer_migration.downgrade
            && others().all(|(_, profile)| profile.legacy.is_some())
            && (1..=settings.group_max_size).contains(&others().count())
    }

    /// Makes a stable classic group in which the members other than `leavers` have their targets.
    pub(super) fn downgrade(&mut self, leavers: &BTreeSet<&str>, generation: i32) {
        let group = self.consumer();
        let others = group.profiles.iter().filter(|(id, _)| !leavers.contains(id.as_str()));
        let members: Vec<_> =
            others.filter_map(|(id, profile)| Some((id, enrolment(profile)?))).collect();
        let protocol = choose_protocol(members.iter().map(|(_, enrolment)| &enrolment.protocols));
        let seat = |(id, enrolment): (&String, Enrolment)| {
            let subscription =
                protocol.as_ref().and_then(|name| enrolment.protocols.metadata(name));
            let target = named(group.target(id), &self.effects.env.logs);
            let assignment =
                Assignment::encode(&target, &subscription.cloned().unwrap_or_default());
            (id.clone(), Seat { enrolment, assignment })
        };
        let seats: Vec<_> = members.into_iter().map(seat).collect();
        let leader = seats.first().map(|(id, _)| id.clone());
        let (protocol_type, changed_at) = (CONSUMER.to_owned(), self.effects.env.now);
        tracing::info!(group = self.effects.id, "a consumer group became a classic group");
        self.erase_membership();
        self.unlogged.exists = true;
        self.unlogged.classic = Classic::restore(Snapshot {
            protocol_type,
            generation,
            protocol,
            leader,
            changed_at,
            seats,
        });
        self.unlogged.classic.save(&mut self.effects);
        self.unlogged.classic.resume(&mut self.effects);
    }
}

fn read_seat(
    seat: &Seat,
    protocol: Option<&str>,
    logs: &Logs,
) -> Result<(Profile, Partitions), Refusal> {
    let unreadable = |_| cannot_upgrade("a member's subscription or assignment cannot be read");
    let assignment = Assignment::decode(&seat.assignment).map_err(unreadable)?;
    if assignment.has_user_data {
        return Err(cannot_upgrade("its assignor keeps data of its own, which would be lost"));
    }
    // Kafka stumbles over a group that has yet to choose its first protocol.
    let metadata = protocol.and_then(|name| seat.enrolment.protocols.metadata(name));
    let metadata = metadata.ok_or(ErrorCode::UnknownServerError)?;
    let Subscription { topics, rack, .. } = Subscription::decode(metadata).map_err(unreadable)?;
    let assigned = Owned::from_names(assignment.partitions, logs).iter().collect();
    Ok((Profile::of_classic_member(seat.enrolment.clone(), topics, rack), assigned))
}

fn enrolment(profile: &Profile) -> Option<Enrolment> {
    let Profile { instance_id, client, rebalance_timeout_ms, legacy, .. } = profile.clone();
    let Legacy { session_timeout_ms, protocols } = legacy?;
    Some(Enrolment { instance_id, client, rebalance_timeout_ms, session_timeout_ms, protocols })
}

fn cannot_upgrade(reason: &str) -> Refusal {
    let message = format!("this classic group cannot become a consumer group: {reason}");
    Refusal::new(ErrorCode::GroupIdNotFound, message)
}
