//! Which Kafka is compared with. `run` hands this to both Kafka and ktrial in the environment.

use std::env;

pub(crate) type Setting = (&'static str, &'static str);

/// The super user, as whom a session sets up, looks at the logs and tidies up.
pub(crate) const ADMIN: &str = "admin";
/// Whom a sequence's steps are sent as. Each sequence has its own.
pub(crate) const USER: &str = "$user";

/// Unsigned tokens let a client be anyone, so no sequence needs a password.
const ACL_SETTINGS: [Setting; 7] = [
    ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
    ("inter.broker.listener.name", "PLAINTEXT"),
    (
        "listener.name.plaintext.oauthbearer.sasl.jaas.config",
        "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required \
         unsecuredLoginStringClaim_sub=\"admin\";",
    ),
    ("listener.security.protocol.map", "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT"),
    ("sasl.enabled.mechanisms", "OAUTHBEARER"),
    ("sasl.mechanism.inter.broker.protocol", "OAUTHBEARER"),
    ("super.users", "User:admin;User:ANONYMOUS"),
];

pub(crate) fn has_acls() -> bool {
    env::var_os("KAFKA_ACLS").is_some()
}

pub(crate) fn is_3_9() -> bool {
    env::var("KAFKA_VERSION").is_ok_and(|version| version.starts_with("3.9"))
}

/// Whenever a topic is deleted, Kafka 3.9 forgets the empty groups of every sequence.
pub(crate) fn may_delete_topics() -> bool {
    !is_3_9()
}

/// What both brokers are given, beside the usual settings.
pub(crate) fn settings() -> impl Iterator<Item = Setting> {
    ACL_SETTINGS.into_iter().filter(|_| has_acls())
}

pub(crate) fn builder() -> ktrial::Builder {
    let builder = ktrial::Cluster::builder().kafka_version(if is_3_9() { "3.9" } else { "4.1" });
    if has_acls() { builder.user(ADMIN, "unused") } else { builder }
}
