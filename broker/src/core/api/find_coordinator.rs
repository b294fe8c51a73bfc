//! FindCoordinator: the broker that serves a group or a transactional id.

use std::iter::once;

use ktrial_wire::messages::find_coordinator_response::Coordinator;
use ktrial_wire::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use ktrial_wire::{ErrorCode, StrBytes, error_name};

use super::serve::{Serve, code_of, text};
use super::{Call, Subject};
use crate::core::acl::ResourceType;
use crate::core::brokers::Broker;
use crate::core::context::Context;
use crate::core::log::{InternalTopic, Logs};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const FIRST_BATCHED_VERSION: i16 = 4;

impl Serve for FindCoordinatorRequest {
    type Response = FindCoordinatorResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<FindCoordinatorResponse> {
        let (topic, resource_type) = match self.key_type {
            GROUP => (InternalTopic::Offsets, ResourceType::Group),
            TRANSACTION => (InternalTopic::Transactions, ResourceType::TransactionalId),
            _ => return Some(self.refuse(call.version, ErrorCode::InvalidRequest)),
        };
        Some(answer(self, call.version, |key| {
            call.check_access(resource_type, key)?;
            let coordinator = context.env.coordinator(topic, key)?;
            context.env.brokers.get(coordinator).ok_or(ErrorCode::CoordinatorNotAvailable)
        }))
    }

    fn refuse(&self, version: i16, error: ErrorCode) -> FindCoordinatorResponse {
        answer(self, version, |_| Err(error))
    }

    fn error_codes(response: &FindCoordinatorResponse) -> impl Iterator<Item = i16> {
        once(response.error_code).chain(response.coordinators.iter().map(|found| found.error_code))
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        let single = self.coordinator_keys.is_empty().then_some(&self.key);
        let keys = single.into_iter().chain(&self.coordinator_keys).map(StrBytes::as_str);
        let add = if self.key_type == GROUP {
            Subject::with_group
        } else {
            Subject::with_transactional_id
        };
        keys.fold(Subject::default(), add)
    }
}

fn answer<'a>(
    request: &FindCoordinatorRequest,
    version: i16,
    find: impl Fn(&str) -> Result<&'a Broker, ErrorCode>,
) -> FindCoordinatorResponse {
    let describe = |key: &StrBytes| {
        let found = find(key);
        let (id, host, port) =
            found.map_or((-1, "", -1), |broker| (broker.id, &broker.host, broker.port.into()));
        Coordinator::default()
            .with_key(key.clone())
            .with_error_code(code_of(&found))
            .with_node_id(id.into())
            .with_host(text(host))
            .with_port(port)
    };
    let response = FindCoordinatorResponse::default();
    if version >= FIRST_BATCHED_VERSION {
        return response.with_coordinators(request.coordinator_keys.iter().map(describe).collect());
    }
    let found = describe(&request.key);
    let message = ErrorCode::try_from_code(found.error_code).map_or("NONE".into(), error_name);
    response
        .with_error_code(found.error_code)
        .with_error_message(Some(message.into()))
        .with_node_id(found.node_id)
        .with_host(found.host)
        .with_port(found.port)
}
