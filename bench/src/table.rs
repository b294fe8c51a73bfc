//! Measurements, printed as a Markdown table of their medians.

use std::fmt;

use anyhow::Result;

pub(crate) struct Table {
    heading: Vec<&'static str>,
    rows: Vec<(String, Vec<Cell>)>,
}

#[derive(Clone, Default)]
struct Cell {
    samples: Vec<f64>,
    /// Why there is no figure.
    obstacle: Option<String>,
}

pub(crate) fn median(samples: &[f64]) -> Option<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get(sorted.len() / 2).copied()
}

impl Table {
    pub(crate) fn new(
        corner: &'static str,
        columns: impl IntoIterator<Item = &'static str>,
    ) -> Self {
        Self { heading: [corner].into_iter().chain(columns).collect(), rows: Vec::new() }
    }

    /// Adds a sample to each of these rows, or the reason that there are none.
    pub(crate) fn add<const N: usize>(
        &mut self,
        column: usize,
        rows: [impl AsRef<str>; N],
        samples: Result<[f64; N]>,
    ) {
        for (index, row) in rows.iter().map(AsRef::as_ref).enumerate() {
            let known = self.rows.iter().position(|(name, _)| name == row);
            let place = known.unwrap_or_else(|| {
                self.rows.push((row.to_owned(), vec![Cell::default(); self.heading.len() - 1]));
                self.rows.len() - 1
            });
            let cell = &mut self.rows[place].1[column];
            match &samples {
                Ok(samples) => cell.samples.push(samples[index]),
                Err(obstacle) => cell.obstacle = Some(obstacle.to_string()),
            }
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| {} |", self.heading.join(" | "))?;
        writeln!(f, "|---|{}", "--:|".repeat(self.heading.len() - 1))?;
        self.rows.iter().try_for_each(|(name, cells)| {
            let cells: Vec<_> = cells.iter().map(Cell::to_string).collect();
            writeln!(f, "| {name} | {} |", cells.join(" | "))
        })
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.obstacle, median(&self.samples)) {
            (Some(obstacle), _) => f.write_str(obstacle),
            (None, Some(median @ 100.0..)) => write!(f, "{median:.0}"),
            (None, Some(median @ 10.0..)) => write!(f, "{median:.1}"),
            (None, Some(median)) => write!(f, "{median:.2}"),
            (None, None) => Ok(()),
        }
    }
}
