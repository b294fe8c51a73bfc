//! N logins, users, ACLs and quotas.

use anyhow::Result;
use bytes::Bytes;
use ktrial::Cluster;
use ktrial_raw_client::{checked, text};
use ktrial_wire::StrBytes;
use ktrial_wire::messages::*;

use super::{Results, Scene, connect};
use crate::session::Session;

const TOPIC: i8 = 2;
const LITERAL: i8 = 3;
const READ: i8 = 3;
const ALLOW: i8 = 3;
const SCRAM_SHA_256: i8 = 1;

fn name(number: usize) -> StrBytes {
    text(&format!("name-{number}"))
}

pub(super) async fn measure(size: usize, results: &mut Results) -> Result<()> {
    let builder = Cluster::builder()
        .user("admin", "secret")
        .set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
        .set("super.users", "User:admin");
    let scene = &mut Scene::start(builder, size, results).await?;
    log_in(&mut scene.session).await?;
    users(scene).await?;
    let logins = async |scene: &mut Scene<'_>| {
        for _ in 0..size {
            log_in(&mut connect(&scene.cluster).await?).await?;
        }
        Ok(())
    };
    scene.requests("SaslHandshake and SaslAuthenticate", logins).await?;
    acls(scene).await?;
    quotas(scene).await
}

async fn log_in(session: &mut Session) -> Result<()> {
    let handshake = SaslHandshakeRequest::default().with_mechanism(text("PLAIN"));
    session.call(&handshake, 1, |it| checked(it.error_code)).await?;
    let password = Bytes::from_static(b"\0admin\0secret");
    let login = SaslAuthenticateRequest::default().with_auth_bytes(password);
    session.call(&login, 1, |it| checked(it.error_code)).await.map(drop)
}

async fn users(scene: &mut Scene<'_>) -> Result<()> {
    let add = |number| {
        let user = alter_user_scram_credentials_request::ScramCredentialUpsertion::default()
            .with_name(name(number))
            .with_mechanism(SCRAM_SHA_256)
            .with_iterations(4096)
            .with_salt(Bytes::from_static(b"salt"))
            .with_salted_password(Bytes::from_static(&[7; 32]));
        AlterUserScramCredentialsRequest::default().with_upsertions(vec![user])
    };
    scene.each("AlterUserScramCredentials", 0, add).await?;
    let describe = |number| {
        let user = describe_user_scram_credentials_request::UserName::default();
        DescribeUserScramCredentialsRequest::default()
            .with_users(Some(vec![user.with_name(name(number))]))
    };
    scene.each("DescribeUserScramCredentials", 0, describe).await.map(drop)
}

async fn acls(scene: &mut Scene<'_>) -> Result<()> {
    let create = |number| {
        let acl = create_acls_request::AclCreation::default()
            .with_resource_type(TOPIC)
            .with_resource_name(name(number))
            .with_resource_pattern_type(LITERAL)
            .with_principal(text("User:alice"))
            .with_host(text("*"))
            .with_operation(READ)
            .with_permission_type(ALLOW);
        CreateAclsRequest::default().with_creations(vec![acl])
    };
    scene.each("CreateAcls", 2, create).await?;
    let describe = |number| {
        DescribeAclsRequest::default()
            .with_resource_type_filter(TOPIC)
            .with_resource_name_filter(Some(name(number)))
            .with_pattern_type_filter(LITERAL)
            .with_principal_filter(None)
            .with_host_filter(None)
            .with_operation(READ)
            .with_permission_type(ALLOW)
    };
    scene.each("DescribeAcls", 2, describe).await?;
    let delete = |number| {
        let filter = delete_acls_request::DeleteAclsFilter::default()
            .with_resource_type_filter(TOPIC)
            .with_resource_name_filter(Some(name(number)))
            .with_pattern_type_filter(LITERAL)
            .with_principal_filter(None)
            .with_host_filter(None)
            .with_operation(READ)
            .with_permission_type(ALLOW);
        DeleteAclsRequest::default().with_filters(vec![filter])
    };
    scene.each("DeleteAcls", 2, delete).await.map(drop)
}

async fn quotas(scene: &mut Scene<'_>) -> Result<()> {
    let set = |number| {
        let user =
            alter_client_quotas_request::EntityData::default().with_entity_type(text("user"));
        let rate =
            alter_client_quotas_request::OpData::default().with_key(text("producer_byte_rate"));
        let entry = alter_client_quotas_request::EntryData::default()
            .with_entity(vec![user.with_entity_name(Some(name(number)))])
            .with_ops(vec![rate.with_value(1e6)]);
        AlterClientQuotasRequest::default().with_entries(vec![entry])
    };
    scene.each("AlterClientQuotas", 1, set).await?;
    scene.listing("DescribeClientQuotas", 1, DescribeClientQuotasRequest::default()).await
}
