//! All that differs between Linux and other Unix systems, such as macOS. The tests run both forms on Linux.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(test, not(target_os = "linux")))]
mod portable;
#[cfg(test)]
mod tests;
mod warden;

use rustix::process::Pid;

#[cfg(target_os = "linux")]
pub(crate) use self::linux::{Tether, is_memory_short, parents};
#[cfg(not(target_os = "linux"))]
pub(crate) use self::portable::{Tether, is_memory_short, parents};
pub(crate) use self::warden::guarded_group;

/// A process and all below it, given every process with its parent.
pub(crate) fn family(root: Pid, mut parents: Vec<(Pid, Pid)>) -> Vec<Pid> {
    let (mut family, mut visited) = (vec![root], 0);
    while let Some(&elder) = family.get(visited) {
        family.extend(parents.extract_if(.., |(_, parent)| *parent == elder).map(|(child, _)| child));
        visited += 1;
    }
    family
}

fn pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|number| *number > 0)?)
}
