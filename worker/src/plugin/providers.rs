//! One run's providers: takes each call to its process, and stops them all when the run is cut short.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use nigari_graph::{Call, Outcome, Plugin, TypeSelection, Write};
use nigari_proto::plugin as pb;
use nigari_value::addr::ProviderSource;
use nigari_value::schema::ProviderSchema;

use super::binary::Binary;
use super::client::{Client, invalid_schema};
use super::instance::Instance;
use super::method;
use super::pool::{Member, Pool, Purpose};
use crate::lifecycle::Report;
use crate::mock;
use crate::provider::Halt;
use crate::site::Site;

pub(crate) struct Providers {
    pool: Rc<Pool>,
    cap: Option<u32>,
    binaries: RefCell<HashMap<ProviderSource, Rc<Binary>>>,
    stopped: Cell<bool>,
}

impl Providers {
    pub fn new(pool: Rc<Pool>, cap: Option<u32>) -> Self {
        Self { pool, cap, binaries: RefCell::default(), stopped: Cell::new(false) }
    }

    pub fn binary(&self, plugin: &Arc<Plugin>, executable: PathBuf, site: Rc<Site>) -> Rc<Binary> {
        let new = || Rc::new(Binary::new(self.pool.clone(), self.cap, plugin.clone(), executable, site));
        self.binaries.borrow_mut().entry(plugin.source.clone()).or_insert_with(new).clone()
    }

    pub async fn perform(
        &self,
        instance: &Rc<Instance>,
        binary: &Rc<Binary>,
        call: &Call,
        report: &mut Report,
    ) -> Result<Outcome, Halt> {
        let setup = &instance.setup;
        if let Call::OpenEphemeral { addr, config, is_in_use } = call {
            match instance.ephemerals.still_open(addr, config) {
                Some(value) => return Ok(Outcome::StillOpen(value)),
                None if *is_in_use => return Ok(Outcome::Done),
                None => {}
            }
        }
        if let Call::CloseEphemeral { addr } = call {
            report.diagnostics = instance.ephemerals.close(addr).await;
            return Ok(if report.diagnostics.has_errors() { Outcome::Failed } else { Outcome::Done });
        }
        if let Call::Environment = call {
            return Ok(Outcome::Value(binary.environment().into()));
        }
        let catalog = binary.catalog().await.map_err(Halt::Unusable)?;
        if let Call::Schema(selection @ (TypeSelection::All | TypeSelection::Only(_))) = call {
            let unreadable = |error| Halt::Unusable(invalid_schema(&setup.addr.config.source, &error));
            return Ok(Outcome::Schema(Arc::new(catalog.select(selection).map_err(unreadable)?)));
        }
        let purpose = if call.changes_the_world() { Purpose::Change } else { Purpose::Read };
        let lease = instance.lease(binary, purpose, &mut report.diagnostics).await.map_err(Halt::Unusable)?;
        if self.stopped.get() && purpose == Purpose::Change {
            return Err(Halt::error("Interrupted", "The run was stopped before this change began."));
        }
        let client = Client { process: &lease, catalog, setup, answers: &instance.answers };
        let result = match call {
            Call::Schema(_) => client.functions().await.map(|functions| {
                Outcome::Schema(Arc::new(ProviderSchema {
                    functions: functions.clone(),
                    ..Default::default()
                }))
            }),
            Call::ValidateProvider { config } => client
                .validate_provider(config, &binary.validations, &mut report.diagnostics)
                .await
                .map(|()| Outcome::Done),
            Call::Function { name, arguments } => {
                client.call_function(name, arguments).await.map(Outcome::Value)
            }
            Call::OpenEphemeral { addr, config, .. } if mock::given(setup, call).is_none() => instance
                .ephemerals
                .open(&client, lease.again(Purpose::Pin), addr, config, &mut report.diagnostics)
                .await
                .map(Outcome::Value),
            _ => mock::perform(&client, setup, call, report).await,
        };
        let creates = matches!(call, Call::Apply(call) if matches!(call.write, Write::Create { .. }));
        match result {
            // The provider gave up waiting, perhaps for an API that has made the object all the same.
            Err(Halt::Failed(errors))
                if creates
                    && self.stopped.get()
                    && report.edits.is_empty()
                    && !setup.traits().no_remote_objects =>
            {
                Err(Halt::Lost(errors))
            }
            result => result,
        }
    }

    pub async fn close(&self, instance: &Instance) {
        instance.close(&self.pool).await;
    }

    /// Lets every process go, the spares included.
    pub fn close_all(&self) {
        self.processes().iter().for_each(|member| self.pool.retire(member));
    }

    /// Asks every process to cut its calls short.
    pub fn stop(&self) {
        self.stopped.set(true);
        for member in self.processes() {
            member.kind.take();
            // Whether it heeds the request shows in the calls' own answers.
            actix::spawn(async move {
                member.process.call::<_, pb::Empty>(method::STOP, pb::Empty {}).await.ok()
            });
        }
    }

    pub fn kill(&self) {
        for member in self.processes() {
            member.kind.take();
            member.process.kill();
        }
    }

    fn processes(&self) -> Vec<Rc<Member>> {
        self.binaries.borrow().values().flat_map(|binary| binary.processes()).collect()
    }
}
