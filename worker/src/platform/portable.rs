//! The forms that need only a shell and `ps`.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::Pid;

use super::pid;

/// Has a child killed when this process dies: a shell waits for a line from us, and gets the end of its input.
pub(crate) struct Tether(pub(super) Child);

impl Tether {
    pub fn prepare(_: &mut Command) {}

    pub fn attach(child: Pid) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", r#"read -r line || kill -KILL "$0""#]).arg(child.as_raw_nonzero().to_string());
        // In a group of its own, it survives a signal to ours.
        shell.env_clear().process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        shell.spawn().map(Self)
    }
}

impl Drop for Tether {
    fn drop(&mut self) {
        if let Some(mut input) = self.0.stdin.take() {
            let _ = input.write_all(b"\n");
        }
        let _ = self.0.wait();
    }
}

/// Every process, with its parent.
pub(crate) fn parents() -> Vec<(Pid, Pid)> {
    let pair = |line: &str| {
        let mut ids = line.split_whitespace().map(pid);
        ids.next()?.zip(ids.next()?)
    };
    let listed = Command::new("ps").args(["-A", "-o", "pid=", "-o", "ppid="]).output();
    String::from_utf8_lossy(&listed.map(|listed| listed.stdout).unwrap_or_default())
        .lines()
        .filter_map(pair)
        .collect()
}

/// No portable measure is reliable enough to end a login for, and macOS swaps where Linux would kill.
#[cfg(not(target_os = "linux"))]
pub(crate) fn is_memory_short() -> bool {
    false
}
