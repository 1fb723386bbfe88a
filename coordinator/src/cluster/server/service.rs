//! The gRPC service: it checks each call, and hands it to the term that leads.

use std::sync::Arc;

use nigari_proto::cluster::frame::{self, BACKLOG};
use nigari_proto::cluster::rpc::cluster_server::Cluster;
use nigari_proto::cluster::rpc::{Blob, Frame};
use nigari_proto::cluster::{Digest, Link, STANDBY, blob};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::blobs::Blobs;
use super::term::Term;
use super::tokens::{Role, Tokens};
use super::{follow, questions};
use crate::dispatcher::{Connect, Want};

/// Questions are small, and a viewer may ask them.
const MAX_QUESTION: u64 = 1 << 20;

type Frames = ReceiverStream<Result<Frame, Status>>;

pub(super) struct Service {
    pub term: watch::Receiver<Option<Arc<Term>>>,
    pub tokens: Tokens,
    pub blobs: Arc<Blobs>,
    pub max_message: u64,
}

impl Service {
    fn admit<T>(&self, request: &Request<T>, role: Role) -> Result<Arc<Term>, Status> {
        self.tokens.admit(request.metadata(), role).inspect_err(|status| {
            tracing::warn!(from = ?request.remote_addr(), why = status.message(), "a call was refused");
        })?;
        self.term.borrow().clone().filter(|term| term.is_valid()).ok_or_else(|| Status::unavailable(STANDBY))
    }
}

fn link<Out, In>(request: Request<Streaming<Frame>>, limit: u64) -> (Link<Out, In>, Response<Frames>)
where
    Out: Serialize + Send + 'static,
    In: DeserializeOwned + Send + 'static,
{
    let (outgoing, frames) = mpsc::channel(BACKLOG);
    (frame::carry(outgoing, request.into_inner(), limit), Response::new(ReceiverStream::new(frames)))
}

/// Runs a conversation for no longer than the term lasts. Its client then finds the next leader.
fn converse(term: Arc<Term>, conversation: impl Future<Output = ()> + Send + 'static) {
    tokio::spawn(async move {
        tokio::select! {
            () = conversation => {}
            () = term.ended() => {}
        }
    });
}

#[tonic::async_trait]
impl Cluster for Service {
    type WorkStream = Frames;
    type FollowStream = Frames;
    type AskStream = Frames;
    type FetchStream = Frames;

    async fn work(&self, request: Request<Streaming<Frame>>) -> Result<Response<Frames>, Status> {
        let term = self.admit(&request, Role::Worker)?;
        // A worker's results are evidence, so `-max-message` does not apply to them.
        let (link, response) = link(request, frame::MAX_MESSAGE);
        term.dispatcher.do_send(Connect(link));
        Ok(response)
    }

    async fn follow(&self, request: Request<Streaming<Frame>>) -> Result<Response<Frames>, Status> {
        let term = self.admit(&request, Role::Submitter)?;
        let (link, response) = link(request, self.max_message);
        converse(term.clone(), follow::serve(term, link));
        Ok(response)
    }

    async fn ask(&self, request: Request<Streaming<Frame>>) -> Result<Response<Frames>, Status> {
        let term = self.admit(&request, Role::Viewer)?;
        let may_submit = self.tokens.admit(request.metadata(), Role::Submitter);
        let (link, response) = link(request, MAX_QUESTION);
        converse(term.clone(), questions::serve(term, link, may_submit));
        Ok(response)
    }

    async fn fetch(&self, request: Request<Blob>) -> Result<Response<Frames>, Status> {
        let term = self.admit(&request, Role::Worker)?;
        let digest = request.get_ref().sha256[..].try_into().map(Digest);
        let digest = digest.map_err(|_| Status::invalid_argument("a checksum has 32 bytes"))?;
        // That removes a damaged one.
        tokio::task::block_in_place(|| self.blobs.has(digest));
        let absent = |_| {
            term.dispatcher.do_send(Want(digest));
            Status::unavailable(format!("it lacks the file {digest}; `nigari runs attach` sends it again"))
        };
        Ok(Response::new(blob::send(&self.blobs.path(digest)).map_err(absent)?))
    }

    async fn store(&self, request: Request<Streaming<Frame>>) -> Result<Response<Blob>, Status> {
        let is_worker = self.tokens.admit(request.metadata(), Role::Worker).is_ok();
        self.admit(&request, if is_worker { Role::Worker } else { Role::Submitter })?;
        let (digest, file) = blob::receive(request.into_inner(), self.blobs.scratch_folder()).await?;
        let blobs = self.blobs.clone();
        let kept = tokio::task::spawn_blocking(move || blobs.keep(digest, file))
            .await
            .map_err(std::io::Error::other);
        kept.flatten().map_err(|cause| Status::internal(format!("cannot keep a file: {cause}")))?;
        Ok(Response::new(Blob { sha256: digest.0.to_vec().into() }))
    }
}
