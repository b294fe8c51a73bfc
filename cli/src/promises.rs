//! The flags that say what a program promises, and where its output is.

use std::ffi::OsString;
use std::path::PathBuf;

use ktrial::Identity;
use ktrial_explore::internal::Outside;
use ktrial_explore::{Guarantee, Records};
use ktrial_registry::Registry;

use crate::error::{Error, Result};
use crate::schemas::read_records;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Promise")]
#[command(group(clap::ArgGroup::new("promise").multiple(true)))]
pub(crate) struct PromiseOptions {
    /// Each committed record of IN yields one of OUT. Either may be several, between commas. Under
    /// explore, OUT alone promises what OUT held without faults; may be repeated
    #[arg(long, value_name = "[IN:]OUT", group = "promise", value_parser = parse_route)]
    exactly_once: Vec<Route>,

    /// The same, but records may be repeated
    #[arg(long, value_name = "[IN:]OUT", group = "promise", value_parser = parse_route)]
    at_least_once: Vec<Route>,

    /// Each key of OUT ends on the value that it had without faults, or on the one in --expect; may
    /// be repeated
    #[arg(long = "final", value_name = "OUT", group = "promise")]
    finals: Vec<String>,

    /// OUT must come to hold the records of this JSON Lines file; may be repeated
    #[arg(long, value_name = "OUT:FILE", group = "promise", value_parser = parse_file)]
    expect: Vec<(String, PathBuf)>,

    /// Outputs that share an input and an output partition first appear in their inputs' order
    #[arg(long, requires = "promise")]
    ordered: bool,

    /// What matches an output to its input: key, value, header:NAME or json:POINTER [default: key]
    #[arg(long, value_name = "IDENTITY", requires = "promise")]
    by: Option<Identity>,

    /// The group whose offsets say which input is done with, if several read it
    #[arg(long, value_name = "GROUP", requires = "promise")]
    group: Option<String>,

    /// Lets NAME stand for an output outside Kafka. The shell command prints what is there, with a
    /// record or an identity on each line; may be repeated
    #[arg(long = "sink", value_name = "NAME=COMMAND", value_parser = parse_sink)]
    sinks: Vec<(String, String)>,

    /// A shell command that must succeed once the program is at rest; may be repeated
    #[arg(long = "check", value_name = "COMMAND")]
    checks: Vec<OsString>,
}

#[derive(Clone, Debug, Default)]
struct Route {
    inputs: Vec<String>,
    outputs: Vec<String>,
}

type Kind = fn(String) -> Guarantee;

impl PromiseOptions {
    pub(crate) fn outside(&self) -> Result<Outside> {
        let mut outside = Outside { checks: self.checks.clone(), ..Outside::default() };
        for (name, script) in &self.sinks {
            if outside.sinks.insert(name.clone(), script.into()).is_some() {
                return Err(Error::Usage(format!("--sink {name} is given twice")));
            }
        }
        Ok(outside)
    }

    /// The records of `--expect` take the place of a run without faults, in each promise that has
    /// their output. An output that no promise has must hold them exactly once.
    pub(crate) fn guarantees(&self, registry: &Registry) -> Result<Vec<Guarantee>> {
        let expected = self.expected(registry)?;
        let alone = |output: &String| Route { outputs: vec![output.clone()], ..Route::default() };
        let mut routes: Vec<(Route, Kind)> = Vec::new();
        routes.extend(
            self.exactly_once.iter().map(|it| (it.clone(), Guarantee::exactly_once as Kind)),
        );
        routes.extend(
            self.at_least_once.iter().map(|it| (it.clone(), Guarantee::at_least_once as Kind)),
        );
        for (output, _) in &expected {
            if !self.finals.contains(output)
                && routes.iter().all(|(it, _)| !it.outputs.contains(output))
            {
                routes.push((alone(output), Guarantee::exactly_once));
            }
        }
        if routes.is_empty() && (self.ordered || self.by.is_some()) {
            let advice =
                "--final goes by each key's last value, so it takes neither --by nor --ordered";
            return Err(Error::Usage(advice.to_owned()));
        }

        let mut guarantees = Vec::new();
        for (route, kind) in routes {
            let pair = [route.whole(kind, &expected), route.expected_part(kind, &expected)];
            // Where the input gives the order, a file does not have to.
            for (index, guarantee) in pair.into_iter().flatten().enumerate() {
                let guarantee = guarantee.by(self.by.clone().unwrap_or_default());
                guarantees.push(if self.ordered && index == 0 {
                    guarantee.ordered()
                } else {
                    guarantee
                });
            }
        }
        for route in self.finals.iter().map(alone) {
            let kind = Guarantee::final_values;
            guarantees
                .extend(route.whole(kind, &expected).or(route.expected_part(kind, &expected)));
        }
        Ok(guarantees.into_iter().map(|it| self.group.iter().fold(it, Guarantee::group)).collect())
    }

    fn expected(&self, registry: &Registry) -> Result<Vec<(String, Records)>> {
        let mut expected = Vec::new();
        for (output, path) in &self.expect {
            if expected.iter().any(|(known, _)| known == output) {
                return Err(Error::Usage(format!(
                    "--expect {output} is given twice; join the files"
                )));
            }
            expected.push((output.clone(), read_records(registry, output, path)?));
        }
        Ok(expected)
    }
}

impl Route {
    /// The guarantee as it was typed, unless the expected records say all that it would.
    fn whole(&self, kind: Kind, expected: &[(String, Records)]) -> Option<Guarantee> {
        let is_expected = |output| expected.iter().any(|(name, _)| name == output);
        if self.inputs.is_empty() && self.outputs.iter().all(is_expected) {
            return None;
        }
        let (first, others) = self.outputs.split_first()?;
        let guarantee = others.iter().fold(kind(first.clone()), Guarantee::or_output);
        Some(self.inputs.iter().fold(guarantee, Guarantee::input))
    }

    /// The same guarantee for those of its outputs that have expected records, if any do.
    fn expected_part(&self, kind: Kind, expected: &[(String, Records)]) -> Option<Guarantee> {
        let mut own = expected.iter().filter(|(name, _)| self.outputs.contains(name));
        let first = own.next().map(|(name, records)| kind(name.clone()).expect(records))?;
        Some(
            own.fold(first, |guarantee, (name, records)| guarantee.or_output(name).expect(records)),
        )
    }
}

fn parse_route(text: &str) -> Result<Route, &'static str> {
    let names = |side: &str| side.split(',').map(|name| name.trim().to_owned()).collect::<Vec<_>>();
    let route = match text.split_once(':') {
        Some((inputs, outputs)) => Route { inputs: names(inputs), outputs: names(outputs) },
        None => Route { inputs: Vec::new(), outputs: names(text) },
    };
    match route.inputs.iter().chain(&route.outputs).any(String::is_empty) {
        true => Err("a name is missing; write it as orders:invoices, or orders:invoices,rejects"),
        false => Ok(route),
    }
}

pub(crate) fn parse_file(text: &str) -> Result<(String, PathBuf), &'static str> {
    let (name, path) =
        text.split_once(':').ok_or("give a name and a file, as in orders:orders.jsonl")?;
    Ok((name.to_owned(), path.into()))
}

fn parse_sink(text: &str) -> Result<(String, String), &'static str> {
    let is_name = |name: &str| !name.is_empty() && !name.contains(char::is_whitespace);
    let parts =
        text.split_once('=').filter(|(name, script)| is_name(name) && !script.trim().is_empty());
    let (name, script) = parts.ok_or("give a name and a command, as in 'db=./list-orders.sh'")?;
    Ok((name.to_owned(), script.to_owned()))
}
