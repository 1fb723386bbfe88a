//! Links that stay below a bundle's top, wherever it is unpacked.

use std::path::{Component, Path, PathBuf};

/// The text of a link at `path` that leads to `target`. Both start from the same folder.
pub(crate) fn relative(path: &Path, target: &Path) -> PathBuf {
    let folder = path.parent().unwrap_or(path);
    let shared = folder.components().zip(target.components()).take_while(|(one, other)| one == other).count();
    let up = folder.components().skip(shared).map(|_| Component::ParentDir);
    let text: PathBuf = up.chain(target.components().skip(shared)).collect();
    if text.as_os_str().is_empty() { PathBuf::from(".") } else { text }
}

/// Whether a link at `path` below `top` leads to a place below it, given that all other links there do. For that it
/// may go up only at first, and only through real folders.
pub(crate) fn stays_under(top: &Path, path: &Path, text: &Path) -> bool {
    let parts = || text.components().filter(|part| *part != Component::CurDir);
    let up = parts().take_while(|part| *part == Component::ParentDir).count();
    up < path.components().count()
        && !text.as_os_str().is_empty()
        && parts().skip(up).all(|part| matches!(part, Component::Normal(_)))
        && !path.ancestors().skip(1).any(|above| top.join(above).is_symlink())
}

/// The text that marks a link which was not sent. It leads to itself, so that to read it is an error and not the
/// news that no such file exists.
pub(crate) fn unsent(path: &Path) -> &Path {
    Path::new(path.file_name().unwrap_or_default())
}
