//! What all of a run's instances of one provider share: its schemas, and a process that is not configured.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use nigari_graph::Plugin;
use nigari_proto::plugin as pb;
use nigari_value::Diagnostics;
use tokio::sync::{Mutex, OnceCell, SemaphorePermit};

use super::answers::Recent;
use super::catalog::Catalog;
use super::client::invalid_schema;
use super::method::{self, Protocol};
use super::pool::{Lease, Member, Pool, Purpose};
use super::process::PluginError;
use super::reserve::Kind;
use super::schema_cache::SchemaEntry;
use super::wire;
use crate::site::Site;

pub(crate) struct Binary {
    pub(super) pool: Rc<Pool>,
    cap: Option<u32>,
    plugin: Arc<Plugin>,
    executable: PathBuf,
    site: Rc<Site>,
    catalog: OnceCell<Catalog>,
    /// Its verdicts on its own configurations, which can take it seconds.
    pub(super) validations: Recent<pb::ValidateProviderReply>,
    /// A process that has not been configured, and that the next instance takes over.
    spare: Mutex<Weak<Member>>,
    started: RefCell<Vec<Weak<Member>>>,
}

impl Binary {
    pub(super) fn new(
        pool: Rc<Pool>,
        cap: Option<u32>,
        plugin: Arc<Plugin>,
        executable: PathBuf,
        site: Rc<Site>,
    ) -> Self {
        let (catalog, validations, spare, started) = Default::default();
        Self { pool, cap, plugin, executable, site, catalog, validations, spare, started }
    }

    pub(super) fn environment(&self) -> String {
        super::environment::digest(self.plugin.traits(), &self.site)
    }

    pub(super) fn processes(&self) -> Vec<Rc<Member>> {
        self.started.borrow().iter().filter_map(Weak::upgrade).collect()
    }

    /// See [`Pool::early_turn`]. A spare needs neither turn nor room.
    pub(super) async fn early_turn(&self) -> Result<Option<SemaphorePermit<'_>>, usize> {
        let has_spare = Member::usable(&*self.spare.lock().await).is_some();
        if has_spare { Ok(None) } else { self.pool.early_turn(self.cap).await }
    }

    /// From the disk if they are there, and else from a process that stays as the spare.
    pub(super) async fn catalog(&self) -> Result<&Catalog, Diagnostics> {
        self.catalog.get_or_try_init(|| Box::pin(self.load_catalog())).await
    }

    async fn load_catalog(&self) -> Result<Catalog, Diagnostics> {
        let cache = self.pool.cache.as_ref().filter(|_| self.plugin.reattach.is_none());
        let entry =
            cache.and_then(|cache| SchemaEntry::new(cache, &self.executable, &self.plugin, &self.site));
        let kept = match entry.as_ref().and_then(SchemaEntry::read) {
            Some(kept) => kept,
            None => {
                let kept = self.ask_for_schemas(&self.unconfigured().await?).await?;
                entry.inspect(|entry| entry.write(&kept));
                kept
            }
        };
        Catalog::new(kept).map_err(|error| invalid_schema(&self.plugin.source, &error))
    }

    async fn ask_for_schemas(&self, lease: &Lease) -> Result<pb::KeptSchemas, Diagnostics> {
        let mut schemas: pb::SchemasReply =
            lease.call(method::SCHEMAS, pb::Empty {}).await.map_err(|error| self.failure(&error))?;
        let identities: pb::IdentitySchemasReply =
            match lease.call(method::IDENTITY_SCHEMAS, pb::Empty {}).await {
                Err(PluginError::Unimplemented(_)) => Default::default(),
                other => other.map_err(|error| self.failure(&error))?,
            };
        let problems: Diagnostics =
            schemas.problems.drain(..).chain(identities.problems).map(wire::diagnostic).collect();
        if problems.has_errors() {
            return Err(problems);
        }
        let protocol = if lease.protocol == Protocol::V5 { 5 } else { 6 };
        Ok(pb::KeptSchemas { schemas: Some(schemas), identities: identities.schemas, protocol })
    }

    /// The spare, which stays one.
    pub(super) async fn unconfigured(&self) -> Result<Lease, Diagnostics> {
        let mut spare = self.spare.lock().await;
        match Member::usable(&spare) {
            Some(worn) if worn.process.is_worn() && self.plugin.traits().allow_more_processes() => {
                self.pool.retire(&worn);
            }
            Some(member) => return Ok(self.pool.lease(member, Purpose::Read)),
            None => {}
        }
        let lease = Box::pin(self.start()).await?;
        *spare = Rc::downgrade(lease.member());
        Ok(lease)
    }

    /// A process for an instance to configure and keep.
    pub(super) async fn take_process(&self) -> Result<Lease, Diagnostics> {
        let spare = std::mem::take(&mut *self.spare.lock().await);
        match Member::usable(&spare) {
            Some(member) => Ok(self.pool.lease(member, Purpose::Read)),
            None => self.start().await,
        }
    }

    async fn start(&self) -> Result<Lease, Diagnostics> {
        let kind = || Kind::of(&self.plugin, &self.catalog.get()?.base, &self.site);
        let start = || self.pool.start(&self.executable, &self.plugin, &self.site, self.cap, kind());
        // Once more, because what killed a process as it started is rarely still there.
        let lease = match start().await {
            Err(_) => start().await.map_err(|error| self.failure(&error))?,
            Ok(lease) => lease,
        };
        self.started.borrow_mut().retain(|member| member.strong_count() > 0);
        self.started.borrow_mut().push(Rc::downgrade(lease.member()));
        if self.catalog.get().is_some_and(|catalog| !catalog.base.capabilities.get_provider_schema_optional) {
            let asked = lease.call::<_, pb::Empty>(method::SCHEMAS, pb::Empty {}).await;
            asked.map_err(|error| self.failure(&error))?;
        }
        Ok(lease)
    }

    fn failure(&self, error: &PluginError) -> Diagnostics {
        error.diagnostic(&self.plugin.source).into()
    }
}
