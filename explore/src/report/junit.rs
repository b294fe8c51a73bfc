//! The result as JUnit XML, which CI services show as tests.

use std::time::Duration;

use ktrial::verdict::{Outcome, Verdict};

use super::Report;
use crate::run::Ruling;

struct Case {
    name: String,
    /// The element that says why it did not pass, and the reason.
    problem: Option<(&'static str, String)>,
}

impl Report {
    /// JUnit XML with one test for each schedule, and one for the exploration as a whole.
    pub fn to_junit(&self) -> String {
        let whole =
            Case { name: "verdict".to_owned(), problem: problem(self.outcome(), self.to_string()) };
        let runs = self.runs.iter().map(|(schedule, ruling)| {
            let notable = self.notable.iter().find(|it| it.attempt.schedule == *schedule);
            let details =
                notable.map(|it| format!("{}\n{it}", it.attempt.reason())).unwrap_or_default();
            let problem = match ruling {
                Ruling::Held | Ruling::Hazard => None,
                Ruling::Broken => Some(("failure", details)),
                Ruling::Inconclusive => Some(("error", details)),
                Ruling::NotReached => Some(("skipped", ruling.to_string())),
            };
            Case { name: schedule.name(), problem }
        });
        suite("ktrial explore", &Vec::from_iter([whole].into_iter().chain(runs)), self.elapsed)
    }
}

/// JUnit XML for one run of a command. `outcome` may differ from the verdict's, as when it failed.
pub fn junit_of_verdict(
    outcome: Outcome,
    caption: &str,
    verdict: &Verdict,
    took: Duration,
) -> String {
    let case = Case {
        name: "verdict".to_owned(),
        problem: problem(outcome, format!("{verdict}\n{caption}")),
    };
    suite("ktrial run", &[case], took)
}

fn problem(outcome: Outcome, text: String) -> Option<(&'static str, String)> {
    match outcome {
        Outcome::Held => None,
        Outcome::Broken => Some(("failure", text)),
        Outcome::Inconclusive => Some(("error", text)),
    }
}

fn suite(name: &str, cases: &[Case], took: Duration) -> String {
    let count = |element| {
        cases.iter().filter(|it| matches!(it.problem, Some((own, _)) if own == element)).count()
    };
    let mut xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
         <testsuite name=\"{name}\" tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\" time=\"{:.3}\">\n",
        cases.len(),
        count("failure"),
        count("error"),
        count("skipped"),
        took.as_secs_f64(),
    );
    for case in cases {
        xml += &format!("  <testcase classname=\"{name}\" name=\"{}\">", escaped(&case.name));
        if let Some((element, text)) = &case.problem {
            let message = escaped(text.lines().next().unwrap_or_default());
            xml += &format!("<{element} message=\"{message}\">{}</{element}>", escaped(text));
        }
        xml += "</testcase>\n";
    }
    xml + "</testsuite>\n"
}

fn escaped(text: &str) -> String {
    let mut safe = String::new();
    for letter in text.chars() {
        match letter {
            '&' | '<' | '>' | '"' => safe += &format!("&#{};", u32::from(letter)),
            '\n' | '\t' => safe.push(letter),
            // XML has no way to write these.
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => safe.extend(letter.escape_unicode()),
            _ => safe.push(letter),
        }
    }
    safe
}
