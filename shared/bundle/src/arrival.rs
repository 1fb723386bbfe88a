//! Makes a run's changes among the client's files, and loses nothing there that the run did not see.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use ignore::gitignore::Gitignore;
use nigari_proto::cluster::{FileChange, FileContent};

use crate::change::{changed_at, set_modified, write_under};
use crate::{BundleError, Packing, at};

/// The extension of a file that had to make way for the run's.
pub(crate) const OLD: &str = "nigari-old";
/// That of the run's file, where the one here stays.
pub(crate) const NEW: &str = "nigari-new";
/// Such files are built whole, so the new one owes nothing to the old.
const BUILT: [&str; 16] = [
    "a", "bz2", "class", "dll", "exe", "jar", "o", "pyc", "so", "tar", "tgz", "war", "wasm", "whl", "xz",
    "zip",
];

/// A run's changes on their way into the files that its bundle was made from.
pub struct Arrival<'a> {
    pub packing: Packing<'a>,
    /// When the bundle was made, by this machine's clock.
    pub since: SystemTime,
    /// What it held. Without this, the rules of packing have to tell.
    pub sent: Option<&'a BTreeSet<PathBuf>>,
}

/// What the user has to hear of. All paths are absolute.
#[derive(Debug)]
pub enum Remark {
    /// The run wrote it outside the bundled paths.
    Stray(PathBuf),
    /// It stays as it was, with the run's file at `copy`, unless the run removed it.
    Kept {
        path: PathBuf,
        copy: Option<PathBuf>,
    },
    Replaced {
        path: PathBuf,
        backup: PathBuf,
    },
    /// The run removed or moved this folder, which holds more here.
    NotEmpty(PathBuf),
    Failed(BundleError),
}

#[derive(Clone, Copy)]
enum Treatment {
    Write,
    BackUp,
    Keep,
}

/// One change, with the bundled folder that it must stay in.
struct Step<'a> {
    folder: PathBuf,
    path: PathBuf,
    content: &'a FileContent,
    treatment: Treatment,
}

type Outcome<'a> = BTreeMap<PathBuf, &'a FileContent>;

