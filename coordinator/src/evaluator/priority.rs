//! Has a thread that is busy with a cancelled run give way to all others, since nothing can end it from outside.

use std::sync::Mutex;

use rustix::process::{Pid, setpriority_process};

use crate::lock;

const LOWEST: i32 = 19;

/// Knows the thread only while it lives, because its id may be used again.
#[derive(Default)]
pub(super) struct Priority(Mutex<Option<Pid>>);

impl Priority {
    /// On the thread itself. Only Linux has a priority for each thread.
    pub fn attach(&self) {
        let link = std::fs::read_link("/proc/thread-self").ok();
        *lock(&self.0) = link.and_then(|link| Pid::from_raw(link.file_name()?.to_str()?.parse().ok()?));
    }

    pub fn detach(&self) {
        *lock(&self.0) = None;
    }

    pub fn lower(&self) {
        if let Some(thread) = *lock(&self.0) {
            setpriority_process(Some(thread), LOWEST).ok();
        }
    }
}
