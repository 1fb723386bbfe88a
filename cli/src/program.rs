//! The name under which the program was called, which a link can make that of another tool.

use std::path::PathBuf;
use std::sync::LazyLock;

/// `tofu` or `terraform`, if the program was called so.
pub fn stands_in_for() -> Option<&'static str> {
    static NAME: LazyLock<Option<&str>> = LazyLock::new(|| {
        let called = PathBuf::from(std::env::args_os().next()?);
        ["tofu", "terraform"].into_iter().find(|name| called.ends_with(name))
    });
    *NAME
}

/// The name to give in advice about the next command.
pub fn name() -> &'static str {
    stands_in_for().unwrap_or("nigari")
}
