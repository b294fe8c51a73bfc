//! The user's own records, in JSON Lines: the input of a run, or what must come of it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use ktrial::{NewRecord, Row};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::error::Category;
use serde_json::value::RawValue;

use crate::error::{Error, Result};

const MAX_FILE_MIB: u64 = 256;
/// A topic is given as many partitions as its records name.
const MAX_PARTITIONS: i32 = 1000;

/// Records, as the control API takes them or as `kcat -J` writes them, one to a line.
///
/// ```
/// let orders: ktrial_explore::Records = r#"
///     {"key": "order-1", "value": {"coffees": 2}}
///     {"key": "order-2", "value": "any text", "headers": [["source", "till"]]}
/// "#
/// .parse()?;
/// # Ok::<(), ktrial_explore::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Records(Arc<[Given]>);

/// Makes the bytes of a key or a value from its JSON, or says why it cannot.
pub type Serializer<'a> = Box<dyn Fn(&Value) -> Result<Vec<u8>, String> + 'a>;

/// What writes a file's keys and values. A part that has no serializer is written as it was typed.
#[derive(Default)]
pub struct Serializers<'a> {
    /// For keys.
    pub key: Option<Serializer<'a>>,
    /// For values.
    pub value: Option<Serializer<'a>>,
}

type Headers = Vec<(String, Option<Vec<u8>>)>;

/// The record of one line.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Given {
    key: Option<Vec<u8>>,
    /// The outer `None` is a value that was left out, and the inner one a tombstone.
    value: Option<Option<Vec<u8>>>,
    headers: Headers,
    partition: Option<i32>,
    timestamp: Option<i64>,
}

/// The fields that start with an underscore only say where a record was read.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line<'a> {
    #[serde(borrow)]
    key: Option<&'a RawValue>,
    #[serde(borrow, default, alias = "payload", deserialize_with = "even_if_null")]
    value: Option<&'a RawValue>,
    #[serde(borrow)]
    headers: Option<&'a RawValue>,
    partition: Option<i32>,
    #[serde(alias = "ts")]
    timestamp: Option<i64>,
    #[serde(default, rename = "topic")]
    _topic: IgnoredAny,
    #[serde(default, rename = "offset")]
    _offset: IgnoredAny,
    #[serde(default, rename = "tstype")]
    _timestamp_type: IgnoredAny,
    #[serde(default, rename = "broker")]
    _broker: IgnoredAny,
    #[serde(default, rename = "key_schema_id")]
    _key_schema_id: IgnoredAny,
    #[serde(default, rename = "value_schema_id")]
    _value_schema_id: IgnoredAny,
}

impl Records {
    /// Reads a file of up to 256 MiB.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::read_with(path.as_ref(), &Serializers::default())
    }

    #[doc(hidden)]
    pub fn read_with(path: &Path, serializers: &Serializers<'_>) -> Result<Self> {
        let refuse =
            |cause: String| Error::Invalid(format!("cannot read {}: {cause}", path.display()));
        let (mut bytes, limit) = (Vec::new(), MAX_FILE_MIB << 20);
        let read = File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes));
        if read.map_err(|error| refuse(error.to_string()))? as u64 > limit {
            return Err(refuse(format!("it is over {MAX_FILE_MIB} MiB; give a sample of it")));
        }
        Self::of_bytes(&bytes, serializers).map_err(refuse)
    }

    fn of_bytes(bytes: &[u8], serializers: &Serializers<'_>) -> Result<Self, String> {
        let records = parse_lines(bytes, |line| Given::parse(line, serializers))?;
        if records.is_empty() {
            Err("it has no record".to_owned())
        } else {
            Ok(Self(records.into()))
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn payload_bytes(&self) -> usize {
        let size = |part: &Option<Vec<u8>>| part.as_ref().map_or(0, Vec::len);
        let of_record = |it: &Given| {
            let headers = it.headers.iter().map(|(name, value)| name.len() + size(value));
            size(&it.key) + it.value.as_ref().map_or(0, size) + headers.sum::<usize>()
        };
        self.0.iter().map(of_record).sum()
    }

    /// How many partitions their topic needs, if any of them names one.
    pub(crate) fn partitions(&self) -> Option<i32> {
        self.0.iter().filter_map(|it| it.partition).max().map(|highest| highest + 1)
    }

    pub(crate) fn have_timestamps(&self) -> bool {
        self.0.iter().any(|it| it.timestamp.is_some())
    }

    pub(crate) fn to_write(&self) -> impl Iterator<Item = NewRecord> {
        self.0.iter().map(Given::to_write)
    }

    pub(crate) fn to_rows(&self) -> Arc<[Row]> {
        self.0.iter().map(Given::to_row).collect()
    }
}

impl FromStr for Records {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::of_bytes(text.as_bytes(), &Serializers::default())
            .map_err(|cause| Error::Invalid(format!("not records: {cause}")))
    }
}

