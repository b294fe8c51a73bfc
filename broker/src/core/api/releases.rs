//! The versions of each request that a release of Kafka serves.

use std::ops::RangeInclusive;

use ktrial_wire::messages::ApiKey;

use super::{Api, legacy};
use crate::core::settings::Release;

impl Api {
    pub(crate) fn versions_in(self, release: Release) -> RangeInclusive<i16> {
        let latest = self.versions();
        match release {
            Release::V4_1 => latest.min..=latest.max,
            Release::V3_9 => {
                legacy::oldest_version(self).unwrap_or(latest.min)
                    ..=newest_in_3_9(self.key()).unwrap_or(latest.max)
            }
        }
    }
}

/// `None` if no later release has added a version.
fn newest_in_3_9(key: ApiKey) -> Option<i16> {
    Some(match key {
        ApiKey::AlterPartitionReassignments
        | ApiKey::ConsumerGroupDescribe
        | ApiKey::ConsumerGroupHeartbeat
        | ApiKey::ListConfigResources => 0,
        ApiKey::DescribeCluster | ApiKey::ListTransactions | ApiKey::UpdateFeatures => 1,
        ApiKey::EndTxn | ApiKey::TxnOffsetCommit => 4,
        ApiKey::DescribeGroups => 5,
        ApiKey::ListOffsets => 9,
        ApiKey::Produce => 11,
        ApiKey::Metadata => 12,
        ApiKey::Fetch => 17,
        _ => return None,
    })
}
