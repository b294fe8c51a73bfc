//! What every request's file provides, and the small things that those files share.

use std::sync::Arc;

use bytes::Bytes;
use ktrial_wire::protocol::{Decodable, Encodable, HeaderVersion, Message, VersionRange};
use ktrial_wire::sorted::SortedMap;
use ktrial_wire::{DecodeError, EncodeError, ErrorCode, Frame, StrBytes};

use super::{Denial, Forbidden};
use crate::core::context::Context;
use crate::core::env::Env;
use crate::core::log::{InternalTopic, Logs, Partition};
use crate::core::types::{BrokerId, ListenerId, Principal, Ticket};

pub(super) trait Serve {
    type Response;

    /// Applies the request. `None` means that the answer comes later.
    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<Self::Response>;

    /// The response in which every part of the request fails with `error`.
    fn refuse(&self, version: i16, error: ErrorCode) -> Self::Response;

    /// Every error code in a response, zero or not.
    fn error_codes(response: &Self::Response) -> impl Iterator<Item = i16>;

    /// What the request is about.
    fn subject<'a>(&'a self, _logs: &'a Logs) -> Subject<'a> {
        Subject::default()
    }
}

/// Who sent a request, to whom, and in which version.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub(crate) ticket: Ticket,
    pub(crate) broker: BrokerId,
    pub(crate) listener: ListenerId,
    pub(crate) version: i16,
    pub(crate) client_id: Arc<str>,
    /// The client's address as Kafka reports it, such as `/127.0.0.1`.
    pub(crate) client_host: Arc<str>,
    pub(crate) principal: Principal,
    /// The part of the request that a fault rule makes fail.
    pub(crate) denial: Option<Denial>,
    pub(crate) forbidden: Forbidden,
}

/// The names in a request, which fault rules match.
#[derive(Debug, Default)]
pub(crate) struct Subject<'a> {
    pub(crate) transactional_ids: Vec<&'a str>,
    pub(crate) groups: Vec<&'a str>,
    /// Each topic, with a partition if the request names partitions.
    pub(crate) partitions: Vec<(&'a str, Option<i32>)>,
}

impl<'a> Subject<'a> {
    pub(super) fn with_transactional_id(mut self, id: &'a str) -> Self {
        self.transactional_ids.push(id);
        self
    }

    pub(super) fn with_group(mut self, group: &'a str) -> Self {
        self.groups.push(group);
        self
    }

    pub(super) fn with_topic(mut self, topic: &'a str) -> Self {
        self.partitions.push((topic, None));
        self
    }

    pub(super) fn with_partitions(
        mut self,
        topic: &'a str,
        indexes: impl IntoIterator<Item = i32>,
    ) -> Self {
        self.partitions.extend(indexes.into_iter().map(|index| (topic, Some(index))));
        self
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct DecodeLimits {
    pub(crate) fields: usize,
    pub(crate) decompressed_bytes: usize,
}

/// A request that can be decoded. Only Produce needs more than `kafka-protocol` does.
pub(super) trait Inbound: Sized {
    const VERSIONS: VersionRange;

    fn read(body: Bytes, version: i16, limits: DecodeLimits) -> Result<Self, DecodeError>;
}

impl<T: Decodable + Message> Inbound for T {
    const VERSIONS: VersionRange = <T as Message>::VERSIONS;

    fn read(mut body: Bytes, version: i16, limits: DecodeLimits) -> Result<Self, DecodeError> {
        ktrial_wire::decode(&mut body, version, limits.fields)
    }
}

/// A response that can be encoded. Only Fetch needs more than `kafka-protocol` does.
pub(super) trait Outbound {
    fn write(&self, version: i16, correlation_id: i32) -> Result<Frame, EncodeError>;
}

impl<T: Encodable + HeaderVersion> Outbound for T {
    fn write(&self, version: i16, correlation_id: i32) -> Result<Frame, EncodeError> {
        ktrial_wire::encode_response(self, version, correlation_id)
    }
}

/// A string in the wire type that a field wants.
pub(super) fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}

pub(super) fn code_of<T>(result: &Result<T, ErrorCode>) -> i16 {
    result.as_ref().err().map_or(0, ErrorCode::code)
}

/// How often a request names each thing.
pub(super) fn mentions<T: Ord>(names: impl IntoIterator<Item = T>) -> SortedMap<T, usize> {
    let mut counts = SortedMap::new();
    for name in names {
        *counts.entry(name).or_default() += 1;
    }
    counts
}

/// A partition that the broker that was called leads, in the epoch that the client expects.
pub(super) fn led_partition<'a>(
    env: &'a Env,
    call: &Call,
    topic: &str,
    index: i32,
    client_epoch: i32,
) -> Result<&'a Partition, ErrorCode> {
    call.check_partition(topic, index)?;
    let partition = env.logs.topic(topic)?.partition(index)?;
    env.propagation.check(call.broker, partition, env.now)?;
    partition.leadership.check(call.broker, client_epoch)?;
    Ok(partition)
}

/// Whether the broker that was called coordinates a transactional id.
pub(super) fn check_txn_coordinator(env: &Env, call: &Call, id: &str) -> Result<(), ErrorCode> {
    match id {
        "" => Err(ErrorCode::InvalidRequest),
        _ => env.check_coordinator(InternalTopic::Transactions, id, call.broker),
    }
}

/// Versions from before PRODUCER_FENCED get the error that stood for it then.
pub(super) fn fenced_since(
    first_version: i16,
    call: &Call,
) -> impl Fn(ErrorCode) -> ErrorCode + use<> {
    let too_old = call.version < first_version;
    move |error| match error {
        ErrorCode::ProducerFenced if too_old => ErrorCode::InvalidProducerEpoch,
        _ => error,
    }
}
