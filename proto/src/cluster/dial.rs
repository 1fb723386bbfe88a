//! Finds the leading coordinator and calls it, with a token and over TLS where the URL says so.

use std::path::Path;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use nigari_atomic::Staged;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_stream::{Stream, StreamExt};
use tonic::metadata::{AsciiMetadataValue, MetadataValue};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Request, Status};

use super::blob::{self, Digest};
use super::frame::{self, BACKLOG, MAX_MESSAGE};
use super::rpc::cluster_client::ClusterClient;
use super::rpc::{Blob, Frame};
use super::{HEARTBEAT, Link, SILENCE, STANDBY, VERSION, VERSION_HEADER};

/// A frozen coordinator accepts connections and then says nothing.
const ANSWER_WITHIN: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum DialError {
    /// No coordinator leads, or none can be reached; trying again may help.
    #[error("no coordinator answered as the leader: {0}")]
    Unavailable(String),
    /// A wrong token, another protocol version, a bad URL; trying again will not help.
    #[error("{0}")]
    Refused(String),
}

impl DialError {
    /// Whether a coordinator answered that it does not lead, so that an election may be under way.
    pub fn awaits_election(&self) -> bool {
        matches!(self, Self::Unavailable(why) if why.contains(STANDBY))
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
    endpoints: Vec<Endpoint>,
    authorization: AsciiMetadataValue,
}

impl Coordinators {
    /// `urls` is comma-separated. `authority` holds PEM certificates to trust instead of the system's.
    pub fn new(urls: &str, token: &str, authority: Option<&[u8]>) -> Result<Self, DialError> {
        let mut authorization = MetadataValue::try_from(format!("Bearer {token}"))
            .map_err(|_| DialError::Refused("the token holds characters that a header cannot".into()))?;
        authorization.set_sensitive(true);
        let endpoints = urls.split(',').map(|url| {
            endpoint(url.trim(), authority)
                .map_err(|cause| DialError::Refused(format!("cannot use {url:?} as a coordinator: {cause}")))
        });
        Ok(Self { endpoints: endpoints.collect::<Result<_, _>>()?, authorization })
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
                Ok((outgoing, response?.into_inner()))
            })
            .await?;
        Ok(frame::carry(outgoing, incoming, MAX_MESSAGE))
    }

    /// Downloads a blob, checks it, and only then puts it at `path`, whose folder must exist.
    pub async fn fetch(&self, digest: Digest, path: &Path) -> Result<(), DialError> {
        let frames = self
            .on_leader(|mut client| async move {
                Ok(client.fetch(self.request(Blob { sha256: digest.0.to_vec().into() })).await?.into_inner())
            })
            .await?;
        let (received, file) =
            blob::receive(frames, path.parent().unwrap_or(path)).await.map_err(classify)?;
        if received != digest {
            return Err(DialError::Refused(format!("the coordinator's copy of {digest} is damaged")));
        }
        let stored = Staged::adopt(file, path).rename().map(drop);
        stored.map_err(|error| DialError::Refused(format!("cannot write {}: {error}", path.display())))
    }

    /// Uploads the file at `path`, which must have the checksum `digest`.
    pub async fn store(&self, digest: Digest, path: &Path) -> Result<(), DialError> {
        let mut leader = self
            .on_leader(|mut client| async move {
                // An empty blob finds the leader, so that the real one is sent only once.
                client.store(self.request(tokio_stream::once(Frame::default()))).await?;
                Ok(client)
            })
            .await?;
        let frames = blob::send(path)
            .map_err(|error| DialError::Refused(format!("cannot read {}: {error}", path.display())))?;
        let stored = leader.store(self.request(until_error(frames))).await.map_err(classify)?;
        if stored.into_inner().sha256 == digest.0[..] {
            Ok(())
        } else {
            Err(DialError::Refused(format!("{} changed while it was being sent", path.display())))
        }
    }

    fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        request.metadata_mut().insert("authorization", self.authorization.clone());
        request.metadata_mut().insert(VERSION_HEADER, MetadataValue::from_static(VERSION));
        request
    }

    async fn on_leader<T, F>(&self, call: impl Fn(ClusterClient<Channel>) -> F) -> Result<T, DialError>
    where
        F: Future<Output = Result<T, Status>>,
    {
        let mut attempts = FuturesUnordered::new();
        for endpoint in &self.endpoints {
            let attempt = call(ClusterClient::new(endpoint.connect_lazy()));
            attempts
                .push(async move { (endpoint.uri(), tokio::time::timeout(ANSWER_WITHIN, attempt).await) });
        }
        let (mut excuses, mut refusal) = (Vec::new(), None);
        while let Some((url, outcome)) = futures::StreamExt::next(&mut attempts).await {
            match outcome.map(|answer| answer.map_err(classify)) {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(DialError::Refused(why))) => refusal = Some(format!("{url} refused: {why}")),
                Ok(Err(DialError::Unavailable(why))) => excuses.push(format!("{url} ({why})")),
                Err(_) => excuses.push(format!("{url} (no answer)")),
            }
        }
        Err(refusal.map_or_else(|| DialError::Unavailable(excuses.join(", ")), DialError::Refused))
    }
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
        _ => DialError::Unavailable(why),
    }
}

fn endpoint(url: &str, authority: Option<&[u8]>) -> Result<Endpoint, Box<dyn std::error::Error>> {
    let endpoint = Endpoint::from_shared(url.to_owned())?
        .connect_timeout(ANSWER_WITHIN)
        .http2_keep_alive_interval(HEARTBEAT)
        .keep_alive_timeout(SILENCE)
        .keep_alive_while_idle(true);
    let host = endpoint.uri().host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
    let loopback = host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback());
    match endpoint.uri().scheme_str() {
        Some("http") if loopback => Ok(endpoint),
        Some("http") => Err("beyond loopback the token must travel over https://".into()),
        Some("https") => {
            let tls = ClientTlsConfig::new().domain_name(host);
            Ok(endpoint.tls_config(match authority {
                Some(pem) => tls.ca_certificate(Certificate::from_pem(pem)),
                None => tls.with_native_roots(),
            })?)
        }
        _ => Err("it must start with http:// or https://".into()),
    }
}