impl Arrival<'_> {
    /// Only the last change of each path counts. A failure does not hold up the other paths.
    pub fn bring_back<'c>(&self, changes: impl IntoIterator<Item = &'c FileChange>) -> Vec<Remark> {
        let (mut outcome, mut remarks) = (Outcome::new(), Vec::new());
        for FileChange { path, content } in changes {
            let absolute = Path::new("/").join(path);
            if matches!(content, FileContent::Outside) {
                remarks.push(Remark::Stray(absolute));
            } else if path.components().any(|part| part == Component::ParentDir) {
                remarks.push(Remark::Failed(BundleError::Escapes(path.clone())));
            } else {
                outcome.insert(absolute, content);
            }
        }
        let ignored = self.packing.ignored().ok();
        let mut steps = Vec::new();
        for (path, &content) in &outcome {
            if self.holder(path).is_some() {
                steps.extend(self.plan(path, content, &outcome, ignored.as_ref()));
            } else if matches!(content, FileContent::File { .. }) {
                remarks.push(Remark::Stray(path.clone()));
            }
        }
        let (removals, writes): (Vec<_>, Vec<_>) =
            steps.iter().partition(|step| matches!(step.content, FileContent::Removed));
        // One time for all, so that none seems out of date beside another.
        let now = SystemTime::now();
        for step in removals.into_iter().rev().chain(writes) {
            let remark = step.take(now).unwrap_or_else(|error| Some(Remark::Failed(error)));
            if let Some(Remark::NotEmpty(folder)) = &remark {
                remarks.retain(
                    |earlier| !matches!(earlier, Remark::NotEmpty(inner) if inner.starts_with(folder)),
                );
            }
            remarks.extend(remark);
        }
        remarks
    }

    /// The innermost bundled path that `path` is, or is in.
    fn holder(&self, path: &Path) -> Option<&PathBuf> {
        self.packing
            .bundled
            .iter()
            .filter(|top| path.starts_with(top))
            .max_by_key(|top| top.as_os_str().len())
    }

    /// `None` if there is nothing to do.
    fn plan<'c>(
        &self,
        path: &Path,
        content: &'c FileContent,
        outcome: &Outcome<'_>,
        ignored: Option<&Gitignore>,
    ) -> Option<Step<'c>> {
        let top = self.holder(path)?;
        let is_own = |omitted: &PathBuf| path.starts_with(omitted) && omitted.is_file();
        if self.packing.omitted.iter().any(is_own) || (top == path && top.is_dir()) {
            return None;
        }
        let folder = if top == path { top.parent()? } else { top.as_path() };
        let step = |treatment| Step { folder: folder.to_owned(), path: path.to_owned(), content, treatment };
        let becomes_folder = |above: &Path| {
            matches!(outcome.get(above), Some(FileContent::Folder { .. })) && above.is_symlink()
        };
        let is_behind_old_link =
            path.ancestors().skip(1).take_while(|above| *above != folder).any(becomes_folder);
        let Some(here) = path.symlink_metadata().ok().filter(|_| !is_behind_old_link) else {
            return match content {
                FileContent::Removed => None,
                FileContent::File { .. } if may_hide_packed_ref(path) => Some(step(Treatment::Keep)),
                _ => Some(step(Treatment::Write)),
            };
        };
        let was_sent = self.was_sent(path, ignored);
        if was_sent
            && matches!(content, FileContent::File { .. })
            && let Some(real) = self.original_of(path, ignored)
        {
            let has_changed = real.metadata().is_ok_and(|found| changed_at(&found) > self.since);
            let treatment =
                if has_changed && !is_same(&real, content) { Treatment::Keep } else { Treatment::Write };
            return Some(Step { folder: real.parent()?.to_owned(), path: real, content, treatment });
        }
        let has_changed = changed_at(&here) > self.since;
        let treatment = match content {
            FileContent::Folder { .. } | FileContent::Removed if here.is_dir() && !was_sent => return None,
            _ if here.is_dir() => Treatment::Write,
            FileContent::Removed if !was_sent => return None,
            _ if was_sent && !has_changed => Treatment::Write,
            _ if is_same(path, content) => return None,
            FileContent::Folder { .. } => Treatment::BackUp,
            _ if has_changed || repository_of(path).is_some() || (self.packing.is_secret)(path) => {
                Treatment::Keep
            }
            _ if here.is_file() && (is_built(path) || is_continued(path, content)) => Treatment::Write,
            _ => Treatment::BackUp,
        };
        Some(step(treatment))
    }

    fn was_sent(&self, path: &Path, ignored: Option<&Gitignore>) -> bool {
        if let Some(sent) = self.sent {
            return sent.contains(path);
        }
        let (Some(top), Some(ignored)) = (self.holder(path), ignored) else { return false };
        path.ancestors().take_while(|above| above != top).all(|above| self.packing.is_wanted(ignored, above))
    }

    /// The file that a link leads to, if the bundle had a copy of that in the link's place.
    fn original_of(&self, link: &Path, ignored: Option<&Gitignore>) -> Option<PathBuf> {
        let real = link.is_symlink().then(|| link.canonicalize().ok())?.filter(|real| real.is_file())?;
        let tops = self.packing.real_tops();
        let names: Vec<_> = tops
            .iter()
            .filter_map(|(top, name)| Some(crate::normalize(&name.join(real.strip_prefix(top).ok()?))))
            .collect();
        let is_copy =
            !names.is_empty() && names.iter().all(|name| name == link || !self.was_sent(name, ignored));
        let is_guarded = repository_of(&real).is_some()
            || self.packing.omitted.iter().any(|own| own.canonicalize().is_ok_and(|own| own == real));
        (is_copy && !is_guarded).then_some(real)
    }
}

