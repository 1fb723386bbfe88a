//! Accepts TLS connections with whichever certificate is on disk, without letting a slow handshake hold up the next.

use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::Listener;
use futures::Stream;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::server::TlsStream;

use crate::reload;

const HANDSHAKE_WITHIN: Duration = Duration::from_secs(10);

type Connection = (TlsStream<TcpStream>, SocketAddr);

/// The PEM files of a certificate chain and its key.
#[derive(Clone)]
pub struct Identity {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// What an [`Identity`]'s files held when they last made a pair.
#[derive(Clone)]
pub struct Certificate(watch::Sender<Option<ServerConfig>>);

#[derive(Clone, Copy)]
pub(crate) enum Protocol {
    Grpc,
    Http,
}

impl Certificate {
    /// Connections that are open when the files change stay open.
    pub fn follow(Identity { certificate, key }: Identity) -> Result<Self, String> {
        let (current, names) =
            (watch::Sender::new(None), format!("{} and {}", certificate.display(), key.display()));
        let this = Self(current.clone());
        reload::follow("certificate", [certificate, key], move |[certificate, key]| {
            let config = configure(certificate, key).map_err(|cause| format!("{names}: {cause}"))?;
            current.send_replace(Some(config));
            Ok(())
        })?;
        Ok(this)
    }

    /// The connections to `listener` whose handshakes succeed.
    pub(crate) fn incoming(
        &self,
        listener: TcpListener,
        protocol: Protocol,
    ) -> impl Stream<Item = io::Result<TlsStream<TcpStream>>> + Send + use<> {
        futures::stream::unfold(self.listen(listener, protocol), async |mut listener| {
            Some((Ok(listener.accept().await.0), listener))
        })
    }

    pub(crate) fn listen(&self, listener: TcpListener, protocol: Protocol) -> TlsListener {
        TlsListener { listener, certificate: self.clone(), protocol, handshakes: JoinSet::new() }
    }

    fn acceptor(&self, protocol: Protocol) -> Option<TlsAcceptor> {
        let mut config = self.0.borrow().clone()?;
        config.alpn_protocols = match protocol {
            Protocol::Grpc => vec![b"h2".to_vec()],
            Protocol::Http => Vec::new(),
        };
        Some(Arc::new(config).into())
    }
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds without CMake")]
fn configure(certificate: &[u8], key: &[u8]) -> Result<ServerConfig, Box<dyn Error>> {
    let text = |pem| <[u8]>::strip_prefix(pem, "\u{feff}".as_bytes()).unwrap_or(pem);
    let chain: Vec<_> = CertificateDer::pem_slice_iter(text(certificate)).collect::<Result<_, _>>()?;
    if chain.is_empty() {
        return Err("the first holds no certificate in PEM".into());
    }
    let key =
        PrivateKeyDer::from_pem_slice(text(key)).map_err(|_| "the second holds no private key in PEM")?;
    Ok(ServerConfig::builder_with_provider(Arc::new(ring::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)?)
}

pub(crate) struct TlsListener {
    listener: TcpListener,
    certificate: Certificate,
    protocol: Protocol,
    handshakes: JoinSet<Option<Connection>>,
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> Connection {
        loop {
            tokio::select! {
                (stream, peer) = Listener::accept(&mut self.listener) => {
                    let acceptor = self.certificate.acceptor(self.protocol);
                    self.handshakes.spawn(async move {
                        stream.set_nodelay(true).ok()?;
                        Some((timeout(HANDSHAKE_WITHIN, acceptor?.accept(stream)).await.ok()?.ok()?, peer))
                    });
                }
                Some(ended) = self.handshakes.join_next() => {
                    if let Ok(Some(connection)) = ended {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}
