//! Makes a run's bundle from the client's files, and brings back what the run changed in it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use nigari_proto::cluster::{Digest, FileChange, FileContent};
use nigari_value::Diagnostic;
use walkdir::WalkDir;

use crate::change::write_under;
use crate::{BundleError, MAX_BUNDLE, at};

const IGNORE_FILE: &str = ".terraformignore";
/// Never part of a folder that is bundled whole.
const ALWAYS_IGNORED: [&str; 2] = [".git/", ".terraform/"];

/// Tells a bundle's archive from a provider's binary.
pub fn is_bundle(path: &Path) -> bool {
    const MAGIC_AT: u64 = 257;
    let mut magic = [0; 5];
    fs::File::open(path).and_then(|file| file.read_exact_at(&mut magic, MAGIC_AT)).is_ok()
        && &magic == b"ustar"
}

/// A packed bundle.
#[derive(Debug)]
pub struct Archive {
    pub digest: Digest,
    /// The working directory, relative to the top.
    pub root: PathBuf,
    /// It has no name, so it goes with the process.
    pub file: fs::File,
    /// All that it holds, as absolute paths.
    pub paths: BTreeSet<PathBuf>,
}

/// What goes into a bundle. All paths are absolute.
pub struct Packing<'a> {
    /// The root module's folder.
    pub dir: &'a Path,
    pub bundled: &'a [PathBuf],
    /// Left out of any folder that holds them.
    pub omitted: &'a [PathBuf],
    /// Below the bundled paths, and taken even if they are ignored.
    pub needed: &'a [PathBuf],
    /// Whether a file holds what must not be stored.
    pub is_secret: &'a dyn Fn(&Path) -> bool,
}

impl Packing<'_> {
    /// The run's id follows the archive's end. So no two runs share a bundle, and each can go when its run ends.
    pub fn pack(&self, run: impl fmt::Display) -> Result<Archive, Diagnostic> {
        let failure = |cause: &dyn fmt::Display| {
            let advice = format!("Leave out what the run does not need with {IGNORE_FILE}.");
            Diagnostic::error("The run's files cannot be sent", format!("{cause}\n\n{advice}"))
        };
        let entries = self.list().map_err(|cause| failure(&cause))?;
        let mut bytes = archive(&entries).map_err(|cause| failure(&cause))?;
        bytes.extend(run.to_string().as_bytes());
        let mut file = tempfile::tempfile().map_err(|cause| failure(&cause))?;
        file.write_all(&bytes).map_err(|cause| failure(&cause))?;
        let (digest, root) = (Digest::of(&bytes), below_top(self.dir).to_owned());
        Ok(Archive { digest, root, file, paths: entries.into_keys().collect() })
    }

    fn ignored(&self) -> Result<Gitignore, ignore::Error> {
        let mut rules = GitignoreBuilder::new(self.dir);
        for line in ALWAYS_IGNORED {
            rules.add_line(None, line)?;
        }
        let file = self.dir.join(IGNORE_FILE);
        if let Some(error) = file.exists().then(|| rules.add(file)).flatten() {
            return Err(error);
        }
        rules.build()
    }

    /// A link goes in as what it leads to, and only if that is among the bundled paths too.
    fn list(&self) -> Result<BTreeMap<PathBuf, fs::Metadata>, Box<dyn std::error::Error>> {
        let ignored = self.ignored()?;
        let real = self
            .bundled
            .iter()
            .map(|path| path.canonicalize().map_err(at(path)))
            .collect::<Result<Vec<_>, _>>()?;
        let is_wanted = |path: &Path, is_dir| {
            !self.omitted.iter().any(|omitted| omitted == path)
                && !ignored.matched(path, is_dir).is_ignore()
                && (is_dir || !(self.is_secret)(path))
        };
        let (mut entries, mut total) = (BTreeMap::new(), 0);
        for top in self.bundled.iter().chain(self.needed) {
            let walk = WalkDir::new(top).follow_links(true).into_iter();
            for entry in walk.filter_entry(|entry| {
                entry.depth() == 0 || is_wanted(entry.path(), entry.file_type().is_dir())
            }) {
                let entry = match entry {
                    // A link that leads nowhere, or round in a circle, holds nothing to send.
                    Err(error)
                        if error.io_error().is_none_or(|cause| cause.kind() == io::ErrorKind::NotFound) =>
                    {
                        continue;
                    }
                    Err(error) if error.path().is_some_and(|path| !is_wanted(path, true)) => continue,
                    entry => entry?,
                };
                let (path, metadata) = (entry.path(), entry.metadata()?);
                if entry.path_is_symlink() {
                    let target = path.canonicalize().map_err(at(path))?;
                    if !real.iter().any(|bundled| target.starts_with(bundled)) {
                        let (path, target) = (path.display(), target.display());
                        return Err(format!("The link {path} leaves the bundle's folders; -include={target} sends what it leads to.").into());
                    }
                }
                let size = if metadata.is_file() { metadata.len() } else { 0 };
                if (metadata.is_file() || metadata.is_dir())
                    && entries.insert(path.to_owned(), metadata).is_none()
                {
                    total += size;
                }
                if total > MAX_BUNDLE {
                    return Err(format!("With {}, {}.", path.display(), BundleError::TooLarge).into());
                }
            }
        }
        Ok(entries)
    }

    /// Makes a run's changes here. Returns the files that it wrote outside the bundled paths, which are left alone.
    pub fn bring_back(&self, changes: &[FileChange]) -> Result<Vec<PathBuf>, BundleError> {
        let mut strays = Vec::new();
        for change in changes {
            let path = Path::new("/").join(&change.path);
            if matches!(change.content, FileContent::Outside) {
                strays.push(path);
                continue;
            }
            let holder = self
                .bundled
                .iter()
                .filter(|top| path.starts_with(top))
                .max_by_key(|top| top.as_os_str().len());
            let folder = match holder {
                _ if self.omitted.iter().any(|omitted| path.starts_with(omitted) && omitted.is_file()) => {
                    continue;
                }
                Some(top) if *top == path && top.is_dir() => continue,
                Some(top) if *top == path => top.parent(),
                Some(top) => Some(top.as_path()),
                None => None,
            };
            match folder.and_then(|folder| Some((folder, path.strip_prefix(folder).ok()?))) {
                // The folder may hold files here that the bundle left out.
                Some(_)
                    if matches!(change.content, FileContent::Removed)
                        && path.is_dir()
                        && !path.is_symlink() =>
                {
                    fs::remove_dir(&path).ok();
                }
                Some((folder, below)) => {
                    let change = FileChange { path: below.to_owned(), content: change.content.clone() };
                    write_under(&folder.canonicalize().map_err(at(folder))?, &change)?;
                }
                None if matches!(change.content, FileContent::File { .. }) => strays.push(path),
                None => {}
            }
        }
        Ok(strays)
    }
}

