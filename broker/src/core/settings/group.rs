//! The values of the group settings that are more than a number.

use super::definition::{FromSetting, Kind, list_items};

/// Which protocols groups may use. The classic one is always on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GroupProtocols {
    pub(crate) consumer: bool,
}

impl GroupProtocols {
    pub(super) const KIND: Kind = Kind::AnyOf(&["classic", "consumer"]);
}

impl FromSetting for GroupProtocols {
    fn from_setting(value: &str) -> Self {
        Self { consumer: list_items(value).any(|name| name == "consumer") }
    }
}

/// Whether a group may change protocol while it has members.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Migration {
    pub(crate) upgrade: bool,
    pub(crate) downgrade: bool,
}

impl Migration {
    pub(super) const KIND: Kind =
        Kind::OneOf(&["bidirectional", "upgrade", "downgrade", "disabled"]);
}

impl FromSetting for Migration {
    fn from_setting(value: &str) -> Self {
        let allows = |direction| value == direction || value == "bidirectional";
        Self { upgrade: allows("upgrade"), downgrade: allows("downgrade") }
    }
}
