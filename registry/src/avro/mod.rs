//! Avro data as JSON, in the forms that docs/schemas.md lists.

mod normalize;
mod read;
mod write;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_avro_fast::schema::{LogicalType, RegularType, SchemaKey, SchemaMut};
use serde_json::Value;

use self::normalize::{Defaults, normalize};
use crate::error::{Error, Result};

/// Some values take no bytes, so the size of the data does not bound the work of converting it.
const MAX_VALUES: usize = 1 << 20;
const MAX_DEPTH: usize = 64;
/// The library follows a schema by recursion, so these two keep it within the stack.
const MAX_TYPE_DEPTH: usize = 128;
const MAX_RECORD_TYPES: usize = 1000;

#[derive(Debug)]
pub(crate) struct Avro {
    types: SchemaMut,
    reader: serde_avro_fast::Schema,
    defaults: Defaults,
    /// The normalized text of this schema and of all that it imports, directly or not.
    sources: BTreeSet<Arc<str>>,
}

impl Avro {
    /// Also returns the schema in a form that does not depend on how it was spelled.
    pub(crate) fn parse<'a>(
        mut schema: Value,
        imports: impl Iterator<Item = &'a Self>,
    ) -> Result<(Self, Value)> {
        let mut defaults = Defaults::new();
        let mut sources = BTreeSet::new();
        normalize(&mut schema, "", &mut defaults);
        for import in imports {
            sources.extend(import.sources.iter().cloned());
            defaults.extend(import.defaults.clone());
        }
        if defaults.len() > MAX_RECORD_TYPES {
            return Err(Error::TooLarge(MAX_RECORD_TYPES, "record types in an Avro schema"));
        }

        let invalid = |error| Error::InvalidSchema(format!("{error}"));
        let text = schema.to_string();
        let mut types = SchemaMut::from_schemata(&text, &sources).map_err(invalid)?;
        check_depth(&types, SchemaKey::root(), 0, &mut BTreeSet::new())?;
        for node in types.nodes_mut() {
            node.logical_type.take_if(|logical| !matches!(logical, LogicalType::Decimal(_)));
        }
        let reader = types.clone().freeze().map_err(invalid)?;
        sources.insert(text.into());
        Ok((Self { types, reader, defaults, sources }, schema))
    }

    /// The length of its text with all its imports, each of which it holds in parsed form.
    pub(crate) fn size(&self) -> usize {
        self.sources.iter().map(|source| source.len()).sum()
    }
}

fn check_depth(
    types: &SchemaMut,
    key: SchemaKey,
    depth: usize,
    seen: &mut BTreeSet<SchemaKey>,
) -> Result<()> {
    if !seen.insert(key) {
        return Ok(());
    }
    if depth > MAX_TYPE_DEPTH {
        return Err(Error::TooLarge(MAX_TYPE_DEPTH, "levels of types in an Avro schema"));
    }
    let inner = match &types[key].type_ {
        RegularType::Array(array) => vec![array.items],
        RegularType::Map(map) => vec![map.values],
        RegularType::Union(union) => union.variants.clone(),
        RegularType::Record(record) => record.fields.iter().map(|field| field.type_).collect(),
        _ => Vec::new(),
    };
    inner.into_iter().try_for_each(|key| check_depth(types, key, depth + 1, seen))
}
