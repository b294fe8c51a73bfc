//! Reading the logs for a fetch, at once or after a wait.

mod plan;
mod reply;
mod waiting;

pub(crate) use plan::Plan;
pub(crate) use reply::{FetchReply, Fetched, FetchedTopic};
pub(crate) use waiting::WaitingFetches;
