//! Record batches survive encoding in every codec, and damage is detected.

use bytes::Bytes;
use ktrial_wire::{
    Attributes, Batch, BatchBuilder, BatchError, Compression, Header, Marker, Outcome, Record,
    next_sequence,
};
use proptest::prelude::*;

const LIMIT: usize = 1 << 20;

fn batch_of(values: &[&[u8]], codec: Compression) -> Result<Batch, BatchError> {
    let mut builder = BatchBuilder::new();
    for value in values {
        builder.push(1, None, Some(value), &[]);
    }
    builder.compress(codec, |_| {})
}

fn nullable() -> impl Strategy<Value = Option<Bytes>> {
    prop::option::of(prop::collection::vec(any::<u8>(), 0..200).prop_map(Bytes::from))
}

fn record() -> impl Strategy<Value = Record> {
    let header = ("[ab]", nullable()).prop_map(|(key, value)| Header { key: key.into(), value });
    let headers = prop::collection::vec(header, 0..4);
    (any::<i64>(), nullable(), nullable(), headers).prop_map(|(timestamp, key, value, headers)| {
        Record { offset: 0, timestamp, key, value, headers }
    })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn records_survive_every_codec(
        mut records in prop::collection::vec(record(), 1..6),
        codec in prop::sample::select(&Compression::ALL[..]),
    ) {
        let mut builder = BatchBuilder::new();
        for (record, offset) in records.iter_mut().zip(40..) {
            record.offset = offset;
            let (key, value) = (record.key.as_deref(), record.value.as_deref());
            builder.push(record.timestamp, key, value, &record.headers);
        }
        let mut batch = builder.compress(codec, |_| {})?;
        batch.place(40, 3);

        let read = Batch::take(&mut batch.to_bytes())?.unwrap();
        read.verify()?;
        prop_assert_eq!(read.records(LIMIT)?, records);
    }

    #[test]
    fn a_changed_byte_fails_the_checksum_and_never_panics(
        codec in prop::sample::select(&Compression::ALL[..]),
        position in any::<prop::sample::Index>(),
        flip in 1..=255_u8,
    ) {
        let mut bytes = batch_of(&[b"invoice", b"invoice"], codec)?.to_bytes().to_vec();
        let checked = &mut bytes[21..];
        checked[position.index(checked.len())] ^= flip;
        let batch = Batch::take(&mut bytes.into())?.unwrap();
        prop_assert!(batch.verify().is_err());
        let _ = batch.records(LIMIT);
    }
}

#[test]
fn decompression_stops_at_the_limit() {
    for codec in &Compression::ALL[1..] {
        let batch = batch_of(&[&[0; 300_000]], *codec).unwrap();
        assert_eq!(batch.records(1000), Err(BatchError::TooLarge(1000)));
    }
}

#[test]
fn every_frame_of_a_body_is_read() {
    for codec in [Compression::Gzip, Compression::Lz4, Compression::Zstd] {
        let one = batch_of(&[b"x"], codec).unwrap();
        let mut header = *one.header();
        header.record_count = 2;
        let two = Batch::new(header, one.body().repeat(2).into());
        assert_eq!(two.records(LIMIT).unwrap().len(), 2);
    }
}

#[test]
fn a_wrong_record_count_is_malformed() {
    for count in [-1, 1, 3, i32::MAX] {
        let batch = batch_of(&[b"a", b"b"], Compression::None).unwrap();
        let batch = batch.with_header(|header| header.record_count = count);
        assert!(matches!(batch.records(LIMIT), Err(BatchError::BadRecord(_))));
    }
}

#[test]
fn a_partial_batch_is_left_alone() {
    let whole = batch_of(&[b"a"], Compression::None).unwrap().to_bytes();
    for length in 0..whole.len() {
        assert_eq!(Batch::take(&mut whole.slice(..length)), Ok(None));
    }
}

#[test]
fn log_append_time_overrides_record_timestamps() {
    let batch = batch_of(&[b"a"], Compression::None).unwrap().with_header(|header| {
        header.attributes.set(Attributes::LOG_APPEND_TIME, true);
        header.max_timestamp = 99;
    });
    assert_eq!(batch.records(LIMIT).unwrap()[0].timestamp, 99);
}

#[test]
fn markers_take_78_bytes_as_in_kafka() {
    let marker = Marker {
        producer_id: 7,
        producer_epoch: 2,
        coordinator_epoch: 5,
        outcome: Outcome::Commit,
    };
    let batch = marker.to_batch(0);
    assert_eq!((batch.size(), Marker::from_batch(&batch)), (78, Some(marker)));
}

#[test]
fn sequences_wrap_to_zero() {
    assert_eq!(next_sequence(i32::MAX, 1), 0);
    assert_eq!(next_sequence(i32::MAX - 1, 4), 2);
}
