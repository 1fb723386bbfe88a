//! An unpacked bundle, and the changes that are made to it.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, mem};

use nigari_proto::cluster::{Digest, FileChange, FileContent};

use crate::{BundleError, MAX_BUNDLE, at};

/// A file that changed this recently could change again without a new timestamp.
const CLOCK_GRAIN: Duration = Duration::from_millis(50);

/// An unpacked bundle, which knows what it last saw of each path.
pub struct Tree {
    top: PathBuf,
    seen: BTreeMap<PathBuf, Seen>,
}

#[derive(PartialEq)]
struct Seen {
    /// Absent while a change could still hide behind the same timestamp.
    stamp: Option<(i64, i64, u64)>,
    mode: u32,
    digest: Digest,
}

impl Tree {
    /// Unpacks `archive` into the folder `top`, in place of anything that was there.
    pub fn unpack(archive: &Path, top: &Path) -> Result<Self, BundleError> {
        remove(top).and_then(|()| fs::create_dir_all(top)).map_err(at(top))?;
        let mut tree = Self { top: top.canonicalize().map_err(at(top))?, seen: BTreeMap::new() };
        let mut entries =
            tar::Archive::new(io::BufReader::new(fs::File::open(archive).map_err(at(archive))?));
        let mut total = 0u64;
        for entry in entries.entries().map_err(at(archive))? {
            let mut entry = entry.map_err(at(archive))?;
            let path = entry.path().map_err(at(archive))?.into_owned();
            let mode = entry.header().mode().map_err(at(&path))?;
            total = total.saturating_add(entry.size());
            let content = match entry.header().entry_type() {
                _ if total > MAX_BUNDLE => return Err(BundleError::TooLarge),
                tar::EntryType::Directory => FileContent::Folder { mode },
                tar::EntryType::Regular => {
                    let mut bytes = Vec::new();
                    entry.read_to_end(&mut bytes).map_err(at(&path))?;
                    FileContent::File { bytes: bytes.into(), mode }
                }
                _ => return Err(BundleError::NotAFile(path)),
            };
            write_under(&tree.top, &FileChange { path, content })?;
        }
        tree.scan(|_| Ok(()))?;
        Ok(tree)
    }

    /// The folder that stands for the root of the client's filesystem, with its links resolved.
    pub fn top(&self) -> &Path {
        &self.top
    }

    /// Takes changes that were made elsewhere. [`Tree::changes`] will not report them.
    pub fn apply(&mut self, changes: &[FileChange]) -> Result<(), BundleError> {
        for change in changes {
            write_under(&self.top, change)?;
            match fingerprint(&change.content) {
                Some((mode, digest)) => {
                    self.seen.insert(change.path.clone(), Seen { stamp: None, mode, digest })
                }
                None => self.seen.remove(&change.path),
            };
        }
        Ok(())
    }

    /// What has changed on disk since the last call.
    pub fn changes(&mut self) -> Result<Vec<FileChange>, BundleError> {
        let (mut changes, mut total) = (Vec::new(), 0);
        self.scan(|change| {
            if let FileContent::File { bytes, .. } = &change.content {
                total += bytes.len() as u64;
            }
            changes.push(change);
            if total > MAX_BUNDLE { Err(BundleError::TooLarge) } else { Ok(()) }
        })?;
        Ok(changes)
    }

    fn scan(
        &mut self,
        mut report: impl FnMut(FileChange) -> Result<(), BundleError>,
    ) -> Result<(), BundleError> {
        let mut before = mem::take(&mut self.seen);
        let mut failure = Ok(());
        // A path that cannot be read is one that another provisioner is removing, or that has no use elsewhere.
        for entry in walkdir::WalkDir::new(&self.top).min_depth(1).sort_by_file_name().into_iter().flatten() {
            let (Ok(path), Ok(metadata)) = (entry.path().strip_prefix(&self.top), entry.metadata()) else {
                continue;
            };
            let known = before.remove(path);
            let stamp = Some((metadata.ctime(), metadata.ctime_nsec(), metadata.len()));
            if metadata.len() > MAX_BUNDLE {
                failure = Err(BundleError::TooLarge);
            }
            let fresh = failure.is_ok() && known.as_ref().is_none_or(|known| known.stamp != stamp);
            let content = if fresh { read(entry.path(), &metadata) } else { None };
            let Some(((mode, digest), content)) = content.and_then(|read| Some((fingerprint(&read)?, read)))
            else {
                self.seen.extend(known.map(|known| (path.to_owned(), known)));
                continue;
            };
            if known.is_none_or(|known| (known.mode, known.digest) != (mode, digest)) {
                failure = report(FileChange { path: path.to_owned(), content });
            }
            let settled = metadata.modified().is_ok_and(|time| time + CLOCK_GRAIN < SystemTime::now());
            self.seen.insert(path.to_owned(), Seen { stamp: stamp.filter(|_| settled), mode, digest });
        }
        failure?;
        before
            .into_keys()
            .rev()
            .try_for_each(|path| report(FileChange { path, content: FileContent::Removed }))
    }
}

