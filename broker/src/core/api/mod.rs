//! One file for each request: wire types in, calls to the core, wire types out.

mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod alter_client_quotas;
mod alter_configs;
mod alter_partition_reassignments;
mod alter_user_scram_credentials;
mod api_versions;
mod authorize;
mod awaiting;
mod consumer_group_describe;
mod consumer_group_heartbeat;
mod create_acls;
mod create_partitions;
mod create_topics;
mod delete_acls;
mod delete_groups;
mod delete_records;
mod delete_topics;
mod denial;
mod describe_acls;
mod describe_client_quotas;
mod describe_cluster;
mod describe_configs;
mod describe_groups;
mod describe_log_dirs;
mod describe_producers;
mod describe_quorum;
mod describe_topic_partitions;
mod describe_transactions;
mod describe_user_scram_credentials;
mod elect_leaders;
mod end_txn;
mod features;
mod fetch;
mod find_coordinator;
mod groups;
mod heartbeat;
mod init_producer_id;
mod join_group;
mod leave_group;
mod legacy;
mod limits;
mod list_config_resources;
mod list_groups;
mod list_offsets;
mod list_partition_reassignments;
mod list_transactions;
mod metadata;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod offset_for_leader_epoch;
mod produce;
mod releases;
mod sasl_authenticate;
mod sasl_handshake;
mod serve;
mod sync_group;
mod throttle;
mod txn_offset_commit;
mod update_features;
mod write_txn_markers;

use bytes::Bytes;
use ktrial_wire::protocol::VersionRange;
use ktrial_wire::{DecodeError, EncodeError, ErrorCode, Frame, messages as wire};

pub(crate) use api_versions::unsupported_version;
pub(crate) use authorize::Forbidden;
pub(crate) use awaiting::Awaiting;
pub(crate) use denial::{Denial, Scope};
pub(crate) use produce::Produce;
pub(crate) use serve::{Call, DecodeLimits, Subject};
use serve::{Inbound, Outbound, Serve};

use crate::core::context::Context;
pub(crate) use crate::core::fetch::FetchReply;
use crate::core::group::Reply;
use crate::core::log::Logs;
use crate::core::types::Ticket;

/// Declares the requests that are served, and so also those that are advertised.
macro_rules! served {
    ($($api:ident: $request:ty => $response:ty,)*) => {
        /// A Kafka request that ktrial serves.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[non_exhaustive]
        pub enum Api {
            $(
                #[doc = concat!("The ", stringify!($api), " request.")]
                $api,
            )*
        }

        impl Api {
            pub(crate) const ALL: &[Self] = &[$(Self::$api),*];

            /// The name that Kafka's protocol guide gives the request, such as `EndTxn`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$api => stringify!($api),)*
                }
            }

            pub(crate) fn key(self) -> wire::ApiKey {
                match self {
                    $(Self::$api => wire::ApiKey::$api,)*
                }
            }

            pub(crate) fn versions(self) -> VersionRange {
                match self {
                    $(Self::$api => <$request as Inbound>::VERSIONS,)*
                }
            }

            pub(crate) fn decode(
                self,
                body: Bytes,
                version: i16,
                limits: DecodeLimits,
            ) -> Result<Request, DecodeError> {
                let oldest = self.versions().min;
                if version < oldest {
                    return self.decode(legacy::upgrade(self, version, body)?, oldest, limits);
                }
                match self {
                    $(Self::$api => Inbound::read(body, version, limits).map(Request::$api),)*
                }
            }
        }

        #[derive(Clone, Debug)]
        pub(crate) enum Request {
            $($api($request),)*
        }

        impl Request {
            pub(crate) fn api(&self) -> Api {
                match self {
                    $(Self::$api(_) => Api::$api,)*
                }
            }

            /// See [`Serve::serve`].
            pub(crate) fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<Response> {
                match self {
                    $(Self::$api(request) => request.serve(call, context).map(Response::$api),)*
                }
            }

            /// See [`Serve::refuse`].
            pub(crate) fn refuse(&self, version: i16, error: ErrorCode) -> Response {
                match self {
                    $(Self::$api(request) => Response::$api(request.refuse(version, error)),)*
                }
            }

            /// See [`Serve::subject`].
            pub(crate) fn subject<'a>(&'a self, logs: &'a Logs) -> Subject<'a> {
                match self {
                    $(Self::$api(request) => request.subject(logs),)*
                }
            }
        }

        #[derive(Clone, Debug)]
        pub(crate) enum Response {
            $($api($response),)*
        }

        impl Response {
            /// The first error anywhere in the response.
            pub(crate) fn error(&self) -> Option<ErrorCode> {
                match self {
                    $(Self::$api(response) => {
                        <$request>::error_codes(response).find_map(ErrorCode::try_from_code)
                    })*
                }
            }

            pub(crate) fn encode(&self, version: i16, correlation_id: i32) -> Result<Frame, EncodeError> {
                match self {
                    $(Self::$api(response) => match <$request as Inbound>::VERSIONS.min {
                        oldest if version < oldest => legacy::encode(self, version, correlation_id)
                            .unwrap_or_else(|| response.write(oldest, correlation_id)),
                        _ => response.write(version, correlation_id),
                    },)*
                }
            }
        }

        $(impl From<$response> for Response {
            fn from(response: $response) -> Self {
                Self::$api(response)
            }
        })*
    };
}

