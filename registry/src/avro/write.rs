//! JSON to Avro data.
//!
//! The library's serializer chooses among a union's records by Rust type names, and knows no
//! defaults. So this walks the schema's types itself.

use integer_encoding::VarInt;
use serde_avro_fast::schema::{Decimal, LogicalType, Record, RegularType, SchemaKey, SchemaNode};
use serde_json::{Map, Value};

use super::{Avro, MAX_DEPTH, MAX_VALUES};

/// The error says where the value departs from the schema.
type Written = Result<(), String>;

impl Avro {
    pub(crate) fn encode(&self, value: &Value) -> Result<Vec<u8>, String> {
        let mut writer = Writer { avro: self, data: Vec::new(), values: 0 };
        writer.value(SchemaKey::root(), value, Place::default())?;
        Ok(writer.data)
    }
}

struct Writer<'a> {
    avro: &'a Avro,
    data: Vec<u8>,
    values: usize,
}

#[derive(Clone, Copy, Default)]
struct Place {
    depth: usize,
    /// A schema gives a decimal's default as bytes, and not as digits.
    in_default: bool,
}

impl Writer<'_> {
    fn value(&mut self, key: SchemaKey, value: &Value, outer: Place) -> Written {
        self.values += 1;
        if self.values > MAX_VALUES || outer.depth > MAX_DEPTH {
            return Err("it is too large, or nested too deeply".into());
        }
        let place = Place { depth: outer.depth + 1, ..outer };
        let node = &self.avro.types[key];
        match (&node.type_, value) {
            (RegularType::Union(union), _) => self.union(&union.variants, value, place),
            (RegularType::Record(record), Value::Object(fields)) => {
                self.record(record, fields, place)
            }
            (RegularType::Array(array), Value::Array(items)) => {
                self.start_block(items.len());
                for (index, item) in items.iter().enumerate() {
                    self.value(array.items, item, place)
                        .map_err(|reason| format!("in item {index}: {reason}"))?;
                }
                self.long(0);
                Ok(())
            }
            (RegularType::Map(map), Value::Object(entries)) => {
                self.start_block(entries.len());
                for (name, entry) in entries {
                    self.bytes(name.as_bytes());
                    self.value(map.values, entry, place)
                        .map_err(|reason| format!("in {name:?}: {reason}"))?;
                }
                self.long(0);
                Ok(())
            }
            _ => self.scalar(node, value, place).ok_or_else(|| mismatch(value, &describe(node))),
        }
    }

    fn record(&mut self, record: &Record, given: &Map<String, Value>, place: Place) -> Written {
        let name = record.name.fully_qualified_name();
        let is_field = |key: &str| record.fields.iter().any(|field| field.name == key);
        if let Some(unknown) = given.keys().find(|key| !is_field(key)) {
            return Err(format!("{name} has no field {unknown:?}"));
        }
        let defaults = self.avro.defaults.get(name);
        for field in &record.fields {
            let name = &field.name;
            let written = match (given.get(name), defaults.and_then(|own| own.get(name))) {
                (Some(value), _) => self.value(field.type_, value, place),
                (None, Some(default)) => {
                    self.value(field.type_, default, Place { in_default: true, ..place })
                }
                (None, None) => {
                    return Err(format!("the field {name:?} is missing, and has no default"));
                }
            };
            written.map_err(|reason| format!("in {name}: {reason}"))?;
        }
        Ok(())
    }

    /// Takes the branch that `{"name": value}` names, or else the first that the value fits.
    fn union(&mut self, branches: &[SchemaKey], value: &Value, place: Place) -> Written {
        let types = &self.avro.types;
        let tagged = value.as_object().filter(|object| object.len() == 1);
        let named = branches.iter().enumerate().filter_map(|(index, &branch)| {
            Some((index, branch, tagged?.get(name_of(&types[branch].type_))?))
        });
        let plain = branches.iter().enumerate().map(|(index, &branch)| (index, branch, value));

        let start = self.data.len();
        let mut reasons = Vec::new();
        for (index, branch, value) in named.chain(plain) {
            self.long(index as i64);
            let Err(reason) = self.value(branch, value, place) else { return Ok(()) };
            self.data.truncate(start);
            if !matches!(types[branch].type_, RegularType::Null) {
                reasons.push(reason);
            }
        }
        let names: Vec<_> = branches.iter().map(|&branch| name_of(&types[branch].type_)).collect();
        match <[String; 1]>::try_from(reasons) {
            Ok([only]) => Err(only),
            Err(_) => Err(mismatch(value, &format!("any of {}", names.join(", ")))),
        }
    }

    fn scalar(&mut self, node: &SchemaNode, value: &Value, place: Place) -> Option<()> {
        let bytes = |size| match &node.logical_type {
            Some(LogicalType::Decimal(decimal)) if !place.in_default => {
                twos_complement(unscaled(value, decimal)?, size)
            }
            _ => value.as_str()?.chars().map(|character| character.try_into().ok()).collect(),
        };
        match &node.type_ {
            RegularType::Null => value.as_null()?,
            RegularType::Boolean => self.data.push(value.as_bool()?.into()),
            RegularType::Int => self.long(i32::try_from(value.as_i64()?).ok()?.into()),
            RegularType::Long => self.long(value.as_i64()?),
            RegularType::Float => self.data.extend((float(value)? as f32).to_le_bytes()),
            RegularType::Double => self.data.extend(float(value)?.to_le_bytes()),
            RegularType::String => self.bytes(value.as_str()?.as_bytes()),
            RegularType::Bytes => self.bytes(&bytes(None)?),
            RegularType::Fixed(fixed) => {
                self.data.extend(bytes(Some(fixed.size)).filter(|all| all.len() == fixed.size)?);
            }
            RegularType::Enum(choice) => {
                self.long(choice.symbols.iter().position(|symbol| value == symbol)? as i64);
            }
            _ => return None,
        }
        Some(())
    }

    /// The zero that ends every array and map is all that there is to an empty one.
    fn start_block(&mut self, count: usize) {
        if count > 0 {
            self.long(count as i64);
        }
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.long(bytes.len() as i64);
        self.data.extend(bytes);
    }

    fn long(&mut self, number: i64) {
        self.data.extend(number.encode_var_vec());
    }
}

