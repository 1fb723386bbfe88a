//! One run's provider instances, and the process that serves each at the moment.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use foldhash::HashMap;
use nigari_graph::{Call, Outcome, Plugin, ProviderSetup};
use nigari_proto::plugin as pb;
use nigari_value::{Diagnostics, Value};
use tokio::sync::{Mutex, OnceCell};

use super::answers::Answers;
use super::catalog::Catalog;
use super::client::{Client, invalid_schema};
use super::ephemeral::Ephemerals;
use super::method::{self, Protocol};
use super::pool::{Lease, Member, Pool, Purpose};
use super::process::PluginError;
use super::schema_cache::CacheFile;
use super::wire;
use crate::lifecycle::{self, Report};
use crate::provider::Halt;
use crate::site::Site;

/// A worn process is replaced when no change is running in it; past this wear, changes wait for that.
const WORN_OUT: u32 = 4;

/// A provider instance of one phase.
pub(crate) struct Instance {
    pub setup: Arc<ProviderSetup>,
    serving: RefCell<Weak<Member>>,
    /// Held while a process is being prepared. It keeps a failure, so that every call gets the same.
    preparing: Mutex<Option<Diagnostics>>,
    /// A replacement's warnings would repeat the first process's.
    has_warned: Cell<bool>,
    ephemerals: Ephemerals,
    answers: Answers,
}

impl Instance {
    pub fn new(setup: Arc<ProviderSetup>) -> Rc<Self> {
        let (serving, preparing, has_warned, ephemerals, answers) = Default::default();
        Rc::new(Self { setup, serving, preparing, has_warned, ephemerals, answers })
    }
}

/// What all the instances of one provider binary share.
#[derive(Default)]
struct Binary {
    catalog: OnceCell<Rc<Catalog>>,
    /// A process that has not been configured, and that the next instance takes over.
    spare: RefCell<Weak<Member>>,
    /// The process that was configured last.
    configured: RefCell<Weak<Member>>,
    /// Held while a spare is being started.
    starting: Mutex<()>,
}

pub(crate) struct Providers {
    pool: Rc<Pool>,
    cap: Option<u32>,
    binaries: RefCell<HashMap<String, Rc<Binary>>>,
    started: RefCell<Vec<Weak<Member>>>,
}

/// All that it takes to start one binary.
struct Launcher<'a> {
    providers: &'a Providers,
    plugin: &'a Plugin,
    binary: Rc<Binary>,
    executable: &'a Path,
    site: &'a Site,
}

impl Providers {
    pub fn new(pool: Rc<Pool>, cap: Option<u32>) -> Self {
        Self { pool, cap, binaries: RefCell::default(), started: RefCell::default() }
    }

    pub async fn perform(
        &self,
        instance: &Instance,
        plugin: &Plugin,
        executable: &Path,
        site: &Site,
        call: &Call,
        report: &mut Report,
    ) -> Result<Outcome, Halt> {
        if let Call::CloseEphemeral { addr } = call {
            report.diagnostics = instance.ephemerals.close(addr).await;
            return Ok(if report.diagnostics.has_errors() { Outcome::Failed } else { Outcome::Done });
        }
        let binary = self.binaries.borrow_mut().entry(plugin.sha256.clone()).or_default().clone();
        let launcher = Launcher { providers: self, plugin, binary: binary.clone(), executable, site };
        let catalog =
            binary.catalog.get_or_try_init(|| Box::pin(launcher.catalog())).await.map_err(Halt::Unusable)?;
        if let Call::Schema(selection) = call {
            let schema = catalog
                .select(selection)
                .map_err(|error| Halt::Unusable(invalid_schema(&plugin.source, &error)))?;
            return Ok(Outcome::Schema(Arc::new(schema)));
        }
        let purpose = if call.changes_the_world() { Purpose::Change } else { Purpose::Read };
        let lease = match &instance.setup.config {
            Some(config) => {
                launcher.serving(instance, config, catalog, purpose, &mut report.diagnostics).await
            }
            None => launcher.any(catalog).await,
        };
        let lease = lease.map_err(Halt::Unusable)?;
        let client = Client { process: &lease, catalog, setup: &instance.setup, answers: &instance.answers };
        match call {
            Call::ValidateProvider { config } => {
                client.validate_provider(config, &mut report.diagnostics).await.map(|()| Outcome::Done)
            }
            Call::Function { name, arguments } => {
                client.call_function(name, arguments).await.map(Outcome::Value)
            }
            Call::OpenEphemeral { addr, config } => instance
                .ephemerals
                .open(&client, lease.again(Purpose::Pin), addr, config, &mut report.diagnostics)
                .await
                .map(Outcome::Value),
            _ => lifecycle::perform(&client, &instance.setup.addr, call, report).await,
        }
    }

    /// Closes the instance's ephemeral resources, then lets its process go.
    pub async fn close(&self, instance: &Instance) {
        instance.ephemerals.close_all().await;
        let _prepared = instance.preparing.lock().await;
        if let Some(member) = instance.serving.take().upgrade() {
            self.pool.retire(&member);
        }
    }

    /// Lets every process go, the spares included.
    pub fn close_all(&self) {
        self.started.take().iter().filter_map(Weak::upgrade).for_each(|member| self.pool.retire(&member));
    }

    /// Asks every process to cut its calls short.
    pub fn interrupt(&self) {
        for member in self.started.borrow().iter().filter_map(Weak::upgrade) {
            // Whether it heeds the request shows in the calls' own answers.
            actix::spawn(async move {
                member.process.call::<_, pb::Empty>(method::STOP, pb::Empty {}).await.ok()
            });
        }
    }
}

