//! Granting permissions, and taking them away.

use super::{Builder, Cluster};
use crate::core::settings::STANDARD_AUTHORIZER;
use crate::error::Result;
use crate::fault::Operation;

impl Builder {
    /// Starts with this ACL in place, and switches on the authorizer, which denies whatever no ACL
    /// allows. Starting fails if the text is not an ACL. A test's own writes and reads need none.
    ///
    /// ```
    /// let cluster = ktrial::Cluster::builder()
    ///     .acl("allow=User:ANONYMOUS,operation=write,topic=orders")
    ///     .acl("allow=User:ANONYMOUS,operation=read,group=billing-,prefixed=true")
    ///     .start()?;
    /// assert_eq!(cluster.state().acls.len(), 2);
    /// # Ok::<(), ktrial::Error>(())
    /// ```
    pub fn acl(mut self, acl: impl Into<String>) -> Self {
        self.acls.push(acl.into());
        self.set("authorizer.class.name", STANDARD_AUTHORIZER)
    }
}

impl Cluster {
    /// Adds an ACL, in the form that [`Builder::acl`] takes. It holds from the next request on.
    /// Fails if the cluster has no authorizer.
    pub fn create_acl(&self, acl: &str) -> Result<()> {
        self.perform(Operation::CreateAcl { acl: acl.to_owned() })
    }

    /// Removes an ACL. As in Kafka, no connection is closed and no open transaction is aborted.
    pub fn delete_acl(&self, acl: &str) -> Result<()> {
        self.perform(Operation::DeleteAcl { acl: acl.to_owned() })
    }
}
