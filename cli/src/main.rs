//! The `nigari` command.

fn main() {}
