//! A plugin's handshake, and the one connection that it ever gets.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use hyper_util::rt::TokioIo;
use nigari_graph::{Listener, Reattach};
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;
use tonic::transport::{Channel, Endpoint};

use super::method::Protocol;
use super::tls::{self, Identity};

/// Large enough that a schema of several megabytes arrives without waiting for window updates.
const WINDOW: u32 = 16 << 20;

/// How to speak to a plugin.
#[derive(Debug, PartialEq)]
pub(super) struct Handshake {
    pub protocol: Protocol,
    pub listener: Listener,
    /// Without one, it speaks in plain text.
    certificate: Option<CertificateDer<'static>>,
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

impl Handshake {
    /// Reads `CORE|PROTOCOL|NETWORK|ADDRESS|TRANSPORT|CERTIFICATE`.
    pub fn parse(line: &str) -> Result<Self, String> {
        let fields: Vec<_> = line.trim().split('|').collect();
        let ["1", version, network, address, rest @ ..] = fields.as_slice() else {
            return Err(format!("it printed {:?} instead of a handshake. Is it a provider?", line.trim()));
        };
        let protocol = protocol(version.parse().ok().filter(|_| rest.first() == Some(&"grpc")), version)?;
        let listener = match *network {
            "unix" => Listener::Unix(address.into()),
            "tcp" if is_loopback(address) => Listener::Tcp((*address).to_owned()),
            _ => return Err(format!("it listens on {network} {address}, which is not on this machine.")),
        };
        let certificate = rest.get(1).filter(|text| !text.is_empty()).map(|text| {
            let bytes = STANDARD_NO_PAD.decode(text.trim_end_matches('='));
            bytes
                .map(CertificateDer::from)
                .map_err(|error| format!("its certificate is unreadable: {error}."))
        });
        Ok(Self { protocol, listener, certificate: certificate.transpose()? })
    }

    pub fn of_running(reattach: &Reattach) -> Result<Self, String> {
        let protocol = protocol(Some(reattach.protocol), &reattach.protocol.to_string())?;
        Ok(Self { protocol, listener: reattach.listener.clone(), certificate: None })
    }

    pub async fn connect(&self) -> Result<Channel, String> {
        let unreachable = |error: &dyn std::fmt::Display| match &self.listener {
            Listener::Unix(path) => format!("cannot connect to {}: {error}.", path.display()),
            Listener::Tcp(address) => format!("cannot connect to {address}: {error}."),
        };
        let mut stream = Some(self.dial().await.map_err(|error| unreachable(&error))?);
        let once = tower::service_fn(move |_| {
            std::future::ready(
                stream.take().map(TokioIo::new).ok_or(io::Error::from(io::ErrorKind::BrokenPipe)),
            )
        });
        let endpoint = Endpoint::from_static("http://localhost");
        let endpoint = endpoint.initial_stream_window_size(WINDOW).initial_connection_window_size(WINDOW);
        endpoint.connect_with_connector(once).await.map_err(|error| unreachable(&error))
    }

    async fn dial(&self) -> io::Result<Box<dyn Stream>> {
        let plain: Box<dyn Stream> = match &self.listener {
            Listener::Unix(path) => Box::new(UnixStream::connect(path).await?),
            Listener::Tcp(address) => {
                let socket = TcpStream::connect(address).await?;
                socket.set_nodelay(true)?;
                Box::new(socket)
            }
        };
        let Some(certificate) = self.certificate.clone() else { return Ok(plain) };
        let config = Identity::get().map_err(io::Error::other)?.client_config(certificate);
        let connector = TlsConnector::from(Arc::new(config.map_err(io::Error::other)?));
        let name = ServerName::try_from(tls::HOST).map_err(io::Error::other)?;
        Ok(Box::new(connector.connect(name, plain).await?))
    }
}

fn protocol(number: Option<u32>, shown: &str) -> Result<Protocol, String> {
    match number {
        Some(5) => Ok(Protocol::V5),
        Some(6) => Ok(Protocol::V6),
        _ => Err(format!("it speaks plugin protocol {shown}, and nigari speaks 5 and 6 over gRPC.")),
    }
}

fn is_loopback(address: &str) -> bool {
    let is_here = |address: SocketAddr| address.ip().is_loopback() || address.ip().is_unspecified();
    address.starts_with("localhost:") || address.parse().is_ok_and(is_here)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handshake_names_protocol_listener_and_certificate() {
        let plain =
            Handshake { protocol: Protocol::V6, listener: Listener::Unix("/s".into()), certificate: None };
        assert_eq!(Handshake::parse("1|6|unix|/s|grpc|\n"), Ok(plain));
        let secured = Handshake::parse("1|5|tcp|127.0.0.1:1|grpc|YWI|true").unwrap();
        assert_eq!(secured.certificate.as_deref(), Some(&b"ab"[..]));
        for (line, cause) in [
            ("hello", "instead of"),
            ("1|4|unix|/s|netrpc", "protocol 4"),
            ("1|5|tcp|192.0.2.1:1|grpc", "not on this machine"),
            ("1|5|unix|/s|grpc|?", "certificate"),
        ] {
            assert!(Handshake::parse(line).unwrap_err().contains(cause), "{line}");
        }
    }
}
