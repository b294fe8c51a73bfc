//! What is known of a group's members as a whole, so that no request has to look at each of them.

use std::borrow::Borrow;

use ktrial_wire::sorted::{SortedMap, SortedSet};

use super::member::Protocols;

/// Whether an index gains an entry or loses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Change {
    Add,
    Remove,
}

impl Change {
    pub(super) fn apply<T: Ord>(self, set: &mut SortedSet<T>, entry: T) {
        match self {
            Self::Add => set.insert(entry),
            Self::Remove => set.remove(&entry),
        };
    }
}

/// How many members have each thing. What none has is left out.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Counts<T>(SortedMap<T, usize>);

impl<T: Ord> Counts<T> {
    pub(super) fn change(&mut self, change: Change, thing: T) {
        match (change, self.0.get_mut(&thing)) {
            (Change::Add, _) => *self.0.entry(thing).or_default() += 1,
            (Change::Remove, Some(count @ 2..)) => *count -= 1,
            (Change::Remove, _) => _ = self.0.remove(&thing),
        }
    }

    pub(super) fn of<Q: Ord + ?Sized>(&self, thing: &Q) -> usize
    where
        T: Borrow<Q>,
    {
        self.0.get(thing).copied().unwrap_or(0)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&T, usize)> {
        self.0.iter().map(|(thing, &count)| (thing, count))
    }
}

/// The members' instance ids and classic protocols.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Roster {
    /// Instance ids, each with its member's id.
    static_members: SortedSet<(String, String)>,
    protocols: Counts<String>,
    classic_members: usize,
}

impl Roster {
    /// A member of the consumer protocol has no `protocols`.
    pub(super) fn change(
        &mut self,
        change: Change,
        id: &str,
        instance_id: Option<&str>,
        protocols: Option<&Protocols>,
    ) {
        if let Some(instance_id) = instance_id {
            change.apply(&mut self.static_members, (instance_id.to_owned(), id.to_owned()));
        }
        let Some(protocols) = protocols else { return };
        for name in protocols.names().collect::<SortedSet<_>>() {
            self.protocols.change(change, name.to_owned());
        }
        match change {
            Change::Add => self.classic_members += 1,
            Change::Remove => self.classic_members -= 1,
        }
    }

    /// The id of the member that has an instance id.
    pub(super) fn holder_of(&self, instance_id: Option<&str>) -> Option<&str> {
        let first = (instance_id?.to_owned(), String::new());
        let (found, id) = self.static_members.iter_from(&first).next()?;
        (*found == first.0).then_some(id)
    }

    /// Whether all the classic members speak one of these protocols.
    pub(super) fn share_any(&self, protocols: &Protocols) -> bool {
        protocols.names().any(|name| self.protocols.of(name) == self.classic_members)
    }

    pub(super) fn classic_members(&self) -> usize {
        self.classic_members
    }
}
