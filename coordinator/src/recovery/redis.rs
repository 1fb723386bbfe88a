//! Journals in Redis for runs without a cluster, so that another machine can recover them. Each state
//! has a namespace and a lease of its own, and whoever holds the lease knows that all other runs are dead.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use nigari_backend::{LockInfo, StateLocation};
use nigari_graph::RunId;
use nigari_proto::cluster::Digest;
use nigari_store::{Election, Journal, Lease, RedisKey, RedisStore};
use nigari_value::Diagnostic;

use super::{Archive, Claim, Inspection, Leftover, Locking, Receipt, Remains, Shelf};
use crate::book::lock;
use crate::job::unusable;

const LEASE: Duration = Duration::from_secs(5);
const ASK_EVERY: Duration = Duration::from_millis(200);

/// The journals of one state.
pub struct RedisShelf {
    store: RedisStore,
    holder: LockInfo,
    /// Dropping the sender ends the lease's renewal.
    lease: Mutex<Option<(Lease, Sender<()>)>>,
    /// This process's runs.
    own: Mutex<Vec<RunId>>,
}

impl RedisShelf {
    /// Connects, and returns what is unsafe about the server's settings too.
    pub fn connect(
        url: &str,
        key: &RedisKey,
        state: &StateLocation,
    ) -> Result<(Self, Vec<String>), Diagnostic> {
        let namespace = format!("{:.16}", Digest::of(state.key().map_err(unusable)?.as_bytes()).to_string());
        let store = RedisStore::connect(url, key, &namespace).map_err(failure)?;
        let warnings = store.warnings().map_err(failure)?;
        let holder = LockInfo::new("");
        Ok((Self { store, holder, lease: Mutex::default(), own: Mutex::default() }, warnings))
    }

    /// Takes the lease, waiting as long as a dead holder's could last. The inner error is a live holder.
    fn hold(&self) -> Result<Result<Lease, Box<LockInfo>>, Diagnostic> {
        let mut held = lock(&self.lease);
        let name = serde_json::to_string(&self.holder).map_err(failure)?;
        let began = Instant::now();
        loop {
            if let Some((lease, _)) = &*held {
                return Ok(Ok(lease.clone()));
            }
            match self.store.acquire(&name, LEASE).map_err(failure)? {
                Election::Won(lease) => {
                    let (holding, released) = crossbeam_channel::bounded(0);
                    *held = Some((lease.clone(), holding));
                    std::thread::Builder::new().spawn(move || keep(&lease, &released)).map_err(failure)?;
                }
                Election::Held { holder } if began.elapsed() > LEASE => {
                    return Ok(Err(serde_json::from_str(&holder).unwrap_or_default()));
                }
                Election::Held { .. } => std::thread::sleep(ASK_EVERY),
            }
        }
    }

    fn lease(&self) -> Result<Lease, Diagnostic> {
        self.hold()?.map_err(|holder| super::locked(Some(&holder)))
    }
}

/// Renews through any outage. The journal's own writes find out if somebody else has the lease by then.
fn keep(lease: &Lease, released: &Receiver<()>) {
    while released.recv_timeout(LEASE / 4) == Err(RecvTimeoutError::Timeout) {
        if lease.renew().is_err_and(|error| error.is_fenced()) {
            return;
        }
    }
}

fn failure(cause: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error("The journal in Redis cannot be used", cause.to_string())
}

impl Archive for RedisShelf {
    fn inspect(&self) -> Result<Inspection, Diagnostic> {
        if let Err(holder) = self.hold()? {
            return Ok(Inspection::Busy(holder));
        }
        let own = lock(&self.own).clone();
        let mut leftovers = Vec::new();
        for (run, lock) in
            self.store.runs().map_err(failure)?.into_iter().filter(|(run, _)| !own.contains(run))
        {
            let remains = |records: Vec<_>| {
                if records.is_empty() { Remains::Nothing } else { Remains::Journal(records) }
            };
            let remains = Remains::unless_damaged(self.store.records(run).map(remains)).map_err(failure)?;
            let lock = Some(String::from_utf8_lossy(&lock).into_owned());
            leftovers.push(Leftover { run, lock, remains, late: Vec::new() });
        }
        Ok(Inspection::Free(leftovers))
    }

    fn discard(&self, receipt: Receipt) -> Result<(), Diagnostic> {
        // Without the lease, this process has neither enrolled a run nor seen any.
        let lease = lock(&self.lease).as_ref().map(|(lease, _)| lease.clone());
        lease.map_or(Ok(()), |lease| lease.remove_run(receipt.run)).map_err(failure)
    }

    fn is_running(&self, run: RunId) -> bool {
        lock(&self.lease).is_none()
            && self.store.runs().is_ok_and(|runs| runs.iter().any(|(id, _)| *id == run))
    }

    fn place(&self) -> String {
        self.store.place().to_owned()
    }
}

impl Shelf for RedisShelf {
    fn enrol(&self, run: RunId, claim: &Claim) -> Result<(), Diagnostic> {
        let (began, info) = (Instant::now(), claim.info);
        let lease = loop {
            match (self.hold()?, claim.locking) {
                (Ok(lease), _) => break lease,
                (Err(_), Locking::Wait(patience))
                    if began.elapsed() < patience && claim.bystander.pause(ASK_EVERY) => {}
                (Err(holder), _) => return Err(super::locked(Some(&holder))),
            }
        };
        lease.put_run(run, info.id.as_bytes()).map_err(failure)?;
        lock(&self.own).push(run);
        Ok(())
    }

    fn open_journal(&self, run: RunId) -> Result<Journal, Diagnostic> {
        let (_, journal) = self.lease()?.journal(run).map_err(failure)?;
        Ok(journal)
    }

    fn is_on_this_machine(&self) -> bool {
        false
    }
}

impl Drop for RedisShelf {
    fn drop(&mut self) {
        if let Some((lease, _)) = lock(&self.lease).take() {
            // It runs out by itself otherwise.
            lease.release().ok();
        }
    }
}
