//! The gRPC service: it checks each call, and hands it to the coordinator.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::stream::BoxStream;
use nigari_proto::cluster::frame::{self, BACKLOG};
use nigari_proto::cluster::rpc::{Blob, Frame, cluster_server};
use nigari_proto::cluster::{Digest, FromWorker, Link, ToWorker, VERSION, VERSION_HEADER, blob, standby};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use crate::{Caller, Cluster, Role, Standing, Tokens};

/// Questions are small, and a viewer may ask them.
const MAX_QUESTION: u64 = 1 << 20;

type Frames = BoxStream<'static, Result<Frame, Status>>;

/// The calls of workers and clients, once their tokens have the role and this coordinator leads. To drop a link
/// sends its other end looking for the leader.
pub trait Conversations: Cluster + 'static {
    type ToClient: Serialize + Send + 'static;
    type FromClient: DeserializeOwned + Send + 'static;
    type Answer: Serialize + Send + 'static;
    type Question: DeserializeOwned + Send + 'static;

    /// Its hello gets through only with a pool that its token allows.
    fn work(&self, link: Link<ToWorker, FromWorker>);
    /// The caller is a submitter, whose pools are yet to be checked.
    fn follow(&self, link: Link<Self::ToClient, Self::FromClient>, caller: Caller);
    /// The caller is at least a viewer, whose right to each question is yet to be checked.
    fn ask(&self, link: Link<Self::Answer, Self::Question>, caller: Caller);
    /// Where the blob is, if it is here and intact. It may block.
    fn find_blob(&self, digest: Digest) -> Option<PathBuf>;
    /// Where uploads are received.
    fn scratch_folder(&self) -> &Path;
    /// It may block.
    fn keep_blob(&self, digest: Digest, file: NamedTempFile) -> io::Result<()>;
}

pub(crate) struct Service<C> {
    pub coordinator: Arc<C>,
    pub tokens: Tokens,
    pub max_message: u64,
}

impl<C: Conversations> Service<C> {
    fn admit<T>(&self, request: &Request<T>, roles: &[Role]) -> Result<Caller, Status> {
        let caller = self.tokens.admit(request, roles)?;
        let version = request.metadata().get(VERSION_HEADER).and_then(|value| value.to_str().ok());
        if let Some(other) = Some(version.unwrap_or_default()).filter(|&version| version != VERSION) {
            return Err(Status::failed_precondition(format!(
                "the coordinator speaks version {VERSION} of the cluster protocol and the caller version {other:?}; run \
                 the same nigari on both"
            )));
        }
        match self.coordinator.standing() {
            Standing::Leading => Ok(caller),
            Standing::StandingBy => Err(standby::answer()),
            Standing::WithoutRedis => Err(standby::answer_without_redis()),
        }
    }
}

fn link<Out, In>(
    request: Request<Streaming<Frame>>,
    caller: &Caller,
    limit: u64,
) -> (Link<Out, In>, Response<Frames>)
where
    Out: Serialize + Send + 'static,
    In: DeserializeOwned + Send + 'static,
{
    let (outgoing, frames) = mpsc::channel(BACKLOG);
    let link = frame::carry(outgoing, caller.guard(request.into_inner()), limit);
    (link, Response::new(caller.guard(ReceiverStream::new(frames))))
}

#[tonic::async_trait]
impl<C: Conversations> cluster_server::Cluster for Service<C> {
    type WorkStream = Frames;
    type FollowStream = Frames;
    type AskStream = Frames;
    type FetchStream = Frames;

    async fn work(&self, request: Request<Streaming<Frame>>) -> Result<Response<Frames>, Status> {
        let caller = self.admit(&request, &[Role::Worker])?;
        // A worker's results are evidence, so `-max-message` does not apply to them.
        let (link, response) = link(request, &caller, frame::MAX_MESSAGE);
        self.coordinator.work(caller.screen(link));
        Ok(response)
    }

    async fn follow(&self, request: Request<Streaming<Frame>>) -> Result<Response<Frames>, Status> {
        let caller = self.admit(&request, &[Role::Submitter])?;
        let (link, response) = link(request, &caller, self.max_message);
        self.coordinator.follow(link, caller);
        Ok(response)
    }

    async fn ask(&self, request: Request<Streaming<Frame>>) -> Result<Response<Frames>, Status> {
        let caller = self.admit(&request, &[Role::Viewer])?;
        let (link, response) = link(request, &caller, MAX_QUESTION);
        self.coordinator.ask(link, caller);
        Ok(response)
    }

    async fn fetch(&self, request: Request<Blob>) -> Result<Response<Frames>, Status> {
        let caller = self.admit(&request, &[Role::Worker])?;
        let digest = request.get_ref().sha256[..].try_into().map(Digest);
        let digest = digest.map_err(|_| Status::invalid_argument("a checksum has 32 bytes"))?;
        let coordinator = self.coordinator.clone();
        let path = spawn_blocking(move || coordinator.find_blob(digest)).await.ok().flatten();
        let frames = path.and_then(|path| blob::send(&path).ok()).ok_or_else(|| {
            Status::unavailable(format!("it lacks the file {digest}; `nigari runs attach` sends it again"))
        })?;
        Ok(Response::new(caller.guard(frames)))
    }

    async fn store(&self, request: Request<Streaming<Frame>>) -> Result<Response<Blob>, Status> {
        let caller = self.admit(&request, &[Role::Worker, Role::Submitter])?;
        let coordinator = self.coordinator.clone();
        let (digest, file) =
            blob::receive(caller.guard(request.into_inner()), coordinator.scratch_folder()).await?;
        let kept =
            spawn_blocking(move || coordinator.keep_blob(digest, file)).await.map_err(io::Error::other);
        kept.flatten().map_err(|cause| Status::internal(format!("cannot keep a file: {cause}")))?;
        Ok(Response::new(Blob { sha256: digest.0.to_vec().into() }))
    }
}
