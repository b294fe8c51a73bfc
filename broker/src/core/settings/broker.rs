//! Settings of the cluster as a whole.

use super::definition::{Definition, FromSetting, Kind, at_least, settings};
use super::delays::Delays;
use super::group::{GroupProtocols, Migration};
use super::racks::{Racks, ReplicaSelector};
use super::release::Release;
use super::security::{ClientAuth, Mechanisms};

pub(crate) const STANDARD_AUTHORIZER: &str =
    "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
/// The second was the standard one under ZooKeeper, and decides alike.
const AUTHORIZERS: &[&str] = &[STANDARD_AUTHORIZER, "kafka.security.authorizer.AclAuthorizer", ""];

/// It leaves room for the numbers of the other brokers.
const MAX_FIRST_BROKER: i32 = i32::MAX - 1000;

settings! {
    /// Names and defaults are Kafka's, except as docs/compatibility.md lists. A replication factor
    /// of -1 means three, or as many as there are brokers.
    struct BrokerSettings {
        release: Release = "ktrial.kafka.version", "4.1", Release::KIND;
        node_id: i32 = "node.id", "-1", Kind::Int(-1, MAX_FIRST_BROKER);
        broker_id: i32 = "broker.id", "-1", Kind::Int(-1, MAX_FIRST_BROKER);
        rack: String = "broker.rack", "", Kind::Text;
        log_dir: String = "log.dir", "/tmp/kafka-logs", Kind::Text;
        log_dirs: String = "log.dirs", "", Kind::Text;

        auto_create_topics: bool = "auto.create.topics.enable", "true", Kind::Bool;
        delete_topics: bool = "delete.topic.enable", "true", Kind::Bool;
        num_partitions: i32 = "num.partitions", "1", at_least(1);
        replication_factor: i16 = "default.replication.factor", "-1", Kind::Int(-1, 32767);
        fetch_max_bytes: i32 = "fetch.max.bytes", "57671680", at_least(1024);
        max_connections: usize = "max.connections", "10000", at_least(0);
        max_idle_ms: i64 = "connections.max.idle.ms", "-1", Kind::Long(i64::MIN);
        max_connections_per_ip: usize = "max.connections.per.ip", "2147483647", at_least(0);
        max_partitions_in_a_page: i32 = "max.request.partition.size.limit", "2000", at_least(1);
        max_frame_bytes: usize = "socket.request.max.bytes", "104857600", at_least(1);

        replica_max_lag_ms: i64 = "replica.lag.time.max.ms", "30000", Kind::Long(1);
        replica_selector: ReplicaSelector = "replica.selector.class", "", Kind::List;
        racks: Racks = "ktrial.broker.racks", "", Kind::List;
        coordinator_load_ms: i64 = "ktrial.coordinator.load.ms", "100", Kind::Long(0);

        client_auth: ClientAuth = "ssl.client.auth", "none", ClientAuth::KIND;
        sasl_mechanisms: Mechanisms = "sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512", Mechanisms::KIND;
        max_login_frame_bytes: usize = "sasl.server.max.receive.size", "524288", at_least(1);
        max_reauth_ms: i64 = "connections.max.reauth.ms", "0", Kind::Long(0);

        retention_check_interval_ms: i64 = "log.retention.check.interval.ms", "300000", Kind::Long(1);
        has_cleaner: bool = "log.cleaner.enable", "true", Kind::Bool;
        cleaner_interval_ms: i64 = "log.cleaner.backoff.ms", "15000", Kind::Long(0);

        producer_expiration_ms: i64 = "producer.id.expiration.ms", "86400000", at_least(1);
        producer_check_interval_ms: i64 = "producer.id.expiration.check.interval.ms", "600000", at_least(1);

        transaction_version: i16 = "transaction.version", "2", Kind::Int(0, 2);
        transaction_max_timeout_ms: i32 = "transaction.max.timeout.ms", "900000", at_least(1);
        transactional_id_expiration_ms: i64 = "transactional.id.expiration.ms", "604800000", at_least(1);
        verify_partitions: bool = "transaction.partition.verification.enable", "true", Kind::Bool;
        transaction_log_partitions: i32 = "transaction.state.log.num.partitions", "50", at_least(1);
        transaction_log_replicas: i16 = "transaction.state.log.replication.factor", "-1", Kind::Int(-1, 32767);
        transaction_log_min_in_sync: i32 = "transaction.state.log.min.isr", "-1", at_least(-1);

        offsets_timeout_ms: i32 = "offsets.commit.timeout.ms", "5000", at_least(1);
        offsets_log_partitions: i32 = "offsets.topic.num.partitions", "50", at_least(1);
        offsets_log_replicas: i16 = "offsets.topic.replication.factor", "-1", Kind::Int(-1, 32767);
        offsets_retention_minutes: i64 = "offsets.retention.minutes", "10080", at_least(1);
        offsets_check_interval_ms: i64 = "offsets.retention.check.interval.ms", "600000", Kind::Long(1);
        offset_metadata_max_bytes: usize = "offset.metadata.max.bytes", "4096", at_least(0);

        group_version: i16 = "group.version", "1", Kind::Int(0, 1);
        group_protocols: GroupProtocols = "group.coordinator.rebalance.protocols", "classic,consumer", GroupProtocols::KIND;
        group_linger_ms: i32 = "group.coordinator.append.linger.ms", "5", at_least(0);
        group_initial_delay_ms: i32 = "group.initial.rebalance.delay.ms", "0", at_least(0);
        group_min_session_timeout_ms: i32 = "group.min.session.timeout.ms", "6000", at_least(0);
        group_max_session_timeout_ms: i32 = "group.max.session.timeout.ms", "1800000", at_least(0);
        group_max_size: usize = "group.max.size", "2147483647", at_least(1);
        consumer_session_timeout_ms: i32 = "group.consumer.session.timeout.ms", "45000", at_least(1);
        consumer_heartbeat_interval_ms: i32 = "group.consumer.heartbeat.interval.ms", "5000", at_least(1);
        consumer_min_session_timeout_ms: i32 = "group.consumer.min.session.timeout.ms", "45000", at_least(1);
        consumer_max_session_timeout_ms: i32 = "group.consumer.max.session.timeout.ms", "60000", at_least(1);
        consumer_min_heartbeat_interval_ms: i32 = "group.consumer.min.heartbeat.interval.ms", "5000", at_least(1);
        consumer_max_heartbeat_interval_ms: i32 = "group.consumer.max.heartbeat.interval.ms", "15000", at_least(1);
        consumer_group_max_size: usize = "group.consumer.max.size", "2147483647", at_least(1);
        consumer_migration: Migration = "group.consumer.migration.policy", "bidirectional", Migration::KIND;
        consumer_regex_refresh_ms: i64 = "group.consumer.regex.refresh.interval.ms", "600000", at_least(10_000);

        authorizer: String = "authorizer.class.name", "", Kind::OneOf(AUTHORIZERS);
        super_users: String = "super.users", "", Kind::Text;
        allow_if_no_acl: bool = "allow.everyone.if.no.acl.found", "false", Kind::Bool;

        response_latency_ms: i32 = "ktrial.response.latency.ms", "0", at_least(0);
        metadata_delays: Delays = "ktrial.metadata.propagation.ms", "0", Kind::Periods;

        max_request_fields: usize = "ktrial.max.request.fields", "1000000", at_least(1000);
        max_decompressed_bytes: usize = "ktrial.max.decompressed.bytes", "67108864", at_least(1);
        max_fetch_batches: usize = "ktrial.max.fetch.batches", "2147483647", at_least(1);
        max_history_bytes: usize = "ktrial.max.history.bytes", "268435456", Kind::Long(0);
        max_archive_bytes: usize = "ktrial.max.archive.bytes", "4294967296", Kind::Long(0);
        max_stored_bytes: usize = "ktrial.max.stored.bytes", "4294967296", Kind::Long(0);
        max_partitions: usize = "ktrial.max.partitions", "100000", at_least(1);
    }
}

impl BrokerSettings {
    /// Whether groups may use the protocol of KIP-848.
    pub(crate) fn has_consumer_protocol(&self) -> bool {
        self.group_protocols.consumer && self.group_version >= 1
    }
}
