//! Makes a run's bundle from the client's files.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fmt, fs};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use nigari_proto::cluster::Digest;
use nigari_value::Diagnostic;
use walkdir::WalkDir;

use crate::arrival::{NEW, OLD};
use crate::{BundleError, MAX_BUNDLE, at, link, normalize};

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
    /// The links that it lacks because they lead out of the bundled paths, with where to.
    pub outward_links: BTreeMap<PathBuf, PathBuf>,
}

enum Entry {
    Plain(fs::Metadata),
    /// With its text.
    Link(PathBuf),
}

#[derive(Default)]
struct Listing {
    entries: BTreeMap<PathBuf, Entry>,
    outward_links: BTreeMap<PathBuf, PathBuf>,
    size: u64,
}

impl Listing {
    fn has_any_under(&self, path: &Path) -> bool {
        self.entries.range(path.to_owned()..).next().is_some_and(|(next, _)| next.starts_with(path))
    }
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
        let Listing { entries, outward_links, .. } = self.list().map_err(|cause| failure(&cause))?;
        let mut bytes = archive(&entries).map_err(|cause| failure(&cause))?;
        bytes.extend(run.to_string().as_bytes());
        let mut file = tempfile::tempfile().map_err(|cause| failure(&cause))?;
        file.write_all(&bytes).map_err(|cause| failure(&cause))?;
        let (digest, root) = (Digest::of(&bytes), below_top(self.dir).to_owned());
        let paths = entries.into_keys().filter(|path| !outward_links.contains_key(path)).collect();
        Ok(Archive { digest, root, file, paths, outward_links })
    }

    pub(crate) fn ignored(&self) -> Result<Gitignore, ignore::Error> {
        let mut rules = GitignoreBuilder::new(self.dir);
        for line in ALWAYS_IGNORED {
            rules.add_line(None, line)?;
        }
        for suffix in [OLD, NEW] {
            rules.add_line(None, &format!("*.{suffix}"))?;
        }
        let file = self.dir.join(IGNORE_FILE);
        if let Some(error) = file.exists().then(|| rules.add(file)).flatten() {
            return Err(error);
        }
        rules.build()
    }

    pub(crate) fn is_wanted(&self, ignored: &Gitignore, path: &Path) -> bool {
        let is_dir = path.is_dir();
        !self.omitted.iter().any(|omitted| omitted == path)
            && !ignored.matched(path, is_dir).is_ignore()
            && (is_dir || !(self.is_secret)(path))
    }

    /// Each bundled path that exists, after the same without its links.
    pub(crate) fn real_tops(&self) -> Vec<(PathBuf, &PathBuf)> {
        self.bundled.iter().filter_map(|top| Some((top.canonicalize().ok()?, top))).collect()
    }

    /// A link goes in as a link if what it leads to goes in too, and as a copy if that is ignored.
    fn list(&self) -> Result<Listing, Box<dyn std::error::Error>> {
        let (ignored, tops, mut listing) = (self.ignored()?, self.real_tops(), Listing::default());
        let mut links = BTreeSet::new();
        for top in self.bundled.iter().chain(self.needed.iter().filter(|path| path.exists())) {
            links.extend(self.walk(top, &ignored, &mut listing)?);
        }
        let mut copied = Vec::<(PathBuf, PathBuf)>::new();
        while let Some(path) = links.pop_first() {
            // A link that leads nowhere, or round in a circle, holds nothing to send.
            let Ok(real) = path.canonicalize() else { continue };
            if listing.entries.contains_key(&path) {
                continue;
            }
            // As when a module's folder lies behind it.
            let is_folder_there = listing.has_any_under(&path);
            let names: Vec<_> = tops
                .iter()
                .filter_map(|(top, name)| Some(normalize(&name.join(real.strip_prefix(top).ok()?))))
                .collect();
            let sent = names.iter().find(|name| matches!(listing.entries.get(*name), Some(Entry::Plain(_))));
            if let Some(target) = sent.filter(|_| !is_folder_there) {
                // A link to a link stays one, since a command may point the second elsewhere.
                let next = normalize(&path.with_file_name(fs::read_link(&path).map_err(at(&path))?));
                let is_inner = |link: &Path| {
                    (links.contains(link) || listing.entries.contains_key(link))
                        && link.is_symlink()
                        && link.canonicalize().is_ok_and(|to| tops.iter().any(|(top, _)| to.starts_with(top)))
                };
                let is_chain =
                    next.ancestors().any(is_inner) && next.canonicalize().is_ok_and(|to| to == real);
                let text = link::relative(&path, if is_chain { &next } else { target });
                listing.entries.insert(path, Entry::Link(text));
            } else if names.is_empty() {
                if !is_folder_there {
                    listing.entries.insert(path.clone(), Entry::Link(link::unsent(&path).to_owned()));
                }
                listing.outward_links.insert(path, real);
            } else if !(self.is_secret)(&real)
                && !copied.iter().any(|(above, to)| path.starts_with(above) && *to == real)
            {
                links.extend(self.walk(&path, &ignored, &mut listing)?);
                copied.push((path, real));
            }
        }
        Ok(listing)
    }

    /// Lists `top`, or what it leads to, and returns the links below it.
    fn walk(
        &self,
        top: &Path,
        ignored: &Gitignore,
        listing: &mut Listing,
    ) -> Result<Vec<PathBuf>, Box<dyn std::error::Error>> {
        fs::metadata(top).map_err(at(top))?;
        let mut links = Vec::new();
        let walk = WalkDir::new(top).into_iter();
        for entry in walk.filter_entry(|entry| entry.depth() == 0 || self.is_wanted(ignored, entry.path())) {
            let entry = match entry {
                Err(error)
                    if error.io_error().is_some_and(|cause| cause.kind() == io::ErrorKind::NotFound) =>
                {
                    continue;
                }
                Err(error) if error.path().is_some_and(|path| !self.is_wanted(ignored, path)) => continue,
                entry => entry?,
            };
            let path = entry.path();
            if entry.depth() > 0 && entry.path_is_symlink() {
                links.push(path.to_owned());
                continue;
            }
            let metadata = fs::metadata(path).map_err(at(path))?;
            let size = if metadata.is_file() { metadata.len() } else { 0 };
            if (metadata.is_file() || metadata.is_dir())
                && listing.entries.insert(path.to_owned(), Entry::Plain(metadata)).is_none()
            {
                listing.size += size;
            }
            if listing.size > MAX_BUNDLE {
                return Err(format!("With {}, {}.", path.display(), BundleError::TooLarge).into());
            }
        }
        Ok(links)
    }
}

