//! A schema as clients send it, and as the registry keeps it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::avro::Avro;
use crate::error::{Error, Result};

/// The language of a schema.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum SchemaType {
    /// Apache Avro.
    #[default]
    Avro,
    /// JSON Schema.
    Json,
    /// Protocol Buffers, as source text or as a file descriptor in base64.
    Protobuf,
}

/// What a client registers or looks up, and gets back unchanged.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Definition {
    pub(crate) schema: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) schema_type: Option<SchemaType>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) references: Option<Vec<Reference>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) metadata: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rule_set: Option<Value>,
}

/// Another schema that this one imports under `name`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Reference {
    name: String,
    pub(crate) subject: String,
    pub(crate) version: i32,
}

#[derive(Debug)]
pub(crate) enum Format {
    Avro(Box<Avro>),
    Json,
    Protobuf,
}

#[derive(Debug)]
pub(crate) struct Schema {
    pub(crate) definition: Definition,
    pub(crate) format: Format,
    /// Equal for two definitions that differ only in spelling, which share an id.
    pub(crate) identity: String,
}

impl Schema {
    /// `imports` are the schemas that the definition's references stand for, with their ids.
    pub(crate) fn parse(definition: Definition, imports: &[(u32, Arc<Self>)]) -> Result<Self> {
        let json = || {
            serde_json::from_str::<Value>(&definition.schema)
                .map_err(|error| Error::InvalidSchema(format!("it is not JSON: {error}")))
        };
        let schema_type = definition.schema_type.unwrap_or_default();
        let (format, content) = match schema_type {
            SchemaType::Avro => {
                let imported = imports.iter().filter_map(|(_, import)| match &import.format {
                    Format::Avro(avro) => Some(&**avro),
                    Format::Json | Format::Protobuf => None,
                });
                let (avro, normalized) = Avro::parse(json()?, imported)?;
                (Format::Avro(Box::new(avro)), normalized)
            }
            SchemaType::Json => (Format::Json, json()?),
            SchemaType::Protobuf => (Format::Protobuf, definition.schema.trim().into()),
        };
        let Definition { references, metadata, rule_set, .. } = &definition;
        let references = references.as_deref().unwrap_or_default();
        let import_ids: Vec<u32> = imports.iter().map(|(id, _)| *id).collect();
        let identity = json!([schema_type, content, references, import_ids, metadata, rule_set]);
        Ok(Self { identity: identity.to_string(), definition, format })
    }

    /// What it counts for against the registry's limit.
    pub(crate) fn size(&self) -> usize {
        let text = self.identity.len().max(self.definition.schema.len());
        match &self.format {
            Format::Avro(avro) => text.max(avro.size()),
            Format::Json | Format::Protobuf => text,
        }
    }
}
