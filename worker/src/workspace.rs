//! A run's files and provider binaries on this machine: the user's own, or copies fetched from a coordinator.

use std::cell::{OnceCell, RefCell};
use std::fmt::Display;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use nigari_bundle::{BundleError, Look, Tree};
use nigari_graph::Plugin;
use nigari_proto::cluster::{self, Bundle, Digest, FileChange, RunContext};
use nigari_value::Diagnostic;
use tokio::sync::Mutex;

use crate::cluster::{Blob, Blobs, FetchError};
use crate::provider::Halt;
use crate::site::{Site, User};
use crate::view::View;

pub(crate) enum Workspace {
    InPlace(Rc<Site>),
    Copy(Box<Copy>),
    /// A bundle was sent to a worker that has nowhere to fetch it from.
    Unreachable,
}

pub(crate) struct Copy {
    blobs: Rc<Blobs>,
    bundle: Bundle,
    env: Vec<(String, String)>,
    /// Holds all that this worker has of the run's files.
    folder: PathBuf,
    /// Unpacked by the first call that needs it.
    tree: Mutex<Option<Tree>>,
    site: OnceCell<Rc<Site>>,
    /// What other workers changed, in order, and this one has not written yet.
    arrived: RefCell<Vec<Arc<[FileChange]>>>,
    /// Kept from eviction while the run lasts.
    binaries: RefCell<Vec<Rc<Blob>>>,
}

/// Why a call cannot have what it needs.
pub(crate) struct Lack {
    pub error: Diagnostic,
    /// Whether the fault is this worker's, and not the run's.
    is_of_this_disk: bool,
}

impl Lack {
    pub fn halt(self, otherwise: fn(nigari_value::Diagnostics) -> Halt) -> Halt {
        if self.is_of_this_disk { Halt::Declined(self.error.into()) } else { otherwise(self.error.into()) }
    }
}

impl From<FetchError> for Lack {
    fn from(error: FetchError) -> Self {
        Self { is_of_this_disk: error.is_of_this_disk(), ..failed(error) }
    }
}

impl From<BundleError> for Lack {
    fn from(error: BundleError) -> Self {
        let of_disks = [ErrorKind::StorageFull, ErrorKind::QuotaExceeded, ErrorKind::ReadOnlyFilesystem];
        let is_of_this_disk =
            matches!(&error, BundleError::Io { cause, .. } if of_disks.contains(&cause.kind()));
        Self { is_of_this_disk, ..failed(error) }
    }
}

fn failed(error: impl Display) -> Lack {
    let error = Diagnostic::error("The worker cannot use the run's files", format!("{error}."));
    Lack { error, is_of_this_disk: false }
}

impl Workspace {
    pub fn new(context: &RunContext, blobs: Option<Rc<Blobs>>) -> Self {
        let env = context.env.clone();
        match (&context.workspace, blobs) {
            (cluster::Workspace::InPlace(dir), _) => {
                Self::InPlace(Rc::new(Site { dir: dir.clone(), env, user: User::Present }))
            }
            (cluster::Workspace::Bundle(_), None) => Self::Unreachable,
            (cluster::Workspace::Bundle(bundle), Some(blobs)) => {
                let (folder, bundle) = (blobs.fresh_folder(context.run), bundle.clone());
                let (tree, site, arrived, binaries) = Default::default();
                Self::Copy(Box::new(Copy { blobs, bundle, env, folder, tree, site, arrived, binaries }))
            }
        }
    }

    /// Notes files that changed elsewhere. They are in place before [`Workspace::site`] next returns.
    pub fn receive(&self, changes: Arc<[FileChange]>) {
        if let Self::Copy(copy) = self {
            copy.arrived.borrow_mut().push(changes);
        }
    }

    pub async fn site(&self) -> Result<Rc<Site>, Lack> {
        match self {
            Self::InPlace(site) => Ok(site.clone()),
            Self::Unreachable => {
                Err(failed("they are in a bundle, and this worker is not part of a cluster"))
            }
            Self::Copy(copy) => Box::pin(copy.bring_up_to_date()).await,
        }
    }

