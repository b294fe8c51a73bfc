//! The registry's tables: schemas by id, and versions by subject.

use std::collections::{BTreeMap, HashMap};
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::schema::Schema;
use crate::{MAX_SUBJECT_BYTES, MAX_TOTAL_BYTES, MAX_VERSIONS};

/// Every distinct schema. Ids count from 1, and are never given again.
#[derive(Debug, Default)]
pub(crate) struct Schemas {
    by_id: Vec<Arc<Schema>>,
    ids: HashMap<String, u32>,
    bytes: usize,
}

impl Schemas {
    pub(crate) fn get(&self, id: u32) -> Result<Arc<Schema>> {
        let schema = id.checked_sub(1).and_then(|index| self.by_id.get(index as usize));
        schema.cloned().ok_or_else(|| Error::UnknownId(id.to_string()))
    }

    pub(crate) fn id_of(&self, schema: &Schema) -> Option<u32> {
        self.ids.get(&schema.identity).copied()
    }

    pub(crate) fn add(&mut self, schema: Schema) -> Result<u32> {
        if let Some(id) = self.id_of(&schema) {
            return Ok(id);
        }
        let bytes = self.bytes + schema.size();
        if bytes > MAX_TOTAL_BYTES {
            return Err(Error::TooLarge(MAX_TOTAL_BYTES, "bytes of schemas in all"));
        }
        self.bytes = bytes;
        let id = self.by_id.len() as u32 + 1;
        self.ids.insert(schema.identity.clone(), id);
        self.by_id.push(Arc::new(schema));
        Ok(id)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Version {
    Latest,
    Number(u32),
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match (text, text.parse::<i32>()) {
            ("latest", _) | (_, Ok(-1)) => Ok(Self::Latest),
            (_, Ok(number @ 1..)) => Ok(Self::Number(number.unsigned_abs())),
            _ => Err(Error::InvalidVersion(text.to_owned())),
        }
    }
}

/// One version of a subject.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Registration {
    pub(crate) version: u32,
    pub(crate) id: u32,
}

/// It is kept for the clients that set it and read it back. Nothing enforces it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum Compatibility {
    #[default]
    None,
    Backward,
    BackwardTransitive,
    Forward,
    ForwardTransitive,
    Full,
    FullTransitive,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Subjects {
    /// Each subject's schema ids, in the order of its versions.
    ids: BTreeMap<String, Vec<u32>>,
    version_count: usize,
    levels: HashMap<String, Compatibility>,
    pub(crate) default_level: Compatibility,
}

impl Subjects {
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.ids.keys().map(String::as_str)
    }

    pub(crate) fn versions(
        &self,
        subject: &str,
    ) -> Result<impl Iterator<Item = Registration> + use<'_>> {
        let ids = self.ids.get(subject).ok_or_else(|| Error::UnknownSubject(subject.to_owned()))?;
        Ok(numbered(ids))
    }

    pub(crate) fn version(&self, subject: &str, version: Version) -> Result<Registration> {
        let ids = self.ids.get(subject).ok_or_else(|| Error::UnknownSubject(subject.to_owned()))?;
        let version = match version {
            Version::Latest => ids.len() as u32,
            Version::Number(number) => number,
        };
        let id = version.checked_sub(1).and_then(|index| ids.get(index as usize));
        id.map(|&id| Registration { version, id })
            .ok_or_else(|| Error::UnknownVersion(subject.to_owned(), version))
    }

    /// The subjects that have this schema, and its version in each.
    pub(crate) fn uses_of(&self, id: u32) -> impl Iterator<Item = (&str, u32)> {
        self.ids.iter().filter_map(move |(subject, ids)| {
            numbered(ids).find(|found| found.id == id).map(|found| (&**subject, found.version))
        })
    }

    /// Makes a schema the subject's next version, unless it is one of its versions already.
    pub(crate) fn add(&mut self, subject: &str, id: u32) -> Result<()> {
        check_name(subject)?;
        if self.ids.get(subject).is_some_and(|ids| ids.contains(&id)) {
            return Ok(());
        }
        if self.version_count == MAX_VERSIONS {
            return Err(Error::TooLarge(MAX_VERSIONS, "versions in all"));
        }
        self.version_count += 1;
        self.ids.entry(subject.to_owned()).or_default().push(id);
        Ok(())
    }

    pub(crate) fn level(&self, subject: &str) -> Result<Compatibility> {
        self.levels.get(subject).copied().ok_or_else(|| Error::NoSubjectLevel(subject.to_owned()))
    }

    pub(crate) fn set_level(&mut self, subject: &str, level: Compatibility) -> Result<()> {
        check_name(subject)?;
        if self.levels.len() == MAX_VERSIONS && !self.levels.contains_key(subject) {
            return Err(Error::TooLarge(MAX_VERSIONS, "compatibility levels"));
        }
        self.levels.insert(subject.to_owned(), level);
        Ok(())
    }
}

fn numbered(ids: &[u32]) -> impl Iterator<Item = Registration> {
    ids.iter().zip(1..).map(|(&id, version)| Registration { version, id })
}

fn check_name(subject: &str) -> Result<()> {
    let fits = (1..=MAX_SUBJECT_BYTES).contains(&subject.len());
    if fits && !subject.contains(char::is_control) { Ok(()) } else { Err(Error::InvalidSubject) }
}
