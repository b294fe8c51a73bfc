//! What several bugs share, such as the small copies of Flume's and Flink's parts.

pub(crate) mod delay;
pub(crate) mod flink_sink;
pub(crate) mod flume_outlet;
#[cfg(unix)]
pub(crate) mod flume_taildir;

use crate::testing::{GROUP, Kafka};

impl Kafka {
    /// Drops a member of the group, and ends its session as the broker would after a while.
    pub(crate) fn crash(&self, member: impl Sized) {
        drop(member);
        self.cluster.evict_group(GROUP).unwrap();
    }
}
