//! The protocol's primitive types, for the few structures that `kafka-protocol` does not encode.
//!
//! A *flexible* structure (KIP-482) has varint lengths and ends in tagged fields.

use bytes::{Buf, BufMut, Bytes, BytesMut};

use crate::DecodeError;

/// Reads a structure field by field.
#[derive(Debug)]
pub struct FieldReader {
    bytes: Bytes,
    flexible: bool,
}

/// Appends a structure to a buffer field by field.
#[derive(Debug)]
pub struct FieldWriter<'a> {
    buffer: &'a mut BytesMut,
    flexible: bool,
}

macro_rules! fixed_width_fields {
    ($($name:ident: $get:ident, $put:ident;)*) => {
        impl FieldReader {$(
            #[doc = concat!("Reads an `", stringify!($name), "`.")]
            pub fn $name(&mut self) -> Result<$name, DecodeError> {
                self.bytes.$get().map_err(|_| DecodeError::Truncated)
            }
        )*}

        impl FieldWriter<'_> {$(
            #[doc = concat!("Writes an `", stringify!($name), "`.")]
            pub fn $name(&mut self, value: $name) -> &mut Self {
                self.buffer.$put(value);
                self
            }
        )*}
    };
}

fixed_width_fields! {
    i8: try_get_i8, put_i8;
    i16: try_get_i16, put_i16;
    i32: try_get_i32, put_i32;
    i64: try_get_i64, put_i64;
    u128: try_get_u128, put_u128;
}

impl FieldReader {
    /// Reads from the start of `bytes`.
    pub fn new(bytes: Bytes, flexible: bool) -> Self {
        Self { bytes, flexible }
    }

    /// Reads on in another encoding, as after a version prefix.
    pub fn with_flexible(self, flexible: bool) -> Self {
        Self { flexible, ..self }
    }

    /// Reads a string that may be null.
    pub fn nullable_string(&mut self) -> Result<Option<String>, DecodeError> {
        let length = match self.flexible {
            true => self.length()?,
            false => usize::try_from(self.i16()?).ok(),
        };
        let bytes = length.map(|length| self.take(length)).transpose()?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// Reads a string.
    pub fn string(&mut self) -> Result<String, DecodeError> {
        self.nullable_string()?.ok_or_else(unexpected_null)
    }

    /// Reads a byte string.
    pub fn bytes(&mut self) -> Result<Bytes, DecodeError> {
        let length = self.length()?.ok_or_else(unexpected_null)?;
        self.take(length)
    }

    /// Reads an array that may be null, with `element` reading each of its elements.
    pub fn nullable_array<T>(
        &mut self,
        mut element: impl FnMut(&mut Self) -> Result<T, DecodeError>,
    ) -> Result<Option<Vec<T>>, DecodeError> {
        match self.length()? {
            None => Ok(None),
            Some(count) if count > self.bytes.len() => Err(DecodeError::Truncated),
            Some(count) => (0..count).map(|_| element(self).map(Some)).collect(),
        }
    }

    /// Reads an array, with `element` reading each of its elements.
    pub fn array<T>(
        &mut self,
        element: impl FnMut(&mut Self) -> Result<T, DecodeError>,
    ) -> Result<Vec<T>, DecodeError> {
        self.nullable_array(element)?.ok_or_else(unexpected_null)
    }

    /// Ends a structure, passing each tagged field to `field`, which ignores unknown tags.
    pub fn tagged_fields(
        &mut self,
        mut field: impl FnMut(u64, &mut Self) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        if self.flexible {
            for _ in 0..self.varint()? {
                let tag = self.varint()?;
                let size = usize::try_from(self.varint()?).map_err(|_| DecodeError::Truncated)?;
                field(tag, &mut Self::new(self.take(size)?, true))?;
            }
        }
        Ok(())
    }

    /// Ends a structure that has no known tagged fields.
    pub fn end(&mut self) -> Result<(), DecodeError> {
        self.tagged_fields(|_, _| Ok(()))
    }

    fn length(&mut self) -> Result<Option<usize>, DecodeError> {
        if !self.flexible {
            return Ok(usize::try_from(self.i32()?).ok());
        }
        let length = usize::try_from(self.varint()?).map_err(|_| DecodeError::Truncated)?;
        Ok(length.checked_sub(1))
    }

    fn varint(&mut self) -> Result<u64, DecodeError> {
        get_varint(&mut self.bytes, 5).ok_or(DecodeError::Truncated)
    }

    fn take(&mut self, length: usize) -> Result<Bytes, DecodeError> {
        if length > self.bytes.len() {
            return Err(DecodeError::Truncated);
        }
        Ok(self.bytes.split_to(length))
    }
}

fn unexpected_null() -> DecodeError {
    DecodeError::Malformed("a required field is null".to_owned())
}

impl<'a> FieldWriter<'a> {
    /// Writes at the end of `buffer`.
    pub fn new(buffer: &'a mut BytesMut, flexible: bool) -> Self {
        Self { buffer, flexible }
    }

