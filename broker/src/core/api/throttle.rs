//! Telling a client that it is throttled (KIP-219).

use super::{FetchReply, Response};

impl Response {
    /// Versions from before the field leave it out when they are encoded.
    pub(crate) fn throttle(&mut self, ms: i32) {
        macro_rules! set_in {
            ($($api:ident)*) => {
                match self {
                    $(Self::$api(response) => response.throttle_time_ms = ms,)*
                    // Kafka drops what it has read, since sending it would use up more quota.
                    Self::Fetch(reply) => {
                        *reply = FetchReply { throttle_ms: ms, ..FetchReply::default() };
                    }
                    Self::DescribeQuorum(_) => {}
                    Self::SaslAuthenticate(_) | Self::SaslHandshake(_) | Self::WriteTxnMarkers(_) => {}
                }
            };
        }
        set_in! {
            AlterClientQuotas CreateAcls DeleteAcls DescribeAcls DescribeClientQuotas
            DescribeLogDirs ListConfigResources UpdateFeatures
            AlterPartitionReassignments ElectLeaders ListPartitionReassignments
            AddOffsetsToTxn AddPartitionsToTxn AlterConfigs ApiVersions ConsumerGroupDescribe
            ConsumerGroupHeartbeat CreatePartitions CreateTopics DeleteGroups DeleteRecords
            DeleteTopics DescribeCluster DescribeConfigs DescribeGroups DescribeProducers
            DescribeTopicPartitions DescribeTransactions EndTxn FindCoordinator Heartbeat
            IncrementalAlterConfigs InitProducerId JoinGroup LeaveGroup ListGroups ListOffsets
            ListTransactions Metadata OffsetCommit OffsetDelete OffsetFetch OffsetForLeaderEpoch
            Produce SyncGroup TxnOffsetCommit
            AlterUserScramCredentials DescribeUserScramCredentials
        }
    }
}
