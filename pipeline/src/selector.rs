//! Which channels an event goes to.

use std::collections::BTreeMap;

use crate::Event;

/// Chooses an event's channels, by name. A failure of a required channel fails the batch; one of an
/// optional channel is only logged. A channel that is both is required, unless replicating.
#[derive(Clone, Debug)]
pub struct Selector(Rule);

#[derive(Clone, Debug)]
enum Rule {
    Replicating { optional: Vec<String> },
    Multiplexing { header: String, routes: BTreeMap<String, Route>, defaults: Vec<String> },
}

#[derive(Clone, Debug)]
struct Route {
    required: Vec<String>,
    optional: Vec<String>,
}

impl Selector {
    /// Every event goes to every channel. All are required but those named.
    pub fn replicating(optional: &[&str]) -> Self {
        Self(Rule::Replicating { optional: owned(optional) })
    }

    /// A header decides. Each route is a value of it, its required channels and its optional ones.
    /// An event that this gives no required channel goes to the `defaults`.
    pub fn multiplexing(
        header: &str,
        routes: &[(&str, &[&str], &[&str])],
        defaults: &[&str],
    ) -> Self {
        let routes = routes.iter().map(|&(value, required, optional)| {
            (value.to_owned(), Route { required: owned(required), optional: owned(optional) })
        });
        let (header, defaults) = (header.to_owned(), owned(defaults));
        Self(Rule::Multiplexing { header, routes: routes.collect(), defaults })
    }

    pub(crate) fn channels_named(&self) -> Vec<&String> {
        match &self.0 {
            Rule::Replicating { optional } => optional.iter().collect(),
            Rule::Multiplexing { routes, defaults, .. } => {
                let routed = routes.values().flat_map(|route| [&route.required, &route.optional]);
                routed.flatten().chain(defaults).collect()
            }
        }
    }

    /// Each channel of the event, and whether it is required.
    pub(crate) fn select<'a>(
        &'a self,
        event: &Event,
        all: &'a [String],
    ) -> Vec<(&'a String, bool)> {
        match &self.0 {
            Rule::Replicating { optional } => {
                all.iter().map(|name| (name, !optional.contains(name))).collect()
            }
            Rule::Multiplexing { header, routes, defaults } => {
                let route = event.headers.get(header).and_then(|value| routes.get(value));
                let required = route.map(|route| &route.required).filter(|names| !names.is_empty());
                let required = required.unwrap_or(defaults);
                let optional = route.into_iter().flat_map(|route| &route.optional);
                let optional = optional.filter(|name| !required.contains(name));
                required
                    .iter()
                    .map(|name| (name, true))
                    .chain(optional.map(|name| (name, false)))
                    .collect()
            }
        }
    }
}

fn owned(names: &[&str]) -> Vec<String> {
    let firsts = names.iter().enumerate().filter(|&(index, name)| !names[..index].contains(name));
    firsts.map(|(_, &name)| name.to_owned()).collect()
}