impl Step<'_> {
    fn take(&self, now: SystemTime) -> Result<Option<Remark>, BundleError> {
        let path = self.path.clone();
        let is_folder = path.is_dir() && !path.is_symlink();
        match (self.treatment, self.content) {
            (Treatment::Keep, FileContent::Removed) => Ok(Some(Remark::Kept { path, copy: None })),
            (Treatment::Keep, content) => {
                let copy = beside(&path, NEW, |taken| is_same(taken, content));
                self.write(&copy, now).map(|()| Some(Remark::Kept { path, copy: Some(copy) }))
            }
            (Treatment::Write, FileContent::Removed) if is_folder => {
                self.confine()?;
                Ok(fs::remove_dir(&path).is_err().then_some(Remark::NotEmpty(path)))
            }
            (Treatment::Write, FileContent::File { .. } | FileContent::Link(_))
                if is_folder && fs::read_dir(&path).is_ok_and(|mut entries| entries.next().is_some()) =>
            {
                self.replace(now)
            }
            (Treatment::Write, _) => self.write(&path, now).map(|()| None),
            (Treatment::BackUp, _) => self.replace(now),
        }
    }

    fn replace(&self, now: SystemTime) -> Result<Option<Remark>, BundleError> {
        let (path, backup) = (self.path.clone(), beside(&self.path, OLD, |_| false));
        self.confine()?;
        fs::rename(&path, &backup).map_err(at(&path))?;
        self.write(&path, now).map(|()| Some(Remark::Replaced { path, backup }))
    }

    /// Fails if a link above the path leads out of the folder.
    fn confine(&self) -> Result<(), BundleError> {
        let real = |path: &Path| path.canonicalize().map_err(at(path));
        let is_inside = real(self.path.parent().unwrap_or(&self.path))?.starts_with(real(&self.folder)?);
        if is_inside { Ok(()) } else { Err(BundleError::Escapes(self.path.clone())) }
    }

    fn write(&self, path: &Path, now: SystemTime) -> Result<(), BundleError> {
        let below = path.strip_prefix(&self.folder).map_err(|_| BundleError::Escapes(path.to_owned()))?;
        let change = FileChange { path: below.to_owned(), content: self.content.clone() };
        write_under(&self.folder.canonicalize().map_err(at(&self.folder))?, &change)?;
        if matches!(self.content, FileContent::File { .. }) {
            set_modified(path, now);
        }
        Ok(())
    }
}

/// The first name beside `path` that is free, or whose file may go.
fn beside(path: &Path, extension: &str, may_go: impl Fn(&Path) -> bool) -> PathBuf {
    let (mut name, mut count) = (path.with_added_extension(extension), 1);
    while name.symlink_metadata().is_ok() && !may_go(&name) {
        count += 1;
        name = path.with_added_extension(format!("{count}.{extension}"));
    }
    name
}

fn bytes_of(path: &Path) -> Option<Vec<u8>> {
    path.symlink_metadata().ok().filter(fs::Metadata::is_file).and_then(|_| fs::read(path).ok())
}

fn is_same(path: &Path, content: &FileContent) -> bool {
    match content {
        FileContent::File { bytes, .. } => bytes_of(path).is_some_and(|here| here == bytes[..]),
        FileContent::Link(text) => fs::read_link(path).is_ok_and(|here| here == *text),
        _ => false,
    }
}

/// Whether the new file begins with all of the old.
fn is_continued(path: &Path, content: &FileContent) -> bool {
    matches!(content, FileContent::File { bytes, .. } if bytes_of(path).is_some_and(|here| bytes.starts_with(&here)))
}

fn is_built(path: &Path) -> bool {
    path.extension().is_some_and(|extension| BUILT.iter().any(|built| extension == *built))
        || path.as_os_str().as_encoded_bytes().ends_with(b".tar.gz")
}

fn repository_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|above| above.ends_with(".git"))
}

/// Git keeps a branch in a file of its own or in a common one, and the first hides the second.
fn may_hide_packed_ref(path: &Path) -> bool {
    repository_of(path)
        .is_some_and(|git| path.starts_with(git.join("refs")) && git.join("packed-refs").exists())
}
