//! Printing that does not panic when the reader has gone.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use crate::error::{Error, Result};

/// Prints a line of the result. A closed pipe is no error: its reader has all that it wants.
pub(crate) fn print(line: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.map_err(Error::io("print")),
    }
}

/// Prints a line that is not part of the result.
pub(crate) fn remark(line: impl Display) {
    _ = writeln!(io::stderr(), "{line}");
}
