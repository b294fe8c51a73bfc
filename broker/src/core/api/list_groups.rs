//! ListGroups. Each broker lists the groups that it coordinates.

use std::iter::once;

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::list_groups_response::ListedGroup;
use ktrial_wire::messages::{ListGroupsRequest, ListGroupsResponse};
use ktrial_wire::sorted::SortedSet;

use super::Call;
use super::serve::{Serve, text};
use crate::core::acl::{CLUSTER_NAME, ResourceType};
use crate::core::context::Context;
use crate::core::log::InternalTopic;

impl Serve for ListGroupsRequest {
    type Response = ListGroupsResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<ListGroupsResponse> {
        if let Err(error) = context.env.check_all_loaded(InternalTopic::Offsets, call.broker) {
            return Some(self.refuse(call.version, error));
        }
        let states: SortedSet<_> =
            self.states_filter.iter().map(|state| state.trim().to_lowercase()).collect();
        let kinds: SortedSet<_> =
            self.types_filter.iter().map(|kind| kind.to_lowercase()).collect();
        let passes = |filter: &SortedSet<_>, name: &str| {
            filter.is_empty() || filter.contains(&name.to_lowercase())
        };
        let sees_all = call.may_see(context.env, ResourceType::Cluster, CLUSTER_NAME);
        let is_visible = |id| sees_all || call.may_see(context.env, ResourceType::Group, id);
        let groups =
            context.groups.iter().filter(|(id, _)| is_visible(id)).filter_map(|(id, group)| {
                context.env.check_coordinator(InternalTopic::Offsets, id, call.broker).ok()?;
                let group = group.membership();
                (passes(&states, group.state()) && passes(&kinds, group.kind())).then(|| {
                    ListedGroup::default()
                        .with_group_id(text(id))
                        .with_protocol_type(text(group.protocol_type()))
                        .with_group_state(group.state().into())
                        .with_group_type(group.kind().into())
                })
            });
        Some(ListGroupsResponse::default().with_groups(groups.collect()))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> ListGroupsResponse {
        ListGroupsResponse::default().with_error_code(error.code())
    }

    fn error_codes(response: &ListGroupsResponse) -> impl Iterator<Item = i16> {
        once(response.error_code)
    }
}
