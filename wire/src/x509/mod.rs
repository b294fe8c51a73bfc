//! The little of X.509 that a test cluster needs: writing certificates, and reading whose one is.

mod subject;
mod write;

pub use subject::Subject;
pub use write::{Certificate, Role, p256_private_key, pem, trust_store};
