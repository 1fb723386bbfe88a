//! Which paths of a tree have been touched, as the kernel tells. Where it does not, any may have been.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use self::kernel::Notices;
use crate::Look;

/// The default is told nothing.
#[derive(Default)]
pub(crate) struct Watch {
    notices: Option<Notices>,
    /// Each with whether it is still being written.
    touched: Touched,
}

type Touched = BTreeMap<PathBuf, bool>;

impl Watch {
    pub fn new() -> Self {
        Self { notices: Notices::new(), touched: Touched::new() }
    }

    pub fn is_on(&self) -> bool {
        self.notices.is_some()
    }

    /// Watches one folder's entries. The kernel has a limit, past which it is asked no more.
    pub fn add(&mut self, top: &Path, folder: &Path) {
        self.notices.take_if(|notices| !notices.add(top, folder));
    }

    pub fn has_news(&mut self, look: Look) -> bool {
        self.listen();
        self.touched.values().any(|&is_open| look == Look::All || !is_open)
    }

    /// The paths to look at, none of which is below another. The empty one is the whole tree.
    pub fn take(&mut self, look: Look) -> Vec<PathBuf> {
        self.listen();
        let taken = self.touched.extract_if(.., |_, is_open| look == Look::All || !*is_open);
        let mut paths: Vec<_> = taken.map(|(path, _)| path).collect();
        paths.dedup_by(|path, above| path.starts_with(above));
        paths
    }

    fn listen(&mut self) {
        if !self.notices.as_mut().is_some_and(|notices| notices.read_into(&mut self.touched)) {
            self.touched.insert(PathBuf::new(), false);
        }
    }
}

#[cfg(target_os = "linux")]
mod kernel {
    use std::collections::HashMap;
    use std::ffi::OsStr;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use rustix::io::Errno;

    pub struct Notices {
        inotify: OwnedFd,
        folders: HashMap<i32, PathBuf>,
    }

    impl Notices {
        pub fn new() -> Option<Self> {
            let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
            Some(Self { inotify, folders: HashMap::new() })
        }

        /// Returns false if changes in the folder would go untold.
        pub fn add(&mut self, top: &Path, folder: &Path) -> bool {
            let entries = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
            let content = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::ATTRIB;
            let flags = entries | content | WatchFlags::DONT_FOLLOW | WatchFlags::EXCL_UNLINK;
            match inotify::add_watch(&self.inotify, top.join(folder), flags) {
                Ok(watch) => drop(self.folders.insert(watch, folder.to_owned())),
                Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => {}
                Err(_) => return false,
            }
            true
        }

        /// Returns false if some were lost.
        pub fn read_into(&mut self, touched: &mut super::Touched) -> bool {
            let (mut buffer, mut is_whole) = ([MaybeUninit::uninit(); 4096], true);
            let mut reader = inotify::Reader::new(&self.inotify, &mut buffer);
            loop {
                let notice = match reader.next() {
                    Ok(notice) => notice,
                    Err(error) => return is_whole && error == Errno::AGAIN,
                };
                let events = notice.events();
                is_whole &= !events.contains(ReadFlags::QUEUE_OVERFLOW);
                if events.contains(ReadFlags::IGNORED) {
                    self.folders.remove(&notice.wd());
                } else if let Some((folder, name)) = self.folders.get(&notice.wd()).zip(notice.file_name()) {
                    let path = folder.join(OsStr::from_bytes(name.to_bytes()));
                    touched.insert(path, events.contains(ReadFlags::MODIFY));
                }
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod kernel {
    use std::path::Path;

    pub enum Notices {}

    impl Notices {
        pub fn new() -> Option<Self> {
            None
        }

        pub fn add(&mut self, _: &Path, _: &Path) -> bool {
            match *self {}
        }

        pub fn read_into(&mut self, _: &mut super::Touched) -> bool {
            match *self {}
        }
    }
}
