//! The flags that describe a cluster, for every command that starts one.

use std::path::PathBuf;

use ktrial::{Builder, Cluster};
#[cfg(unix)]
use ktrial_explore::internal::Staging;

use crate::user::User;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct ClusterOptions {
    /// Creates a topic at the start; may be repeated
    #[arg(long = "topic", value_name = "NAME:PARTITIONS", value_parser = parse_topic)]
    topics: Vec<(String, i32)>,

    /// How many brokers to run, on consecutive ports [default: 1]
    #[arg(long, value_name = "N")]
    brokers: Option<u16>,

    /// Changes a broker setting, by Kafka's name for it; may be repeated
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = parse_setting)]
    settings: Vec<(String, String)>,

    /// Answers as this release of Kafka does: 3.9 or 4.1 [default: 4.1]
    #[arg(long, value_name = "VERSION")]
    kafka_version: Option<String>,

    /// Starts with an ACL, such as allow=User:alice,operation=write,topic=orders, and denies
    /// whatever no ACL allows; may be repeated
    #[arg(long = "acl", value_name = "ACL")]
    acls: Vec<String>,

    /// The first broker's port; 0 takes free ports [default: 9092 for serve, otherwise 0]
    #[arg(long, value_name = "N")]
    pub(crate) port: Option<u16>,

    /// The address that the brokers listen on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
    host: String,

    /// The host that clients are told to connect to, such as a container's name
    #[arg(long, value_name = "HOST")]
    advertised_host: Option<String>,

    /// The port that clients are told to connect to, such as a container's published port
    #[arg(long, value_name = "N")]
    advertised_port: Option<u16>,

    /// Demands a SASL login, and lets this user log in by PLAIN or SCRAM; may be repeated
    #[arg(long = "user", value_name = "NAME:PASSWORD")]
    users: Vec<User>,

    /// Serves TLS, and makes an authority (ca.pem) and certificates in this folder if need be. A
    /// program that ktrial runs finds the folder in KTRIAL_TLS_DIR
    #[arg(long, value_name = "DIR")]
    tls: Option<PathBuf>,
}

impl ClusterOptions {
    pub(crate) fn builder(&self) -> Builder {
        let mut builder = self.addresses().brokers(self.brokers.unwrap_or(1));
        for (name, partitions) in &self.topics {
            builder = builder.topic(name, *partitions);
        }
        for (name, value) in &self.settings {
            builder = builder.set(name, value);
        }
        builder
    }

    /// The same, in the parts that an exploration may vary where they were not given.
    #[cfg(unix)]
    pub(crate) fn staging(&self) -> Staging {
        Staging {
            addresses: self.addresses(),
            has_fixed_ports: self.port.is_some_and(|port| port != 0)
                || self.advertised_port.is_some(),
            brokers: self.brokers,
            topics: self.topics.clone(),
            settings: self.settings.clone(),
            ..Staging::default()
        }
    }

    /// Those of the users, and then the values of the settings that Kafka keeps secret.
    #[cfg(unix)]
    pub(crate) fn passwords(&self) -> Vec<String> {
        const SECRET_ENDINGS: [&str; 5] =
            [".jaas.config", ".key", ".passphrase", ".password", ".secret"];

        let secrets = self.settings.iter().filter(|(name, value)| {
            !value.is_empty() && SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending))
        });
        let of_users = self.users.iter().map(|user| &user.password);
        of_users.chain(secrets.map(|(_, value)| value)).cloned().collect()
    }

    fn addresses(&self) -> Builder {
        let mut builder = Cluster::builder().host(&self.host).port(self.port.unwrap_or(0));
        if let Some(release) = &self.kafka_version {
            builder = builder.kafka_version(release);
        }
        #[cfg(unix)]
        if let Some(connections) = crate::open_files::make_room_for_connections() {
            builder = builder.set("max.connections", connections.to_string());
        }
        builder = self.acls.iter().fold(builder, Builder::acl);
        if let Some(host) = &self.advertised_host {
            builder = builder.advertised_host(host);
        }
        if let Some(port) = self.advertised_port {
            builder = builder.advertised_port(port);
        }
        for user in &self.users {
            builder = builder.user(&user.name, &user.password);
        }
        self.tls.iter().fold(builder, Builder::tls)
    }
}

/// A name alone has one partition.
fn parse_topic(text: &str) -> Result<(String, i32), &'static str> {
    let (name, partitions) = text.split_once(':').unwrap_or((text, "1"));
    let partitions = partitions.parse().ok().filter(|&count| count > 0);
    Ok((name.to_owned(), partitions.ok_or("give a count from 1 after the colon, as in orders:3")?))
}

fn parse_setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').ok_or("give a name and a value, as in num.partitions=3")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}
