//! A provider instance of one phase: one process, configured once, and another only where that is allowed.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::Arc;

use nigari_graph::{Opening, ProviderSetup};
use nigari_value::{Diagnostic, Diagnostics, Value};
use tokio::sync::{Mutex, watch};

use super::answers::Answers;
use super::binary::Binary;
use super::client::Client;
use super::ephemeral::Ephemerals;
use super::pool::{Lease, Member, Pool, Purpose};
use crate::lifecycle::Report;
use crate::provider::Halt;

pub(crate) struct Instance {
    pub setup: Arc<ProviderSetup>,
    pub(super) ephemerals: Ephemerals,
    pub(super) answers: Answers,
    serving: RefCell<Weak<Member>>,
    /// The process that took its latest change.
    changing: RefCell<Weak<Member>>,
    /// Held while a process that calls wait for is being configured. It keeps a failure, so that all get the same.
    preparing: Mutex<Option<Diagnostics>>,
    /// Those of its first configuration, until a call takes them along. A later process would repeat them.
    warnings: RefCell<Option<Diagnostics>>,
    replacement: Cell<Replacement>,
    closed: watch::Sender<bool>,
}

/// Whether a worn process gets a successor.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Replacement {
    Forbidden,
    Allowed,
    /// One is being configured, or has failed to be.
    Tried,
}

/// A process that stops unless it gets through its configuration.
struct Candidate(Lease, bool);

impl Drop for Candidate {
    fn drop(&mut self) {
        let Self(lease, is_configured) = self;
        if !*is_configured {
            lease.retire();
        }
    }
}

impl Instance {
    pub fn new(setup: Arc<ProviderSetup>) -> Rc<Self> {
        let replacement = match setup.traits().allow_more_processes() {
            true => Cell::new(Replacement::Allowed),
            false => Cell::new(Replacement::Forbidden),
        };
        let (ephemerals, answers, serving, changing, preparing, warnings, closed) = Default::default();
        Rc::new(Self {
            setup,
            ephemerals,
            answers,
            serving,
            changing,
            preparing,
            warnings,
            replacement,
            closed,
        })
    }

    /// The user has said that it may have several processes.
    pub fn allow_replacement(&self) {
        if self.replacement.get() == Replacement::Forbidden {
            self.replacement.set(Replacement::Allowed);
        }
    }

    pub fn holds_ephemerals(&self) -> bool {
        !self.ephemerals.is_empty()
    }

    pub fn is_open(&self) -> bool {
        Member::usable(&self.serving.borrow()).is_some()
    }

    /// Configures it ahead of its calls, which report any failure. `None` if it was closed meanwhile.
    pub async fn open(&self, binary: &Binary) -> Option<Opening> {
        let config = self.setup.config.as_ref()?;
        let opening = async {
            let _turn = match binary.early_turn().await {
                Err(room) if !self.is_open() => return Opening::NoRoom(room.try_into().unwrap_or(u32::MAX)),
                turn => turn,
            };
            if self.first_process(binary, config).await.is_ok() { Opening::Open } else { Opening::Failed }
        };
        self.unless_closed(opening).await
    }

    /// The process for a call.
    pub(super) async fn lease(
        self: &Rc<Self>,
        binary: &Rc<Binary>,
        purpose: Purpose,
        warnings: &mut Diagnostics,
    ) -> Result<Lease, Diagnostics> {
        let Some(config) = &self.setup.config else { return binary.unconfigured().await };
        let lease = self.first_process(binary, config).await?;
        if let Some(own) = &mut *self.warnings.borrow_mut() {
            // Their paths are in the provider's block, not in the resource that this call is about.
            warnings
                .extend(std::mem::take(own).into_iter().map(|warning| Diagnostic { path: None, ..warning }));
        }
        if lease.is_worn() && self.replacement.get() == Replacement::Allowed {
            self.replacement.set(Replacement::Tried);
            actix::spawn(self.clone().replace(binary.clone(), config.clone()));
        }
        if purpose != Purpose::Change || self.setup.traits().no_remote_objects {
            return Ok(lease.again(purpose));
        }
        // Providers guard some changes with locks of their own, which two processes would not share.
        let busy = self.changing.borrow().upgrade();
        let busy = busy.filter(|member| member.is_leased_for(Purpose::Change) && member.process.is_alive());
        let member = busy.unwrap_or_else(|| lease.member().clone());
        self.changing.replace(Rc::downgrade(&member));
        Ok(binary.pool.lease(member, purpose))
    }

    /// Closes its ephemeral resources, then lets its process go.
    pub(super) async fn close(&self, pool: &Rc<Pool>) {
        self.closed.send_replace(true);
        self.ephemerals.close_all().await;
        let _prepared = self.preparing.lock().await;
        self.serving.take().upgrade().inspect(|member| pool.retire(member));
    }

    async fn unless_closed<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut closed = self.closed.subscribe();
        tokio::select! {
            biased;
            _ = closed.wait_for(|closed| *closed) => None,
            result = work => Some(result),
        }
    }

    /// The serving process, which is started if there has been none, or if it has died or had to make room.
    async fn first_process(&self, binary: &Binary, config: &Value) -> Result<Lease, Diagnostics> {
        let mut failure = self.preparing.lock().await;
        if let Some(failure) = &*failure {
            return Err(failure.clone());
        }
        if let Some(member) = Member::usable(&self.serving.borrow()) {
            return Ok(binary.pool.lease(member, Purpose::Read));
        }
        let configured = Box::pin(self.configure(binary, config)).await;
        let lease = configured.inspect_err(|errors| *failure = Some(errors.clone()))?;
        self.serve_with(&lease, &binary.pool);
        Ok(lease)
    }

    /// The worn process serves until its successor is configured, and for good if that fails.
    async fn replace(self: Rc<Self>, binary: Rc<Binary>, config: Value) {
        match self.unless_closed(self.configure(&binary, &config)).await {
            Some(Ok(successor)) => {
                self.serve_with(&successor, &binary.pool);
                self.replacement.set(Replacement::Allowed);
            }
            Some(Err(_)) => {
                tracing::info!(provider = %self.setup.addr, "a worn process stays: no other took its place")
            }
            None => {}
        }
    }

    fn serve_with(&self, lease: &Lease, pool: &Rc<Pool>) {
        lease.member().is_precious.set(self.replacement.get() == Replacement::Forbidden);
        self.serving.replace(Rc::downgrade(lease.member())).upgrade().inspect(|earlier| pool.retire(earlier));
    }

    async fn configure(&self, binary: &Binary, config: &Value) -> Result<Lease, Diagnostics> {
        let catalog = binary.catalog().await?;
        let mut tries_left = 2;
        loop {
            let mut candidate = Candidate(binary.take_process().await?, false);
            let mut report = Report::default();
            let client =
                Client { process: &candidate.0, catalog, setup: &self.setup, answers: &self.answers };
            let Err(halt) = client.configure(config, &binary.validations, &mut report.diagnostics).await
            else {
                self.warnings.borrow_mut().get_or_insert(report.diagnostics);
                candidate.1 = true;
                return Ok(candidate.0.again(Purpose::Read));
            };
            tries_left -= 1;
            if tries_left == 0 || !matches!(halt, Halt::Lost(_)) {
                return Err(report.conclude(Err(halt)).diagnostics);
            }
        }
    }
}
