//! Topics, and the rules for their names.

use std::sync::Arc;

use ktrial_wire::ErrorCode;
use uuid::Uuid;

use super::Partition;
use crate::core::refusal::Refusal;
use crate::core::settings::{Overrides, TopicSettings};

const MAX_NAME_LEN: usize = 249;

#[derive(Debug)]
pub(crate) struct Topic {
    pub(crate) name: Arc<str>,
    pub(crate) id: Uuid,
    pub(crate) overrides: Overrides,
    pub(crate) settings: TopicSettings,
    pub(crate) partitions: Vec<Partition>,
}

impl Topic {
    pub(crate) fn partition(&self, index: i32) -> Result<&Partition, ErrorCode> {
        let partition = usize::try_from(index).ok().and_then(|index| self.partitions.get(index));
        partition.ok_or(ErrorCode::UnknownTopicOrPartition)
    }
}

/// The topics in which the coordinators keep their state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum InternalTopic {
    Offsets,
    Transactions,
}

impl InternalTopic {
    pub(crate) const ALL: [Self; 2] = [Self::Offsets, Self::Transactions];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Offsets => "__consumer_offsets",
            Self::Transactions => "__transaction_state",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|topic| topic.name() == name)
    }
}

pub(crate) fn check_topic_name(name: &str) -> Result<(), Refusal> {
    let legal = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
    if matches!(name, "" | "." | "..") || name.len() > MAX_NAME_LEN || !name.chars().all(legal) {
        let rule = "use 1 to 249 ASCII letters, digits, '.', '_' and '-'";
        let message = format!("{name:?} is not a valid topic name; {rule}");
        return Err(Refusal::new(ErrorCode::InvalidTopicException, message));
    }
    Ok(())
}

/// Kafka's metrics do not tell '.' from '_', so two names may not differ only in those.
pub(super) fn collision_key(name: &str) -> String {
    name.replace('.', "_")
}
