//! Reads the files that settings name.

use std::path::Path;

/// A path that starts with `~/` is in the home folder, and any other relative one in `dir`.
pub(crate) fn read(dir: &Path, path: &str) -> std::io::Result<Vec<u8>> {
    std::fs::read(match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => dir.join(path),
    })
}

/// Without a byte order mark or surrounding white space.
pub(crate) fn read_text(dir: &Path, path: &str) -> std::io::Result<String> {
    let text = String::from_utf8(read(dir, path)?).map_err(std::io::Error::other)?;
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}
