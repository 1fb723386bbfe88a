//! An unpacked bundle, and the changes that are made to it.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::ops::Bound;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use nigari_proto::cluster::{Digest, FileChange, FileContent};
use walkdir::WalkDir;

use crate::change::{changed_at, fingerprint, read, remove, set_modified, write_under};
use crate::watch::Watch;
use crate::{BundleError, MAX_BUNDLE, at, link};

/// A file that changed this recently could change again without a new timestamp.
const CLOCK_GRAIN: Duration = Duration::from_millis(50);

/// An unpacked bundle, which knows what it last saw of each path.
pub struct Tree {
    top: PathBuf,
    seen: BTreeMap<PathBuf, Seen>,
    watch: Watch,
    /// Where the client has links that lead out of the bundle.
    unsent_links: Vec<PathBuf>,
}

/// How much a look for changes takes in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Look {
    /// It leaves a file that is still being written for a later look.
    Finished,
    All,
}

#[derive(PartialEq)]
struct Seen {
    /// Absent while a change could still hide behind the same timestamp.
    stamp: Option<(i64, i64, u64)>,
    mode: u32,
    digest: Digest,
}

impl Tree {
    /// Unpacks `archive` into the folder `top`, in place of anything that was there.
    pub fn unpack(archive: &Path, top: &Path) -> Result<Self, BundleError> {
        remove(top).and_then(|()| fs::create_dir_all(top)).map_err(at(top))?;
        let mut tree = Self {
            top: top.canonicalize().map_err(at(top))?,
            seen: BTreeMap::new(),
            watch: Watch::default(),
            unsent_links: Vec::new(),
        };
        let mut entries =
            tar::Archive::new(io::BufReader::new(fs::File::open(archive).map_err(at(archive))?));
        let mut total = 0u64;
        for entry in entries.entries().map_err(at(archive))? {
            let mut entry = entry.map_err(at(archive))?;
            let path = entry.path().map_err(at(archive))?.into_owned();
            let mode = entry.header().mode().map_err(at(&path))?;
            total = total.saturating_add(entry.size());
            let mut modified = None;
            let content = match entry.header().entry_type() {
                _ if total > MAX_BUNDLE => return Err(BundleError::TooLarge),
                tar::EntryType::Directory => FileContent::Folder { mode },
                tar::EntryType::Regular => {
                    modified = time_of(&mut entry);
                    let mut bytes = Vec::new();
                    entry.read_to_end(&mut bytes).map_err(at(&path))?;
                    FileContent::File { bytes: bytes.into(), mode }
                }
                tar::EntryType::Symlink => {
                    let text = entry.link_name().map_err(at(&path))?.unwrap_or_default().into_owned();
                    if !link::stays_under(&tree.top, &path, &text) {
                        return Err(BundleError::Escapes(path));
                    }
                    tree.unsent_links.extend((text == link::unsent(&path)).then(|| path.clone()));
                    FileContent::Link(text)
                }
                _ => return Err(BundleError::NotAFile(path)),
            };
            let change = FileChange { path, content };
            write_under(&tree.top, &change)?;
            if let Some(time) = modified {
                set_modified(&tree.top.join(&change.path), time);
            }
        }
        Ok(tree)
    }

    /// Notes what is there now, from which [`Tree::changes`] then counts. The marks of links that were not sent
    /// go first, so that a command can make such a link anew.
    pub fn tracked(mut self) -> Result<Self, BundleError> {
        for path in std::mem::take(&mut self.unsent_links) {
            write_under(&self.top, &FileChange { path, content: FileContent::Removed })?;
        }
        self.watch = Watch::new();
        self.scan(Path::new(""), &mut |_| Ok(())).map(|()| self)
    }

    /// Whether the kernel tells of changes, so that a look costs only what has changed.
    pub fn is_watched(&self) -> bool {
        self.watch.is_on()
    }

    /// Whether a look could find anything. It does not block.
    pub fn may_have_changed(&mut self, look: Look) -> bool {
        self.watch.has_news(look)
    }

    /// The folder that stands for the root of the client's filesystem, with its links resolved.
    pub fn top(&self) -> &Path {
        &self.top
    }

    /// Takes changes that were made elsewhere. [`Tree::changes`] will not report them.
    pub fn apply(&mut self, changes: &[FileChange]) -> Result<(), BundleError> {
        for change in changes {
            if matches!(change.content, FileContent::Outside) {
                continue;
            }
            write_under(&self.top, change)?;
            match fingerprint(&change.content) {
                Some((mode, digest)) => {
                    self.seen.insert(change.path.clone(), Seen { stamp: None, mode, digest })
                }
                None => self.seen.remove(&change.path),
            };
        }
        Ok(())
    }

