//! Every setting that a Kafka broker has, whether or not it has an effect here.
//!
//! They are kept as text and read only when asked for, which keeps the library quick to build.

use super::Release;
use super::definition::Kind;

/// Names that start with these belong to one listener, or to a plug-in.
const OPEN_ENDED_PREFIXES: [&str; 3] = ["listener.name.", "rlmm.config.", "rsm.config."];

#[derive(Clone, Copy, Debug)]
pub(super) struct KafkaSetting {
    pub(super) name: &'static str,
    pub(super) kind: Kind,
    pub(super) update_mode: UpdateMode,
    pub(super) default: Option<&'static str>,
    /// The last release that describes it even if it is not set.
    pub(super) described_until: Option<Release>,
}

/// How a setting can change while a broker runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum UpdateMode {
    ReadOnly,
    PerBroker,
    ClusterWide,
}

pub(super) fn all() -> impl Iterator<Item = KafkaSetting> + Clone {
    let sections = include_str!("catalog.txt").split("\n\n").skip(1);
    let releases = [Some(Release::LATEST), None, Some(Release::V3_9)];
    sections.zip(releases).flat_map(|(section, described_until)| {
        section.lines().skip(1).filter_map(move |line| parse(line, described_until))
    })
}

pub(super) fn is_open_ended(name: &str) -> bool {
    OPEN_ENDED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

fn parse(line: &'static str, described_until: Option<Release>) -> Option<KafkaSetting> {
    let mut words = line.split(' ');
    let (name, kind) = (words.next()?, words.next()?);
    let (kind, least) = match kind.split_once(':') {
        Some((kind, least)) => (kind, Some(least.parse::<i32>().ok()?)),
        None => (kind, None),
    };
    let kind = match kind {
        "boolean" => Kind::Bool,
        "short" => Kind::Short(least.unwrap_or(i16::MIN.into())),
        "int" => Kind::Int(least.unwrap_or(i32::MIN), i32::MAX),
        "long" => Kind::Long(least.map_or(i64::MIN, i64::from)),
        "double" => Kind::Double,
        "list" => Kind::List,
        "class" => Kind::Class,
        "password" => Kind::Password,
        _ => Kind::Text,
    };
    let update_mode = match words.next()? {
        "cluster-wide" => UpdateMode::ClusterWide,
        "per-broker" => UpdateMode::PerBroker,
        _ => UpdateMode::ReadOnly,
    };
    let default = Some(words.next().unwrap_or_default()).filter(|&default| default != "null");
    Some(KafkaSetting { name, kind, update_mode, default, described_until })
}
