//! Open ephemeral resources: each has a task that renews it when its provider asks, and closes it in the end.

use std::cell::RefCell;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use foldhash::HashMap;
use nigari_proto::plugin as pb;
use nigari_value::addr::{InstanceAddr, ProviderSource};
use nigari_value::{Diagnostic, Diagnostics, Marks, Value};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::client::Client;
use super::pool::Lease;
use super::{method, wire};
use crate::lifecycle;
use crate::provider::{Halt, Provider};

/// A provider that names a time in the past is not asked again and again without a pause.
const SHORTEST_TERM: Duration = Duration::from_millis(50);
const CLOSE_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Ephemerals(RefCell<HashMap<InstanceAddr, Open>>);

struct Open {
    /// Its configuration and its value, unless the provider's answer was unusable.
    opened: Option<(Value, Value)>,
    /// Dropped to close the resource.
    keep: oneshot::Sender<()>,
    keeper: JoinHandle<Diagnostics>,
}

impl Ephemerals {
    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    /// The value of one that is open with this configuration. A new leader asks for it again.
    pub fn still_open(&self, addr: &InstanceAddr, config: &Value) -> Option<Value> {
        let (opened_with, value) = self.0.borrow().get(addr)?.opened.clone()?;
        (opened_with == *config).then_some(value)
    }

    pub async fn open(
        &self,
        client: &Client<'_>,
        pin: Lease,
        addr: &InstanceAddr,
        config: &Value,
        diagnostics: &mut Diagnostics,
    ) -> Result<Value, Halt> {
        let mut subject = lifecycle::subject_at(client, addr, &None, diagnostics)?;
        client.validate(&mut subject, config).await?;
        let reply: pb::OpenReply =
            client.call(method::OPEN, client.config_request(&subject, config)?).await?;
        client.heed(subject.diagnostics, reply.problems, reply.deferral)?;

        let (keep, closing) = oneshot::channel();
        let term = Term { private: reply.private, renew_at: reply.renew_at };
        let keeper =
            actix::spawn(keep_open(pin, client.source().clone(), subject.kind.to_owned(), term, closing));
        // One that it replaces closes in the background.
        self.0.borrow_mut().insert(addr.clone(), Open { opened: None, keep, keeper });

        let value = client.decode(&mut subject, reply.value)?;
        lifecycle::require_complete(client, &value)?;
        let value = subject.schema.block.mark_sensitive(&value).mark_sensitive(&config.sensitive_paths());
        let value = value.with_marks(Marks::EPHEMERAL);
        if let Some(open) = self.0.borrow_mut().get_mut(addr) {
            open.opened = Some((config.clone(), value.clone()));
        }
        Ok(value)
    }

    /// Gives what its renewals and its closing had to say.
    pub async fn close(&self, addr: &InstanceAddr) -> Diagnostics {
        let Some(Open { keep, mut keeper, .. }) = self.0.borrow_mut().remove(addr) else {
            return Diagnostics::new();
        };
        drop(keep);
        tokio::time::timeout(CLOSE_PATIENCE, &mut keeper).await.ok().and_then(Result::ok).unwrap_or_else(
            || {
                keeper.abort();
                Diagnostic::error(
                    "Cannot close the ephemeral resource",
                    format!("Its provider did not close {addr} within ten seconds."),
                )
                .into()
            },
        )
    }

    pub async fn close_all(&self) {
        let open: Vec<_> = self.0.borrow().keys().cloned().collect();
        for (addr, said) in
            open.iter().zip(futures::future::join_all(open.iter().map(|addr| self.close(addr))).await)
        {
            said.iter().for_each(
                |diagnostic| tracing::warn!(%addr, "closing an ephemeral resource: {}", diagnostic.summary),
            );
        }
    }
}

struct Term {
    private: Bytes,
    renew_at: Option<pb::Instant>,
}

async fn keep_open(
    pin: Lease,
    source: ProviderSource,
    kind: String,
    mut term: Term,
    mut closing: oneshot::Receiver<()>,
) -> Diagnostics {
    let mut said = Diagnostics::new();
    let request = |term: &Term| pb::LeaseRequest { kind: kind.clone(), private: term.private.clone() };
    loop {
        tokio::select! {
            _ = &mut closing => break,
            () = until(term.renew_at.take()) => {}
        }
        match pin.call::<_, pb::RenewReply>(method::RENEW, request(&term)).await {
            Ok(reply) => {
                said.extend(reply.problems.into_iter().map(wire::diagnostic));
                if !said.has_errors() {
                    term = Term { private: reply.private, renew_at: reply.renew_at };
                }
            }
            Err(error) => said.push(error.diagnostic(&source)),
        }
    }
    match pin.call::<_, pb::Problems>(method::CLOSE, request(&term)).await {
        Ok(reply) => said.extend(reply.problems.into_iter().map(wire::diagnostic)),
        Err(error) => said.push(error.diagnostic(&source)),
    }
    said
}

async fn until(time: Option<pb::Instant>) {
    let Some(pb::Instant { seconds, nanos }) = time else { return std::future::pending().await };
    let due = Duration::from_secs(seconds.max(0).unsigned_abs())
        + Duration::from_nanos(nanos.unsigned_abs().into());
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    tokio::time::sleep(due.saturating_sub(now).max(SHORTEST_TERM)).await;
}