served! {
    Produce: Produce => wire::ProduceResponse,
    Fetch: wire::FetchRequest => FetchReply,
    ListOffsets: wire::ListOffsetsRequest => wire::ListOffsetsResponse,
    Metadata: wire::MetadataRequest => wire::MetadataResponse,
    OffsetCommit: wire::OffsetCommitRequest => wire::OffsetCommitResponse,
    OffsetFetch: wire::OffsetFetchRequest => wire::OffsetFetchResponse,
    FindCoordinator: wire::FindCoordinatorRequest => wire::FindCoordinatorResponse,
    JoinGroup: wire::JoinGroupRequest => wire::JoinGroupResponse,
    Heartbeat: wire::HeartbeatRequest => wire::HeartbeatResponse,
    LeaveGroup: wire::LeaveGroupRequest => wire::LeaveGroupResponse,
    SyncGroup: wire::SyncGroupRequest => wire::SyncGroupResponse,
    DescribeGroups: wire::DescribeGroupsRequest => wire::DescribeGroupsResponse,
    ListGroups: wire::ListGroupsRequest => wire::ListGroupsResponse,
    ApiVersions: wire::ApiVersionsRequest => wire::ApiVersionsResponse,
    CreateTopics: wire::CreateTopicsRequest => wire::CreateTopicsResponse,
    DeleteTopics: wire::DeleteTopicsRequest => wire::DeleteTopicsResponse,
    DeleteRecords: wire::DeleteRecordsRequest => wire::DeleteRecordsResponse,
    InitProducerId: wire::InitProducerIdRequest => wire::InitProducerIdResponse,
    OffsetForLeaderEpoch: wire::OffsetForLeaderEpochRequest => wire::OffsetForLeaderEpochResponse,
    AddPartitionsToTxn: wire::AddPartitionsToTxnRequest => wire::AddPartitionsToTxnResponse,
    AddOffsetsToTxn: wire::AddOffsetsToTxnRequest => wire::AddOffsetsToTxnResponse,
    EndTxn: wire::EndTxnRequest => wire::EndTxnResponse,
    WriteTxnMarkers: wire::WriteTxnMarkersRequest => wire::WriteTxnMarkersResponse,
    TxnOffsetCommit: wire::TxnOffsetCommitRequest => wire::TxnOffsetCommitResponse,
    DescribeAcls: wire::DescribeAclsRequest => wire::DescribeAclsResponse,
    CreateAcls: wire::CreateAclsRequest => wire::CreateAclsResponse,
    DeleteAcls: wire::DeleteAclsRequest => wire::DeleteAclsResponse,
    DescribeConfigs: wire::DescribeConfigsRequest => wire::DescribeConfigsResponse,
    AlterConfigs: wire::AlterConfigsRequest => wire::AlterConfigsResponse,
    CreatePartitions: wire::CreatePartitionsRequest => wire::CreatePartitionsResponse,
    DeleteGroups: wire::DeleteGroupsRequest => wire::DeleteGroupsResponse,
    IncrementalAlterConfigs: wire::IncrementalAlterConfigsRequest => wire::IncrementalAlterConfigsResponse,
    OffsetDelete: wire::OffsetDeleteRequest => wire::OffsetDeleteResponse,
    DescribeLogDirs: wire::DescribeLogDirsRequest => wire::DescribeLogDirsResponse,
    DescribeClientQuotas: wire::DescribeClientQuotasRequest => wire::DescribeClientQuotasResponse,
    AlterClientQuotas: wire::AlterClientQuotasRequest => wire::AlterClientQuotasResponse,
    DescribeQuorum: wire::DescribeQuorumRequest => wire::DescribeQuorumResponse,
    UpdateFeatures: wire::UpdateFeaturesRequest => wire::UpdateFeaturesResponse,
    ListConfigResources: wire::ListConfigResourcesRequest => wire::ListConfigResourcesResponse,
    DescribeCluster: wire::DescribeClusterRequest => wire::DescribeClusterResponse,
    DescribeProducers: wire::DescribeProducersRequest => wire::DescribeProducersResponse,
    DescribeTransactions: wire::DescribeTransactionsRequest => wire::DescribeTransactionsResponse,
    ListTransactions: wire::ListTransactionsRequest => wire::ListTransactionsResponse,
    ConsumerGroupHeartbeat: wire::ConsumerGroupHeartbeatRequest => wire::ConsumerGroupHeartbeatResponse,
    ConsumerGroupDescribe: wire::ConsumerGroupDescribeRequest => wire::ConsumerGroupDescribeResponse,
    DescribeTopicPartitions: wire::DescribeTopicPartitionsRequest => wire::DescribeTopicPartitionsResponse,
    SaslHandshake: wire::SaslHandshakeRequest => wire::SaslHandshakeResponse,
    SaslAuthenticate: wire::SaslAuthenticateRequest => wire::SaslAuthenticateResponse,
    DescribeUserScramCredentials: wire::DescribeUserScramCredentialsRequest => wire::DescribeUserScramCredentialsResponse,
    AlterUserScramCredentials: wire::AlterUserScramCredentialsRequest => wire::AlterUserScramCredentialsResponse,
    ElectLeaders: wire::ElectLeadersRequest => wire::ElectLeadersResponse,
    AlterPartitionReassignments: wire::AlterPartitionReassignmentsRequest => wire::AlterPartitionReassignmentsResponse,
    ListPartitionReassignments: wire::ListPartitionReassignmentsRequest => wire::ListPartitionReassignmentsResponse,
}

impl Api {
    pub(crate) fn with_key(key: wire::ApiKey) -> Option<Self> {
        Self::ALL.iter().copied().find(|api| api.key() == key)
    }
}

impl std::fmt::Display for Api {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name())
    }
}

/// The answer to a JoinGroup or SyncGroup.
pub(crate) fn group_response(reply: Reply) -> (Ticket, Response) {
    match reply {
        Reply::Join(request, joined) => {
            (request.ticket, join_group::response(request.version, joined).into())
        }
        Reply::Sync(request, synced) => (request.ticket, sync_group::response(synced).into()),
    }
}