fn below_top(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

fn archive(entries: &BTreeMap<PathBuf, fs::Metadata>) -> Result<Vec<u8>, BundleError> {
    let mut builder = tar::Builder::new(Vec::new());
    for (path, metadata) in entries.iter().filter(|(path, _)| path.file_name().is_some()) {
        let content = if metadata.is_dir() { Vec::new() } else { fs::read(path).map_err(at(path))? };
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(if metadata.is_dir() {
            tar::EntryType::Directory
        } else {
            tar::EntryType::Regular
        });
        header.set_mode(metadata.permissions().mode() & 0o777);
        header.set_size(content.len() as u64);
        builder.append_data(&mut header, below_top(path), &content[..]).map_err(at(path))?;
    }
    builder.into_inner().map_err(at(Path::new("the bundle")))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::Tree;

    struct Client {
        _scratch: tempfile::TempDir,
        top: PathBuf,
        bundled: Vec<PathBuf>,
    }

    impl Client {
        fn with(files: &[&str]) -> Self {
            let scratch = tempfile::tempdir().unwrap();
            let top = scratch.path().canonicalize().unwrap();
            for file in files {
                fs::create_dir_all(top.join(file).parent().unwrap()).unwrap();
                fs::write(top.join(file), file).unwrap();
            }
            Self { bundled: vec![top.join("live"), top.join("modules/a")], top, _scratch: scratch }
        }

        fn packing(&self) -> Packing<'_> {
            Packing {
                dir: &self.bundled[0],
                bundled: &self.bundled,
                omitted: &[],
                needed: &[],
                is_secret: &|_| false,
            }
        }
    }

    #[test]
    fn a_bundle_keeps_relative_paths_and_leaves_out_what_is_ignored() {
        let client =
            Client::with(&["live/main.tf", "live/a.log", "live/.git/x", "modules/a/m.tf", "modules/b/m.tf"]);
        fs::write(client.top.join("live").join(IGNORE_FILE), "*.log\r\n").unwrap();
        symlink("../modules/a/m.tf", client.top.join("live/linked.tf")).unwrap();
        let mut bundle = client.packing().pack(1).unwrap();
        assert_ne!(client.packing().pack(2).unwrap().digest, bundle.digest);
        let archive = client.top.join("archive");
        io::Seek::rewind(&mut bundle.file).unwrap();
        io::copy(&mut bundle.file, &mut fs::File::create(&archive).unwrap()).unwrap();
        assert!(is_bundle(&archive) && !is_bundle(&std::env::current_exe().unwrap()));
        let tree = Tree::unpack(&archive, &client.top.join("worker")).unwrap();
        let has = |path: &str| tree.top().join(&bundle.root).join(path).exists();
        assert!(has("main.tf") && has("linked.tf") && has("../modules/a/m.tf"));
        assert!(!has("a.log") && !has(".git") && !has("../modules/b"));
    }

    #[test]
    fn a_link_that_leaves_is_refused_with_the_flag_that_helps() {
        let client = Client::with(&["live/main.tf", "modules/a/m.tf", "secret"]);
        symlink("../secret", client.top.join("live/link")).unwrap();
        assert!(client.packing().pack(1).unwrap_err().detail.contains("-include="));
    }

    #[test]
    fn only_changes_within_the_bundled_paths_come_back() {
        let client = Client::with(&["live/main.tf", "modules/a/m.tf"]);
        let write = |path: &str| FileChange {
            path: below_top(&client.top).join(path),
            content: FileContent::File { bytes: "new".into(), mode: 0o600 },
        };
        let strays = client.packing().bring_back(&[write("live/out/x"), write("stray")]).unwrap();
        assert_eq!(strays, [client.top.join("stray")]);
        assert!(client.top.join("live/out/x").exists() && !client.top.join("stray").exists());
        assert!(client.packing().bring_back(&[write("live/../escape")]).is_err());
    }
}
