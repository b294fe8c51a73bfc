//! What ktrial's own search needs from a cluster. This is not a stable API.

pub use crate::engine::tap::{Request, Response, Timeouts, Traffic};
pub use crate::verdict::row::List;
