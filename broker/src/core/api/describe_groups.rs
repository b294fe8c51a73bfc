//! DescribeGroups, which knows only classic groups. Any other is "Dead".

use ktrial_wire::ErrorCode;
use ktrial_wire::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use ktrial_wire::messages::{DescribeGroupsRequest, DescribeGroupsResponse};

use super::serve::{Serve, text};
use super::{Call, Subject};
use crate::core::acl::ResourceType;
use crate::core::context::Context;
use crate::core::group::{ClassicGroup, Group, Membership};
use crate::core::log::Logs;
use crate::core::settings::Release;

const FIRST_VERSION_WITH_NOT_FOUND: i16 = 6;

impl Serve for DescribeGroupsRequest {
    type Response = DescribeGroupsResponse;

    fn serve(&self, call: &Call, context: &mut Context<'_>) -> Option<DescribeGroupsResponse> {
        let dead = || DescribedGroup::default().with_group_state("Dead".into());
        Some(answer(self, |id| {
            call.check_access(ResourceType::Group, id)?;
            let mut group =
                match context.groups.find(context.env, call.broker, id)?.map(Group::membership) {
                    Some(Membership::Classic(group)) => {
                        describe(group, context.env.settings.release)
                    }
                    _ if call.version < FIRST_VERSION_WITH_NOT_FOUND => dead(),
                    _ => dead()
                        .with_error_code(ErrorCode::GroupIdNotFound.code())
                        .with_error_message(Some("there is no classic group with this id".into())),
                };
            if self.include_authorized_operations && group.error_code == 0 {
                group.authorized_operations =
                    call.authorized_operations(context.env, ResourceType::Group, id);
            }
            Ok(group)
        }))
    }

    fn refuse(&self, _: i16, error: ErrorCode) -> DescribeGroupsResponse {
        answer(self, |_| Err(error))
    }

    fn error_codes(response: &DescribeGroupsResponse) -> impl Iterator<Item = i16> {
        response.groups.iter().map(|group| group.error_code)
    }

    fn subject<'a>(&'a self, _: &'a Logs) -> Subject<'a> {
        self.groups.iter().fold(Subject::default(), |subject, id| subject.with_group(id))
    }
}

/// Only a stable group shows its protocol and its members' metadata, and in Kafka 3.9 their
/// assignments.
fn describe(group: &ClassicGroup, release: Release) -> DescribedGroup {
    let protocol = group.protocol().filter(|_| group.is_stable());
    let members = group.members().map(|(id, logged)| {
        let details = &logged.details;
        let metadata = protocol.and_then(|name| details.protocols.metadata(name));
        let assignment =
            Some(&logged.assignment).filter(|_| group.is_stable() || release > Release::V3_9);
        DescribedGroupMember::default()
            .with_member_id(text(id))
            .with_group_instance_id(details.instance_id.as_deref().map(text))
            .with_client_id(text(&details.client.id))
            .with_client_host(text(&details.client.host))
            .with_member_metadata(metadata.cloned().unwrap_or_default())
            .with_member_assignment(assignment.cloned().unwrap_or_default())
    });
    DescribedGroup::default()
        .with_group_state(group.state().into())
        .with_protocol_type(text(group.protocol_type()))
        .with_protocol_data(text(protocol.unwrap_or_default()))
        .with_members(members.collect())
}

fn answer(
    request: &DescribeGroupsRequest,
    describe: impl Fn(&str) -> Result<DescribedGroup, ErrorCode>,
) -> DescribeGroupsResponse {
    let groups = request.groups.iter().map(|id| {
        let group = describe(id)
            .unwrap_or_else(|error| DescribedGroup::default().with_error_code(error.code()));
        group.with_group_id(id.clone())
    });
    DescribeGroupsResponse::default().with_groups(groups.collect())
}
