//! An async Kafka client in pure Rust, for Apache Kafka 3.0 or later and for ktrial.
//!
//! A [`Client`] says where the cluster is. From it come a [`Producer`], a
//! [`TransactionalProducer`], a [`Consumer`] and an [`Admin`]. A [`Processor`] joins a consumer to
//! a transactional producer for exactly-once processing.
//!
//! ```no_run
//! use ktrial_client::{Client, OffsetReset, Record};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::new("localhost:9092");
//!
//! let mut producer = client.producer().connect_transactional("checkout").await?;
//! let mut transaction = producer.begin().await?;
//! transaction.send(Record::to("orders").key("17").value("two teas")).await?;
//! transaction.commit().await?;
//!
//! let billing = client.consumer().group("billing").offset_reset(OffsetReset::Earliest);
//! let mut consumer = billing.subscribe(["orders"]).await?;
//! println!("{:?}", consumer.recv().await?.value());
//! consumer.commit().await?;
//! consumer.close().await?;
//! # Ok(()) }
//! ```
//!
//! Everything runs as tasks on the caller's tokio runtime. Dropping a producer or consumer stops
//! its tasks at once, as a crash would; `close` finishes its work first.
//!
//! The Cargo features `sasl` and `tls` add `Client::sasl` and `Client::tls`.

mod admin;
mod client;
mod consumer;
mod error;
mod net;
mod partition;
mod processor;
mod producer;
#[cfg(feature = "sasl")]
mod sasl;
#[cfg(feature = "tls")]
mod tls;
mod transaction;

pub use admin::{
    Admin, GroupDescription, MemberDescription, NewTopic, TransactionDescription,
    TransactionListing, TransactionState,
};
pub use client::Client;
pub use consumer::{
    Consumer, ConsumerBuilder, Event, GroupMetadata, GroupProtocol, Message, OffsetReset, Position,
    Rebalance,
};
pub use error::{DeliveryError, Error, ErrorCode, TransactionError};
pub use partition::{Isolation, Offsets, TopicPartition};
pub use processor::{ProcessError, Processor, Step};
pub use producer::{Acks, Compression, Delivery, Producer, ProducerBuilder, Receipt, Record};
#[cfg(feature = "sasl")]
pub use sasl::Sasl;
#[cfg(feature = "tls")]
pub use tls::Tls;
pub use transaction::{
    PreparedTransaction, Transaction, TransactionVersion, TransactionalProducer,
};

/// A panic elsewhere is reported where it happened, and need not spread to everyone who shares a lock.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
