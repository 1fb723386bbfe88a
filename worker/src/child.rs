//! Child processes: they die with this one, and can use its terminal where it has one.

use std::fs::File;
use std::io;
use std::sync::{LazyLock, mpsc};

use rustix::process::{Pid, Signal, getpgrp, kill_process, kill_process_group};
use tokio::process::{self, Command};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::platform::{self, Tether};
use crate::site::{Site, User};

pub(crate) struct Child {
    pub process: process::Child,
    group: Group,
    _tether: Option<Tether>,
}

#[derive(Clone, Copy)]
pub(crate) enum Role {
    /// It has to outlast a signal to the job's process group, to tell what it has made.
    Plugin,
    /// One without remote objects, which has no login to ask for. A run of many roots starts hundreds.
    QuietPlugin,
    /// It and its children are part of the user's job, and get the job's signals.
    Provisioner,
}

#[derive(Clone, Copy)]
enum Group {
    /// Only the terminal's foreground group may read from it.
    Ours,
    /// A signal to our group misses the child.
    Own,
    /// It shares one with other children.
    Guarded,
}

type Launch = (Command, Handle, oneshot::Sender<io::Result<process::Child>>);

/// A tether may hang from the spawning thread, so every child comes from one thread that never ends.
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

/// Whether this process has a terminal, and is the one that it takes input for.
pub fn is_in_foreground() -> bool {
    File::open("/dev/tty").is_ok_and(|terminal| rustix::termios::tcgetpgrp(terminal) == Ok(getpgrp()))
}

impl Child {
    pub async fn start(mut command: Command, role: Role, site: &Site) -> io::Result<Self> {
        if let (User::Present, Role::QuietPlugin) = (&site.user, role)
            && let Some(group) = platform::guarded_group()
        {
            command.process_group(group);
            return Ok(Self { process: command.spawn()?, group: Group::Guarded, _tether: None });
        }
        // A prompt from outside the foreground group must fail, not suspend the child for ever.
        const PROMPTS: &[libc::c_int] = &[libc::SIGTTIN, libc::SIGTTOU];
        let (group, ignored) = match (&site.user, role) {
            // The first Ctrl-C lets what runs finish.
            (User::Present, _) if is_in_foreground() => (Group::Ours, &[libc::SIGINT][..]),
            (User::Present, Role::Provisioner) => (Group::Ours, PROMPTS),
            _ => {
                command.process_group(0);
                (Group::Own, PROMPTS)
            }
        };
        // SAFETY: between fork and exec the closure only makes system calls; it neither allocates nor locks.
        #[expect(unsafe_code, reason = "a child's signals can only be set between fork and exec")]
        unsafe {
            command.pre_exec(move || {
                for &signal in ignored {
                    libc::signal(signal, libc::SIG_IGN);
                }
                Ok(())
            });
        }
        Tether::prepare(command.as_std_mut());
        let (reply, launched) = oneshot::channel();
        let gone = || io::Error::other("the thread that starts processes has ended");
        LAUNCHER.send((command, Handle::current(), reply)).map_err(|_| gone())?;
        let process = launched.await.map_err(|_| gone())??;
        let tether = id_of(&process).map(Tether::attach).transpose()?;
        Ok(Self { process, group, _tether: tether })
    }

    /// Kills it and all that it started, which in a guarded group ends with this process instead.
    /// Does nothing once it has been waited for.
    pub fn kill(&self) {
        let Some(id) = id_of(&self.process) else { return };
        match self.group {
            Group::Own => drop(kill_process_group(id, Signal::KILL)),
            Group::Guarded => drop(kill_process(id, Signal::KILL)),
            Group::Ours => {
                for member in platform::family(id, platform::parents()) {
                    let _ = kill_process(member, Signal::KILL);
                }
            }
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
    }
}

fn id_of(process: &process::Child) -> Option<Pid> {
    Pid::from_raw(process.id()?.cast_signed())
}