fn read(path: &Path, metadata: &fs::Metadata) -> Option<FileContent> {
    let mode = metadata.mode() & 0o777;
    if metadata.is_dir() {
        Some(FileContent::Folder { mode })
    } else if metadata.is_symlink() {
        fs::read_link(path).ok().map(FileContent::Link)
    } else if metadata.is_file() {
        Some(FileContent::File { bytes: fs::read(path).ok()?.into(), mode })
    } else {
        None
    }
}

/// The mode with the kind of file in its upper bits, and a checksum of the content.
fn fingerprint(content: &FileContent) -> Option<(u32, Digest)> {
    match content {
        FileContent::File { bytes, mode } => Some((0o100_000 | mode, Digest::of(bytes))),
        FileContent::Folder { mode } => Some((0o040_000 | mode, Digest::of(&[]))),
        FileContent::Link(target) => Some((0o120_000, Digest::of(target.as_os_str().as_encoded_bytes()))),
        FileContent::Removed => None,
    }
}

/// Makes the change below `top`, whose own links must be resolved. Nothing outside it is
/// touched, whether by `..` or through a link.
pub(crate) fn write_under(top: &Path, change: &FileChange) -> Result<(), BundleError> {
    let target = top.join(&change.path);
    let plain = change.path.components().all(|part| matches!(part, Component::Normal(_)));
    let parent = target.parent().filter(|_| plain && change.path.file_name().is_some());
    let reached = parent.and_then(|parent| parent.ancestors().find_map(|above| above.canonicalize().ok()));
    let Some(parent) = parent.filter(|_| reached.is_some_and(|reached| reached.starts_with(top))) else {
        return Err(BundleError::Escapes(change.path.clone()));
    };
    let set_mode = |mode: u32| fs::set_permissions(&target, fs::Permissions::from_mode(mode & 0o777));
    let make_room = || fs::create_dir_all(parent).and_then(|()| remove(&target));
    match &change.content {
        FileContent::Removed => remove(&target),
        FileContent::Link(to) => make_room().and_then(|()| symlink(to, &target)),
        FileContent::File { bytes, mode } => {
            make_room().and_then(|()| fs::write(&target, bytes)).and_then(|()| set_mode(*mode))
        }
        FileContent::Folder { mode } => {
            let exists = fs::symlink_metadata(&target).is_ok_and(|found| found.is_dir());
            let made = if exists { Ok(()) } else { make_room().and_then(|()| fs::create_dir(&target)) };
            made.and_then(|()| set_mode(mode | 0o700))
        }
    }
    .map_err(at(&change.path))
}

/// Removes whatever is at `path`, if anything, without following a link.
fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(())
        }
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unpack(folder: &Path, name: &str, kind: tar::EntryType) -> Result<Tree, BundleError> {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_mode(0o755);
        header.set_size(0);
        header.set_cksum();
        let archive = folder.with_extension("tar");
        let mut builder = tar::Builder::new(fs::File::create(&archive).unwrap());
        builder.append(&header, io::empty()).unwrap();
        builder.finish().unwrap();
        Tree::unpack(&archive, folder)
    }

    #[test]
    fn an_archive_cannot_leave_its_folder() {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().join("top");
        let absolute = scratch.path().join("absolute");
        for name in ["../beside", "a/../../beside", absolute.to_str().unwrap()] {
            assert!(matches!(unpack(&top, name, tar::EntryType::Regular), Err(BundleError::Escapes(_))));
        }
        assert!(matches!(unpack(&top, "link", tar::EntryType::Symlink), Err(BundleError::NotAFile(_))));
    }

    #[test]
    fn a_change_cannot_leave_through_a_link() {
        let scratch = tempfile::tempdir().unwrap();
        let mut tree = unpack(&scratch.path().join("top"), "a", tar::EntryType::Regular).unwrap();
        let link = FileChange { path: "out".into(), content: FileContent::Link("..".into()) };
        let file =
            FileChange { path: "out/x".into(), content: FileContent::File { bytes: "".into(), mode: 0o644 } };
        assert!(matches!(tree.apply(&[link, file]), Err(BundleError::Escapes(_))));
        assert!(!scratch.path().join("x").exists());
    }

    #[test]
    fn changes_carry_one_tree_to_another_and_are_reported_once() {
        let scratch = tempfile::tempdir().unwrap();
        let mut home = unpack(&scratch.path().join("home"), "root/old", tar::EntryType::Regular).unwrap();
        let mut other = unpack(&scratch.path().join("other"), "root/old", tar::EntryType::Regular).unwrap();
        fs::remove_file(home.top().join("root/old")).unwrap();
        for text in ["one", "two"] {
            fs::write(home.top().join("root/new"), text).unwrap();
            other.apply(&home.changes().unwrap()).unwrap();
            assert_eq!(fs::read_to_string(other.top().join("root/new")).unwrap(), text);
        }
        assert!(!other.top().join("root/old").exists());
        assert!(home.changes().unwrap().is_empty() && other.changes().unwrap().is_empty());
    }
}
