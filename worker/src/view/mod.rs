//! Shows a worker's copy of a bundle to the run's processes at the paths that the client has for it.

mod mounts;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use nigari_proto::cluster::Outline;

pub use self::mounts::Mounts;

pub(crate) struct View {
    top: PathBuf,
    /// As [`Outline::paths`] has them.
    paths: Vec<(PathBuf, PathBuf)>,
    /// The error says why there are none.
    mounts: Result<Mounts, String>,
    _points: Vec<MountPoint>,
}

impl View {
    /// `top` holds the bundle, and `scratch` is a folder of the run's own, beside it. Blocks.
    pub fn new(outline: &Outline, top: &Path, scratch: &Path) -> Self {
        let mut view = Self {
            top: top.to_owned(),
            paths: outline.paths.clone(),
            mounts: Err("the configuration does not make it with path.cwd or abspath()".into()),
            _points: Vec::new(),
        };
        if outline.is_named {
            view.mounts = view.plan(scratch).map_err(|cause| cause.to_string());
        }
        view
    }

    pub fn mounts(&self) -> Result<&Mounts, &str> {
        self.mounts.as_ref().map_err(String::as_str)
    }

    /// Where one of the client's absolute paths is in the copy, if the bundle covers it.
    pub fn locate(&self, path: &Path) -> Option<PathBuf> {
        let path = nigari_bundle::normalize(path);
        self.paths.iter().find_map(|(known, real)| {
            let below = path.strip_prefix(known).ok()?;
            Some(self.top.join(real.strip_prefix("/").ok()?).components().chain(below.components()).collect())
        })
    }

    fn plan(&mut self, scratch: &Path) -> io::Result<Mounts> {
        if !Mounts::are_allowed() {
            return Err(io::Error::other("its machine allows it no mount namespace"));
        }
        let own = [Some(scratch.to_owned()), std::env::home_dir(), Some(std::env::temp_dir())];
        let (mut mounts, mut stand_ins) = (Mounts::default(), BTreeMap::new());
        for (known, _) in &self.paths {
            if let Some(own) = own.iter().flatten().find(|own| own.starts_with(known)) {
                return Err(io::Error::other(format!("that would hide its own {}", own.display())));
            }
            let source = self.locate(known).ok_or(io::ErrorKind::InvalidInput)?;
            match MountPoint::at(known, source.is_dir()) {
                Ok(point) => {
                    self._points.push(point);
                    mounts.bind(&source, known)?;
                }
                // The folder that would have to take it is read-only, so a look-alike can take its place.
                Err(_) => {
                    let above = known.ancestors().find(|above| above.exists()).unwrap_or(known);
                    let fresh = scratch.join(stand_ins.len().to_string());
                    let stand_in: &PathBuf = stand_ins.entry(above.canonicalize()?).or_insert(fresh);
                    let point = stand_in.join(known.strip_prefix(above).unwrap_or(known));
                    make(&point, source.is_dir())?;
                    mounts.bind(&source, &point)?;
                }
            }
        }
        // The deepest first, so that those above show them.
        for (folder, stand_in) in stand_ins.iter().rev() {
            imitate(folder, stand_in, &mut mounts)?;
        }
        mounts.rehearse().map(|()| mounts)
    }
}

/// Fills `stand_in` with what `folder` holds, and shows it in that one's place.
fn imitate(folder: &Path, stand_in: &Path, mounts: &mut Mounts) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (kind, point) = (entry.file_type()?, stand_in.join(entry.file_name()));
        if kind.is_symlink() {
            symlink(fs::read_link(entry.path())?, point)?;
        } else {
            make(&point, kind.is_dir())?;
            mounts.bind(&entry.path(), &point)?;
        }
    }
    mounts.bind(stand_in, folder)
}

fn make(path: &Path, is_dir: bool) -> io::Result<()> {
    fs::create_dir_all(if is_dir { path } else { path.parent().unwrap_or(path) })?;
    if is_dir { Ok(()) } else { File::create_new(path).map(drop) }
}

/// A path on the worker's own disk to mount on. What had to be made for it goes with it.
struct MountPoint {
    /// Locked by each run that uses it, since its removal would take their mounts away.
    held: Option<File>,
    /// The deepest first.
    made: Vec<PathBuf>,
}

impl MountPoint {
    fn at(path: &Path, is_dir: bool) -> io::Result<Self> {
        let made: Vec<_> = path.ancestors().take_while(|above| !above.exists()).map(Path::to_owned).collect();
        if !made.is_empty() {
            make(path, is_dir)?;
        }
        Ok(Self { held: File::open(path).ok().filter(|file| file.try_lock_shared().is_ok()), made })
    }
}

impl Drop for MountPoint {
    fn drop(&mut self) {
        if self.held.as_ref().is_some_and(|held| held.try_lock().is_ok()) {
            self.made
                .iter()
                .try_for_each(|path| fs::remove_dir(path).or_else(|_| fs::remove_file(path)))
                .ok();
        }
    }
}