    /// `None` unless a bundle has been unpacked.
    pub fn view(&self) -> Option<&View> {
        let Self::Copy(copy) = self else { return None };
        copy.site.get()?.view()
    }

    pub async fn executable(&self, plugin: &Plugin) -> Result<PathBuf, Lack> {
        let Self::Copy(copy) = self else { return Ok(plugin.executable.clone()) };
        let digest: Digest = plugin.sha256.parse().map_err(failed)?;
        if let Some(blob) = copy.binaries.borrow().iter().find(|blob| blob.digest == digest) {
            return Ok(blob.path.clone());
        }
        let name = plugin.executable.file_name().unwrap_or("provider".as_ref());
        let blob = Box::pin(copy.blobs.fetch(digest, name)).await.map_err(|error| {
            let mut lack = Lack::from(error);
            lack.error.summary = format!("The worker cannot fetch provider {}", plugin.source);
            lack
        })?;
        copy.binaries.borrow_mut().push(blob.clone());
        Ok(blob.path.clone())
    }

    /// What has been written under the bundle since this was last asked. Where finding out takes a walk through
    /// all of it, only a call that `may_walk` does so.
    pub async fn changes(&self, look: Look, may_walk: bool) -> Result<Vec<FileChange>, Diagnostic> {
        let Self::Copy(copy) = self else { return Ok(Vec::new()) };
        let mut tree = copy.tree.lock().await;
        if !tree.as_mut().is_some_and(|tree| (may_walk || tree.is_watched()) && tree.may_have_changed(look)) {
            return Ok(Vec::new());
        }
        let changes = off_thread(&mut tree, move |tree| tree.changes(look)).await;
        changes.map(Option::unwrap_or_default).map_err(|lack| lack.error)
    }

    pub async fn remove(&self) {
        if let Self::Copy(copy) = self
            && let Err(error) = tokio::fs::remove_dir_all(&copy.folder).await
            && error.kind() != ErrorKind::NotFound
        {
            tracing::warn!(folder = %copy.folder.display(), %error, "cannot remove a run's files");
        }
    }
}

impl Copy {
    async fn bring_up_to_date(&self) -> Result<Rc<Site>, Lack> {
        let mut tree = self.tree.lock().await;
        let site = match self.site.get() {
            Some(site) => site,
            None => {
                let (unpacked, view) = self.unpack().await?;
                let dir = tree.insert(unpacked).top().join(&self.bundle.root);
                let user = User::Client(Rc::new(view));
                self.site.get_or_init(|| Rc::new(Site { dir, env: self.env.clone(), user }))
            }
        };
        let arrived = self.arrived.borrow().clone();
        if let count @ 1.. = arrived.len() {
            off_thread(&mut tree, move |tree| arrived.iter().try_for_each(|changes| tree.apply(changes)))
                .await?;
            // Only now, so that a later call writes what a full disk has refused.
            self.arrived.borrow_mut().drain(..count);
        }
        Ok(site.clone())
    }

    async fn unpack(&self) -> Result<(Tree, View), Lack> {
        let (folder, outline) = (self.folder.clone(), self.bundle.outline.clone());
        let archive = folder.join("bundle");
        self.blobs.download(self.bundle.digest, &archive).await?;
        let unpacking = tokio::task::spawn_blocking(move || {
            let tree = Tree::unpack(&archive, &folder.join("top"));
            std::fs::remove_file(archive).ok();
            let tree = tree?.tracked()?;
            let view = View::new(&outline, tree.top(), &folder.join("stand-ins"));
            Ok((tree, view))
        });
        unpacking.await.map_err(failed)?
    }
}

/// Does blocking work on the tree, if it has been unpacked.
async fn off_thread<T: Send + 'static>(
    slot: &mut Option<Tree>,
    work: impl FnOnce(&mut Tree) -> Result<T, BundleError> + Send + 'static,
) -> Result<Option<T>, Lack> {
    let Some(mut tree) = slot.take() else { return Ok(None) };
    let (result, tree) =
        tokio::task::spawn_blocking(move || (work(&mut tree), tree)).await.map_err(failed)?;
    *slot = Some(tree);
    Ok(Some(result?))
}
