//! Where a run's plugins and provisioners execute, and how their processes are tied to this one.

use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;
use std::sync::{LazyLock, mpsc};

use tokio::process::{Child, Command};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

/// The working directory and extra environment of one run's child processes.
#[derive(Clone)]
pub struct Site {
    pub dir: PathBuf,
    pub env: Vec<(String, String)>,
}

impl Site {
    /// The value that a child would see for an environment variable; empty counts as unset.
    pub(crate) fn var(&self, name: &str) -> Option<String> {
        let passed = self.env.iter().find(|(key, _)| key == name).map(|(_, value)| value.clone());
        passed.or_else(|| std::env::var(name).ok()).filter(|value| !value.is_empty())
    }

    /// A command that runs here, without nigari's own settings, which hold its secrets.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.dir).stdin(std::process::Stdio::null()).kill_on_drop(true);
        command.envs(self.env.iter().map(|(key, value)| (key, value)));
        let inherited = std::env::vars_os().map(|(key, _)| key);
        for key in inherited.chain(self.env.iter().map(|(key, _)| key.into())) {
            if key.as_encoded_bytes().starts_with(b"NIGARI_") {
                command.env_remove(key);
            }
        }
        command
    }
}

type Launch = (Command, Handle, oneshot::Sender<io::Result<Child>>);

/// The kernel sends the parent-death signal when the spawning *thread* ends, so every child comes from one
/// thread that never does.
static LAUNCHER: LazyLock<mpsc::Sender<Launch>> = LazyLock::new(|| {
    let (sender, launches) = mpsc::channel::<Launch>();
    std::thread::spawn(move || {
        for (mut command, runtime, reply) in launches {
            let _inside = runtime.enter();
            let _ = reply.send(command.spawn());
        }
    });
    sender
});

/// Starts a child that dies with this process, in a group of its own so that a terminal's Ctrl-C misses it.
pub(crate) async fn launch(mut command: Command) -> io::Result<Child> {
    let parent = rustix::process::getpid();
    // SAFETY: between fork and exec the closure only makes system calls; it neither allocates nor locks.
    #[expect(unsafe_code, reason = "the parent-death signal can only be set between fork and exec")]
    unsafe {
        command.pre_exec(move || {
            rustix::process::setpgid(None, None)?;
            // A prompt on the terminal from outside its foreground group must fail, not suspend the child for ever.
            libc::signal(libc::SIGTTIN, libc::SIG_IGN);
            libc::signal(libc::SIGTTOU, libc::SIG_IGN);
            #[cfg(target_os = "linux")]
            rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
            match rustix::process::getppid() == Some(parent) {
                true => Ok(()),
                false => Err(io::ErrorKind::Interrupted.into()),
            }
        });
    }
    let (reply, launched) = oneshot::channel();
    let gone = || io::Error::other("the thread that starts processes has ended");
    LAUNCHER.send((command, Handle::current(), reply)).map_err(|_| gone())?;
    launched.await.map_err(|_| gone())?
}

/// Kills a child from [`launch`] and all that it started. Does nothing once the child has been waited for.
pub(crate) fn kill_group(child: &Child) {
    if let Some(group) = child.id().and_then(|id| rustix::process::Pid::from_raw(id.cast_signed())) {
        let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
    }
}