fn below_top(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

fn archive(entries: &BTreeMap<PathBuf, Entry>) -> Result<Vec<u8>, BundleError> {
    let mut builder = tar::Builder::new(Vec::new());
    for (path, entry) in entries.iter().filter(|(path, _)| path.file_name().is_some()) {
        append(&mut builder, path, entry).map_err(at(path))?;
    }
    builder.into_inner().map_err(at(Path::new("the bundle")))
}

fn append(builder: &mut tar::Builder<Vec<u8>>, path: &Path, entry: &Entry) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    let metadata = match entry {
        Entry::Plain(metadata) => metadata,
        Entry::Link(text) => {
            header.set_entry_type(tar::EntryType::Symlink);
            header.set_mode(0o777);
            header.set_size(0);
            return builder.append_link(&mut header, below_top(path), text);
        }
    };
    let (kind, content) = match metadata.is_dir() {
        true => (tar::EntryType::Directory, Vec::new()),
        false => (tar::EntryType::Regular, fs::read(path)?),
    };
    // The header has only whole seconds, which are too coarse for `make`.
    if metadata.is_file()
        && let Ok(time) = metadata.modified()?.duration_since(SystemTime::UNIX_EPOCH)
    {
        let time = format!("{}.{:09}", time.as_secs(), time.subsec_nanos());
        builder.append_pax_extensions([("mtime", time.as_bytes())])?;
    }
    header.set_entry_type(kind);
    header.set_mode(metadata.permissions().mode() & 0o777);
    header.set_size(content.len() as u64);
    builder.append_data(&mut header, below_top(path), &content[..])
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use nigari_proto::cluster::{FileChange, FileContent};

    use super::*;
    use crate::{Arrival, Remark, Tree};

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
    fn a_link_that_leaves_is_not_sent() {
        let client = Client::with(&["live/main.tf", "modules/a/m.tf", "secret"]);
        symlink("../secret", client.top.join("live/link")).unwrap();
        let bundle = client.packing().pack(1).unwrap();
        assert_eq!(bundle.outward_links, [(client.top.join("live/link"), client.top.join("secret"))].into());
        assert!(!bundle.paths.contains(&client.top.join("live/link")));
    }

    #[test]
    fn only_changes_within_the_bundled_paths_come_back() {
        let client = Client::with(&["live/main.tf", "modules/a/m.tf"]);
        let write = |path: &str| FileChange {
            path: below_top(&client.top).join(path),
            content: FileContent::File { bytes: "new".into(), mode: 0o600 },
        };
        let arrival = Arrival { packing: client.packing(), since: SystemTime::now(), sent: None };
        let remarks = arrival.bring_back(&[write("live/out/x"), write("stray")]);
        assert!(matches!(&remarks[..], [Remark::Stray(path)] if *path == client.top.join("stray")));
        assert!(client.top.join("live/out/x").exists() && !client.top.join("stray").exists());
        assert!(matches!(arrival.bring_back(&[write("live/../escape")])[..], [Remark::Failed(_)]));
    }
}