    /// Writes the length of an array or byte string, or `None` for a null one.
    pub fn length(&mut self, length: Option<usize>) -> &mut Self {
        if self.flexible {
            put_varint(self.buffer, length.map_or(0, |length| length as u64 + 1));
            self
        } else {
            self.i32(length.map_or(-1, |length| length as i32))
        }
    }

    /// Writes a string that may be null. The protocol has room for 32,767 bytes; more are cut off.
    pub fn nullable_string(&mut self, text: Option<&str>) -> &mut Self {
        let text = text.map(|text| &text.as_bytes()[..text.len().min(i16::MAX as usize)]);
        match self.flexible {
            true => self.length(text.map(<[u8]>::len)),
            false => self.i16(text.map_or(-1, |text| text.len() as i16)),
        };
        self.buffer.put_slice(text.unwrap_or_default());
        self
    }

    /// Writes a string.
    pub fn string(&mut self, text: &str) -> &mut Self {
        self.nullable_string(Some(text))
    }

    /// Writes a byte string.
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.length(Some(bytes.len())).buffer.put_slice(bytes);
        self
    }

    /// Writes an array, with `element` writing each of its elements.
    pub fn array<T>(
        &mut self,
        elements: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
        mut element: impl FnMut(&mut Self, T),
    ) -> &mut Self {
        let elements = elements.into_iter();
        self.length(Some(elements.len()));
        elements.for_each(|value| element(self, value));
        self
    }

    /// Encodes the value of a tagged field, for [`tagged_fields`](Self::tagged_fields).
    pub fn tagged(tag: u64, value: impl FnOnce(&mut FieldWriter<'_>)) -> (u64, BytesMut) {
        let mut buffer = BytesMut::new();
        value(&mut FieldWriter::new(&mut buffer, true));
        (tag, buffer)
    }

    /// Ends a structure with those of its tagged fields that are present, in order of tag.
    pub fn tagged_fields(&mut self, fields: &[Option<(u64, BytesMut)>]) {
        if self.flexible {
            put_varint(self.buffer, fields.iter().flatten().count() as u64);
            for (tag, value) in fields.iter().flatten() {
                put_varint(self.buffer, *tag);
                put_varint(self.buffer, value.len() as u64);
                self.buffer.put_slice(value);
            }
        }
    }

    /// Ends a structure that has no tagged fields.
    pub fn end(&mut self) {
        self.tagged_fields(&[]);
    }
}

/// `None` if the bytes run out, or the varint is longer than `max_len`.
pub(crate) fn get_varint(bytes: &mut impl Buf, max_len: u32) -> Option<u64> {
    let mut value = 0;
    for position in 0..max_len {
        let byte = bytes.try_get_u8().ok()?;
        value |= u64::from(byte & 0x7f) << (7 * position);
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

pub(crate) fn put_varint(buffer: &mut impl BufMut, mut value: u64) {
    while value >= 0x80 {
        buffer.put_u8(value as u8 | 0x80);
        value >>= 7;
    }
    buffer.put_u8(value as u8);
}