    /// What has changed on disk since the last call.
    pub fn changes(&mut self, look: Look) -> Result<Vec<FileChange>, BundleError> {
        let (mut changes, mut total) = (Vec::new(), 0);
        let mut report = |change: FileChange| {
            if let FileContent::File { bytes, .. } = &change.content {
                total += bytes.len() as u64;
            }
            changes.push(change);
            if total > MAX_BUNDLE { Err(BundleError::TooLarge) } else { Ok(()) }
        };
        let scans: Vec<_> = self.watch.take(look).iter().map(|path| self.scan(path, &mut report)).collect();
        scans.into_iter().collect::<Result<(), _>>().map(|()| changes)
    }

    /// Compares `start`, and all below it, with what was last seen there.
    fn scan(
        &mut self,
        start: &Path,
        report: &mut dyn FnMut(FileChange) -> Result<(), BundleError>,
    ) -> Result<(), BundleError> {
        let below = self.seen.range::<Path, _>((Bound::Included(start), Bound::Unbounded));
        let below: Vec<_> =
            below.map(|(path, _)| path).take_while(|path| path.starts_with(start)).cloned().collect();
        let mut before: BTreeMap<_, _> =
            below.iter().filter_map(|path| self.seen.remove_entry(path)).collect();
        let mut failure = Ok(());
        // A path that cannot be read is one that another provisioner is removing, or that has no use elsewhere.
        for entry in WalkDir::new(self.top.join(start)).follow_root_links(false).into_iter().flatten() {
            let (Ok(path), Ok(metadata)) = (entry.path().strip_prefix(&self.top), entry.metadata()) else {
                continue;
            };
            if metadata.is_dir() {
                // Before its entries are listed, so that each is either listed or told of.
                self.watch.add(&self.top, path);
            }
            if path.as_os_str().is_empty() {
                continue;
            }
            let known = before.remove(path);
            let stamp = Some((metadata.ctime(), metadata.ctime_nsec(), metadata.len()));
            if metadata.len() > MAX_BUNDLE {
                failure = Err(BundleError::TooLarge);
            }
            let fresh = failure.is_ok() && known.as_ref().is_none_or(|known| known.stamp != stamp);
            let content = if fresh { read(&self.top, entry.path(), &metadata) } else { None };
            let Some(((mode, digest), content)) = content.and_then(|read| Some((fingerprint(&read)?, read)))
            else {
                self.seen.extend(known.map(|known| (path.to_owned(), known)));
                continue;
            };
            if known.is_none_or(|known| (known.mode, known.digest) != (mode, digest)) {
                failure = report(FileChange { path: path.to_owned(), content });
            }
            let settled = changed_at(&metadata) + CLOCK_GRAIN < SystemTime::now();
            self.seen.insert(path.to_owned(), Seen { stamp: stamp.filter(|_| settled), mode, digest });
        }
        failure?;
        before
            .into_keys()
            .rev()
            .try_for_each(|path| report(FileChange { path, content: FileContent::Removed }))
    }
}

