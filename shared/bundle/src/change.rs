//! Reads what one path holds, and writes a change to one.

use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Component, Path};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use nigari_proto::cluster::{Digest, FileChange, FileContent};

use crate::{BundleError, at, link};

/// A link to an absolute path below `top` is made relative, so that it holds on any machine.
pub(crate) fn read(top: &Path, path: &Path, metadata: &fs::Metadata) -> Option<FileContent> {
    let mode = metadata.mode() & 0o777;
    if metadata.is_dir() {
        Some(FileContent::Folder { mode })
    } else if metadata.is_symlink() {
        let text = fs::read_link(path).ok()?;
        Some(FileContent::Link(if text.starts_with(top) { link::relative(path, &text) } else { text }))
    } else if metadata.is_file() {
        Some(FileContent::File { bytes: fs::read(path).ok()?.into(), mode })
    } else {
        None
    }
}

/// When the file last changed in any way. Unlike its time of modification, no program can set it.
pub(crate) fn changed_at(metadata: &fs::Metadata) -> SystemTime {
    let seconds = metadata.ctime().try_into().unwrap_or_default();
    SystemTime::UNIX_EPOCH + Duration::new(seconds, metadata.ctime_nsec().try_into().unwrap_or_default())
}

/// A file that its mode lets nobody open keeps the time of its writing.
pub(crate) fn set_modified(path: &Path, time: SystemTime) {
    fs::File::open(path).and_then(|file| file.set_modified(time)).ok();
}

/// The mode with the kind of file in its upper bits, and a checksum of the content.
pub(crate) fn fingerprint(content: &FileContent) -> Option<(u32, Digest)> {
    match content {
        FileContent::File { bytes, mode } => Some((0o100_000 | mode, Digest::of(bytes))),
        FileContent::Folder { mode } => Some((0o040_000 | mode, Digest::of(&[]))),
        FileContent::Link(target) => Some((0o120_000, Digest::of(target.as_os_str().as_encoded_bytes()))),
        FileContent::Removed | FileContent::Outside => None,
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
        FileContent::Outside => Ok(()),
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
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(())
        }
        Err(error) => Err(error),
    }
}
