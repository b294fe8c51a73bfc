//! The `ktrial` command.

fn main() {}
