//! `init -from-module`: fills an empty working directory with a copy of a module.

use std::fs;
use std::path::Path;

use nigari_config::{Constraints, ModuleSource, Registry, clean_path};
use nigari_value::Diagnostic;

use super::{Wanted, expand_subdir};
use crate::error::{AtPath, Error, Result};
use crate::{Services, Workdir, staging};

/// `source` is as in a module call; one in a registry gives its newest version.
pub fn copy_module(
    workdir: &Workdir,
    services: &Services,
    source: &str,
    registry: Registry,
) -> Result<(), Diagnostic> {
    copy(workdir, services, source, registry)
        .map_err(|error| Diagnostic::error("Cannot copy the module", format!("{error}.")))
}

fn copy(workdir: &Workdir, services: &Services, source: &str, registry: Registry) -> Result<()> {
    let root = &workdir.root;
    let is_foreign =
        |entry: &fs::DirEntry| entry.file_name() != ".terraform" && entry.path() != workdir.data();
    if let Some(entry) = fs::read_dir(root).at(root)?.flatten().find(is_foreign) {
        let cause =
            format!("-from-module needs an empty directory, and this one has {:?}", entry.file_name());
        return Err(Error::Unavailable(cause));
    }
    let source = match source.split('/').next() {
        Some("." | "..") => {
            let (path, subdir) = source.split_once("//").unwrap_or((source, ""));
            format!("{}//{subdir}", clean_path(&root.join(path).to_string_lossy()))
        }
        _ => source.to_owned(),
    };
    let wanted = Wanted::of(services, &ModuleSource::parse(&source, registry)?, &Constraints::default())?;
    let wanted = wanted.ok_or_else(|| Error::Unavailable("a path takes forward slashes".to_owned()))?;
    let scratch = tempfile::tempdir().at(&std::env::temp_dir())?;
    let package = scratch.path().join("package");
    let subdir = format!("{}/{}", wanted.fetch(services, &package, "module")?, wanted.source.subdir);
    let module = package.join(expand_subdir(&package, &subdir)?);
    let real = |path: &Path| path.canonicalize().at(path);
    let (module, root) = (real(&module)?, real(root)?);
    // OpenTofu leaves hidden files out too. The directory itself may lie inside the module.
    let is_hidden =
        |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    staging::copy_entries(&module, &root, |path| !is_hidden(path) && path != root)
}
