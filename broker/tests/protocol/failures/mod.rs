//! Failures that have been reported from production, one module for each.
//!
//! Each triggers the failure, checks what Kafka does, and checks the finding. Its `healthy` twin
//! takes the same path without the mistake, and must give no finding.

mod consuming;
mod ending;
mod writing;
