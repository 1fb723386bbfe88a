//! The forms that Linux's kernel offers.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use rustix::process::{Pid, Signal, getpid, getppid, set_parent_process_death_signal};

use super::pid;

/// Memory is short when less than this share of it is left.
const RESERVE_DIVISOR: u64 = 10;

/// Has a child killed when this process dies. The kernel goes by the *thread* that started it.
pub(crate) struct Tether;

impl Tether {
    pub fn prepare(command: &mut Command) {
        let parent = getpid();
        // SAFETY: between fork and exec the closure only makes system calls; it neither allocates nor locks.
        #[expect(unsafe_code, reason = "the parent-death signal can only be set between fork and exec")]
        unsafe {
            command.pre_exec(move || {
                set_parent_process_death_signal(Some(Signal::KILL))?;
                if getppid() == Some(parent) { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
            });
        }
    }

    pub fn attach(_child: Pid) -> io::Result<Self> {
        Ok(Self)
    }
}

/// Every process, with its parent.
pub(crate) fn parents() -> Vec<(Pid, Pid)> {
    let with_parent = |entry: fs::DirEntry| {
        let child = pid(entry.file_name().to_str()?)?;
        let status = fs::read(entry.path().join("stat")).ok()?;
        // The program's name comes in brackets and may hold anything. The state and the parent follow it.
        let status = String::from_utf8_lossy(&status);
        Some((child, pid(status.rsplit_once(')')?.1.split_whitespace().nth(1)?)?))
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(with_parent).collect()
}

/// On the machine, or within the limit of a container.
pub(crate) fn is_memory_short() -> bool {
    is_short_under(Path::new("/"))
}

pub(super) fn is_short_under(root: &Path) -> bool {
    let read = |path: &str| fs::read_to_string(root.join(path)).ok();
    let number = |path| read(path)?.trim().parse::<u64>().ok();
    let field = |text: &str, name: &str| {
        let mut words =
            text.lines().map(str::split_whitespace).find(|words| words.clone().next() == Some(name))?;
        words.nth(1)?.parse::<u64>().ok()
    };
    let machine = || {
        let info = read("proc/meminfo")?;
        field(&info, "MemAvailable:").zip(field(&info, "MemTotal:"))
    };
    let container = || {
        let (limit, stat) = (number("sys/fs/cgroup/memory.max")?, read("sys/fs/cgroup/memory.stat")?);
        // Cached files count as used, though the kernel gives them up when it must.
        let cached = field(&stat, "inactive_file")?.saturating_add(field(&stat, "active_file")?);
        Some((limit.saturating_sub(number("sys/fs/cgroup/memory.current")?.saturating_sub(cached)), limit))
    };
    [machine(), container()].into_iter().flatten().any(|(left, all)| left < all / RESERVE_DIVISOR)
}
