//! The two things that the local backend needs of the operating system: atomic replacement and record locks.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsRawFd;
use std::path::Path;

/// Gives `path` new content, atomically and durably, and returns the new file. An existing file's permissions
/// are kept; a new one is for its owner only.
pub(crate) fn replace_file(
    path: &Path,
    fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> io::Result<File> {
    let file = stage_and_rename(path, fill)?;
    sync_parent(path)?;
    Ok(file)
}

/// [`replace_file`] without [`sync_parent`], for a caller that must act on the rename even if that fails.
pub(super) fn stage_and_rename(
    path: &Path,
    fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> io::Result<File> {
    let dir = parent(path);
    fs::create_dir_all(dir)?;
    // If a crash leaves it behind, the usual `*.tfstate.*` keeps it out of version control.
    let prefix = path.with_added_extension("new-");
    let staged = tempfile::Builder::new().prefix(prefix.file_name().unwrap_or_default()).tempfile_in(dir)?;
    if let Ok(existing) = path.metadata() {
        if !existing.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        staged.as_file().set_permissions(existing.permissions())?;
    }
    let mut out = BufWriter::with_capacity(1 << 16, staged.as_file());
    fill(&mut out)?;
    out.flush()?;
    drop(out);
    staged.as_file().sync_all()?;
    Ok(staged.persist(path)?)
}

pub(super) fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(parent(path))?.sync_all()
}

pub(super) fn parent(path: &Path) -> &Path {
    path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."))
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
