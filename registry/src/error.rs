//! What the registry refuses, and why.

/// A request that the registry refuses, or a value that it cannot encode.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Nothing is registered under this subject.
    #[error("no schema is registered under the subject {0:?}")]
    UnknownSubject(String),

    /// The subject has no version with this number.
    #[error("the subject {0:?} has no version {1}")]
    UnknownVersion(String, u32),

    /// No schema has this id.
    #[error("no schema has the id {0}")]
    UnknownId(String),

    /// The schema that was looked up is not a version of this subject.
    #[error("this schema is not registered under the subject {0:?}")]
    NotUnderSubject(String),

    /// The subject has no compatibility level of its own.
    #[error("the subject {0:?} has no compatibility level of its own")]
    NoSubjectLevel(String),

    /// The schema does not parse, for this reason.
    #[error("the schema is invalid: {0}")]
    InvalidSchema(String),

    /// The text is no version.
    #[error("{0:?} is not a version; give a number from 1, or \"latest\"")]
    InvalidVersion(String),

    /// The text cannot name a subject.
    #[error("a subject has 1 to {} bytes, and no control characters", crate::MAX_SUBJECT_BYTES)]
    InvalidSubject,

    /// The compatibility level does not parse, for this reason.
    #[error("the compatibility level is invalid: {0}")]
    InvalidLevel(String),

    /// One of the registry's limits, which is named, would be exceeded.
    #[error("the registry takes at most {0} {1}")]
    TooLarge(usize, &'static str),

    /// The latest schema of this subject is in Protobuf.
    #[error("the schema of {0:?} is in Protobuf; only Avro and JSON Schema can be made from JSON")]
    Protobuf(String),

    /// The value does not fit the schema, for this reason.
    #[error("the value does not fit the schema of {subject:?}: {reason}")]
    Mismatch {
        /// Whose latest schema it is.
        subject: String,
        /// Where and how they differ.
        reason: String,
    },
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
