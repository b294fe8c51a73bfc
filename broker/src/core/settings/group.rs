//! The settings that a group can have of its own, and those for all groups that are not numbers.

use super::definition::{Definition, FromSetting, Kind, at_least, list_items};

const fn defined(name: &'static str, default: &'static str, kind: Kind) -> Definition {
    Definition { name, default, kind }
}

/// Only the first two have an effect, since there are no share groups or streams groups.
pub(super) const GROUP_DEFINITIONS: &[Definition] = &[
    defined("consumer.heartbeat.interval.ms", "5000", at_least(1)),
    defined("consumer.session.timeout.ms", "45000", at_least(1)),
    defined("share.auto.offset.reset", "latest", Kind::Text),
    defined("share.heartbeat.interval.ms", "5000", at_least(1)),
    defined(
        "share.isolation.level",
        "read_uncommitted",
        Kind::OneOf(&["read_committed", "read_uncommitted"]),
    ),
    defined("share.record.lock.duration.ms", "30000", at_least(1000)),
    defined("share.session.timeout.ms", "45000", at_least(1)),
    defined("streams.heartbeat.interval.ms", "5000", at_least(1)),
    defined("streams.num.standby.replicas", "0", at_least(0)),
    defined("streams.session.timeout.ms", "45000", at_least(1)),
];

/// Which protocols groups may use. The classic one is always on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GroupProtocols {
    pub(crate) consumer: bool,
}

impl GroupProtocols {
    pub(super) const KIND: Kind = Kind::AnyOf(&["classic", "consumer", "share", "streams"]);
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
