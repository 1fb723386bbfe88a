//! Hides the user's folders from the workers of `cluster up`, which a real cluster's workers would not have.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use nigari_worker::Mounts;

/// Programs need these, wherever the command was started.
const SYSTEM: [&str; 10] = ["bin", "dev", "etc", "lib", "lib64", "proc", "run", "sbin", "sys", "usr"];

/// Hides the current folder and the home directory's folders, but for the dotted ones, which hold credentials, and
/// for what leads to a program or to `own`.
pub(super) fn mounts(own: &Path) -> io::Result<Mounts> {
    let path = env::var_os("PATH").unwrap_or_default();
    // A program's libraries are beside its `bin`.
    let installations = env::split_paths(&path).map(|folder| match folder.parent() {
        Some(above) if folder.ends_with("bin") && above.join("lib").is_dir() && above.parent().is_some() => {
            above.to_owned()
        }
        _ => folder,
    });
    let needed = installations.chain([own.to_owned(), env::current_exe()?]);
    let needed: Vec<_> = needed.filter_map(|path| path.canonicalize().ok()).collect();
    let here = env::current_dir()?;
    let home =
        env::home_dir().and_then(|home| home.canonicalize().ok()).filter(|home| home.parent().is_some());
    let is_shared = SYSTEM.iter().any(|name| here.starts_with(Path::new("/").join(name)))
        || [Path::new("/var"), &env::temp_dir()].contains(&here.as_path())
        || here.parent().is_none();

    let mut hidden = Vec::new();
    let open = home.iter().cloned().chain(env::temp_dir().canonicalize()).collect();
    let folders = Folders { needed, open };
    home.iter()
        .chain(Some(&here).filter(|_| !is_shared))
        .for_each(|folder| folders.hide(folder, &mut hidden));
    hidden.sort();
    hidden.dedup_by(|path, above| path.starts_with(above));
    let mut mounts = Mounts::default();
    hidden.iter().try_for_each(|folder| mounts.hide(folder))?;
    mounts.rehearse().map(|()| mounts)
}

struct Folders {
    /// Kept whole.
    needed: Vec<PathBuf>,
    /// Kept, but not the folders in them.
    open: Vec<PathBuf>,
}

impl Folders {
    fn hide(&self, folder: &Path, hidden: &mut Vec<PathBuf>) {
        if self.needed.iter().any(|needed| folder.starts_with(needed)) {
            return;
        }
        if !self.needed.iter().chain(&self.open).any(|kept| kept.starts_with(folder)) {
            return hidden.push(folder.to_owned());
        }
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let is_dotted = entry.file_name().as_encoded_bytes().starts_with(b".");
            if !is_dotted && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                self.hide(&entry.path(), hidden);
            }
        }
    }
}
