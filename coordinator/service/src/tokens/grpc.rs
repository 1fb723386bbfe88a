//! Tokens on gRPC calls, and on the streams that outlast a call's beginning.

use futures::StreamExt;
use futures::stream::{BoxStream, Stream};
use nigari_proto::cluster::{Closed, FromWorker, Link, ToWorker};
use tonic::{Request, Status};

use super::{Caller, Denied, Role, Tokens};

impl From<Denied> for Status {
    fn from(denied: Denied) -> Self {
        match denied {
            Denied::Unknown => Self::unauthenticated(denied.to_string()),
            Denied::Role(_) | Denied::Pool { .. } => Self::permission_denied(denied.to_string()),
        }
    }
}

impl Tokens {
    /// Lets a call through if its token has one of the roles. A refusal names the last.
    pub(crate) fn admit<T>(&self, request: &Request<T>, roles: &[Role]) -> Result<Caller, Status> {
        let given = request.metadata().get("authorization").and_then(|value| value.to_str().ok());
        let admitted = self.identify(given.unwrap_or_default()).and_then(|caller| {
            let outcomes = roles.iter().map(|&role| caller.require(role));
            outcomes.fold(Err(Denied::Unknown), Result::or).map(|()| caller)
        });
        admitted.map_err(|denied| {
            tracing::warn!(from = ?request.remote_addr(), why = %denied, "a call was refused");
            denied.into()
        })
    }
}

impl Caller {
    /// Breaks a stream off once the token has lapsed. The caller then dials again, and is judged anew.
    pub(crate) fn guard<T: Send + 'static>(
        &self,
        stream: impl Stream<Item = Result<T, Status>> + Send + 'static,
    ) -> BoxStream<'static, Result<T, Status>> {
        let guarded = stream.boxed().take_until(Box::pin(self.lapsed()));
        // An error and not an end, which would make half a file look like a whole one.
        let items = futures::stream::unfold(guarded, async |mut guarded| {
            let item = guarded.next().await;
            let broken = || guarded.take_result().map(|()| Err(Status::unavailable("the token has changed")));
            Some((item.or_else(broken)?, guarded))
        });
        items.fuse().boxed()
    }

    /// A worker's link, on which a hello gets through only if it names one of the token's pools.
    pub fn screen(&self, link: Link<ToWorker, FromWorker>) -> Link<ToWorker, FromWorker> {
        if self.grant.pools.is_none() {
            return link;
        }
        let (Link { sender, mut receiver }, caller) = (link, self.clone());
        let (near, far) = Link::<ToWorker, FromWorker>::pair();
        let worker = sender.clone();
        tokio::spawn(async move {
            let why = loop {
                let batch = tokio::select! {
                    batch = receiver.recv() => batch,
                    () = far.sender.closed() => return,
                };
                match batch.and_then(|batch| caller.vet(batch).inspect_err(|why| worker.close(why.clone()))) {
                    Ok(batch) => far.sender.send(batch),
                    Err(why) => break why,
                }
            };
            far.sender.close(why);
        });
        Link { sender, receiver: near.receiver }
    }

    fn vet(&self, batch: Vec<FromWorker>) -> Result<Vec<FromWorker>, Closed> {
        for message in &batch {
            if let FromWorker::Hello(hello) = message {
                self.require_pool(&hello.pool).map_err(|denied| {
                    tracing::warn!(name = hello.name, why = %denied, "a worker was refused");
                    Closed::Refused(denied.to_string())
                })?;
            }
        }
        Ok(batch)
    }
}
