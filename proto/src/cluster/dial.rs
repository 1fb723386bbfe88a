//! Finds the leading coordinator and calls it, with a token and over TLS where the URL says so.

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::stream::FuturesUnordered;
use nigari_atomic::Staged;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_stream::{Stream, StreamExt};
use tonic::metadata::{AsciiMetadataValue, MetadataValue};
use tonic::transport::Channel;
use tonic::{Code, Request, Response, Status, Streaming};

use super::blob::{self, Digest};
use super::frame::{self, BACKLOG, MAX_MESSAGE};
use super::route::Route;
use super::rpc::cluster_client::ClusterClient;
use super::rpc::{Blob, Frame};
use super::{Link, VERSION_HEADER, Version, standby};

/// A frozen coordinator accepts connections and then says nothing.
pub(super) const ANSWER_WITHIN: Duration = Duration::from_secs(3);
/// One URL may be a load balancer's, which gives each call to another coordinator.
const STANDBYS_AT_ONE_URL: usize = 4;

/// What to tell a user whose connections break whenever much is sent.
pub const SIZE_LIMIT: &str =
    "a proxy on the way may limit the size of a request; nginx needs `client_max_body_size 0`";

#[derive(Debug, thiserror::Error)]
pub enum DialError {
    /// A coordinator answered that it does not lead, so an election may be under way.
    #[error("no coordinator answered as the leader: {0}")]
    Standby(String),
    /// No coordinator can be reached; trying again may help.
    #[error("no coordinator answered as the leader: {0}")]
    Unavailable(String),
    /// A wrong token, another protocol version, a bad URL; trying again will not help.
    #[error("{0}")]
    Refused(String),
    /// This machine cannot keep what it has fetched.
    #[error("{0}")]
    Disk(String),
}

impl DialError {
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Standby(_) | Self::Unavailable(_))
    }
}

/// Which of a coordinator's conversations to open.
#[derive(Clone, Copy, Debug)]
pub enum Door {
    Work,
    Follow,
    Ask,
}

/// The coordinators of one cluster, and how to authenticate to them.
#[derive(Clone)]
pub struct Coordinators {
    routes: Vec<Route>,
    leader: Arc<Mutex<String>>,
    authorization: AsciiMetadataValue,
}

impl Coordinators {
    /// `urls` is comma-separated. `authority` holds PEM certificates to trust instead of the system's.
    pub fn new(urls: &str, token: &str, authority: Option<&[u8]>) -> Result<Self, DialError> {
        let mut authorization = MetadataValue::try_from(format!("Bearer {token}"))
            .map_err(|_| DialError::Refused("the token holds characters that a header cannot".into()))?;
        authorization.set_sensitive(true);
        let routes = urls.split(',').map(|url| {
            Route::new(url.trim(), authority)
                .map_err(|cause| DialError::Refused(format!("cannot use {url:?} as a coordinator: {cause}")))
        });
        Ok(Self { routes: routes.collect::<Result<_, _>>()?, authorization, leader: Arc::default() })
    }

