//! Opens a coordinator's ports.

use std::net::SocketAddr;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use nigari_proto::cluster::rpc::cluster_server::ClusterServer;
use nigari_proto::cluster::{PING_EVERY, PING_PATIENCE};
use nigari_value::Diagnostic;
use tokio::net::TcpListener;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use crate::grpc::Service;
use crate::http::{Audience, Site};
use crate::tls::Protocol;
use crate::{Certificate, Conversations, Tokens};

pub struct Network {
    /// For workers and clients.
    pub listen: SocketAddr,
    /// For probes, metrics and the dashboard.
    pub http: Option<SocketAddr>,
    /// For probes and metrics alone, without TLS.
    pub metrics: Option<SocketAddr>,
    pub certificate: Option<Certificate>,
    pub tokens: Tokens,
    /// In bytes.
    pub max_message: u64,
}

pub struct Listening {
    pub address: SocketAddr,
    /// Resolves only if serving fails.
    pub stopped: BoxFuture<'static, Diagnostic>,
}

impl Network {
    /// Refuses to let tokens cross a network in the clear.
    pub fn check(&self) -> Result<(), Diagnostic> {
        let exposed = self.http.into_iter().chain([self.listen]).find(|address| !address.ip().is_loopback());
        let (Some(address), None) = (exposed, &self.certificate) else { return Ok(()) };
        let detail = format!(
            "{address} can be reached from other machines, and tokens and secrets would cross the network in the \
             clear. Give -tls-cert and -tls-key, or listen on 127.0.0.1."
        );
        Err(Diagnostic::error("A coordinator needs TLS beyond loopback", detail))
    }

    /// Serves in the background, for as long as the process lives.
    pub async fn open(&self, coordinator: Arc<impl Conversations>) -> Result<Listening, Diagnostic> {
        let (listener, address) = bind(self.listen).await?;
        tracing::info!(%address, "listening");
        let site = Site { cluster: coordinator.clone(), tokens: self.tokens.clone() };
        if let Some(address) = self.http {
            site.clone().open(bind(address).await?, Audience::People(self.certificate.as_ref()));
        }
        if let Some(address) = self.metrics {
            site.clone().open(bind(address).await?, Audience::Monitors);
        }
        let service =
            ClusterServer::new(Service { coordinator, tokens: site.tokens, max_message: self.max_message });
        let server = Server::builder()
            .http2_keepalive_interval(Some(PING_EVERY))
            .http2_keepalive_timeout(Some(PING_PATIENCE));
        let serving = match &self.certificate {
            Some(tls) => {
                tokio::spawn(server.serve_with_incoming(service, tls.incoming(listener, Protocol::Grpc)))
            }
            None => tokio::spawn(
                server.serve_with_incoming(service, TcpIncoming::from(listener).with_nodelay(Some(true))),
            ),
        };
        let stopped = serving
            .map(|ended| Diagnostic::error("The coordinator cannot go on serving", format!("{ended:?}")));
        Ok(Listening { address, stopped: stopped.boxed() })
    }
}

async fn bind(address: SocketAddr) -> Result<(TcpListener, SocketAddr), Diagnostic> {
    let listener = TcpListener::bind(address).await;
    listener.and_then(|listener| listener.local_addr().map(|bound| (listener, bound))).map_err(|cause| {
        Diagnostic::error(format!("The coordinator cannot listen on {address}"), cause.to_string())
    })
}
