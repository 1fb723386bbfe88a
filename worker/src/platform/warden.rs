//! One process group for many children, which ends with this process.
//!
//! A [`Tether`](super::Tether) takes a fork, whose cost grows with this process's memory. To join a group does not.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};

/// A shell that leads the group, and kills it at the end of its input.
static WARDEN: Mutex<Option<Child>> = Mutex::new(None);

/// The group's id. `None` on a machine without a shell.
pub(crate) fn guarded_group() -> Option<i32> {
    let mut warden = WARDEN.lock().unwrap_or_else(PoisonError::into_inner);
    if !warden.as_mut().is_some_and(|shell| matches!(shell.try_wait(), Ok(None))) {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "read -r line; kill -KILL 0"]).env_clear().current_dir("/").process_group(0);
        *warden = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok();
    }
    Some(warden.as_ref()?.id().cast_signed())
}
