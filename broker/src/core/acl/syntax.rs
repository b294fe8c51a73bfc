//! An ACL as people type it, such as `allow=User:alice,operation=write,topic=orders`.

use std::fmt;
use std::str::FromStr;

use serde_json::{Map, Value};

use super::binding::{Acl, AclOperation, ResourcePattern, ResourceType, WILDCARD};
use crate::error::{Error, Result};
use crate::text::fields::Fields;

const FIELDS: [&str; 5] = ["allow", "deny", "operation", "prefixed", "host"];

impl FromStr for Acl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let resource_types = ResourceType::ALL.iter().map(|known| known.label());
        let mut fields = Fields::parse(text, &Vec::from_iter(resource_types.chain(FIELDS)))?;
        let (allows, principal) = match (fields.optional("allow")?, fields.optional("deny")?) {
            (Some(principal), None) => (true, principal),
            (None, Some(principal)) => (false, principal),
            _ => {
                return Err(Error::field(
                    "allow",
                    "give either it or deny, as in allow=User:alice",
                ));
            }
        };
        let operation = fields.choice("operation", AclOperation::ALL, |known| known.label())?;
        let acl = Self {
            operation: *operation.ok_or_else(|| Error::field("operation", "it is missing"))?,
            pattern: pattern(&mut fields)?,
            host: fields.optional("host")?.unwrap_or_else(|| WILDCARD.to_owned()),
            principal,
            allows,
        };
        acl.validate()?;
        Ok(acl)
    }
}

fn pattern(fields: &mut Fields) -> Result<ResourcePattern> {
    let mut named = Vec::new();
    for &resource_type in ResourceType::ALL {
        named.extend(
            fields.optional::<String>(resource_type.label())?.map(|name| (resource_type, name)),
        );
    }
    let Ok([(resource_type, name)]) = <[_; 1]>::try_from(named) else {
        let problem = "an ACL is about one topic, group, transactional_id or cluster";
        return Err(Error::field("topic", problem));
    };
    Ok(ResourcePattern {
        resource_type,
        prefixed: fields.optional("prefixed")?.unwrap_or(false),
        name,
    })
}

/// The text that parses back to it. That is JSON if a name would not survive between commas.
impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = vec![
            (if self.allows { "allow" } else { "deny" }, &*self.principal),
            ("operation", self.operation.label()),
            (self.pattern.resource_type.label(), &self.pattern.name),
        ];
        if self.host != WILDCARD {
            fields.push(("host", &self.host));
        }
        if fields.iter().any(|(_, value)| value.contains(',') || value.trim() != *value) {
            let fields = fields.into_iter().map(|(name, value)| (name.to_owned(), value.into()));
            let prefixed = self.pattern.prefixed.then(|| ("prefixed".to_owned(), true.into()));
            return Value::from(Map::from_iter(fields.chain(prefixed))).fmt(f);
        }
        fields.extend(self.pattern.prefixed.then_some(("prefixed", "true")));
        let pairs = fields.iter().map(|(name, value)| format!("{name}={value}"));
        f.write_str(&Vec::from_iter(pairs).join(","))
    }
}
