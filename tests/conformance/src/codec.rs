//! Messages as JSON. A field that has its default is left out, and bytes are hexadecimal.

use anyhow::{Context, Result, ensure};
use bytes::{Buf, BufMut, Bytes};
use serde_json::{Map, Value, json};

use crate::records;
use crate::schema::{self, Field, Type};

#[derive(Clone, Copy)]
struct Format {
    version: i16,
    flexible: bool,
}

pub(crate) fn is_flexible(message: &str, version: i16) -> Result<bool> {
    Ok(version >= schema::named(message)?.flexible_from)
}

pub(crate) fn encode(message: &str, version: i16, value: &Value, out: &mut Vec<u8>) -> Result<()> {
    let format = Format { version, flexible: is_flexible(message, version)? };
    format.write(&schema::named(message)?.body, value, out).context(format!("encoding {value}"))
}

pub(crate) fn decode(message: &str, version: i16, mut bytes: Bytes) -> Result<Value> {
    let format = Format { version, flexible: is_flexible(message, version)? };
    let value = format.read(&schema::named(message)?.body, &mut bytes)?;
    ensure!(bytes.is_empty(), "{message} v{version} has bytes left over");
    Ok(value)
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn unhex(text: &str) -> Result<Vec<u8>> {
    let pairs = text.as_bytes().chunks(2);
    pairs.map(|pair| Ok(u8::from_str_radix(str::from_utf8(pair)?, 16)?)).collect()
}

impl Format {
    fn write(self, kind: &Type, value: &Value, out: &mut Vec<u8>) -> Result<()> {
        let text = || value.as_str().context(format!("{value} is not text"));
        match kind {
            Type::Struct(fields) => {
                for name in value.as_object().context("not an object")?.keys() {
                    ensure!(fields.iter().any(|field| field.name == name), "no field {name}");
                }
                for field in self.present(fields).filter(|field| field.tag.is_none()) {
                    let value = value.get(field.name).unwrap_or(&field.default);
                    let optional = field.nullable && matches!(field.kind, Type::Struct(_));
                    out.extend(optional.then_some(if value.is_null() { 0xff } else { 1 }));
                    if !(optional && value.is_null()) {
                        self.write(&field.kind, value, out)?;
                    }
                }
                out.extend(self.flexible.then_some(0));
            }
            _ if value.is_null() => self.write_length(kind, -1, out),
            Type::Array(element) => {
                let items = value.as_array().context("not a list")?;
                self.write_length(kind, items.len() as i32, out);
                items.iter().try_for_each(|item| self.write(element, item, out))?;
            }
            Type::Primitive(name @ ("string" | "bytes" | "records")) => {
                let bytes = match *name {
                    "string" => text()?.into(),
                    "bytes" => unhex(text()?)?,
                    _ => records::build(value)?,
                };
                self.write_length(kind, bytes.len() as i32, out);
                out.extend(bytes);
            }
            Type::Primitive("uuid") => out.extend(unhex(&format!("{:0>32}", text()?))?),
            Type::Primitive("bool") => out.put_u8((*value == true).into()),
            Type::Primitive("f64") => out.put_f64(value.as_f64().context("not a number")?),
            Type::Primitive(integer) => {
                out.put_int(
                    value.as_i64().context(format!("{value} is no number"))?,
                    width(integer)?,
                );
            }
        }
        Ok(())
    }

    fn read(self, kind: &Type, bytes: &mut Bytes) -> Result<Value> {
        Ok(match kind {
            Type::Struct(fields) => self.read_struct(fields, bytes)?.into(),
            Type::Array(element) => match self.read_length(kind, bytes)? {
                Some(count) => {
                    (0..count).map(|_| self.read(element, bytes)).collect::<Result<_>>()?
                }
                None => Value::Null,
            },
            Type::Primitive(name @ ("string" | "bytes" | "records")) => {
                let Some(length) = self.read_length(kind, bytes)? else { return Ok(Value::Null) };
                let content = take(bytes, length)?;
                match *name {
                    "string" => str::from_utf8(&content)?.into(),
                    "bytes" => hex(&content).into(),
                    _ => records::describe(content)?,
                }
            }
            Type::Primitive("uuid") => json!(hex(&take(bytes, 16)?).trim_start_matches('0')),
            Type::Primitive("bool") => json!(bytes.try_get_u8()? != 0),
            Type::Primitive("f64") => json!(bytes.try_get_f64()?),
            Type::Primitive(integer) => json!(signed(bytes, width(integer)?)?),
        })
    }

    fn read_struct(self, fields: &[Field], bytes: &mut Bytes) -> Result<Map<String, Value>> {
        let mut values = Map::new();
        let mut read = |field: &Field, bytes: &mut Bytes| -> Result<()> {
            let absent =
                field.nullable && matches!(field.kind, Type::Struct(_)) && take(bytes, 1)?[0] != 1;
            let value = if absent { Value::Null } else { self.read(&field.kind, bytes)? };
            // An empty message is the default of some, and must be told from none.
            if value != field.default || field.name == "error_message" {
                values.insert(field.name.to_owned(), value);
            }
            Ok(())
        };
        self.present(fields).filter(|it| it.tag.is_none()).try_for_each(|it| read(it, bytes))?;
        for _ in 0..if self.flexible { varint(bytes)? } else { 0 } {
            let (tag, length) = (varint(bytes)?, varint(bytes)?);
            let field = self.present(fields).find(|field| field.tag == Some(tag));
            read(field.context(format!("unknown tag {tag}"))?, &mut take(bytes, length as usize)?)?;
        }
        Ok(values)
    }

    fn present(self, fields: &[Field]) -> impl Iterator<Item = &Field> {
        fields.iter().filter(move |field| field.versions.contains(&self.version))
    }

    fn write_length(self, kind: &Type, length: i32, out: &mut Vec<u8>) {
        if !self.flexible {
            return out.put_int(length.into(), length_width(kind));
        }
        let mut rest = length + 1;
        while rest >= 0x80 {
            out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.push(rest as u8);
    }

    fn read_length(self, kind: &Type, bytes: &mut Bytes) -> Result<Option<usize>> {
        let length = match self.flexible {
            true => varint(bytes)? as i64 - 1,
            false => signed(bytes, length_width(kind))?,
        };
        Ok(length.try_into().ok())
    }
}

fn width(integer: &str) -> Result<usize> {
    Ok(integer[1..].parse::<usize>()? / 8)
}

fn length_width(kind: &Type) -> usize {
    if matches!(kind, Type::Primitive("string")) { 2 } else { 4 }
}

fn take(bytes: &mut Bytes, length: usize) -> Result<Bytes> {
    ensure!(length <= bytes.len(), "the message ends early");
    Ok(bytes.split_to(length))
}

fn varint(bytes: &mut Bytes) -> Result<u64> {
    let byte = bytes.try_get_u8()?;
    Ok(u64::from(byte & 0x7f) | if byte < 0x80 { 0 } else { varint(bytes)? << 7 })
}

fn signed(bytes: &mut Bytes, width: usize) -> Result<i64> {
    let unused = 64 - 8 * width;
    Ok((bytes.try_get_uint(width)? << unused).cast_signed() >> unused)
}
