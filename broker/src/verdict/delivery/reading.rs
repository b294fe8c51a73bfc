//! How a promise reads a record.

use ktrial_wire::{Batch, Record};
use serde_json::Value;

use crate::core::log::stored_records;
use crate::verdict::promise::{Decoder, Promise};

#[derive(Clone, Copy)]
pub(super) struct Reading<'l> {
    pub(super) promise: &'l Promise,
    /// Whether records are compared with what another program printed or a person typed. Those space
    /// and order JSON in their own ways.
    pub(super) normalises_json: bool,
}

impl Reading<'_> {
    pub(super) fn records(self, batch: &Batch) -> impl Iterator<Item = Record> {
        stored_records(batch).into_iter().map(move |record| self.readable(record))
    }

    pub(super) fn readable(self, mut record: Record) -> Record {
        for part in [&mut record.key, &mut record.value].into_iter().flatten() {
            if let Some(Decoder(decode)) = &self.promise.decoder
                && let Some(decoded) = decode(part)
            {
                *part = decoded.into();
            }
            if self.normalises_json
                && let Some(normal) = normal_json(part)
            {
                *part = normal.into();
            }
        }
        record
    }
}

/// An object or an array with its fields in order, no spaces, and 7.0 written as 7.
fn normal_json(bytes: &[u8]) -> Option<String> {
    /// Beyond this, a float is no longer sure to be the integer that was written.
    const EXACT_INTEGERS: f64 = (1_u64 << 53) as f64;

    fn normalise(value: &mut Value) -> Option<()> {
        match value {
            Value::Array(items) => items.iter_mut().try_for_each(normalise),
            Value::Object(fields) => {
                fields.sort_keys();
                fields.values_mut().try_for_each(normalise)
            }
            Value::Number(number) if number.is_f64() => {
                // Two different numbers must not be rounded into one.
                let float = number.as_f64().filter(|float| float.abs() < EXACT_INTEGERS)?;
                if float.fract() == 0.0 {
                    *value = (float as i64).into();
                }
                Some(())
            }
            _ => Some(()),
        }
    }

    bytes.trim_ascii_start().first().filter(|first| b"{[".contains(first))?;
    let mut document = serde_json::from_slice(bytes).ok()?;
    normalise(&mut document).map(|()| document.to_string())
}
