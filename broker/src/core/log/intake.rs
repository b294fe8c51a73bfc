//! What a produced batch must pass to be stored.
//!
//! The costly checks need no state, so [`Inspected::new`] runs them before the core is entered. It
//! keeps their verdict for later, because Kafka reports other errors first.

use bytes::Bytes;
use ktrial_wire::{
    Attributes, Batch, BatchBuilder, BatchError, BatchHeader, Compression, ErrorCode, Header,
    Payload, Record, RecordView,
};

use super::stored::ALREADY_CHECKED;
use crate::core::refusal::Refusal;
use crate::core::settings::{TimestampType, TopicSettings};
use crate::core::types::{Millis, Producer};

const FIRST_VERSION_WITH_ZSTD: i16 = 7;
const NO_TIMESTAMP: Millis = -1;

/// A client's batch, with what is wrong with it regardless of where it goes.
#[derive(Clone, Debug)]
pub(crate) struct Inspected {
    pub(crate) batch: Batch,
    contents: Result<Contents, Refusal>,
}

/// Enough about the records to pass most batches without reading them again.
#[derive(Clone, Copy, Debug)]
struct Contents {
    /// The oldest and newest timestamps, if any record has one.
    timestamps: Option<(Millis, Millis)>,
    all_keyed: bool,
    numbered_in_order: bool,
}

/// How many more bytes one request's batches may decompress to.
#[derive(Debug)]
pub(crate) struct DecompressionBudget {
    per_batch: usize,
    left: usize,
}

impl DecompressionBudget {
    /// Without a total, one request of many small batches that each decompress to the limit would
    /// keep the broker busy for an hour.
    pub(crate) fn new(per_batch: usize) -> Self {
        Self { per_batch, left: per_batch.saturating_mul(4) }
    }

    fn spend_on(&mut self, batch: &Batch) -> Result<Payload, BatchError> {
        let limit = self.per_batch.min(self.left);
        let payload = batch.strict_payload(limit);
        self.left = self.left.saturating_sub(payload.as_ref().map_or(limit, Payload::size));
        payload
    }
}

/// Why a batch was not stored.
#[derive(Clone, Debug)]
pub(crate) struct Rejection {
    pub(crate) refusal: Refusal,
    /// The position and fault of each record that is to blame.
    pub(crate) records: Vec<(i32, &'static str)>,
}

impl<T: Into<Refusal>> From<T> for Rejection {
    fn from(refusal: T) -> Self {
        Self { refusal: refusal.into(), records: Vec::new() }
    }
}

impl Inspected {
    /// Reads the one batch that a Produce request of `version` may carry for a partition.
    pub(crate) fn new(
        mut bytes: Bytes,
        version: i16,
        budget: &mut DecompressionBudget,
    ) -> Result<Self, Refusal> {
        let batch = Batch::take(&mut bytes)?.ok_or_else(|| invalid("there is no whole batch"))?;
        let codec = batch.header().attributes.compression();
        if version < FIRST_VERSION_WITH_ZSTD && codec? == Compression::Zstd {
            return Err(ErrorCode::UnsupportedCompressionType.into());
        }
        if Batch::take(&mut bytes)?.is_some() {
            return Err(invalid("a partition takes one batch in each request"));
        }
        Ok(Self::of(batch, budget))
    }

    pub(crate) fn of(batch: Batch, budget: &mut DecompressionBudget) -> Self {
        Self { contents: inspect(&batch, budget), batch }
    }

    /// Whether its records can be decoded, within the limits.
    pub(crate) fn is_readable(&self) -> bool {
        self.contents.is_ok()
    }

