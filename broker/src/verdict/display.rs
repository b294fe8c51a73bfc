//! The verdict as text, in the manner of a compiler's errors.

use std::fmt;

use super::{Blame, Finding, Outcome, RecordRef, Severity, Verdict};
use crate::text::{counted, printable};

const WIDTH: usize = 88;
const LABEL_WIDTH: usize = 9;
const MAX_LABELS_SHOWN: usize = 5;

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.findings.iter().try_for_each(|finding| writeln!(f, "{finding}"))?;
        write!(f, "verdict: {}", self.outcome)?;
        for tally in &self.promises {
            let (inputs, outputs) =
                (counted(tally.inputs, "input"), counted(tally.outputs, "output"));
            write!(f, "\n  {}: {inputs}, {outputs}", tally.promise)?;
        }
        self.checks.iter().try_for_each(|check| write!(f, "\n  check: {check}"))?;
        if self.dropped_steps > 0 {
            let steps = counted(self.dropped_steps as usize, "step");
            write!(f, "\n  the history has dropped {steps}, on which only promises were checked")?;
        }
        self.doubts.iter().try_for_each(|doubt| write!(f, "\n  {}", printable(doubt)))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Held => "held",
            Self::Broken => "broken",
            Self::Inconclusive => "inconclusive",
        })
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = if self.severity == Severity::Violation { "error" } else { "warning" };
        write!(f, "{level}[{}]: {}", self.kind, self.summary)?;
        if self.times > 1 {
            write!(f, " ({} times)", self.times)?;
        }
        writeln!(f)?;

        let namesakes = self.records.chunk_by(|one, next| one.label == next.label);
        let records = namesakes.clone().take(MAX_LABELS_SHOWN).map(|records| {
            let places = records.iter().map(RecordRef::place);
            let label = records.first().map_or("", |record| &record.label);
            format!("\"{label}\" at {}", places.collect::<Vec<_>>().join(", "))
        });
        let more = (namesakes.count() > MAX_LABELS_SHOWN).then(|| "and more".to_owned());
        section(f, "records", records.chain(more))?;
        section(f, "steps", self.steps.iter().map(ToString::to_string))?;
        section(f, "printed", self.output.iter().cloned())?;
        let blame = match self.blame {
            Blame::Application => "the application, or its client library",
            Blame::Protocol => "Kafka's protocol; a correct application cannot avoid this",
            Blame::Fault => "the injected fault",
            Blame::Broker => "ktrial",
        };
        section(f, "blame", [blame.to_owned()])?;
        section(f, "help", wrapped(&self.advice))
    }
}

fn section(
    f: &mut fmt::Formatter<'_>,
    label: &str,
    lines: impl IntoIterator<Item = String>,
) -> fmt::Result {
    let labels = std::iter::once(label).chain(std::iter::repeat(""));
    labels.zip(lines).try_for_each(|(label, line)| writeln!(f, "{label:>LABEL_WIDTH$} | {line}"))
}

fn wrapped(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < WIDTH - LABEL_WIDTH - " | ".len() => {
                line.extend([" ", word]);
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}
