//! Decoding that cannot be talked into a huge allocation.
//!
//! `kafka-protocol` reserves room for as many elements as an array claims to hold, and the buffer
//! it reads from is not told which numbers are such claims. So the buffer understates every large
//! number, and finds out from the next read what the number was for.

use std::ops::Range;

use bytes::{Buf, Bytes, TryGetError};
use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::buf::{ByteBuf, NotEnoughBytesError};

use crate::DecodeError;

/// An array this long is harmless to reserve. Letting such numbers pass spares a second decoding
/// of messages whose largest number is a timeout.
const HARMLESS_COUNT: usize = 1 << 16;

/// Decodes a message from the front of `bytes`, giving up after `max_fields` fields.
///
/// A field costs under 100 bytes once decoded, so `max_fields` bounds the memory of the result.
pub fn decode<T: Decodable>(
    bytes: &mut Bytes,
    version: i16,
    max_fields: usize,
) -> Result<T, DecodeError> {
    let mut trial = Guard::new(bytes.clone(), max_fields, true);
    let mut message = trial.decode(version)?;
    if trial.understated_a_value {
        // The trial ran to the end, so none of those numbers was the length of an array.
        message = Guard::new(bytes.clone(), max_fields, false).decode(version)?;
    }
    *bytes = trial.bytes;
    Ok(message)
}

struct Guard {
    bytes: Bytes,
    max_fields: usize,
    fields_left: usize,
    understate_integers: bool,
    understated_a_value: bool,
    /// What the last read held back, to be restored if it was the length of a byte string.
    withheld: Withheld,
    /// The varint being read: its value so far, and how many bytes it has had.
    varint: (usize, u32),
}

#[derive(Clone, Copy, Default)]
enum Withheld {
    #[default]
    Nothing,
    FromInteger(usize),
    FromVarint(usize),
}

impl Guard {
    fn new(bytes: Bytes, max_fields: usize, understate_integers: bool) -> Self {
        Self {
            bytes,
            max_fields,
            fields_left: max_fields,
            understate_integers,
            understated_a_value: false,
            withheld: Withheld::Nothing,
            varint: (0, 0),
        }
    }

    fn decode<T: Decodable>(&mut self, version: i16) -> Result<T, DecodeError> {
        let message = T::decode(self, version).map_err(|error| match self.fields_left {
            0 => DecodeError::TooManyFields(self.max_fields),
            _ => DecodeError::Malformed(error.to_string().trim_end().to_owned()),
        })?;
        self.settle_withheld().map_err(|_| DecodeError::Truncated)?;
        Ok(message)
    }

    /// An array longer than this would run out of bytes or of fields.
    fn longest_array(&self) -> usize {
        self.fields_left.min(self.remaining().max(HARMLESS_COUNT))
    }

    fn refusal(&self) -> TryGetError {
        let available = self.remaining();
        TryGetError { requested: available + 1, available }
    }

    fn settle_withheld(&mut self) -> Result<(), TryGetError> {
        match std::mem::take(&mut self.withheld) {
            Withheld::Nothing => {}
            Withheld::FromInteger(_) => self.understated_a_value = true,
            // Varints are only ever lengths, and this one was too long for an array.
            Withheld::FromVarint(_) => return Err(self.refusal()),
        }
        Ok(())
    }

    fn start_field(&mut self) -> Result<(), TryGetError> {
        self.varint = (0, 0);
        self.settle_withheld()?;
        self.fields_left = self.fields_left.checked_sub(1).ok_or(self.refusal())?;
        Ok(())
    }

    /// Ends a varint at its third byte if it is too large to be an array's length.
    fn third_varint_byte(&mut self, low_bits: usize) -> Result<u8, TryGetError> {
        let mut rest = &self.bytes[..];
        let mut value = low_bits as u64;
        for shift in [14, 21, 28] {
            let byte = rest.try_get_u8()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        let value = usize::try_from(value).map_err(|_| self.refusal())?;
        let shown = low_bits | 1 << 14;
        if value <= self.longest_array().max(shown) {
            return self.bytes.try_get_u8();
        }
        self.bytes.advance(self.bytes.len() - rest.len());
        self.withheld = Withheld::FromVarint(value - shown);
        Ok(1)
    }
}

macro_rules! counted_reads {
    ($($read:ident -> $type:ty),*) => {$(
        fn $read(&mut self) -> Result<$type, TryGetError> {
            self.start_field()?;
            self.bytes.$read()
        }
    )*};
}

impl Buf for Guard {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }

    counted_reads!(
        try_get_i8 -> i8, try_get_i16 -> i16, try_get_u16 -> u16,
        try_get_u32 -> u32, try_get_i64 -> i64, try_get_f64 -> f64
    );

    fn try_copy_to_slice(&mut self, target: &mut [u8]) -> Result<(), TryGetError> {
        self.start_field()?;
        self.bytes.try_copy_to_slice(target)
    }

    fn try_get_i32(&mut self) -> Result<i32, TryGetError> {
        self.start_field()?;
        let value = self.bytes.try_get_i32()?;
        // One more than can be read, so that an array of the understated length still fails.
        let shown = i32::try_from(self.longest_array() + 1).unwrap_or(i32::MAX);
        if !self.understate_integers || value <= shown {
            return Ok(value);
        }
        self.withheld = Withheld::FromInteger((value - shown) as usize);
        Ok(shown)
    }

    /// Booleans and the bytes of varints are read this way.
    fn try_get_u8(&mut self) -> Result<u8, TryGetError> {
        let (value, length) = self.varint;
        self.start_field()?;
        let byte = match length {
            2 => self.third_varint_byte(value)?,
            5.. => return Err(self.refusal()),
            _ => self.bytes.try_get_u8()?,
        };
        if byte >= 0x80 {
            self.varint = (value | usize::from(byte & 0x7f) << (7 * length), length + 1);
        }
        Ok(byte)
    }
}

impl ByteBuf for Guard {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.bytes.slice(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.bytes.split_to(size)
    }

    fn try_get_bytes(&mut self, size: usize) -> Result<Bytes, NotEnoughBytesError> {
        let size = match std::mem::take(&mut self.withheld) {
            Withheld::Nothing => size,
            Withheld::FromInteger(rest) | Withheld::FromVarint(rest) => size.saturating_add(rest),
        };
        self.start_field().map_err(|_| NotEnoughBytesError)?;
        self.bytes.try_get_bytes(size)
    }
}
