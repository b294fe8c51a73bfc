//! A Kafka error with its explanation.

use ktrial_wire::{ErrorCode, error_name};

use crate::error::Error;

/// Why a request, or a part of one, is refused. Responses that have room for it carry the message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Refusal {
    pub(crate) error: ErrorCode,
    pub(crate) message: Option<String>,
}

impl Refusal {
    pub(crate) fn new(error: ErrorCode, message: impl Into<String>) -> Self {
        let mut message = message.into();
        // Messages quote their input, and a string on the wire has limited room.
        if let Some((cut, _)) = message.char_indices().nth(1000) {
            message.truncate(cut);
        }
        Self { error, message: Some(message) }
    }
}

impl From<ErrorCode> for Refusal {
    fn from(error: ErrorCode) -> Self {
        Self { error, message: None }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let name = error_name(refusal.error);
        Self::refused(match refusal.message {
            Some(message) => format!("{message} ({name})"),
            None => format!("the broker answered {name}"),
        })
    }
}
