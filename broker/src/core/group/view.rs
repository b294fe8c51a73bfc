//! What can be said of a group whichever protocol it uses.

use ktrial_wire::sorted::SortedSet;

use super::consumer::named;
use super::embedded::{Assignment, CONSUMER, NamedPartitions};
use super::member::Client;
use super::turn::Membership;
use crate::core::log::Logs;
use crate::core::types::TopicPartition;

#[derive(Debug)]
pub(crate) struct MemberView<'a> {
    pub(crate) id: &'a str,
    pub(crate) instance_id: Option<&'a str>,
    pub(crate) client: &'a Client,
    /// Empty if the member is not a consumer. Includes what it has been told to give up, until it has.
    pub(crate) partitions: Vec<TopicPartition>,
}

impl<'a> Membership<'a> {
    /// The group's type, as ListGroups names it.
    pub(crate) fn kind(self) -> &'static str {
        match self {
            Self::Classic(_) => "classic",
            Self::Consumer(_) => "consumer",
        }
    }

    pub(crate) fn state(self) -> &'static str {
        match self {
            Self::Classic(group) => group.state(),
            Self::Consumer(group) => group.state(),
        }
    }

    /// Empty for a group that only stores offsets.
    pub(crate) fn protocol_type(self) -> &'a str {
        match self {
            Self::Classic(group) => group.protocol_type(),
            Self::Consumer(_) => CONSUMER,
        }
    }

    /// The group's generation, or its epoch.
    pub(crate) fn generation(self) -> i32 {
        match self {
            Self::Classic(group) => group.generation(),
            Self::Consumer(group) => group.epoch(),
        }
    }

    /// `None` if the members are not consumers, or their subscriptions are unknown or unreadable.
    pub(crate) fn subscribed_topics(self) -> Option<SortedSet<&'a str>> {
        match self {
            Self::Classic(group) => Some(group.topics()?.iter().map(String::as_str).collect()),
            Self::Consumer(group) => Some(group.topics()),
        }
    }

    pub(crate) fn members(self, logs: &Logs) -> Vec<MemberView<'a>> {
        let view = |id, instance_id: &'a Option<String>, client, topics: NamedPartitions| {
            let each = |(topic, indexes): (String, Vec<i32>)| {
                indexes.into_iter().map(move |index| TopicPartition::new(&topic, index))
            };
            let partitions = topics.into_iter().flat_map(each).collect();
            MemberView { id, instance_id: instance_id.as_deref(), client, partitions }
        };
        match self {
            Self::Classic(group) => Vec::from_iter(group.members().map(|(id, logged)| {
                let assignment = Assignment::decode(&logged.assignment).ok();
                let topics =
                    assignment.filter(|_| self.has_consumers()).unwrap_or_default().partitions;
                view(id, &logged.details.instance_id, &logged.details.client, topics)
            })),
            Self::Consumer(group) => Vec::from_iter(group.members.iter().map(|(id, member)| {
                let current = group.assignment(id);
                let topics = named(&(&current.assigned | &current.revoking), logs);
                view(id, &member.instance_id, &member.client, topics)
            })),
        }
    }

    /// How many members there are.
    pub(crate) fn len(self) -> usize {
        match self {
            Self::Classic(group) => group.members().len(),
            Self::Consumer(group) => group.members.len(),
        }
    }

    /// The ids of those whose next request a rebalance waits for.
    pub(crate) fn awaited(self) -> SortedSet<&'a str> {
        match self {
            Self::Classic(group) => group.awaited(),
            Self::Consumer(group) => group.awaited().collect(),
        }
    }

    /// The member id and client id of each member, and of each newcomer that has been given an id.
    pub(super) fn clients(self) -> Vec<(&'a str, &'a str)> {
        match self {
            Self::Classic(group) => {
                let members = group.members().map(|(id, logged)| (id, &*logged.details.client.id));
                members.chain(group.pending_members()).collect()
            }
            Self::Consumer(group) => {
                group.members.iter().map(|(id, member)| (&**id, &*member.client.id)).collect()
            }
        }
    }

    pub(super) fn has_consumers(self) -> bool {
        self.protocol_type() == CONSUMER
    }

    /// Tells whether a topic may be in use. Consumers whose subscriptions are unknown may use any.
    pub(super) fn subscription_test(self) -> impl Fn(&str) -> bool + use<'a> {
        let topics = self.subscribed_topics();
        move |topic| topics.as_ref().map_or(self.has_consumers(), |topics| topics.contains(topic))
    }
}
