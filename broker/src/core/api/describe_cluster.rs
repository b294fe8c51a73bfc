//! DescribeCluster.

use std::iter::once;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::describe_cluster_response::DescribeClusterBroker;
use ktrial_wire::messages::{DescribeClusterRequest, DescribeClusterResponse};

use super::Call;
use super::metadata::CLUSTER_ID;
use super::serve::{Serve, text};
use crate::core::acl::{CLUSTER_NAME, ResourceType};
use crate::core::context::Context;

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

impl Serve for DescribeClusterRequest {
    type Response = DescribeClusterResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<DescribeClusterResponse> {
        match self.endpoint_type {
            BROKERS => {}
            CONTROLLERS => {
                return Some(self.refuse(call.version, ErrorCode::MismatchedEndpointType));
            }
            _ => return Some(self.refuse(call.version, ErrorCode::UnsupportedEndpointType)),
        }
        let brokers = context.env.brokers.all().iter();
        let brokers =
            brokers.filter(|broker| broker.running || self.include_fenced_brokers).map(|broker| {
                DescribeClusterBroker::default()
                    .with_broker_id(broker.id.into())
                    .with_host(text(&broker.host))
                    .with_port(broker.port.into())
                    .with_rack(context.env.settings.rack_of(broker.id).map(text))
                    .with_is_fenced(!broker.running)
            });
        let mut response = DescribeClusterResponse::default()
            .with_cluster_id(text(CLUSTER_ID))
            .with_controller_id(call.broker.into())
            .with_brokers(brokers.collect());
        if self.include_cluster_authorized_operations {
            response.cluster_authorized_operations =
                call.authorized_operations(context.env, ResourceType::Cluster, CLUSTER_NAME);
        }
        Some(response)
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> DescribeClusterResponse {
        DescribeClusterResponse::default().with_error_code(error.code())
    }

    fn error_codes(response: &DescribeClusterResponse) -> impl Iterator<Item = i16> {
        once(response.error_code)
    }
}
