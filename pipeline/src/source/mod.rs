//! Where events come from.

pub(crate) mod kafka;
// It tells files apart by their inodes.
#[cfg(unix)]
pub(crate) mod taildir;
