//! What the verdict concludes, whom it blames, and what it advises.
//!
//! Each piece of advice has a case in which it is true, and a near miss in which it is not given.
//! The rest of those cases are in `failures`.

mod duplicates;
mod endings;
mod forgotten_offsets;
mod groups;
mod identities;
mod losses;
mod order;
mod overflow;
mod page;
mod promises;
mod removal;
mod routing;
mod runs;
mod sinks;
mod stalls;
mod steps;
mod text;
mod unheard;
mod values;
mod warnings;