fn time_of(entry: &mut tar::Entry<'_, impl Read>) -> Option<SystemTime> {
    let record = entry.pax_extensions().ok()??.flatten().find(|record| record.key() == Ok("mtime"))?;
    let (seconds, nanos) = record.value().ok()?.split_once('.')?;
    let since =
        Duration::from_secs(seconds.parse().ok()?).checked_add(Duration::from_nanos(nanos.parse().ok()?))?;
    SystemTime::UNIX_EPOCH.checked_add(since)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unpack(folder: &Path, name: &str, kind: tar::EntryType) -> Result<Tree, BundleError> {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_mode(0o755);
        header.set_size(0);
        header.set_cksum();
        let archive = folder.with_extension("tar");
        let mut builder = tar::Builder::new(fs::File::create(&archive).unwrap());
        builder.append(&header, io::empty()).unwrap();
        builder.finish().unwrap();
        Tree::unpack(&archive, folder)?.tracked()
    }

    #[test]
    fn an_archive_cannot_leave_its_folder() {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().join("top");
        let absolute = scratch.path().join("absolute");
        for name in ["../beside", "a/../../beside", absolute.to_str().unwrap()] {
            assert!(matches!(unpack(&top, name, tar::EntryType::Regular), Err(BundleError::Escapes(_))));
        }
        assert!(matches!(unpack(&top, "link", tar::EntryType::Link), Err(BundleError::NotAFile(_))));
    }

    #[test]
    fn an_archives_links_cannot_lead_out() {
        let scratch = tempfile::tempdir().unwrap();
        let unpack = |links: &[(&str, &str)]| {
            let archive = scratch.path().join("archive");
            let mut builder = tar::Builder::new(fs::File::create(&archive).unwrap());
            for (path, text) in links {
                let mut header = tar::Header::new_gnu();
                header.set_entry_type(tar::EntryType::Symlink);
                header.set_mode(0o777);
                header.set_size(0);
                builder.append_link(&mut header, path, text).unwrap();
            }
            builder.finish().unwrap();
            Tree::unpack(&archive, &scratch.path().join("top"))
        };
        let up = ("a/up", "..");
        assert!(unpack(&[up, ("a/b", "../a/c")]).is_ok());
        for out in [("b", "/"), ("b", ".."), ("a/b", "../.."), ("a/b", "up/.."), ("a/up/b", "..")] {
            assert!(matches!(unpack(&[up, out]), Err(BundleError::Escapes(_))), "{out:?}");
        }
    }

    #[test]
    fn a_change_cannot_leave_through_a_link() {
        let scratch = tempfile::tempdir().unwrap();
        let mut tree = unpack(&scratch.path().join("top"), "a", tar::EntryType::Regular).unwrap();
        let link = FileChange { path: "out".into(), content: FileContent::Link("..".into()) };
        let file =
            FileChange { path: "out/x".into(), content: FileContent::File { bytes: "".into(), mode: 0o644 } };
        assert!(matches!(tree.apply(&[link, file]), Err(BundleError::Escapes(_))));
        assert!(!scratch.path().join("x").exists());
    }

    #[test]
    fn changes_carry_one_tree_to_another_and_are_reported_once() {
        let scratch = tempfile::tempdir().unwrap();
        let mut home = unpack(&scratch.path().join("home"), "root/old", tar::EntryType::Regular).unwrap();
        let mut other = unpack(&scratch.path().join("other"), "root/old", tar::EntryType::Regular).unwrap();
        fs::remove_file(home.top().join("root/old")).unwrap();
        for text in ["one", "two"] {
            fs::write(home.top().join("root/new"), text).unwrap();
            other.apply(&home.changes(Look::All).unwrap()).unwrap();
            assert_eq!(fs::read_to_string(other.top().join("root/new")).unwrap(), text);
        }
        assert!(!other.top().join("root/old").exists());
        assert!(home.changes(Look::All).unwrap().is_empty() && other.changes(Look::All).unwrap().is_empty());
    }

    fn paths(tree: &mut Tree, look: Look) -> Vec<String> {
        let mut paths =
            Vec::from_iter(tree.changes(look).unwrap().iter().map(|it| it.path.display().to_string()));
        paths.sort();
        paths
    }

    #[test]
    fn new_and_moved_folders_are_followed_with_and_without_the_kernels_help() {
        for watch in [true, false] {
            let scratch = tempfile::tempdir().unwrap();
            let mut tree = unpack(&scratch.path().join("top"), "old", tar::EntryType::Regular).unwrap();
            if !watch {
                tree.watch = Watch::default();
            }
            let top = tree.top().to_owned();
            fs::create_dir_all(top.join("a/b")).unwrap();
            fs::write(top.join("a/b/x"), "1").unwrap();
            assert_eq!(paths(&mut tree, Look::All), ["a", "a/b", "a/b/x"]);
            fs::rename(top.join("a"), top.join("c")).unwrap();
            assert_eq!(paths(&mut tree, Look::All), ["a", "a/b", "a/b/x", "c", "c/b", "c/b/x"]);
            fs::write(top.join("c/b/x"), "2").unwrap();
            assert_eq!(paths(&mut tree, Look::All), ["c/b/x"]);
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_look_visits_only_what_was_touched_and_can_leave_an_open_file() {
        let scratch = tempfile::tempdir().unwrap();
        let mut tree = unpack(&scratch.path().join("top"), "root/old", tar::EntryType::Regular).unwrap();
        fs::read(tree.top().join("root/old")).unwrap();
        assert!(tree.is_watched() && !tree.may_have_changed(Look::All));
        fs::write(tree.top().join("root/new"), "").unwrap();
        assert_eq!(tree.watch.take(Look::All), [Path::new("root/new")]);

        let mut open = fs::File::create(tree.top().join("root/open")).unwrap();
        io::Write::write_all(&mut open, b"half").unwrap();
        assert!(paths(&mut tree, Look::Finished).is_empty());
        assert_eq!(paths(&mut tree, Look::All), ["root/open"]);
    }
}
