//! Asks Git which files have changed, and finds the roots that use them.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nigari_config::has_configuration;
use nigari_roots::RootId;
use nigari_settings::Settings;

use super::findings::names;
use super::survey::path_from;
use super::{Estate, Surveyed};
use crate::context::Context;
use crate::error::{Error, OrFail, Result};

const SUMMARY: &str = "Cannot tell what has changed";
/// For `git diff -G`: a line that opens a `backend` or a `cloud` block, in either syntax.
const BACKEND: &str =
    r#"-Gbackend[[:space:]]+"|cloud[[:space:]]*\{|"(backend|cloud)"[[:space:]]*:[[:space:]]*[[{]"#;
const CONFIGURATION: [&str; 4] = ["*.tf", "*.tofu", "*.tf.json", "*.tofu.json"];

/// Compares the files as they are with the commit at which `HEAD` and `reference` parted, as a pull request does.
pub(super) fn changed_roots(
    context: &Context,
    settings: &Settings,
    all: &Estate,
    reference: &str,
) -> Result<Vec<RootId>> {
    let top = git(&context.dir, &["rev-parse", "--show-toplevel"])?;
    let top = Path::new(OsStr::from_bytes(top.trim_ascii_end()));
    let list = |arguments: &[&str]| {
        let names = git(top, arguments)?;
        let names = names.split(|byte| *byte == 0).filter(|name| !name.is_empty());
        Ok::<_, Error>(Vec::from_iter(names.map(|name| top.join(OsStr::from_bytes(name)))))
    };
    let diff = |options: &[&str], paths: &[&str]| {
        let start = ["diff", "--name-only", "--no-renames", "-z", "--merge-base"];
        list(&[&start, options, &["--end-of-options", reference, "--"], paths].concat())
    };
    let mut files = diff(&[], &[])?;
    let untracked = list(&["ls-files", "--others", "--exclude-standard", "-z"])?;
    files.extend(untracked.into_iter().filter(|file| !file.ends_with(".terraform.lock.hcl")));
    files.retain(|file| !is_made_by_runs(context, all, file));
    let deleted = diff(&["--diff-filter=D", BACKEND], &CONFIGURATION)?;
    let gone = BTreeSet::from_iter(
        deleted.iter().filter_map(|file| file.parent()).filter(|dir| !has_configuration(dir)),
    );
    let advice =
        "No plan destroys their objects. If those are to go, bring the folders back and destroy them first.";
    warn(context, settings, "Some roots have been deleted or moved", gone.iter().copied(), advice);

    let is_for_all = |file: &PathBuf| {
        settings.file.as_ref() == Some(file) || settings.include.iter().any(|path| file.starts_with(path))
    };
    if files.iter().any(is_for_all) {
        return Ok(all.links.roots().collect());
    }
    let dirs = BTreeSet::from_iter(all.roots.iter().map(|it| it.root.context.dir.as_path()));
    let (mut changed, mut unused) = (Vec::new(), BTreeSet::from_iter(files.iter().map(PathBuf::as_path)));
    let folders = BTreeSet::from_iter(all.roots.iter().flat_map(|it| &it.folders).map(PathBuf::as_path));
    let is_loose = |file: &PathBuf| !file.parent().is_some_and(|dir| folders.contains(dir));
    let has_loose_file = files.iter().any(is_loose);
    for root in all.links.roots() {
        let used = used_paths(&all.roots[root]);
        // A file of a root that lies within another belongs to the inner one alone.
        let nearest = |file: &PathBuf| {
            file.ancestors()
                .find(|path| used.contains(*path) || dirs.contains(path))
                .is_some_and(|it| used.contains(it))
        };
        // Git names a submodule, and not its files.
        let own = Vec::from_iter(
            files.iter().filter(|file| nearest(file) || used.iter().any(|path| path.starts_with(file))),
        );
        let may_be_affected = has_loose_file && all.roots[root].may_read_any;
        changed.extend((!own.is_empty() || may_be_affected).then_some(root));
        own.into_iter().for_each(|file| _ = unused.remove(file.as_path()));
    }
    unused.retain(|file| !file.ancestors().any(|dir| gone.contains(dir)));
    let advice = "A root whose providers or provisioners read one is not chosen for it.";
    warn(context, settings, "Some changed files belong to no root", unused, advice);
    Ok(changed)
}

/// Of those `paths` that lie where roots are looked for.
fn warn<'a>(
    context: &Context,
    settings: &Settings,
    summary: &str,
    paths: impl IntoIterator<Item = &'a Path>,
    advice: &str,
) {
    let is_excluded =
        |path: &Path| path.ancestors().any(|dir| settings.exclude.iter().any(|it| it.matches(dir)));
    let here = paths.into_iter().filter(|path| path.starts_with(&context.dir) && !is_excluded(path));
    let paths = Vec::from_iter(here.map(|path| path_from(&context.dir, path)));
    if !paths.is_empty() {
        context.ui.warn(summary, format!("{}.\n\n{advice}", names(paths.iter().map(String::as_str))));
    }
}

/// Its folders and the files of its settings and functions, with what the links in those folders lead to.
fn used_paths(root: &Surveyed) -> BTreeSet<PathBuf> {
    let mut used = BTreeSet::from_iter(
        root.folders.iter().chain(&root.files).cloned().chain(root.root.settings_files()),
    );
    let entries = root.folders.iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
    let links = Vec::from_iter(entries.filter(|path| path.is_symlink()).chain(used.iter().cloned()));
    used.extend(links.into_iter().filter_map(|path| path.canonicalize().ok()));
    used
}

fn is_made_by_runs(context: &Context, all: &Estate, file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let mut states = all.roots.iter().filter_map(|it| it.place.as_ref()?.file());
    (name.contains(".tfstate") && [".tfstate", ".backup", ".lock.info"].iter().any(|end| name.ends_with(end)))
        || file.ancestors().any(|path| path.ends_with(&context.data_dir))
        || states.any(|state| file == state || *file == state.with_added_extension("backup"))
}

fn git(dir: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
    let output =
        Command::new("git").current_dir(dir).args(arguments).output().or_fail("-changed-since needs git")?;
    match output.status.success() {
        true => Ok(output.stdout),
        false => {
            Err(Error::new(SUMMARY, format!("git says: {}", String::from_utf8_lossy(&output.stderr).trim())))
        }
    }
}