    /// The batch as a topic with `settings` stores it.
    pub(super) fn admit(self, settings: &TopicSettings, now: Millis) -> Result<Batch, Rejection> {
        let Self { mut batch, contents } = self;
        if batch.header().base_offset != 0 {
            return Err(invalid("a produced batch must have base offset 0").into());
        }
        check_size(&batch, settings)?;
        let contents = contents?;
        check_records(&batch, contents, settings, now)?;

        let sent_codec = batch.header().attributes.compression()?;
        let codec = settings.compression.unwrap_or(sent_codec);
        // Kafka renumbers only the records that it has to decompress.
        if codec != sent_codec || (codec != Compression::None && !contents.numbered_in_order) {
            batch = rebuild(&batch, codec)?;
            check_size(&batch, settings)?;
        }
        if batch.size() > settings.segment_bytes {
            let message = format!("a batch of {} bytes exceeds segment.bytes", batch.size());
            return Err(Refusal::new(ErrorCode::RecordListTooLarge, message).into());
        }

        let mut header = *batch.header();
        let stamped = settings.timestamp_type == TimestampType::LogAppend;
        let newest =
            contents.timestamps.map_or(NO_TIMESTAMP, |(_, newest)| newest.max(NO_TIMESTAMP));
        header.attributes.set(Attributes::LOG_APPEND_TIME, stamped);
        header.max_timestamp = if stamped { now } else { newest };
        Ok(if header == *batch.header() { batch } else { batch.with_header(|old| *old = header) })
    }
}

fn inspect(batch: &Batch, budget: &mut DecompressionBudget) -> Result<Contents, Refusal> {
    batch.verify()?;
    let codec = batch.header().attributes.compression()?;
    check_header(batch.header())?;
    let mut contents = Contents { timestamps: None, all_keyed: true, numbered_in_order: true };
    let mut decoded_overhead = 0;
    for (record, position) in budget.spend_on(batch)?.iter().zip(0..) {
        let record @ RecordView { offset_delta, timestamp, key, .. } = record?;
        if codec != Compression::None {
            decoded_overhead +=
                size_of::<Record>() + record.headers().count() * size_of::<Header>();
        }
        if timestamp != NO_TIMESTAMP {
            let (oldest, newest) = contents.timestamps.unwrap_or((timestamp, timestamp));
            contents.timestamps = Some((oldest.min(timestamp), newest.max(timestamp)));
        }
        contents.all_keyed &= key.is_some();
        contents.numbered_in_order &= offset_delta == position;
    }
    // Compaction and the verdict decode whole batches, and an empty record then takes 15 times more.
    if decoded_overhead > budget.per_batch {
        return Err(BatchError::TooLarge(budget.per_batch).into());
    }
    Ok(contents)
}

fn check_header(header: &BatchHeader) -> Result<(), Refusal> {
    if header.record_count <= 0 || header.record_count - 1 != header.last_offset_delta {
        Err(invalid("the batch's record count must be positive and match its offsets"))
    } else if header.attributes.has(Attributes::CONTROL) {
        Err(invalid("only the broker writes control batches"))
    } else if Producer::of(header).is_some() && header.base_sequence < 0 {
        Err(invalid("a batch with a producer id needs a sequence number"))
    } else {
        Ok(())
    }
}

fn check_size(batch: &Batch, settings: &TopicSettings) -> Result<(), Refusal> {
    let (size, limit) = (batch.size(), settings.max_message_bytes);
    if size > limit {
        let message =
            format!("a batch of {size} bytes exceeds max.message.bytes, which is {limit}");
        return Err(Refusal::new(ErrorCode::MessageTooLarge, message));
    }
    Ok(())
}

fn check_records(
    batch: &Batch,
    contents: Contents,
    settings: &TopicSettings,
    now: Millis,
) -> Result<(), Rejection> {
    /// More would only make the response large: the whole batch is refused in any case.
    const MAX_REPORTED: usize = 10_000;
    const NO_KEY: &str = "a compacted topic needs a key in every record";

    let client_stamped = batch.header().attributes.has(Attributes::LOG_APPEND_TIME);
    let allowed = now.saturating_sub(settings.timestamp_before_max_ms)
        ..=now.saturating_add(settings.timestamp_after_max_ms);
    let fault = |keyed: bool, timestamp: Millis| {
        if settings.cleanup.compact && !keyed {
            Some(NO_KEY)
        } else if settings.timestamp_type == TimestampType::Create && timestamp != NO_TIMESTAMP {
            (!allowed.contains(&timestamp))
                .then_some("the timestamp is too far from the broker's clock")
        } else {
            client_stamped.then_some("only the broker sets LogAppendTime")
        }
    };
    let (oldest, newest) = contents.timestamps.unwrap_or((NO_TIMESTAMP, NO_TIMESTAMP));
    if fault(contents.all_keyed, oldest).or(fault(contents.all_keyed, newest)).is_none() {
        return Ok(());
    }

    let payload = batch.payload(ALREADY_CHECKED)?;
    let faults = (0..).zip(payload.iter().flatten()).filter_map(|(position, record)| {
        Some((position, fault(record.key.is_some(), record.timestamp)?))
    });
    let records: Vec<_> = faults.take(MAX_REPORTED).collect();
    let refusal = match records.iter().find(|(_, fault)| *fault != NO_KEY) {
        Some((_, fault)) => Refusal::new(ErrorCode::InvalidTimestamp, *fault),
        None => invalid(NO_KEY),
    };
    Err(Rejection { refusal, records })
}

fn rebuild(batch: &Batch, codec: Compression) -> Result<Batch, BatchError> {
    let payload = batch.payload(ALREADY_CHECKED)?;
    let mut builder = BatchBuilder::new();
    for view in payload.iter() {
        let view = view?;
        builder.push(view.timestamp, view.key, view.value, &payload.to_record(&view).headers);
    }
    let old = batch.header();
    builder.compress(codec, |new| {
        new.attributes
            .set(Attributes::TRANSACTIONAL, old.attributes.has(Attributes::TRANSACTIONAL));
        new.producer_id = old.producer_id;
        new.producer_epoch = old.producer_epoch;
        new.base_sequence = old.base_sequence;
    })
}

fn invalid(message: &str) -> Refusal {
    Refusal::new(ErrorCode::InvalidRecord, message)
}

impl From<BatchError> for Refusal {
    fn from(cause: BatchError) -> Self {
        let error = match cause {
            BatchError::BadMagic(0 | 1) | BatchError::BadRecord(_) => ErrorCode::InvalidRecord,
            BatchError::BadMagic(_) | BatchError::BadLength(_) | BatchError::BadChecksum { .. } => {
                ErrorCode::CorruptMessage
            }
            BatchError::UnknownCompression(_) | BatchError::Codec(..) => {
                ErrorCode::UnknownServerError
            }
            BatchError::TooLarge(_) => {
                let message = format!("{cause}; raise ktrial.max.decompressed.bytes to allow it");
                return Self::new(ErrorCode::MessageTooLarge, message);
            }
        };
        Self::new(error, cause.to_string())
    }
}
