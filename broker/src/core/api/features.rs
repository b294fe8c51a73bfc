//! The features whose levels a cluster advertises.

use crate::core::settings::{Release, Settings};

pub(super) const METADATA_VERSION: &str = "metadata.version";

pub(super) struct Feature {
    pub(super) name: &'static str,
    pub(super) min: i16,
    pub(super) max: i16,
    pub(super) level: i16,
}

pub(super) fn features(settings: &Settings) -> Vec<Feature> {
    let feature = |name, min, max, level| Feature { name, min, max, level };
    match settings.release {
        Release::V3_9 => vec![feature(METADATA_VERSION, 1, 21, 21)],
        Release::V4_1 => vec![
            feature("group.version", 0, 1, settings.group_version),
            feature(METADATA_VERSION, 7, 27, 27),
            feature("transaction.version", 0, 2, settings.transaction_version),
        ],
    }
}
