//! What the local backend needs of the operating system: safe replacement and record locks.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, fchown};
use std::path::Path;

use nigari_atomic::{Staged, sync_parent};

/// Gives `path` new content, atomically and durably, and returns the new file. An existing file's permissions
/// and, if possible, its owner are kept; a new one is for its owner only.
pub(crate) fn replace_file(
    path: &Path,
    fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> io::Result<File> {
    let file = stage(path, fill)?.rename()?;
    sync_parent(path)?;
    Ok(file)
}

/// The new content of `path`, durable in a file beside it.
pub(super) fn stage(
    path: &Path,
    fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> io::Result<Staged> {
    let staged = Staged::beside(path)?;
    if let Ok(existing) = path.metadata() {
        if !existing.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        fchown(staged.file(), Some(existing.uid()), Some(existing.gid())).ok();
        staged.file().set_permissions(existing.permissions())?;
    }
    let mut out = BufWriter::with_capacity(1 << 16, staged.file());
    fill(&mut out)?;
    out.flush()?;
    drop(out);
    staged.file().sync_all()?;
    Ok(staged)
}

/// Whether renaming `staged` to `path` would take the file from its owner or from its other names.
pub(super) fn is_tied(path: &Path, staged: &File) -> io::Result<bool> {
    let (Ok(old), new) = (path.metadata(), staged.metadata()?) else { return Ok(false) };
    Ok(old.nlink() > 1 || (old.uid(), old.gid()) != (new.uid(), new.gid()))
}

/// Writes over a file of JSON, which stays whole between any two of the calls, and if the disk is full.
pub(super) fn overwrite(path: &Path, bytes: &[u8]) -> io::Result<File> {
    let file = File::options().write(true).open(path)?;
    let old_length = usize::try_from(file.metadata()?.len()).map_err(io::Error::other)?;
    let mut padded = bytes.to_vec();
    padded.resize(old_length.max(bytes.len()), b' ');
    if old_length > 0 {
        file.write_all_at(&vec![b' '; padded.len() - old_length], old_length as u64)?;
    }
    file.write_all_at(&padded, 0)?;
    file.set_len(bytes.len() as u64)?;
    file.sync_all().map(|()| file)
}

/// Locks the whole file against OpenTofu's `fcntl` lock, or returns false if somebody else holds it.
pub(super) fn try_lock(file: &File) -> io::Result<bool> {
    match set_lock(file, libc::F_WRLCK as libc::c_short) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => Ok(false),
        other => other.map(|()| true),
    }
}

/// Closing would not be enough: a child that is between `fork` and `exec` shares the lock.
pub(super) fn unlock(file: &File) -> io::Result<()> {
    set_lock(file, libc::F_UNLCK as libc::c_short)
}

/// Sets a lock that belongs to the open file. A classic one belongs to the process, which loses it on closing
/// any descriptor of the file, as a configuration that reads its own state would do.
#[expect(unsafe_code, reason = "rustix and std do not offer open file description locks")]
fn set_lock(file: &File, kind: libc::c_short) -> io::Result<()> {
    // SAFETY: `flock` is plain integers, and zeros mean the whole file. The descriptor is open for as long as
    // `file` is borrowed, and the call does not keep the pointer.
    let result = unsafe {
        let lock = libc::flock { l_type: kind, ..std::mem::zeroed() };
        libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &raw const lock)
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
