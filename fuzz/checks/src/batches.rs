//! Record batches in every codec.

use bytes::Bytes;
use ktrial_wire::{Batch, BatchBuilder, Compression, Header, Marker, Record};

const LIMIT: usize = 1 << 20;

pub fn check(input: &[u8]) {
    let Ok(Some(batch)) = Batch::take(&mut Bytes::copy_from_slice(input)) else { return };
    assert_eq!(batch.to_bytes(), input[..batch.size()]);
    _ = (batch.verify(), batch.header().last_offset(), batch.header().last_sequence());
    Marker::from_batch(&batch);
    let Ok(records) = batch.records(LIMIT) else { return };

    let codec = batch.header().attributes.compression().unwrap();
    let rebuilt = build(&records, codec);
    rebuilt.verify().unwrap();
    let renumbered = (0..).zip(records).map(|(offset, record)| Record { offset, ..record });
    assert_eq!(rebuilt.records(usize::MAX).unwrap(), Vec::from_iter(renumbered));
}

pub fn seeds() -> Vec<Vec<u8>> {
    let record = |value: Option<Bytes>| Record {
        key: Some("key".into()),
        headers: vec![Header { key: "name".into(), value: value.clone() }],
        value,
        ..Record::default()
    };
    let prose = "exactly once, or at least once, or at most once; ".repeat(6);
    let records = [record(None), record(Some("short".into())), record(Some(prose.into()))];
    let batches =
        Compression::ALL.map(|codec| [&records[..1], &records].map(|it| build(it, codec)));
    batches.as_flattened().iter().map(|batch| batch.to_bytes().into()).collect()
}

fn build(records: &[Record], codec: Compression) -> Batch {
    let mut builder = BatchBuilder::new();
    for Record { timestamp, key, value, headers, .. } in records {
        builder.push(*timestamp, key.as_deref(), value.as_deref(), headers);
    }
    builder.compress(codec, |_| {}).unwrap()
}
