//! A run's files and provider binaries on this machine: the user's own, or copies fetched from a coordinator.

use std::cell::RefCell;
use std::fmt::Display;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use nigari_bundle::{BundleError, Tree};
use nigari_graph::Plugin;
use nigari_proto::cluster::{self, Bundle, Digest, FileChange, RunContext};
use nigari_value::Diagnostic;
use tokio::sync::Mutex;

use crate::cluster::{Blob, Blobs};
use crate::site::{Site, User};

pub(crate) enum Workspace {
    InPlace(Rc<Site>),
    Copy(Box<Copy>),
    /// A bundle was sent to a worker that has nowhere to fetch it from.
    Unreachable,
}

pub(crate) struct Copy {
    blobs: Rc<Blobs>,
    bundle: Bundle,
    top: PathBuf,
    site: Rc<Site>,
    /// Unpacked by the first call that needs it.
    tree: Mutex<Option<Tree>>,
    /// What other workers changed, in order, and this one has not written yet.
    arrived: RefCell<Vec<Arc<[FileChange]>>>,
    /// Kept from eviction while the run lasts.
    binaries: RefCell<Vec<Rc<Blob>>>,
}

fn failed(error: impl Display) -> Diagnostic {
    Diagnostic::error("The worker cannot use the run's files", format!("{error}."))
}

impl Workspace {
    pub fn new(context: &RunContext, blobs: Option<Rc<Blobs>>) -> Self {
        let site = |dir, user| Rc::new(Site { dir, env: context.env.clone(), user });
        match (&context.workspace, blobs) {
            (cluster::Workspace::InPlace(dir), _) => Self::InPlace(site(dir.clone(), User::Present)),
            (cluster::Workspace::Bundle(_), None) => Self::Unreachable,
            (cluster::Workspace::Bundle(bundle), Some(blobs)) => {
                let top = blobs.fresh_folder(context.run);
                let site = site(top.join(&bundle.root), User::Elsewhere);
                let (tree, arrived, binaries) = Default::default();
                Self::Copy(Box::new(Copy {
                    blobs,
                    bundle: bundle.clone(),
                    top,
                    site,
                    tree,
                    arrived,
                    binaries,
                }))
            }
        }
    }

    /// Notes files that changed elsewhere. They are in place before [`Workspace::site`] next returns.
    pub fn receive(&self, changes: Arc<[FileChange]>) {
        if let Self::Copy(copy) = self {
            copy.arrived.borrow_mut().push(changes);
        }
    }

    pub async fn site(&self) -> Result<Rc<Site>, Diagnostic> {
        match self {
            Self::InPlace(site) => Ok(site.clone()),
            Self::Unreachable => {
                Err(failed("they are in a bundle, and this worker is not part of a cluster"))
            }
            Self::Copy(copy) => Box::pin(copy.bring_up_to_date()).await.map(|()| copy.site.clone()),
        }
    }

    pub async fn executable(&self, plugin: &Plugin) -> Result<PathBuf, Diagnostic> {
        let Self::Copy(copy) = self else { return Ok(plugin.executable.clone()) };
        let mut digest = Digest([0; 32]);
        hex::decode_to_slice(&plugin.sha256, &mut digest.0).map_err(failed)?;
        if let Some(blob) = copy.binaries.borrow().iter().find(|blob| blob.digest == digest) {
            return Ok(blob.path.clone());
        }
        let name = plugin.executable.file_name().unwrap_or("provider".as_ref());
        let blob = Box::pin(copy.blobs.fetch(digest, name)).await.map_err(|error| {
            Diagnostic::error(
                format!("The worker cannot fetch provider {}", plugin.source),
                format!("{error}."),
            )
        })?;
        copy.binaries.borrow_mut().push(blob.clone());
        Ok(blob.path.clone())
    }

    /// What has been written under the bundle since this was last asked.
    pub async fn changes(&self) -> Result<Vec<FileChange>, Diagnostic> {
        let Self::Copy(copy) = self else { return Ok(Vec::new()) };
        Ok(off_thread(&mut *copy.tree.lock().await, Tree::changes).await?.unwrap_or_default())
    }

    pub async fn remove(&self) {
        if let Self::Copy(copy) = self
            && let Err(error) = tokio::fs::remove_dir_all(&copy.top).await
            && error.kind() != std::io::ErrorKind::NotFound
        {
            tracing::warn!(folder = %copy.top.display(), %error, "cannot remove a run's files");
        }
    }
}

impl Copy {
    async fn bring_up_to_date(&self) -> Result<(), Diagnostic> {
        let mut tree = self.tree.lock().await;
        if tree.is_none() {
            let archive = self.blobs.fetch(self.bundle.digest, "bundle".as_ref()).await.map_err(failed)?;
            let (path, top) = (archive.path.clone(), self.top.clone());
            *tree = Some(
                tokio::task::spawn_blocking(move || Tree::unpack(&path, &top))
                    .await
                    .map_err(failed)?
                    .map_err(failed)?,
            );
        }
        let arrived = self.arrived.take();
        if !arrived.is_empty() {
            off_thread(&mut tree, move |tree| arrived.iter().try_for_each(|changes| tree.apply(changes)))
                .await?;
        }
        Ok(())
    }
}

/// Does blocking work on the tree, if it has been unpacked.
async fn off_thread<T: Send + 'static>(
    slot: &mut Option<Tree>,
    work: impl FnOnce(&mut Tree) -> Result<T, BundleError> + Send + 'static,
) -> Result<Option<T>, Diagnostic> {
    let Some(mut tree) = slot.take() else { return Ok(None) };
    let (result, tree) =
        tokio::task::spawn_blocking(move || (work(&mut tree), tree)).await.map_err(failed)?;
    *slot = Some(tree);
    result.map(Some).map_err(failed)
}
