//! Record batches as JSON: built from a description, and described for comparison.

use anyhow::{Context, Result};
use bytes::{Buf, Bytes};
use ktrial_wire::{Attributes, Batch, BatchBuilder, Compression, Header, Record};
use serde_json::{Value, json};

use crate::codec::{decode, hex};
use crate::schema::record_with_key;

/// Generated records are from this time on, which is well before either broker's clock.
pub(crate) const EPOCH: i64 = 1_700_000_000_000;
const UNBOUNDED: usize = usize::MAX;

pub(crate) fn build(batches: &Value) -> Result<Vec<u8>> {
    let batches = batches.as_array().context("records are a list of batches")?;
    Ok(batches.iter().map(build_batch).collect::<Result<Vec<_>>>()?.concat())
}

/// `values` are `KEY=VALUE`, or a value alone. A value of `null` makes a tombstone. `flaw` names what
/// to get wrong.
fn build_batch(spec: &Value) -> Result<Vec<u8>> {
    let number = |name: &str, default| spec[name].as_i64().unwrap_or(default);
    let flaw = spec["flaw"].as_str().unwrap_or_default();
    let mut builder = BatchBuilder::new();
    for (index, text) in
        (0..).zip(spec["values"].as_array().into_iter().flatten().filter_map(Value::as_str))
    {
        let (key, value) =
            text.split_once('=').map_or((None, text), |(key, value)| (Some(key), value));
        let timestamp = if flaw == "future" {
            2 * EPOCH
        } else {
            EPOCH + number("time", 0) + i64::from(index % 2)
        };
        let header = Header { key: "h".into(), value: None };
        let value = value.repeat(if flaw == "large" { 2000 } else { 1 });
        let delta = if flaw == "gaps" { 2 * index } else { index };
        builder.push_at(
            delta,
            timestamp,
            key.map(str::as_bytes),
            (value != "null").then_some(value.as_bytes()),
            &vec![header; index as usize % 3],
        );
    }
    let codec = match spec["codec"].as_str() {
        Some("gzip") => Compression::Gzip,
        Some("snappy") => Compression::Snappy,
        Some("lz4") => Compression::Lz4,
        Some("zstd") => Compression::Zstd,
        _ => Compression::None,
    };
    let batch = builder.compress(codec, |header| {
        header.producer_id = number("producer_id", -1);
        header.producer_epoch = number("epoch", -1) as i16;
        header.base_sequence = number("sequence", -1) as i32;
        header.attributes.set(Attributes::TRANSACTIONAL, spec["transactional"] == true);
        header.attributes.set(Attributes::CONTROL, flaw == "control");
        header.attributes.set(Attributes::LOG_APPEND_TIME, flaw == "append time");
        header.base_offset = i64::from(flaw == "base offset");
        header.record_count += i32::from(flaw == "count");
        header.max_timestamp += i64::from(flaw == "max timestamp");
    })?;
    let mut bytes = with_flawed_frame(&batch, flaw).to_bytes().to_vec();
    match flaw {
        "checksum" => bytes[Batch::HEADER_LEN - 1] ^= 1,
        "magic" => bytes[16] = 3,
        "cut" => _ = bytes.pop(),
        _ => {}
    }
    Ok(bytes)
}

fn with_flawed_frame(batch: &Batch, flaw: &str) -> Batch {
    let mut body = batch.body().to_vec();
    match flaw {
        // These are an LZ4 frame's flags, its block size, and the checksum of those two.
        "linked blocks" => body[4..7].copy_from_slice(&[0x40, 0x40, 0xc0]),
        "frame checksum" => body[batch.body().len() - 1] ^= 1,
        "skippable frame" => _ = body.splice(..0, *b"\x50\x2a\x4d\x18\x01\0\0\0x"),
        _ => {}
    }
    Batch::new(*batch.header(), body.into())
}

/// Each whole batch, and whether part of another follows. A coordinator's records are decoded; of
/// others there is a checksum.
pub(crate) fn describe(mut bytes: Bytes) -> Result<Value> {
    let mut batches = Vec::new();
    while let Some(batch) = Batch::take(&mut bytes)? {
        batch.verify()?;
        let (header, records) = (batch.header(), batch.records(UNBOUNDED)?);
        let mut described = json!({
            "offsets": format!("{}..={} ({})", header.base_offset, header.last_offset(), header.record_count),
            "attributes": header.attributes.0,
            "leader_epoch": header.leader_epoch,
            "timestamp": header.max_timestamp,
            "producer_id": header.producer_id,
            "epoch": header.producer_epoch,
            "sequence": header.base_sequence,
        });
        match records.iter().map(internal).collect::<Option<Vec<_>>>() {
            _ if header.attributes.has(Attributes::CONTROL) => {
                described["marker"] = hex(batch.body()).into()
            }
            Some(decoded) => described["entries"] = decoded.into(),
            None => {
                described["content"] =
                    checksum(&records, header.attributes.has(Attributes::LOG_APPEND_TIME)).into()
            }
        }
        batches.push(described);
    }
    batches.extend((!bytes.is_empty()).then(|| json!("part of a batch")));
    Ok(batches.into())
}

/// It covers the records, not their compressed form, which two compressors need not agree on.
fn checksum(records: &[Record], stamped_by_broker: bool) -> String {
    let parts = records.iter().map(|it| {
        (it.offset, (!stamped_by_broker).then_some(it.timestamp), &it.key, &it.value, &it.headers)
    });
    format!("{:08x}", crc32c::crc32c(format!("{:?}", Vec::from_iter(parts)).as_bytes()))
}

fn internal(record: &Record) -> Option<Value> {
    let mut key = record.key.clone()?;
    let name = record_with_key(key.try_get_i16().ok()?)?;
    let value = record.value.clone().map(|mut bytes| {
        let version = bytes.try_get_i16().unwrap_or(-1);
        let fields = decode(&format!("{name}Value"), version, bytes);
        json!({"version": version, "fields": fields.unwrap_or_else(|error| error.to_string().into())})
    });
    Some(json!({"type": name, "key": decode(&format!("{name}Key"), 0, key).ok()?, "value": value}))
}
