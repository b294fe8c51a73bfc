//! The flags that change how bad a kind of finding is.

use ktrial::verdict::{Kind, Verdict};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Findings")]
pub(crate) struct SeverityOptions {
    /// Makes a warning of a violation, such as duplicated; may be repeated
    #[arg(long, value_name = "FINDING", value_parser = parse_allowed)]
    pub(crate) allow: Vec<Kind>,

    /// Makes a violation of a warning, such as unexpected; may be repeated, and outranks --allow
    #[arg(long, value_name = "FINDING")]
    pub(crate) deny: Vec<Kind>,
}

impl SeverityOptions {
    pub(crate) fn apply(&self, verdict: Verdict) -> Verdict {
        let verdict = self.allow.iter().copied().fold(verdict, Verdict::allow);
        self.deny.iter().copied().fold(verdict, Verdict::deny)
    }
}

fn parse_allowed(text: &str) -> Result<Kind, String> {
    match text.parse::<Kind>().map_err(|error| error.to_string())? {
        Kind::BrokerFault => Err("no verdict can be believed once ktrial has failed".to_owned()),
        kind => Ok(kind),
    }
}
