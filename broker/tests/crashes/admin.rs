//! An administrator's changes.

use fastrand::Rng;
use ktrial_raw_client::text;
use ktrial_wire::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use ktrial_wire::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use ktrial_wire::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use ktrial_wire::messages::create_partitions_request::CreatePartitionsTopic;
use ktrial_wire::messages::create_topics_request::CreatableTopic;
use ktrial_wire::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use ktrial_wire::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use ktrial_wire::messages::*;

use crate::client::{Exchange, GROUP};
use crate::step::{TOPICS, any_partition, leader};

pub(crate) const TOPIC: i8 = 2;
pub(crate) const BROKER: i8 = 4;
pub(crate) const GROUP_RESOURCE: i8 = 32;

/// What each belongs to, its name and a value.
pub(crate) const SETTINGS: [(i8, &str, &str); 12] = [
    (TOPIC, "cleanup.policy", "compact,delete"),
    (TOPIC, "index.interval.bytes", "0"),
    (TOPIC, "message.timestamp.type", "LogAppendTime"),
    (TOPIC, "min.cleanable.dirty.ratio", "0"),
    (TOPIC, "min.insync.replicas", "3"),
    (TOPIC, "retention.bytes", "200"),
    (TOPIC, "retention.ms", "100000"),
    (TOPIC, "unclean.leader.election.enable", "true"),
    (BROKER, "log.retention.ms", "1000000"),
    (BROKER, "log.roll.ms", "1"),
    (BROKER, "min.insync.replicas", "2"),
    (GROUP_RESOURCE, "consumer.session.timeout.ms", "50000"),
];

pub(crate) async fn administer(exchange: &mut Exchange<'_>, random: &mut Rng) {
    let (cluster, partition) = (exchange.cluster, any_partition(random));
    let (broker, is_removal) = (leader(cluster, &partition), random.u8(..4) == 0);
    match random.u8(..16) {
        0 | 1 => {
            let topic = CreatableTopic::default()
                .with_name(text(TOPICS[2]))
                .with_num_partitions(random.i32(1..=2))
                .with_replication_factor(random.i16(1..=2));
            exchange.ask(broker, CreateTopicsRequest::default().with_topics(vec![topic]), 7).await;
        }
        2 => {
            let request = DeleteTopicsRequest::default().with_topic_names(vec![text(TOPICS[2])]);
            exchange.ask(broker, request, 5).await;
        }
        3 => {
            let topic = CreatePartitionsTopic::default().with_name(partition.topic).with_count(2);
            let topics = vec![topic.with_assignments(None)];
            exchange.ask(broker, CreatePartitionsRequest::default().with_topics(topics), 3).await;
        }
        4..7 => {
            let offset = random.choice([-1, 1, 2, 3, 5]).unwrap();
            let from = DeleteRecordsPartition::default().with_partition_index(partition.index);
            let topic = DeleteRecordsTopic::default()
                .with_name(partition.topic)
                .with_partitions(vec![from.with_offset(offset)]);
            exchange.ask(broker, DeleteRecordsRequest::default().with_topics(vec![topic]), 2).await;
        }
        7 | 8 => {
            let replicas = (random.i32(0..3)..).take(random.usize(1..=3));
            let replicas = replicas.map(|turn| BrokerId(turn % 3 + 1)).collect();
            let moved = ReassignablePartition::default()
                .with_partition_index(partition.index)
                .with_replicas((!is_removal).then_some(replicas));
            let topic = ReassignableTopic::default().with_name(partition.topic);
            let topics = vec![topic.with_partitions(vec![moved])];
            let request = AlterPartitionReassignmentsRequest::default().with_topics(topics);
            exchange.ask(broker, request, 0).await;
        }
        9 => {
            let acl = format!("allow=User:a,operation=read,topic={}", partition.topic.as_str());
            let changed =
                if is_removal { cluster.delete_acl(&acl) } else { cluster.create_acl(&acl) };
            exchange.note(changed);
        }
        10 => _ = exchange.ask(broker, alter_user(is_removal, random), 0).await,
        11 => _ = exchange.ask(broker, alter_quota(is_removal, random), 1).await,
        _ => {
            let (kind, name, value) = random.choice(SETTINGS).unwrap();
            let owner = match kind {
                TOPIC => partition.topic.to_string(),
                BROKER if random.bool() => broker.to_string(),
                BROKER => String::new(),
                _ => GROUP.to_owned(),
            };
            let setting = AlterableConfig::default()
                .with_name(text(name))
                .with_config_operation(is_removal.into())
                .with_value(Some(text(value)));
            let resource = AlterConfigsResource::default()
                .with_resource_type(kind)
                .with_resource_name(text(&owner))
                .with_configs(vec![setting]);
            let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
            exchange.ask(broker, request, 1).await;
        }
    }
}

fn alter_user(is_removal: bool, random: &mut Rng) -> AlterUserScramCredentialsRequest {
    const SHA_256: i8 = 1;
    let request = AlterUserScramCredentialsRequest::default();
    if is_removal {
        let deletion = ScramCredentialDeletion::default().with_name(text("a"));
        return request.with_deletions(vec![deletion.with_mechanism(SHA_256)]);
    }
    let upsertion = ScramCredentialUpsertion::default()
        .with_name(text("a"))
        .with_mechanism(SHA_256)
        .with_iterations(random.i32(4096..5000))
        .with_salt("salt".into())
        .with_salted_password(vec![7; 32].into());
    request.with_upsertions(vec![upsertion])
}

fn alter_quota(is_removal: bool, random: &mut Rng) -> AlterClientQuotasRequest {
    let user = EntityData::default()
        .with_entity_type(text("user"))
        .with_entity_name(random.bool().then(|| text("a")));
    let rate = OpData::default()
        .with_key(text("producer_byte_rate"))
        .with_value(random.u16(1..).into())
        .with_remove(is_removal);
    let entry = EntryData::default().with_entity(vec![user]).with_ops(vec![rate]);
    AlterClientQuotasRequest::default().with_entries(vec![entry])
}
