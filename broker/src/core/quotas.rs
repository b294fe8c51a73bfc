//! Client quotas. They are kept and described, and slow nobody down.

use std::net::IpAddr;

use ktrial_wire::sorted::SortedMap;

pub(crate) const USER: &str = "user";
pub(crate) const CLIENT_ID: &str = "client-id";
pub(crate) const IP: &str = "ip";

/// Each quota of a user or client id, with whether it counts in whole numbers.
const CLIENT_QUOTAS: [(&str, bool); 4] = [
    ("consumer_byte_rate", true),
    ("controller_mutation_rate", false),
    ("producer_byte_rate", true),
    ("request_percentage", false),
];
const IP_QUOTAS: [(&str, bool); 1] = [("connection_creation_rate", true)];

/// Whom quotas are for: a name by each type. `None` stands for everyone who has no quota by name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct QuotaEntity(pub(crate) Vec<(String, Option<String>)>);

pub(crate) type QuotaValues = SortedMap<String, f64>;
pub(crate) type Quotas = SortedMap<QuotaEntity, QuotaValues>;

impl QuotaEntity {
    pub(crate) fn new(names: impl IntoIterator<Item = (String, Option<String>)>) -> Self {
        Self(SortedMap::from_iter(names).into_iter().collect())
    }

    pub(crate) fn name_by(&self, entity_type: &str) -> Option<Option<&str>> {
        self.0.iter().find(|(known, _)| known == entity_type).map(|(_, name)| name.as_deref())
    }

    pub(crate) fn check(&self) -> Result<(), &'static str> {
        let is_address = |name: &str| name.parse::<IpAddr>().is_ok();
        let mut types = self.0.iter().map(|(entity_type, _)| entity_type.as_str());
        match self.name_by(IP) {
            Some(name) if self.0.len() == 1 && name.is_none_or(is_address) => Ok(()),
            None if types.len() > 0 && types.all(|known| known == USER || known == CLIENT_ID) => {
                Ok(())
            }
            _ => Err("a quota is for a user, a client id, both of those, or one IP address"),
        }
    }

    /// Checks a value that is to be set.
    pub(crate) fn check_quota(&self, key: &str, value: f64) -> Result<(), &'static str> {
        let (known, largest) = match self.name_by(IP) {
            Some(_) => (&IP_QUOTAS[..], i32::MAX.into()),
            None => (&CLIENT_QUOTAS[..], i64::MAX as f64),
        };
        let &(_, is_whole) =
            known.iter().find(|(name, _)| *name == key).ok_or("there is no such quota")?;
        match value > 0.0 && (!is_whole || value.fract() <= 1e-6 && value <= largest) {
            true => Ok(()),
            false => {
                Err("a quota is above 0, and a rate of bytes or connections is a whole number")
            }
        }
    }
}
