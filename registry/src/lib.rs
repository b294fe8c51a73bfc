//! The part of a Confluent Schema Registry that Kafka serializers use, in memory.
//!
//! [`Registry::routes`] is its HTTP API. [`Registry::encode`] and [`Registry::decode`] convert
//! between JSON and the bytes of a record: a zero, a schema's id in four bytes, and the data.
//!
//! ```
//! use ktrial_registry::{Registry, SchemaType};
//! use serde_json::json;
//!
//! let registry = Registry::new();
//! let order = r#"{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "long"}]}"#;
//! registry.register("orders-value", SchemaType::Avro, order)?;
//!
//! let bytes = registry.encode("orders-value", &json!({"id": 7}))?;
//! assert_eq!(bytes, [0, 0, 0, 0, 1, 14]);
//! assert_eq!(registry.decode(&bytes), Some(json!({"id": 7})));
//! # Ok::<(), ktrial_registry::Error>(())
//! ```

mod avro;
mod error;
mod http;
mod schema;
mod store;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;

pub use self::error::Error;
use self::error::Result;
pub use self::schema::SchemaType;
use self::schema::{Definition, Format, Schema};
use self::store::{Registration, Schemas, Subjects, Version};

const MAGIC_BYTE: u8 = 0;
const MAX_SCHEMA_BYTES: usize = 1 << 20;
const MAX_TOTAL_BYTES: usize = 32 << 20;
const MAX_VERSIONS: usize = 10_000;
const MAX_SUBJECT_BYTES: usize = 1024;

/// A handle on a registry. Its clones are handles on the same one.
#[derive(Clone, Debug, Default)]
pub struct Registry {
    schemas: Arc<Mutex<Schemas>>,
    subjects: Arc<Mutex<Subjects>>,
}

impl Registry {
    /// An empty registry.
    pub fn new() -> Self {
        Self::default()
    }

    /// Another registry, which starts with this one's subjects and then goes its own way.
    ///
    /// The two go on giving the same id to the same schema, so either can decode what was encoded
    /// with the other, and equal values have equal bytes.
    pub fn fork(&self) -> Self {
        let subjects = Arc::new(Mutex::new(self.subjects().clone()));
        Self { schemas: self.schemas.clone(), subjects }
    }

    /// The HTTP API, to be served at the root or under any prefix.
    pub fn routes(&self) -> axum::Router {
        http::routes().with_state(self.clone())
    }

    /// Makes a schema the subject's latest version unless the subject has it, and returns its id.
    pub fn register(&self, subject: &str, schema_type: SchemaType, text: &str) -> Result<u32> {
        let schema_type = Some(schema_type);
        self.add(subject, Definition { schema: text.to_owned(), schema_type, ..Default::default() })
    }

    /// Whether any schema is registered under a subject.
    pub fn has_subject(&self, subject: &str) -> bool {
        self.subjects().versions(subject).is_ok()
    }

    /// The bytes that a serializer writes for a value, with the subject's latest schema.
    ///
    /// A value is checked against an Avro schema. It is not checked against a JSON Schema.
    pub fn encode(&self, subject: &str, value: &Value) -> Result<Vec<u8>> {
        let Registration { id, .. } = self.subjects().version(subject, Version::Latest)?;
        let schema = self.schemas().get(id)?;
        let data = match &schema.format {
            Format::Avro(avro) => avro
                .encode(value)
                .map_err(|reason| Error::Mismatch { subject: subject.to_owned(), reason })?,
            Format::Json => value.to_string().into_bytes(),
            Format::Protobuf => return Err(Error::Protobuf(subject.to_owned())),
        };
        Ok([&[MAGIC_BYTE][..], &id.to_be_bytes(), &data].concat())
    }

    /// The value in these bytes, if they are exactly one value of a known Avro or JSON schema.
    pub fn decode(&self, bytes: &[u8]) -> Option<Value> {
        let (id, data) = bytes.strip_prefix(&[MAGIC_BYTE])?.split_first_chunk()?;
        let schema = self.schemas().get(u32::from_be_bytes(*id)).ok()?;
        match &schema.format {
            Format::Avro(avro) => avro.decode(data),
            Format::Json => serde_json::from_slice(data).ok(),
            Format::Protobuf => None,
        }
    }

    fn add(&self, subject: &str, definition: Definition) -> Result<u32> {
        let schema = self.parse(definition)?;
        let id = self.schemas().add(schema)?;
        self.subjects().add(subject, id)?;
        Ok(id)
    }

    fn look_up(&self, subject: &str, definition: Definition) -> Result<Registration> {
        let versions: Vec<_> = self.subjects().versions(subject)?.collect();
        let schema = self.parse(definition)?;
        let id = self.schemas().id_of(&schema);
        let found = versions.into_iter().find(|registration| Some(registration.id) == id);
        found.ok_or_else(|| Error::NotUnderSubject(subject.to_owned()))
    }

    fn parse(&self, definition: Definition) -> Result<Schema> {
        if definition.schema.len() > MAX_SCHEMA_BYTES {
            return Err(Error::TooLarge(MAX_SCHEMA_BYTES, "bytes in a schema"));
        }
        let imports = definition.references.iter().flatten().map(|reference| {
            let version = reference.version.to_string().parse()?;
            let Registration { id, .. } = self.subjects().version(&reference.subject, version)?;
            Ok((id, self.schemas().get(id)?))
        });
        let imports = imports.collect::<Result<Vec<_>>>().map_err(|error| {
            Error::InvalidSchema(format!("one of its references is missing: {error}"))
        })?;
        Schema::parse(definition, &imports)
    }

    fn schemas(&self) -> MutexGuard<'_, Schemas> {
        self.schemas.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn subjects(&self) -> MutexGuard<'_, Subjects> {
        self.subjects.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
