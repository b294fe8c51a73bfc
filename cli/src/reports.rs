//! Where `run` and `explore` put their result.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::output::{print, remark};

#[derive(Debug, clap::Args)]
pub(crate) struct ReportOptions {
    /// Writes the result as JSON; - is standard output, here and for --html and --junit
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    /// Writes a web page with the timeline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Writes the result as JUnit XML, for CI
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

/// The forms that a result is written in.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Format {
    Json,
    Html,
    Junit,
}

impl ReportOptions {
    /// Fails at the start, not after a long trial, if a report cannot be written.
    pub(crate) fn clear(&self) -> Result<()> {
        if self.wanted().filter(|(_, path)| is_stdout(path)).count() > 1 {
            return Err(Error::Usage("only one report can go to -; name a file".to_owned()));
        }
        self.wanted().filter(|(_, path)| !is_stdout(path)).try_for_each(|(format, path)| {
            save(path, if matches!(format, Format::Json) { "null\n" } else { "" })
        })
    }

    /// Whether standard output is for a report alone, so that all else must go to standard error.
    pub(crate) fn take_stdout(&self) -> bool {
        self.wanted().any(|(_, path)| is_stdout(path))
    }

    /// Writes the reports that were asked for, and prints the result for a person to read.
    pub(crate) fn write(
        &self,
        text: impl Display,
        report: impl Fn(Format) -> String,
    ) -> Result<()> {
        for (format, path) in self.wanted() {
            let report = report(format);
            if is_stdout(path) { print(report.trim_end()) } else { save(path, &report) }?;
        }
        if self.take_stdout() {
            remark(text);
            return Ok(());
        }
        print(text)
    }

    fn wanted(&self) -> impl Iterator<Item = (Format, &Path)> {
        [(Format::Json, &self.json), (Format::Html, &self.html), (Format::Junit, &self.junit)]
            .into_iter()
            .filter_map(|(format, path)| Some((format, path.as_deref()?)))
    }
}

fn is_stdout(path: &Path) -> bool {
    path == Path::new("-")
}

fn save(path: &Path, report: &str) -> Result<()> {
    std::fs::write(path, report)
        .map_err(|error| Error::Usage(format!("cannot write {}: {error}", path.display())))
}
