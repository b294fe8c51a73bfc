//! Carrying out the operations on followers.

use crate::core::env::Env;
use crate::core::log::Partition;
use crate::core::types::{BrokerId, TopicPartition};
use crate::error::{Error, Result};

/// A broker's replicas: all of them, those of one topic, or that of one partition.
#[derive(Clone, Copy)]
pub(super) struct Followers<'a> {
    pub(super) broker: BrokerId,
    pub(super) topic: Option<&'a str>,
    pub(super) partition: Option<i32>,
}

impl Followers<'_> {
    pub(super) fn hold(self, env: &mut Env) -> Result<()> {
        let broker = self.broker;
        let follows = |log: &Partition| {
            log.leadership.replicas().contains(&broker) && log.leadership.leader() != Some(broker)
        };
        let problem = "is not a follower there; name a replica that does not lead";
        self.set_held(env, true, follows, problem)
    }

    pub(super) fn release(self, env: &mut Env) -> Result<()> {
        let is_held = |log: &Partition| log.leadership.replicas().is_held(self.broker);
        self.set_held(env, false, is_held, "is not held back there")
    }

    fn set_held(
        self,
        env: &mut Env,
        is_held: bool,
        select: impl Fn(&Partition) -> bool,
        problem: &str,
    ) -> Result<()> {
        let selected = self.partitions(env)?.into_iter().filter(|log| select(log));
        let selected: Vec<_> = selected.map(|log| log.id.clone()).collect();
        if selected.is_empty() {
            return Err(Error::refused(format!("broker {} {problem}", self.broker)));
        }
        for id in selected {
            env.logs.set_held(&id, self.broker, is_held, &env.brokers, env.now);
        }
        Ok(())
    }

    fn partitions(self, env: &Env) -> Result<Vec<&Partition>> {
        env.brokers.get(self.broker).ok_or_else(|| Error::not_found("broker", self.broker))?;
        match (self.topic, self.partition) {
            (None, None) => Ok(env.logs.partitions().collect()),
            (None, Some(_)) => Err(Error::field("partition", "it needs a topic")),
            (Some(name), None) => {
                let topic = env.logs.topic(name).map_err(|_| Error::not_found("topic", name))?;
                Ok(topic.partitions.iter().collect())
            }
            (Some(name), Some(index)) => Ok(vec![find(env, &TopicPartition::new(name, index))?]),
        }
    }
}

/// Elects the in-sync follower that has least, as the controller may when a leader fails.
pub(super) fn lose_tail(env: &mut Env, id: &TopicPartition) -> Result<()> {
    let log = find(env, id)?;
    let in_sync = log.leadership.replicas().in_sync();
    let followers = in_sync.filter(|&broker| Some(broker) != log.leadership.leader());
    let Some(successor) = followers.min_by_key(|&broker| log.extent_on(broker).end_offset) else {
        return Err(Error::refused(format!("{id} has no follower in sync that could take over")));
    };
    env.logs.elect(id, successor, &env.brokers, env.now);
    Ok(())
}

fn find<'a>(env: &'a Env, id: &TopicPartition) -> Result<&'a Partition> {
    env.logs.partition(id).map_err(|_| Error::not_found("partition", id.to_string()))
}