    /// Reaches each coordinator through the proxy that `choose` gives for its URL, if it gives one.
    pub fn with_proxies<'a>(mut self, choose: impl Fn(&str) -> Option<&'a str>) -> Result<Self, DialError> {
        for route in &mut self.routes {
            if let Some(proxy) = choose(&route.url().to_string()) {
                route.lead_through(proxy).map_err(|cause| {
                    DialError::Refused(format!("cannot use HTTPS_PROXY to reach {route}: {cause}"))
                })?;
            }
        }
        Ok(self)
    }

    /// The URL at which a leader last answered.
    pub fn leader(&self) -> String {
        self.leader.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Opens a link to the leader. Makes one attempt, at all the coordinators at once.
    pub async fn open<Out, In>(&self, door: Door) -> Result<Link<Out, In>, DialError>
    where
        Out: Serialize + Send + 'static,
        In: DeserializeOwned + Send + 'static,
    {
        let (outgoing, incoming) = self
            .on_leader(|mut client| async move {
                let (outgoing, frames) = mpsc::channel(BACKLOG);
                let request = self.request(until_error(ReceiverStream::new(frames)));
                let response = match door {
                    Door::Work => client.work(request).await,
                    Door::Follow => client.follow(request).await,
                    Door::Ask => client.ask(request).await,
                };
                Ok((outgoing, vouched(response?).await?))
            })
            .await?;
        Ok(frame::carry(outgoing, incoming, MAX_MESSAGE, Version::Current))
    }

    /// Downloads a blob, checks it, and only then puts it at `path`, whose folder must exist.
    pub async fn fetch(&self, digest: Digest, path: &Path) -> Result<(), DialError> {
        let frames = self
            .on_leader(|mut client| async move {
                let blob = Blob { sha256: digest.0.to_vec().into() };
                vouched(client.fetch(self.request(blob)).await?).await
            })
            .await?;
        let received = blob::receive(frames, path.parent().unwrap_or(path)).await;
        let (received, file) = received.map_err(|status| match status.code() {
            Code::ResourceExhausted => DialError::Disk(status.message().to_owned()),
            _ => classify(status),
        })?;
        if received != digest {
            return Err(DialError::Refused(format!("the coordinator's copy of {digest} is damaged")));
        }
        let stored = Staged::adopt(file, path).rename().map(drop);
        stored.map_err(|error| DialError::Disk(format!("cannot write {}: {error}", path.display())))
    }

    /// Uploads a file, which must have the checksum `digest`.
    pub async fn store(&self, digest: Digest, file: &File) -> Result<(), DialError> {
        let leader = self
            .on_leader(|mut client| async move {
                // An empty blob finds the leader, so that the real one is sent only once.
                client.store(self.request(tokio_stream::once(Frame::default()))).await?;
                Ok(client)
            })
            .await?;
        let upload = past_standbys(|| async {
            let frames = file.try_clone().and_then(|file| blob::send(file, Version::Current))?;
            leader.clone().store(self.request(until_error(frames))).await
        });
        let stored = upload.await.map_err(|status| match status.code() {
            Code::ResourceExhausted => DialError::Refused(format!("the coordinator {}", status.message())),
            _ => classify(status),
        });
        if stored?.into_inner().sha256 == digest.0[..] {
            Ok(())
        } else {
            Err(DialError::Refused("a file changed while it was being sent".into()))
        }
    }

    fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        request.metadata_mut().insert("authorization", self.authorization.clone());
        request.metadata_mut().insert(VERSION_HEADER, MetadataValue::from_static(Version::Current.number()));
        request
    }

    async fn on_leader<T, F>(&self, call: impl Fn(ClusterClient<Channel>) -> F) -> Result<T, DialError>
    where
        F: Future<Output = Result<T, Status>>,
    {
        let (mut attempts, call) = (FuturesUnordered::new(), &call);
        for route in &self.routes {
            let client = ClusterClient::new(route.channel());
            let attempt = past_standbys(move || call(client.clone()));
            attempts.push(async move { (route, tokio::time::timeout(ANSWER_WITHIN, attempt).await) });
        }
        let (mut excuses, mut refusal, mut has_standby) = (Vec::new(), None, false);
        while let Some((route, outcome)) = futures::StreamExt::next(&mut attempts).await {
            match outcome.map(|answer| answer.map_err(classify)) {
                Ok(Ok(answer)) => {
                    *self.leader.lock().unwrap_or_else(PoisonError::into_inner) = route.url().to_string();
                    return Ok(answer);
                }
                Ok(Err(DialError::Standby(why))) => {
                    has_standby = true;
                    excuses.push(format!("{route} ({why})"));
                }
                Ok(Err(DialError::Unavailable(why))) => excuses.push(format!("{route} ({why})")),
                Ok(Err(why)) => refusal = Some(format!("{route} refused: {why}")),
                Err(_) => excuses.push(format!("{route} (no answer)")),
            }
        }
        Err(match refusal {
            Some(why) => DialError::Refused(why),
            None if has_standby => DialError::Standby(excuses.join(", ")),
            None => DialError::Unavailable(excuses.join(", ")),
        })
    }
}

/// Repeats a call for as long as a standby answers it, a few times.
async fn past_standbys<T, F: Future<Output = Result<T, Status>>>(call: impl Fn() -> F) -> Result<T, Status> {
    for _ in 0..STANDBYS_AT_ONE_URL {
        match call().await {
            Err(status) if standby::is_answer(&status) => {}
            answer => return answer,
        }
    }
    call().await
}

/// Tells a coordinator's stream from a proxy's own page, whose status shows only when it is read.
async fn vouched(response: Response<Streaming<Frame>>) -> Result<Streaming<Frame>, Status> {
    let kind = response.metadata().get("content-type");
    if kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc")) {
        return Ok(response.into_inner());
    }
    let failure = response.into_inner().message().await.err().map(|status| status.message().to_owned());
    Err(Status::unavailable(format!("what answered is not a coordinator: {}", failure.unwrap_or_default())))
}

/// A request stream cannot carry an error; it can only end.
fn until_error(frames: impl Stream<Item = Result<Frame, Status>>) -> impl Stream<Item = Frame> {
    StreamExt::map_while(frames, Result::ok)
}

fn classify(status: Status) -> DialError {
    let mut root: &dyn std::error::Error = &status;
    while let Some(cause) = root.source() {
        root = cause;
    }
    let why = if root.is::<Status>() { status.message().to_owned() } else { root.to_string() };
    match status.code() {
        Code::Unauthenticated
        | Code::PermissionDenied
        | Code::FailedPrecondition
        | Code::InvalidArgument
        | Code::Unimplemented => DialError::Refused(why),
        _ if standby::is_answer(&status) => DialError::Standby(why),
        _ => DialError::Unavailable(why),
    }
}
