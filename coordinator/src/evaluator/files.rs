//! A run's bundle as its configuration reads it: at the client's paths, and never this machine's own disk.

use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;

use nigari_bundle::{Tree, normalize};
use nigari_functions::{Disk, FileError, FileKind, Files};
use nigari_proto::cluster::FileChange;
use nigari_value::Diagnostic;
use tempfile::TempDir;

use crate::cluster::Blobs;
use crate::cluster::wire::{Places, Spec};
use crate::lock;

pub(super) struct BundleFiles {
    tree: Mutex<Tree>,
    disk: Disk,
    places: Places,
    _folder: TempDir,
}

fn refused(cause: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error("The run's files are refused", cause.to_string())
}

impl BundleFiles {
    pub fn unpack(blobs: &Blobs, spec: &Spec) -> Result<Self, Diagnostic> {
        if !spec.bundle.root.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(refused(format!(
                "the path {} leaves the bundle's folder",
                spec.bundle.root.display()
            )));
        }
        let folder = blobs.scratch().map_err(refused)?;
        let tree =
            Tree::unpack(&blobs.path(spec.bundle.digest), &folder.path().join("top")).map_err(refused)?;
        Ok(Self {
            disk: Disk::new(tree.top()),
            tree: Mutex::new(tree),
            places: spec.places.clone(),
            _folder: folder,
        })
    }

    pub fn apply(&self, changes: &[FileChange]) -> Result<(), Diagnostic> {
        lock(&self.tree).apply(changes).map_err(refused)
    }

    /// Where one of the client's paths is here.
    fn locate(&self, path: &Path) -> Result<PathBuf, FileError> {
        let Places { dir, cwd, real_cwd, .. } = &self.places;
        let real = path.strip_prefix(cwd).map_or_else(|_| dir.join(path), |below| real_cwd.join(below));
        let absolute = normalize(&real);
        if !self.places.bundled.iter().any(|bundled| absolute.starts_with(bundled)) {
            return Err(FileError::OutsideBundle);
        }
        // A provisioner may have made a link that leads out.
        let top = self.disk.cwd();
        let here = top.join(absolute.strip_prefix("/").unwrap_or(&absolute));
        let reached = here.ancestors().find(|above| above.symlink_metadata().is_ok()).map(Path::canonicalize);
        match reached {
            Some(Ok(reached)) if reached.starts_with(top) => Ok(here),
            _ => Err(FileError::OutsideBundle),
        }
    }
}

impl Files for BundleFiles {
    fn read(&self, path: &Path) -> Result<Vec<u8>, FileError> {
        self.disk.read(&self.locate(path)?)
    }

    fn kind(&self, path: &Path) -> Result<FileKind, FileError> {
        self.disk.kind(&self.locate(path)?)
    }

    fn list(&self, folder: &Path, depth: usize) -> Result<Vec<PathBuf>, FileError> {
        let mut found = self.disk.list(&self.locate(folder)?, depth)?;
        found.retain(|name| self.locate(&folder.join(name)).is_ok());
        Ok(found)
    }

    fn cwd(&self) -> &Path {
        if self.places.real_cwd == self.places.dir { Path::new(&self.places.cwd) } else { &self.places.dir }
    }

    fn home(&self) -> Option<&Path> {
        self.places.home.as_deref()
    }
}
