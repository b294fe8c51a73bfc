//! Where events go.

pub(crate) mod files;
pub(crate) mod two_phase;
