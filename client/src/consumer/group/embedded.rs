//! The subscriptions and assignments that classic members pass to each other through the broker.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use ktrial_wire::messages::{
    ConsumerProtocolAssignment, ConsumerProtocolSubscription, consumer_protocol_assignment,
    consumer_protocol_subscription,
};
use ktrial_wire::protocol::{Decodable, Encodable};

use super::assignors::Candidate;
use crate::net::text;
use crate::partition::{numbers_by_topic, partitions_of};
use crate::{Error, TopicPartition};

const VERSION: i16 = 3;
const MAX_FIELDS: usize = 1 << 20;

pub(super) fn encode_subscription(
    topics: &[Arc<str>],
    owned: &BTreeSet<TopicPartition>,
    generation: i32,
) -> Result<Bytes, Error> {
    let owned = numbers_by_topic(owned, |name, numbers| {
        let topic = consumer_protocol_subscription::TopicPartition::default();
        topic.with_topic(name).with_partitions(numbers)
    });
    let subscription = ConsumerProtocolSubscription::default()
        .with_topics(topics.iter().map(|topic| text(topic)).collect())
        .with_owned_partitions(owned)
        .with_generation_id(generation)
        // Where a Java leader older than 3.4 looks for the generation.
        .with_user_data(Some(Bytes::copy_from_slice(&generation.to_be_bytes())));
    encode(&subscription)
}

pub(super) fn decode_subscription(bytes: Bytes) -> Result<Candidate, Error> {
    let subscription: ConsumerProtocolSubscription = decode(bytes)?;
    let generation = match (subscription.generation_id, subscription.user_data.as_deref()) {
        (..0, Some(&[a, b, c, d])) => i32::from_be_bytes([a, b, c, d]),
        (generation, _) => generation,
    };
    let owned = subscription.owned_partitions.into_iter();
    Ok(Candidate {
        topics: subscription.topics.iter().map(|topic| topic.as_str().into()).collect(),
        owned: owned.flat_map(|topic| partitions_of(&topic.topic, topic.partitions)).collect(),
        generation,
    })
}

pub(super) fn encode_assignment(partitions: &BTreeSet<TopicPartition>) -> Result<Bytes, Error> {
    let topics = numbers_by_topic(partitions, |name, numbers| {
        consumer_protocol_assignment::TopicPartition::default()
            .with_topic(name)
            .with_partitions(numbers)
    });
    encode(&ConsumerProtocolAssignment::default().with_assigned_partitions(topics))
}

pub(crate) fn decode_assignment(bytes: Bytes) -> Result<BTreeSet<TopicPartition>, Error> {
    if bytes.is_empty() {
        return Ok(BTreeSet::new());
    }
    let topics = decode::<ConsumerProtocolAssignment>(bytes)?.assigned_partitions.into_iter();
    Ok(topics.flat_map(|topic| partitions_of(&topic.topic, topic.partitions)).collect())
}

fn encode(message: &impl Encodable) -> Result<Bytes, Error> {
    let mut bytes = BytesMut::new();
    bytes.put_i16(VERSION);
    ktrial_wire::encode(message, VERSION, &mut bytes)
        .map_err(|error| Error::usage(error.to_string()))?;
    Ok(bytes.freeze())
}

fn decode<T: Decodable>(mut bytes: Bytes) -> Result<T, Error> {
    // Later versions only add fields at the end.
    let version = bytes.try_get_i16().map_err(Error::protocol)?.min(VERSION);
    ktrial_wire::decode(&mut bytes, version, MAX_FIELDS).map_err(Error::protocol)
}