fn float(value: &Value) -> Option<f64> {
    match value {
        Value::String(text) => text.parse().ok().filter(|number: &f64| !number.is_finite()),
        _ => value.as_f64(),
    }
}

/// The digits without their point. A number that would have to be rounded does not fit.
fn unscaled(value: &Value, decimal: &Decimal) -> Option<i128> {
    let text = match value {
        Value::String(text) if text.contains(|c: char| c.is_ascii_digit()) => text.clone(),
        Value::Number(number) if number.is_f64() => number.as_f64()?.to_string(),
        Value::Number(number) => number.to_string(),
        _ => return None,
    };
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let fraction = fraction.trim_end_matches('0');
    let padding = decimal.scale.checked_sub(fraction.len().try_into().ok()?)?;
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    let unscaled = digits.checked_mul(10i128.checked_pow(padding)?)?;
    (unscaled.unsigned_abs().to_string().len() <= decimal.precision).then_some(unscaled)
}

/// The number in `size` bytes, or in as few as hold it.
fn twos_complement(number: i128, size: Option<usize>) -> Option<Vec<u8>> {
    let sign_bits = if number < 0 { number.leading_ones() } else { number.leading_zeros() };
    let needed = (i128::BITS - sign_bits) as usize / 8 + 1;
    let bytes = number.to_be_bytes();
    let size = size.unwrap_or(needed);
    (needed..=bytes.len()).contains(&size).then(|| bytes[bytes.len() - size..].to_vec())
}

fn mismatch(value: &Value, wanted: &str) -> String {
    match value {
        Value::Array(_) => format!("an array is not {wanted}"),
        Value::Object(_) => format!("an object is not {wanted}"),
        _ => format!("{:.80} is not {wanted}", value.to_string()),
    }
}

fn describe(node: &SchemaNode) -> String {
    match (&node.type_, &node.logical_type) {
        (_, Some(LogicalType::Decimal(Decimal { precision, scale, .. }))) => {
            format!("a decimal of {precision} digits, with {scale} after the point")
        }
        (RegularType::Enum(choice), _) => format!("any of {}", choice.symbols.join(", ")),
        (RegularType::Fixed(fixed), _) => format!("a string of {} bytes", fixed.size),
        (other, _) => format!("of the type {}", name_of(other)),
    }
}

fn name_of(avro_type: &RegularType) -> &str {
    match avro_type {
        RegularType::Null => "null",
        RegularType::Boolean => "boolean",
        RegularType::Int => "int",
        RegularType::Long => "long",
        RegularType::Float => "float",
        RegularType::Double => "double",
        RegularType::Bytes => "bytes",
        RegularType::String => "string",
        RegularType::Array(_) => "array",
        RegularType::Map(_) => "map",
        RegularType::Union(_) => "union",
        RegularType::Record(record) => record.name.fully_qualified_name(),
        RegularType::Enum(choice) => choice.name.fully_qualified_name(),
        RegularType::Fixed(fixed) => fixed.name.fully_qualified_name(),
    }
}
