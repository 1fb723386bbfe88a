//! Keeps a cache folder within its size.

use std::io;
use std::path::Path;

/// Removes the entries of `folder` that were modified longest ago, until the rest take at most `room` bytes.
pub(crate) fn make_room(folder: &Path, room: u64, in_use: impl Fn(&Path) -> bool) -> io::Result<()> {
    let mut entries = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        // Another process may be tidying the same folder.
        let Ok(metadata) = path.symlink_metadata() else { continue };
        let files = walkdir::WalkDir::new(&path).into_iter().filter_map(|file| file.ok()?.metadata().ok());
        let size: u64 = files.filter(|file| file.is_file()).map(|file| file.len()).sum();
        entries.push((metadata.modified()?, path, size, metadata.is_dir()));
    }
    entries.sort();
    let mut total: u64 = entries.iter().map(|(_, _, size, _)| size).sum();
    for (_, path, size, is_folder) in entries {
        if total > room && !in_use(&path) {
            if is_folder { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) }?;
            total -= size;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;

    #[test]
    fn the_oldest_entries_that_are_not_in_use_go() {
        let folder = tempfile::tempdir().unwrap();
        for age in 1..=4 {
            let file = std::fs::File::create(folder.path().join(age.to_string())).unwrap();
            file.set_len(10).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        }
        make_room(folder.path(), 25, |path| path.ends_with("4")).unwrap();
        assert_eq!(
            ["1", "2", "3", "4"].map(|name| folder.path().join(name).exists()),
            [true, false, false, true]
        );
    }
}