impl Launcher<'_> {
    fn failure(&self, error: &PluginError) -> Diagnostics {
        error.diagnostic(&self.plugin.source).into()
    }

    /// From the disk if they are there, and else from a process that stays as the spare.
    async fn catalog(&self) -> Result<Rc<Catalog>, Diagnostics> {
        let file = self
            .providers
            .pool
            .schema_dir
            .as_ref()
            .map(|folder| CacheFile::new(folder, &self.plugin.sha256, self.site));
        let kept = match file.as_ref().and_then(CacheFile::read) {
            Some(kept) => kept,
            None => {
                let lease = self.start(None).await?;
                self.binary.spare.replace(Rc::downgrade(lease.member()));
                let kept = self.ask_for_schemas(&lease).await?;
                if let Some(Err(error)) = file.map(|file| file.write(&kept)) {
                    tracing::warn!(provider = %self.plugin.source, %error, "cannot keep the schemas on disk");
                }
                kept
            }
        };
        Catalog::new(kept).map(Rc::new).map_err(|error| invalid_schema(&self.plugin.source, &error))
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

    async fn start(&self, catalog: Option<&Catalog>) -> Result<Lease, Diagnostics> {
        let Providers { pool, cap, started, .. } = self.providers;
        let start = || pool.start(self.executable, &self.plugin.source.name, self.site, *cap);
        // Once more, because what killed a process as it started is rarely still there.
        let lease = match start().await {
            Err(_) => start().await.map_err(|error| self.failure(&error))?,
            Ok(lease) => lease,
        };
        started.borrow_mut().retain(|member| member.strong_count() > 0);
        started.borrow_mut().push(Rc::downgrade(lease.member()));
        if catalog.is_some_and(|catalog| !catalog.base.capabilities.get_provider_schema_optional) {
            lease
                .call::<_, pb::Empty>(method::SCHEMAS, pb::Empty {})
                .await
                .map_err(|error| self.failure(&error))?;
        }
        Ok(lease)
    }

    /// Any process of the binary, configured or not.
    async fn any(&self, catalog: &Catalog) -> Result<Lease, Diagnostics> {
        let pool = &self.providers.pool;
        let _starting = self.binary.starting.lock().await;
        let spare = Member::usable(&self.binary.spare.borrow());
        let configured = || Member::usable(&self.binary.configured.borrow());
        if let Some(member) = spare.clone().or_else(configured).filter(|member| member.process.wear() == 0) {
            return Ok(pool.lease(member, Purpose::Read));
        }
        spare.inspect(|worn| pool.retire(worn));
        let lease = Box::pin(self.start(Some(catalog))).await?;
        self.binary.spare.replace(Rc::downgrade(lease.member()));
        Ok(lease)
    }

    /// The instance's own process, which is replaced if it has died, been evicted or worn out.
    async fn serving(
        &self,
        instance: &Instance,
        config: &Value,
        catalog: &Catalog,
        purpose: Purpose,
        warnings: &mut Diagnostics,
    ) -> Result<Lease, Diagnostics> {
        let pool = &self.providers.pool;
        let mut failure = instance.preparing.lock().await;
        if let Some(failure) = &*failure {
            return Err(failure.clone());
        }
        let current = Member::usable(&instance.serving.borrow());
        if let Some(member) = current {
            // Providers guard some changes with locks of their own, which two processes would not share.
            let busy = || member.is_leased_for(Purpose::Change) && !self.plugin.traits().no_remote_objects;
            let wear = member.process.wear();
            if wear == 0 || member.is_leased_for(Purpose::Pin) || busy() && wear < WORN_OUT {
                return Ok(pool.lease(member, purpose));
            }
            pool.until(|| !busy()).await;
            pool.retire(&member);
        }
        let (lease, diagnostics) = Box::pin(self.configure(instance, config, catalog))
            .await
            .inspect_err(|errors| *failure = Some(errors.clone()))?;
        instance.serving.replace(Rc::downgrade(lease.member()));
        self.binary.configured.replace(Rc::downgrade(lease.member()));
        if !instance.has_warned.replace(true) {
            // Their paths are in the provider's block, not in the resource that this call is about.
            warnings.extend(
                diagnostics.into_iter().map(|warning| nigari_value::Diagnostic { path: None, ..warning }),
            );
        }
        Ok(lease.again(purpose))
    }

    async fn configure(
        &self,
        instance: &Instance,
        config: &Value,
        catalog: &Catalog,
    ) -> Result<(Lease, Diagnostics), Diagnostics> {
        let mut tries_left = 2;
        loop {
            let spare = {
                let _starting = self.binary.starting.lock().await;
                Member::usable(&self.binary.spare.take())
            };
            let lease = match spare {
                Some(member) => self.providers.pool.lease(member, Purpose::Read),
                None => self.start(Some(catalog)).await?,
            };
            let mut report = Report::default();
            let client =
                Client { process: &lease, catalog, setup: &instance.setup, answers: &instance.answers };
            let Err(halt) = client.configure(config, &mut report.diagnostics).await else {
                return Ok((lease, report.diagnostics));
            };
            self.providers.pool.retire(lease.member());
            tries_left -= 1;
            if tries_left == 0 || !matches!(halt, Halt::Lost(_)) {
                return Err(report.conclude(Err(halt)).diagnostics);
            }
        }
    }
}
