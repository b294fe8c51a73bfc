//! A small ingestion library on [`ktrial_client`], after Apache Flume and Flink's Kafka sink.
//!
//! A source hands [`Event`]s to a [`ChannelProcessor`], which puts them into channels. A sink takes
//! them out. Each side works in transactions, so delivery is at least once. A [`Runner`] drives
//! both. For exactly-once delivery from Kafka to Kafka there is [`CheckpointedJob`].
//!
//! ```
//! use ktrial_pipeline::{Event, Inlet, MemoryChannel, Outlet};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> ktrial_pipeline::Result<()> {
//! let channel = MemoryChannel::new(1000, 100)?;
//! let (mut inlet, mut outlet) = (channel.inlet(), channel.outlet());
//!
//! let mut put = inlet.begin();
//! put.put(Event::new("hello").header("host", "a"))?;
//! put.commit().await?;
//!
//! let mut take = outlet.begin();
//! assert!(take.take().await?.is_some());
//! drop(take); // Rolled back: the event will be taken again.
//! assert_eq!(channel.len(), 1);
//! # Ok(()) }
//! ```
//!
//! Stages and jobs use their files on Tokio's blocking threads. In a simulation each use takes one
//! millisecond, however slow the disk is, so a run can be repeated exactly.

mod avro;
mod channel;
mod delay;
mod disk;
mod error;
mod event;
mod intake;
mod offload;
mod processor;
mod runner;
mod selector;
mod sink;
mod source;
#[cfg(test)]
mod testing;

// `testing` is also part of the regression tests, which know the crate by this name.
#[cfg(test)]
extern crate self as ktrial_pipeline;

pub use async_trait::async_trait;
pub use channel::kafka::{Format, KafkaInlet, KafkaOutlet};
pub use channel::memory::{MemoryChannel, MemoryInlet, MemoryOutlet};
pub use channel::{Inlet, Outlet, Put, Take};
pub use delay::DelayQueue;
pub use error::{BoxError, Error, Result};
pub use event::Event;
pub use processor::{ChannelProcessor, Routed};
pub use runner::{Counters, Runner, Stage};
pub use selector::Selector;
pub use sink::files::{BucketedFiles, FileSink};
pub use sink::two_phase::{CheckpointedJob, SinkState, TwoPhaseSettings, TwoPhaseSink};
pub use source::kafka::KafkaSource;
#[cfg(unix)]
pub use source::taildir::Taildir;
