//! Gives a child process mounts of its own. That takes Linux, and either privileges or user namespaces.

use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, LazyLock};

/// What a child does before it starts its program, in order.
#[derive(Clone, Default)]
pub struct Mounts(Vec<Mount>);

#[derive(Clone)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
enum Mount {
    Bind { source: CString, target: CString },
    Hide(CString),
    Root(CString),
}

fn text(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

impl Mounts {
    /// Whether this machine allows any.
    pub fn are_allowed() -> bool {
        static ALLOWED: LazyLock<bool> = LazyLock::new(|| Mounts::default().rehearse().is_ok());
        *ALLOWED
    }

    /// Shows `source`, with all that is mounted below it, at `target`.
    pub(super) fn bind(&mut self, source: &Path, target: &Path) -> io::Result<()> {
        self.0.push(match target.parent() {
            Some(_) => Mount::Bind { source: text(source)?, target: text(target)? },
            None => Mount::Root(text(source)?),
        });
        Ok(())
    }

    /// Shows an empty folder in place of this one.
    pub fn hide(&mut self, folder: &Path) -> io::Result<()> {
        self.0.push(Mount::Hide(text(folder)?));
        Ok(())
    }

    /// Makes them in a child that then starts no program. Blocks.
    pub fn rehearse(&self) -> io::Result<()> {
        let mut command = Command::new("/");
        self.prepare(&mut command);
        // SAFETY: the closure only returns a number.
        #[expect(unsafe_code, reason = "a child can only be ended between fork and exec in this way")]
        unsafe {
            command.pre_exec(|| Err(io::Error::from_raw_os_error(libc::ECANCELED)));
        }
        command
            .spawn()
            .and_then(|mut child| child.wait())
            .map(drop)
            .or_else(|error| if error.raw_os_error() == Some(libc::ECANCELED) { Ok(()) } else { Err(error) })
    }

    pub fn prepare(&self, command: &mut Command) {
        let steps: Arc<[Mount]> = self.0.as_slice().into();
        let same = |id: u32| format!("{id} {id} 1");
        let ids = [same(rustix::process::geteuid().as_raw()), same(rustix::process::getegid().as_raw())];
        // SAFETY: between fork and exec the closure only makes system calls; it neither allocates nor locks.
        #[expect(unsafe_code, reason = "a child's namespaces can only be set between fork and exec")]
        unsafe {
            command.pre_exec(move || enter(&steps, &ids));
        }
    }
}

#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "std has no calls for namespaces and mounts")]
fn enter(steps: &[Mount], [user, group]: &[String; 2]) -> io::Result<()> {
    use std::ffi::CStr;

    use rustix::fs::{Mode, OFlags};

    let check = |result: libc::c_int| if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) };
    // SAFETY: it takes no pointer.
    let unshare = |flags| check(unsafe { libc::unshare(flags) });
    // SAFETY: the texts end in a zero and outlive the call.
    let mount = |source: &CStr, target: &CStr, flags| {
        check(unsafe {
            libc::mount(source.as_ptr(), target.as_ptr(), c"tmpfs".as_ptr(), flags, std::ptr::null())
        })
    };
    if unshare(libc::CLONE_NEWNS).is_err() {
        unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS)?;
        let maps = [
            (c"/proc/self/setgroups", "deny"),
            (c"/proc/self/uid_map", user),
            (c"/proc/self/gid_map", group),
        ];
        for (file, content) in maps {
            rustix::io::write(rustix::fs::open(file, OFlags::WRONLY, Mode::empty())?, content.as_bytes())?;
        }
    }
    // So that nothing that follows shows outside.
    mount(c"none", c"/", libc::MS_REC | libc::MS_SLAVE)?;
    for step in steps {
        let done = match step {
            Mount::Bind { source, target } => mount(source, target, libc::MS_BIND | libc::MS_REC),
            Mount::Hide(folder) => mount(c"none", folder, 0),
            Mount::Root(folder) => {
                let mut here = [0u8; libc::PATH_MAX as usize];
                // SAFETY: `getcwd` writes within the length that it is given, and the last byte stays a zero.
                unsafe {
                    libc::getcwd(here.as_mut_ptr().cast(), here.len() - 1);
                    check(libc::chroot(folder.as_ptr()))
                        .and_then(|()| check(libc::chdir(here.as_ptr().cast())))
                }
            }
        };
        match done {
            // What has gone since need not be shown.
            Err(error) if error.kind() == io::ErrorKind::NotFound && !matches!(step, Mount::Root(_)) => {}
            done => done?,
        }
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn enter(_: &[Mount], _: &[String; 2]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
