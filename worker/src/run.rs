//! What a worker holds for one run, and the execution of that run's calls.

use std::cell::{Cell, RefCell};
use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::HashMap;
use futures::FutureExt;
use nigari_bundle::Look;
use nigari_graph::{Call, Opening, Outcome, Plugin, ProviderId, ProviderSetup, Response, Traits};
use nigari_proto::cluster::{Completion, RunContext};
use nigari_value::addr::ProviderInstanceAddr;
use nigari_value::{Diagnostic, Diagnostics, Severity};
use tokio::sync::{Mutex, MutexGuard, watch};

use crate::actor::Printer;
use crate::cluster::Blobs;
use crate::distance::{self, Distance};
use crate::lifecycle::Report;
use crate::plugin::{Binary, Instance, Pool, Providers};
use crate::provider::Halt;
use crate::workspace::{Lack, Workspace};
use crate::{builtin, provision, redact};

pub(crate) struct Run {
    pub workspace: Workspace,
    /// Held from a look for changed files until its findings are sent. One call's look may find another's files,
    /// which must reach the coordinator before that other call's result does.
    reporting: Mutex<()>,
    /// How many calls are under way that may write files.
    writers: Cell<u32>,
    distance: Distance,
    providers: Providers,
    instances: RefCell<HashMap<ProviderId, Rc<Instance>>>,
    interrupted: watch::Sender<bool>,
    /// Each call and each closing of a provider holds a receiver.
    activity: watch::Sender<()>,
}

impl Run {
    pub fn new(context: &RunContext, pool: Rc<Pool>, blobs: Option<Rc<Blobs>>) -> Rc<Self> {
        Rc::new(Self {
            workspace: Workspace::new(context, blobs),
            reporting: Mutex::new(()),
            writers: Cell::new(0),
            distance: Distance::default(),
            providers: Providers::new(pool, context.max_providers),
            instances: RefCell::default(),
            interrupted: watch::Sender::new(false),
            activity: watch::Sender::new(()),
        })
    }

    pub fn instance(&self, id: ProviderId) -> Option<Rc<Instance>> {
        self.instances.borrow().get(&id).cloned()
    }

    /// A new leader repeats the setups, and what is running under an equal one goes on undisturbed.
    pub fn set_up(self: &Rc<Self>, setup: Arc<ProviderSetup>) {
        let same = |old: &ProviderSetup| {
            (&old.addr, &old.plugin, &old.config, old.allow_deferral)
                == (&setup.addr, &setup.plugin, &setup.config, setup.allow_deferral)
        };
        if !self.instance(setup.id).is_some_and(|old| same(&old.setup)) {
            self.close_provider(setup.id);
            self.instances.borrow_mut().insert(setup.id, Instance::new(setup));
        }
    }

    /// Starts and configures an instance ahead of its calls. `None` if it is closed before that is done.
    pub fn open_provider(
        self: &Rc<Self>,
        instance: Rc<Instance>,
    ) -> impl Future<Output = Option<Opening>> + use<> {
        let (run, active) = (self.clone(), self.activity());
        async move {
            let Ok(binary) = run.binary(instance.setup.plugin.as_ref()?).await else {
                return Some(Opening::Failed);
            };
            // A login that hangs must not keep the run from closing.
            drop(active);
            instance.open(&binary).await
        }
    }

    pub fn open_providers(&self) -> Vec<ProviderInstanceAddr> {
        let instances = self.instances.borrow();
        instances.values().filter(|instance| instance.is_open()).map(|open| open.setup.addr.clone()).collect()
    }

    pub fn holds_ephemerals(&self) -> bool {
        self.instances.borrow().values().any(|instance| instance.holds_ephemerals())
    }

    pub fn close_provider(self: &Rc<Self>, id: ProviderId) {
        let Some(instance) = self.instances.borrow_mut().remove(&id) else { return };
        let (run, active) = (self.clone(), self.activity());
        actix::spawn(async move {
            run.providers.close(&instance).await;
            drop(active);
        });
    }

    pub fn close_phase(self: &Rc<Self>) {
        let ids: Vec<_> = self.instances.borrow().keys().copied().collect();
        ids.into_iter().for_each(|id| self.close_provider(id));
    }

    /// Waits for what is running, then gives up the run's processes and files.
    pub async fn close(self: Rc<Self>) {
        self.activity.closed().await;
        self.close_phase();
        self.activity.closed().await;
        self.providers.close_all();
        self.workspace.remove().await;
    }

    pub fn interrupt(&self) {
        self.interrupted.send_replace(true);
        self.providers.stop();
    }

    pub fn kill_plugins(&self) {
        self.providers.kill();
    }

    /// The run does not close while this is held.
    pub fn activity(&self) -> watch::Receiver<()> {
        self.activity.subscribe()
    }

