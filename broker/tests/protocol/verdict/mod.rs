//! What the verdict concludes, whom it blames, and what it advises.
//!
//! Each piece of advice has a case in which it is true, and a near miss in which it is not given.
//! The rest of those cases are in `failures`.

mod duplicates;
mod identities;
mod losses;
mod order;
mod overflow;
mod promises;
mod removal;
mod routing;
mod sinks;
mod steps;
mod values;
mod warnings;