/// Reads what a sink's command printed. A line is a record, a JSON object of the sink's own, or else
/// an identity.
pub(crate) fn rows_of_sink(printed: &[u8]) -> Result<Vec<Row>, String> {
    parse_lines(printed, |line| {
        if !line.starts_with('{') {
            return Ok(line.into());
        }
        if let Ok(record) = Given::parse(line, &Serializers::default()) {
            return Ok(record.to_row());
        }
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(line).map_err(describe)?;
        let key = fields.get("key").copied().map(bytes_of).transpose()?.flatten();
        Ok((key.unwrap_or_else(|| line.into()), line).into())
    })
}

/// Skips blank lines, and puts its line's number in front of any problem.
fn parse_lines<T>(
    bytes: &[u8],
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Vec<T>, String> {
    let parse_bytes = |line: &[u8]| {
        let text = str::from_utf8(line).ok().filter(|text| !text.contains('\0'));
        // Windows tools start a file with a byte order mark, and `cat` leaves it in the middle.
        let text = text.ok_or("it is not UTF-8 text")?.trim_start_matches('\u{feff}').trim();
        if text.is_empty() { Ok(None) } else { parse(text).map(Some) }
    };
    let lines = (1..).zip(bytes.split(|&byte| byte == b'\n'));
    let parsed =
        lines.map(|(number, line)| parse_bytes(line).map_err(|it| format!("line {number}: {it}")));
    parsed.filter_map(Result::transpose).collect()
}

impl Given {
    fn parse(text: &str, serializers: &Serializers<'_>) -> Result<Self, String> {
        const SHAPE: &str = r#"a record looks like {"key": "order-1", "value": {"id": 1}}"#;

        if !text.starts_with('{') {
            return Err(format!("it is not a JSON object; {SHAPE}, one to a line"));
        }
        let line: Line<'_> = serde_json::from_str(text).map_err(|error| {
            let problem = describe(error);
            match problem.split_once(", expected one of") {
                Some((unknown_field, _)) => format!("{unknown_field}; {SHAPE}"),
                None => problem,
            }
        })?;
        if line.key.is_none() && line.value.is_none() {
            return Err(format!("it has neither a key nor a value; {SHAPE}"));
        }
        if line.partition.is_some_and(|partition| !(0..MAX_PARTITIONS).contains(&partition)) {
            return Err(format!("give a partition from 0 to {}", MAX_PARTITIONS - 1));
        }
        Ok(Self {
            key: line
                .key
                .map(|key| serialize(key, serializers.key.as_ref()))
                .transpose()?
                .flatten(),
            value: line
                .value
                .map(|value| serialize(value, serializers.value.as_ref()))
                .transpose()?,
            headers: line.headers.map(headers_of).transpose()?.unwrap_or_default(),
            partition: line.partition,
            // kcat writes -1 for a record that has none.
            timestamp: line.timestamp.filter(|&timestamp| timestamp >= 0),
        })
    }

    fn to_write(&self) -> NewRecord {
        let mut record = NewRecord::new();
        if let Some(key) = &self.key {
            record = record.key(key);
        }
        if let Some(Some(value)) = &self.value {
            record = record.value(value);
        }
        if let Some(partition) = self.partition {
            record = record.partition(partition);
        }
        if let Some(timestamp) = self.timestamp {
            record = record.timestamp(timestamp);
        }
        self.headers.iter().fold(record, |record, (name, value)| match value {
            Some(value) => record.header(name, value),
            None => record.null_header(name),
        })
    }

    fn to_row(&self) -> Row {
        let row = Row::from(self.to_write());
        if self.value.is_some() { row } else { row.without_value() }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Binary {
    base64: String,
}

/// A null and given bytes pass a serializer by, so that a file can hold tombstones and poison records.
fn serialize(
    json: &RawValue,
    serializer: Option<&Serializer<'_>>,
) -> Result<Option<Vec<u8>>, String> {
    let Some(serializer) = serializer else { return bytes_of(json) };
    let value: Value = serde_json::from_str(json.get()).map_err(describe)?;
    if value.is_null() || (value.is_object() && Binary::deserialize(&value).is_ok()) {
        bytes_of(json)
    } else {
        serializer(&value).map(Some)
    }
}

/// A string is its text, `{"base64": "..."}` is those bytes, and other JSON stays as it was typed.
fn bytes_of(json: &RawValue) -> Result<Option<Vec<u8>>, String> {
    let text = json.get();
    if text == "null" || text.starts_with('"') {
        let string: Option<String> = serde_json::from_str(text).map_err(describe)?;
        return Ok(string.map(String::into_bytes));
    }
    match serde_json::from_str(text) {
        Ok(Binary { base64 }) if text.starts_with('{') => {
            BASE64_STANDARD.decode(base64).map(Some).map_err(|error| format!("bad base64: {error}"))
        }
        _ => Ok(Some(text.into())),
    }
}

/// The control API gives pairs. kcat gives names and values in turn, and its older releases an object.
fn headers_of(json: &RawValue) -> Result<Headers, String> {
    let text = json.get();
    let in_turn = || {
        let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
        let pair = |pair: &[_]| match *pair {
            [name, value] => Some((serde_json::from_str(RawValue::get(name)).ok()?, value)),
            _ => None,
        };
        items.chunks(2).map(pair).collect()
    };
    let by_name = || serde_json::from_str::<BTreeMap<_, _>>(text).ok().map(Vec::from_iter);
    let pairs: Vec<(String, &RawValue)> = (serde_json::from_str(text).ok())
        .or_else(in_turn)
        .or_else(by_name)
        .ok_or(r#"give the headers as [["name", "value"]]"#)?;
    pairs.into_iter().map(|(name, value)| Ok((name, bytes_of(value)?))).collect()
}

fn even_if_null<'de, D: Deserializer<'de>>(json: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(json).map(Some)
}

/// Each line is parsed alone, so the parser's own line number is always 1.
fn describe(error: serde_json::Error) -> String {
    match error.classify() {
        Category::Eof => "the JSON is cut short; a record must be whole on one line".to_owned(),
        _ => error.to_string().replace(" at line 1 column ", " at column "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str =
        "{\"key\": \"a\", \"value\": {\"n\": 1.50}}\n{\"key\": 2, \"value\": \"text\"}\n";

    fn written(text: &str) -> Vec<NewRecord> {
        text.parse::<Records>().unwrap().to_write().collect()
    }

    fn refusal(bytes: &[u8]) -> String {
        Records::of_bytes(bytes, &Serializers::default()).unwrap_err()
    }

    #[test]
    fn json_is_written_as_it_was_typed() {
        assert_eq!(written(CLEAN), [("a", r#"{"n": 1.50}"#).into(), ("2", "text").into()]);
        assert_eq!(written(r#"{"value": {"base64": "/wA="}}"#), [NewRecord::new().value([255, 0])]);
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let saved = format!("\u{feff}\r\n{}", CLEAN.replace('\n', " \r\n\r\n").trim_end());

        assert_eq!(written(&saved), written(CLEAN));
    }

    #[test]
    fn kcat_and_the_control_api_give_the_same_record() {
        let record = NewRecord::new().key("a").partition(2).timestamp(17).header("h", "x");
        let kcat = r#"{"topic":"t","partition":2,"offset":9,"tstype":"create","ts":17,"broker":1,"headers":["h","x","i",null],"key":"a","payload":null}"#;
        let control = r#"{"partition":2,"offset":9,"timestamp":17,"headers":[["h","x"],["i",null]],"key":"a","value":null}"#;

        assert_eq!(written(kcat), [record.null_header("i")]);
        assert_eq!(written(kcat), written(control));
        assert_eq!(kcat.parse::<Records>().unwrap().partitions(), Some(3));
    }

    #[test]
    fn a_refusal_has_its_line_and_its_cause() {
        for (bytes, cause) in [
            (
                &b"{\"key\": 1}\n\n{\"id\": 1}"[..],
                "line 3: unknown field `id`; a record looks like",
            ),
            (b"{\n  \"key\": 1\n}", "line 1: the JSON is cut short"),
            (b"[{\"key\": 1}]", "line 1: it is not a JSON object"),
            (b"{\"key\": 1},", "line 1: trailing characters at column 11"),
            (b"{\"key\": 1}\n{\"key\": \"caf\xe9\"}", "line 2: it is not UTF-8"),
            (b"{\0\"\0", "line 1: it is not UTF-8"),
            (b"{\"key\": 1, \"partition\": -1}", "line 1: give a partition from 0"),
            (b"{\"key\": 1, \"headers\": [\"h\"]}", "line 1: give the headers as"),
            (b"\n", "it has no record"),
        ] {
            assert!(refusal(bytes).starts_with(cause), "{}", refusal(bytes));
        }
    }

    #[test]
    fn a_sink_prints_identities_records_or_objects_of_its_own() {
        let own = r#"{"key": "c", "total": 3}"#;
        let printed = format!(" a \n{{\"key\": \"b\", \"value\": 2}}\n{own}\n");

        let rows = rows_of_sink(printed.as_bytes()).unwrap();

        assert_eq!(rows, ["a".into(), ("b", "2").into(), ("c", own).into()]);
        assert!(rows_of_sink(b"a\n{\"key\": ").unwrap_err().starts_with("line 2"));
    }
}