    pub async fn execute(&self, instance: Option<&Rc<Instance>>, call: &Call, printer: Printer) -> Response {
        let mut report = Report::default();
        let may_write = may_write_files(instance.map(|instance| instance.setup.traits()), call);
        let began = SystemTime::now();
        self.writers.update(|count| count + u32::from(may_write));
        let result = guarded(call, self.perform(instance, call, printer, &mut report)).await;
        self.writers.update(|count| count - u32::from(may_write));
        let mut response = report.conclude(result);
        if let Some(view) = self.workspace.view().filter(|_| may_write) {
            self.distance.check_paths(view, call, began, &mut response);
            distance::name_the_machine(&mut response);
        }
        let provider = instance.and_then(|instance| instance.setup.config.as_ref());
        redact::summaries(&mut response.diagnostics, call, provider);
        response
    }

    /// Adds the files that have changed to a call's result. What it returns must be held until that is sent.
    pub async fn add_files(
        &self,
        traits: Option<&Traits>,
        call: &Call,
        completion: &mut Completion,
    ) -> Option<MutexGuard<'_, ()>> {
        if !may_write_files(traits, call) || matches!(completion.response.outcome, Outcome::Declined) {
            return None;
        }
        let turn = self.reporting.lock().await;
        let is_known_to =
            traits.is_none_or(|traits| traits.writes_files) || matches!(call, Call::Provision(_));
        // A file that is open may be another call's, half written.
        let look = if is_known_to || self.writers.get() == 0 { Look::All } else { Look::Finished };
        let may_walk = matches!(
            call,
            Call::Provision(_) | Call::Apply(_) | Call::ReadData(_) | Call::OpenEphemeral { .. }
        );
        let response = &mut completion.response;
        match self.workspace.changes(look, may_walk).await {
            Ok(files) => completion.files = files,
            Err(error) if is_known_to => {
                response.diagnostics.push(error);
                if response.succeeded() {
                    response.outcome = Outcome::Failed;
                }
            }
            Err(error) => response.diagnostics.push(Diagnostic { severity: Severity::Warning, ..error }),
        }
        completion.files.extend(self.distance.take_untold());
        (!completion.files.is_empty()).then_some(turn)
    }

    async fn perform(
        &self,
        instance: Option<&Rc<Instance>>,
        call: &Call,
        printer: Printer,
        report: &mut Report,
    ) -> Result<Outcome, Halt> {
        if let Call::Provision(call) = call {
            let site = self.workspace.site().await.map_err(|lack| lack.halt(Halt::Failed))?;
            let mut flag = self.interrupted.subscribe();
            let interrupted = async move { drop(flag.wait_for(|interrupted| *interrupted).await) };
            return Box::pin(provision::provision(call, &site, printer, interrupted, report)).await;
        }
        let instance = instance.ok_or_else(|| {
            Halt::error("Unknown provider instance", "The coordinator has not introduced it.")
        })?;
        let Some(plugin) = &instance.setup.plugin else {
            return builtin::perform(&instance.setup, call, report).await;
        };
        let binary = self.binary(plugin).await.map_err(|lack| lack.halt(Halt::Unusable))?;
        Box::pin(self.providers.perform(instance, &binary, call, report)).await
    }

    async fn binary(&self, plugin: &Arc<Plugin>) -> Result<Rc<Binary>, Lack> {
        let site = self.workspace.site().await?;
        Ok(self.providers.binary(plugin, self.workspace.executable(plugin).await?, site))
    }
}

/// Any provider may, unless it is known to leave nothing behind.
fn may_write_files(traits: Option<&Traits>, call: &Call) -> bool {
    matches!(call, Call::Provision(_))
        || traits.is_some_and(|traits| traits.writes_files || !traits.no_remote_objects)
}

/// The built-in provider never waits, so its calls need no task.
pub(crate) fn answer_at_once(instance: &Instance, call: &Call) -> Option<Response> {
    if instance.setup.plugin.is_some() || matches!(call, Call::Provision(_)) {
        return None;
    }
    let mut report = Report::default();
    let result = guarded(call, builtin::perform(&instance.setup, call, &mut report)).now_or_never()?;
    Some(report.conclude(result))
}

/// Turns a panic into the end of this one call. A change may have been made by then.
async fn guarded(call: &Call, work: impl Future<Output = Result<Outcome, Halt>>) -> Result<Outcome, Halt> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| {
        let errors: Diagnostics = Diagnostic::error(
            "Internal error",
            "The worker panicked during this operation. This is a bug in nigari.",
        )
        .into();
        Err(if call.changes_the_world() { Halt::Lost(errors) } else { Halt::Failed(errors) })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_fails_only_its_call() {
        let call = Call::Function { name: "f".into(), arguments: Vec::new() };
        let result = guarded(&call, async { panic!("planted") }).now_or_never().unwrap();
        assert!(matches!(Report::default().conclude(result).outcome, Outcome::Failed));
    }
}
