//! What the clients saw. The checks compare it with what the cluster holds.

use std::collections::{BTreeMap, BTreeSet};

use ktrial_client::{DeliveryError, Receipt};

type Fate = Result<Receipt, DeliveryError>;

#[derive(Debug, Default)]
pub(crate) struct Journal {
    /// The fate of each event, in the order of sending, by logger.
    pub(crate) events: BTreeMap<usize, Vec<(String, Fate)>>,
    /// The events that the at-least-once reader got.
    pub(crate) events_read: BTreeSet<String>,
    /// By shop and number.
    pub(crate) sales: BTreeMap<(usize, usize), SaleEntry>,
    /// The keys that a read-committed consumer got, by topic.
    pub(crate) audited: BTreeMap<String, Vec<String>>,
    /// Breaches that could be seen only at the moment.
    pub(crate) breaches: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct SaleEntry {
    pub(crate) orders: Vec<String>,
    pub(crate) belief: Belief,
}

/// What a shop knows of one of its transactions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Belief {
    /// It has not asked to commit, or was told that the commit failed.
    NotCommitted,
    Unknown,
    Committed,
}

impl Journal {
    pub(crate) fn belief_about(&self, order: &str) -> Option<Belief> {
        let sale = self.sales.values().find(|sale| sale.orders.iter().any(|one| one == order));
        sale.map(|sale| sale.belief)
    }
}
