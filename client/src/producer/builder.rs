//! A producer's settings.

use std::sync::Arc;
use std::time::Duration;

use super::Producer;
use crate::net::bounded;
use crate::{Client, Error, TransactionError, TransactionVersion, TransactionalProducer};

/// How batches are compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Not at all.
    #[default]
    None,
    /// gzip.
    Gzip,
    /// Snappy.
    Snappy,
    /// LZ4.
    Lz4,
    /// Zstandard.
    Zstd,
}

impl Compression {
    pub(super) fn codec(self) -> ktrial_wire::Compression {
        match self {
            Self::None => ktrial_wire::Compression::None,
            Self::Gzip => ktrial_wire::Compression::Gzip,
            Self::Snappy => ktrial_wire::Compression::Snappy,
            Self::Lz4 => ktrial_wire::Compression::Lz4,
            Self::Zstd => ktrial_wire::Compression::Zstd,
        }
    }
}

/// Who must have a record before it is acknowledged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Acks {
    /// Every replica that is in sync.
    #[default]
    All = -1,
    /// The leader alone. This needs idempotence to be off.
    Leader = 1,
}

/// Configures a [`Producer`] or a [`TransactionalProducer`]. It comes from [`Client::producer`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ProducerBuilder {
    pub(crate) client: Client,
    pub(super) linger: Duration,
    pub(super) batch_size: usize,
    pub(super) max_request_size: usize,
    pub(super) buffer_memory: usize,
    pub(super) compression: Compression,
    pub(super) acks: Acks,
    pub(super) idempotent: bool,
    pub(super) delivery_timeout: Duration,
    pub(crate) transaction_timeout: Duration,
    pub(crate) transaction_version: Option<TransactionVersion>,
}

impl ProducerBuilder {
    pub(crate) fn new(client: Client) -> Self {
        Self {
            client,
            linger: Duration::from_millis(5),
            batch_size: 256 << 10,
            max_request_size: 1 << 20,
            buffer_memory: 32 << 20,
            compression: Compression::None,
            acks: Acks::All,
            idempotent: true,
            delivery_timeout: Duration::from_secs(120),
            transaction_timeout: Duration::from_secs(60),
            transaction_version: None,
        }
    }

    /// How long a batch waits for more records. The default is 5 ms.
    pub fn linger(mut self, linger: Duration) -> Self {
        self.linger = bounded(linger);
        self
    }

    /// The size, before compression, at which a batch stops waiting. The default is 256 KiB.
    pub fn batch_size(mut self, bytes: usize) -> Self {
        self.batch_size = bytes;
        self
    }

    /// The most that one request carries, and so the largest record. The default is 1 MiB.
    pub fn max_request_size(mut self, bytes: usize) -> Self {
        self.max_request_size = bytes;
        self
    }

    /// How much may await acknowledgement before `send` waits for room. The default is 32 MiB.
    pub fn buffer_memory(mut self, bytes: usize) -> Self {
        self.buffer_memory = bytes.min(tokio::sync::Semaphore::MAX_PERMITS);
        self
    }

    /// How batches are compressed. The default is not at all.
    pub fn compression(mut self, compression: Compression) -> Self {
        self.compression = compression;
        self
    }

    /// Who must have a record before it is acknowledged. The default is every replica in sync.
    pub fn acks(mut self, acks: Acks) -> Self {
        self.acks = acks;
        self
    }

    /// Whether batches are numbered, so that retries cannot duplicate them. The default is true.
    pub fn idempotent(mut self, idempotent: bool) -> Self {
        self.idempotent = idempotent;
        self
    }

    /// How long after `send` a record is still retried. The default is 2 minutes.
    pub fn delivery_timeout(mut self, timeout: Duration) -> Self {
        self.delivery_timeout = bounded(timeout);
        self
    }

    /// How long a transaction may stay open before the broker aborts it. The default is 60 s.
    pub fn transaction_timeout(mut self, timeout: Duration) -> Self {
        self.transaction_timeout = bounded(timeout);
        self
    }

    /// Fixes the transaction protocol. The default is the newest that the cluster has enabled.
    pub fn transaction_version(mut self, version: TransactionVersion) -> Self {
        self.transaction_version = Some(version);
        self
    }

    /// Connects a producer without transactions.
    pub async fn connect(self) -> Result<Producer, Error> {
        self.validate()?;
        Producer::connect(self).await
    }

    /// Connects a producer with transactions. This fences any earlier producer with the same id,
    /// and aborts the transaction that it left open.
    pub async fn connect_transactional(
        self,
        transactional_id: impl Into<Arc<str>>,
    ) -> Result<TransactionalProducer, TransactionError> {
        if !self.idempotent {
            return Err(TransactionError::Fatal(Error::usage("transactions need idempotence")));
        }
        self.validate().map_err(TransactionError::Fatal)?;
        TransactionalProducer::connect(self, transactional_id.into()).await
    }

    fn validate(&self) -> Result<(), Error> {
        if self.idempotent && self.acks != Acks::All {
            return Err(Error::usage("idempotence needs Acks::All; set idempotent(false)"));
        }
        if self.delivery_timeout <= self.linger {
            return Err(Error::usage("delivery_timeout must be longer than linger"));
        }
        Ok(())
    }
}
