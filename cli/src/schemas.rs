//! `--schema`, and what the schema registry means for the records of a promise.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ktrial::Promise;
use ktrial_registry::{Registry, SchemaType};
use serde_json::Value;

use crate::error::{Error, Result};

/// It is over the registry's own limit, so that a file which is cut here is refused there.
const MAX_FILE_BYTES: u64 = 2 << 20;

#[derive(Debug, clap::Args)]
pub(crate) struct SchemaOptions {
    /// First registers a .avsc, .json or .proto file in the schema registry. The files of --input and
    /// --expect are written with the schemas of TOPIC-key and TOPIC-value; may be repeated
    #[arg(long = "schema", value_name = "SUBJECT:FILE", value_parser = parse_schema)]
    schemas: Vec<SchemaFile>,
}

#[derive(Clone, Debug)]
struct SchemaFile {
    subject: String,
    path: PathBuf,
    schema_type: SchemaType,
}

impl SchemaOptions {
    pub(crate) fn registry(&self) -> Result<Registry> {
        let registry = Registry::new();
        for SchemaFile { subject, path, schema_type } in &self.schemas {
            let refuse = |cause: &dyn std::error::Error| {
                Error::Usage(format!("cannot register {}: {cause}", path.display()))
            };
            let text =
                File::open(path).and_then(|file| io::read_to_string(file.take(MAX_FILE_BYTES)));
            let text = text.map_err(|error| refuse(&error))?;
            let text = text.trim_start_matches('\u{feff}');
            registry.register(subject, *schema_type, text).map_err(|error| refuse(&error))?;
        }
        Ok(registry)
    }
}

/// Reads a topic's records from a file, and writes each part that has a schema as a serializer would.
#[cfg(unix)]
pub(crate) fn read_records(
    registry: &Registry,
    topic: &str,
    path: &Path,
) -> Result<ktrial_explore::Records> {
    use ktrial_explore::internal::{Serializer, Serializers};

    let serializer = |part| {
        let subject = format!("{topic}-{part}");
        registry.has_subject(&subject).then(|| -> Serializer<'_> {
            Box::new(move |json| registry.encode(&subject, json).map_err(|error| error.to_string()))
        })
    };
    let serializers = Serializers { key: serializer("key"), value: serializer("value") };
    Ok(ktrial_explore::Records::read_with(path, &serializers)?)
}

/// Has a promise read Avro and JSON Schema records as JSON.
pub(crate) fn decoding(registry: &Registry, promise: Promise) -> Promise {
    let registry = registry.clone();
    promise.decoding(move |bytes| {
        // A string is its text, so that it matches the same key in a plain topic or a sink.
        let text = match registry.decode(bytes)? {
            Value::String(text) => text,
            other => other.to_string(),
        };
        Some(text.into_bytes())
    })
}

fn parse_schema(text: &str) -> Result<SchemaFile, &'static str> {
    let (subject, path) =
        text.split_once(':').ok_or("give a subject and a file, as in orders-value:order.avsc")?;
    let schema_type = match Path::new(path).extension().and_then(|ending| ending.to_str()) {
        Some("avsc") => SchemaType::Avro,
        Some("json") => SchemaType::Json,
        Some("proto") => SchemaType::Protobuf,
        _ => return Err("end the file's name with .avsc, .json (for JSON Schema) or .proto"),
    };
    Ok(SchemaFile { subject: subject.to_owned(), path: path.into(), schema_type })
}
