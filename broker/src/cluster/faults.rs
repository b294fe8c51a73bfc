//! Adding fault rules, and following what they do.

use std::sync::Arc;

use super::{Cluster, Until};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::fault::{FaultStatus, Rule};

/// A rule that is in force. Dropping the handle leaves it so.
#[derive(Clone, Debug)]
pub struct Fault {
    engine: Arc<Engine>,
    id: u64,
}

impl Cluster {
    /// Puts a rule in force. Where several are due on one request, the oldest strikes it, and each
    /// of the others strikes its next match.
    pub fn add_fault(&self, rule: Rule) -> Result<Fault> {
        let id = self.engine.add_rule(rule)?;
        Ok(Fault { engine: self.engine.clone(), id })
    }

    /// The handle of the rule with this [`id`](Fault::id).
    pub fn fault(&self, id: u64) -> Result<Fault> {
        self.engine.read(|view| view.fault(id))?;
        Ok(Fault { engine: self.engine.clone(), id })
    }

    /// Every rule in force, oldest first.
    pub fn faults(&self) -> Vec<FaultStatus> {
        self.engine.read(|view| view.faults())
    }

    /// Fails if a rule in force has never fired. End a test with this, so that it cannot pass by
    /// missing its fault.
    ///
    /// ```
    /// use ktrial::{Api, Cluster, Rule};
    ///
    /// let cluster = Cluster::builder().start()?;
    /// cluster.check_faults_fired()?;
    ///
    /// cluster.add_fault(Rule::drop_response().api(Api::EndTxn))?;
    /// let error = cluster.check_faults_fired().unwrap_err();
    /// assert!(error.to_string().contains("never fired: api=EndTxn,action=drop_response"));
    /// # Ok::<(), ktrial::Error>(())
    /// ```
    pub fn check_faults_fired(&self) -> Result<()> {
        let unfired = self.faults().into_iter().filter(|fault| fault.hits == 0);
        let rules: Vec<_> = unfired.map(|fault| fault.rule.to_string()).collect();
        if rules.is_empty() { Ok(()) } else { Err(Error::NeverFired { rules }) }
    }
}

impl Fault {
    /// The rule's number.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The rule and its counts. Fails once it has been removed.
    pub fn status(&self) -> Result<FaultStatus> {
        self.engine.read(|view| view.fault(self.id))
    }

    /// How many requests the rule has struck, or 0 once it has been removed.
    pub fn hits(&self) -> u64 {
        self.status().map_or(0, |status| status.hits)
    }

    /// The condition that the rule has struck, for [`Cluster::wait`].
    pub fn hit(&self) -> Until {
        Until::fault_hit(self.id, 1)
    }

    /// Lets go of what the rule holds, in the order it came, and says how many things that was.
    pub fn release(&self) -> Result<usize> {
        self.engine.release(self.id)
    }

    /// Like [`release`](Self::release), but answers with a Kafka error: a held request as
    /// [`Rule::error`] would, and a held response as [`Rule::error_after_apply`] would. This is not
    /// a stable API.
    #[doc(hidden)]
    pub fn release_with_error(&self, name: &str) -> Result<usize> {
        self.engine.release_with_error(self.id, name)
    }

    /// Takes the rule out of force. Requests and responses that it holds are lost and their
    /// connections closed; markers that it holds are written.
    pub fn remove(self) -> Result<()> {
        self.engine.remove_rule(self.id)
    }
}
