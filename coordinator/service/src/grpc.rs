//! The gRPC service: it checks each call, and hands it to the coordinator.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::stream::BoxStream;
use nigari_proto::cluster::frame::{self, BACKLOG};
use nigari_proto::cluster::rpc::{Blob, Frame, cluster_server};
use nigari_proto::cluster::{Digest, Link, VERSION_HEADER, Version, blob, standby};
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
    /// The caller is a worker, whose link is yet to be [screened](Caller::screen).
    fn work(&self, channel: Channel, caller: Caller);
    /// The caller is a submitter, whose pools are yet to be checked.
    fn follow(&self, channel: Channel, caller: Caller);
    /// The caller is at least a viewer, whose right to each question is yet to be checked.
    fn ask(&self, channel: Channel, caller: Caller);
    /// Where the blob is, if it is here and intact. It may block.
    fn find_blob(&self, digest: Digest) -> Option<PathBuf>;
    /// Where uploads are received.
    fn scratch_folder(&self) -> &Path;
    /// It may block.
    fn keep_blob(&self, digest: Digest, file: NamedTempFile) -> io::Result<()>;
}

/// The two streams of a conversation. Its version decides which messages they carry.
pub struct Channel {
    pub version: Version,
    outgoing: mpsc::Sender<Result<Frame, Status>>,
    incoming: Frames,
    limit: u64,
}

impl Channel {
    fn open(
        request: Request<Streaming<Frame>>,
        caller: &Caller,
        version: Version,
        limit: u64,
    ) -> (Self, Response<Frames>) {
        let (outgoing, frames) = mpsc::channel(BACKLOG);
        let channel = Self { version, outgoing, incoming: caller.guard(request.into_inner()), limit };
        (channel, Response::new(caller.guard(ReceiverStream::new(frames))))
    }

    pub fn link<Out, In>(self) -> Link<Out, In>
    where
        Out: Serialize + Send + 'static,
        In: DeserializeOwned + Send + 'static,
    {
        frame::carry(self.outgoing, self.incoming, self.limit, self.version)
    }
}

pub(crate) struct Service<C> {
    pub coordinator: Arc<C>,
    pub tokens: Tokens,
    pub max_message: u64,
}

impl<C: Conversations> Service<C> {
    fn admit<T>(&self, request: &Request<T>, roles: &[Role]) -> Result<(Caller, Version), Status> {
        let caller = self.tokens.admit(request, roles)?;
        let number = request.metadata().get(VERSION_HEADER).and_then(|value| value.to_str().ok());
        let number = number.unwrap_or_default();
        let Some(version) = Version::of(number) else {
            return Err(Status::failed_precondition(format!(
                "the coordinator speaks versions {} and {} of the cluster protocol and the caller version {number:?}; \
                 run the same nigari on both",
                Version::Previous.number(),
                Version::Current.number()
            )));
        };
        match self.coordinator.standing() {
            Standing::Leading => Ok((caller, version)),
            Standing::StandingBy => Err(standby::answer()),
            Standing::WithoutRedis => Err(standby::answer_without_redis()),
        }
    }
}

#[tonic::async_trait]
impl<C: Conversations> cluster_server::Cluster for Service<C> {
    type WorkStream = Frames;
    type FollowStream = Frames;
    type AskStream = Frames;
    type FetchStream = Frames;

    async fn work(&self, request: Request<Streaming<Frame>>) -> Result<Response<Frames>, Status> {
        let (caller, version) = self.admit(&request, &[Role::Worker])?;
        // A worker's results are evidence, so `-max-message` does not apply to them.
        let (channel, response) = Channel::open(request, &caller, version, frame::MAX_MESSAGE);
        self.coordinator.work(channel, caller);
        Ok(response)
    }

    async fn follow(&self, request: Request<Streaming<Frame>>) -> Result<Response<Frames>, Status> {
        let (caller, version) = self.admit(&request, &[Role::Submitter])?;
        let (channel, response) = Channel::open(request, &caller, version, self.max_message);
        self.coordinator.follow(channel, caller);
        Ok(response)
    }

    async fn ask(&self, request: Request<Streaming<Frame>>) -> Result<Response<Frames>, Status> {
        let (caller, version) = self.admit(&request, &[Role::Viewer])?;
        let (channel, response) = Channel::open(request, &caller, version, MAX_QUESTION);
        self.coordinator.ask(channel, caller);
        Ok(response)
    }

    async fn fetch(&self, request: Request<Blob>) -> Result<Response<Frames>, Status> {
        let (caller, version) = self.admit(&request, &[Role::Worker])?;
        let digest = request.get_ref().sha256[..].try_into().map(Digest);
        let digest = digest.map_err(|_| Status::invalid_argument("a checksum has 32 bytes"))?;
        let coordinator = self.coordinator.clone();
        let path = spawn_blocking(move || coordinator.find_blob(digest)).await.ok().flatten();
        let frames = path.and_then(|path| blob::send(File::open(path).ok()?, version).ok());
        let frames = frames.ok_or_else(|| {
            Status::unavailable(format!("it lacks the file {digest}; `nigari runs attach` sends it again"))
        })?;
        Ok(Response::new(caller.guard(frames)))
    }

    async fn store(&self, request: Request<Streaming<Frame>>) -> Result<Response<Blob>, Status> {
        let (caller, _) = self.admit(&request, &[Role::Worker, Role::Submitter])?;
        let coordinator = self.coordinator.clone();
        let (digest, file) =
            blob::receive(caller.guard(request.into_inner()), coordinator.scratch_folder()).await?;
        let kept =
            spawn_blocking(move || coordinator.keep_blob(digest, file)).await.map_err(io::Error::other);
        kept.flatten().map_err(|cause| Status::internal(format!("cannot keep a file: {cause}")))?;
        Ok(Response::new(Blob { sha256: digest.0.to_vec().into() }))
    }
}
