//! The two links of a connection that `ureq` does not offer: TLS with our verifier, and a forward proxy.

use std::fmt;
use std::io::{self, Read, Write};
use std::sync::{Arc, OnceLock};

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use ureq::ProxyProtocol;
use ureq::config::Config;
use ureq::unversioned::transport::{
    Buffers, ConnectProxyConnector, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout,
    SocksConnector, TcpConnector, Transport, TransportAdapter,
};

use crate::{Error, Tls};

pub(crate) fn connector(tls: TlsConnector) -> impl Connector {
    let proxied = ().chain(SocksConnector::default()).chain(ForwardConnector);
    proxied.chain(ConnectProxyConnector::default()).chain(TcpConnector::default()).chain(tls)
}

pub(crate) struct TlsConnector {
    tls: Tls,
    config: OnceLock<Arc<ClientConfig>>,
}

impl TlsConnector {
    pub fn new(tls: Tls) -> Self {
        Self { tls, config: OnceLock::new() }
    }

    pub fn config(&self) -> Result<Arc<ClientConfig>, Error> {
        if let Some(config) = self.config.get() {
            return Ok(config.clone());
        }
        let config = self.tls.client_config()?;
        Ok(self.config.get_or_init(|| Arc::new(config)).clone())
    }
}

impl<In: Transport> Connector<In> for TlsConnector {
    type Out = Either<In, TlsTransport>;

    fn connect(
        &self,
        details: &ConnectionDetails,
        plain: Option<In>,
    ) -> Result<Option<Self::Out>, ureq::Error> {
        let Some(plain) = plain else { return Ok(None) };
        if !details.needs_tls() {
            return Ok(Some(Either::A(plain)));
        }
        let host = details.uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let name = ServerName::try_from(self.tls.server_name.as_deref().unwrap_or(host).to_owned())
            .map_err(|error| ureq::Error::BadUri(error.to_string()))?;
        let config = self.config().map_err(io::Error::other)?;
        let mut session = ClientConnection::new(config, name).map_err(io::Error::other)?;
        let mut socket = TransportAdapter::new(plain.boxed(), details.current_time.clone());
        socket.set_timeout(details.timeout);
        session.complete_io(&mut socket)?;
        let buffers =
            LazyBuffers::new(details.config.input_buffer_size(), details.config.output_buffer_size());
        Ok(Some(Either::B(TlsTransport { buffers, stream: StreamOwned::new(session, socket) })))
    }
}

pub(crate) struct TlsTransport {
    buffers: LazyBuffers,
    stream: StreamOwned<ClientConnection, TransportAdapter>,
}

impl Transport for TlsTransport {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        Ok(self.stream.write_all(&self.buffers.output()[..amount])?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        let length = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(length);
        Ok(length > 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.sock.get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}

/// Hands plain HTTP to a proxy as it is. Most proxies open tunnels to port 443 only.
#[derive(Debug)]
struct ForwardConnector;

impl<In: Transport> Connector<In> for ForwardConnector {
    type Out = Either<In, Forwarded>;

    fn connect(
        &self,
        details: &ConnectionDetails,
        made: Option<In>,
    ) -> Result<Option<Self::Out>, ureq::Error> {
        let speaks_http =
            |proxy: &&ureq::Proxy| matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https);
        let Some(proxy) = details.config.proxy().filter(speaks_http).filter(|_| !details.needs_tls()) else {
            return Ok(made.map(Either::A));
        };
        let inner = (details.run_connector)(&ConnectionDetails {
            uri: proxy.uri(),
            addrs: details.resolver.resolve(proxy.uri(), details.config, details.timeout)?,
            config: &Config::builder().proxy(None).build(),
            current_time: details.current_time.clone(),
            run_connector: details.run_connector.clone(),
            register_shutdown: details.register_shutdown.clone(),
            ..*details
        })?;
        let login = proxy.username().map(|user| {
            let login = crate::message::basic(user, proxy.password().unwrap_or_default());
            format!("proxy-authorization: {login}\r\n")
        });
        Ok(Some(Either::B(Forwarded {
            socket: TransportAdapter::new(inner, details.current_time.clone()),
            opening: Some((details.uri.to_string(), login.unwrap_or_default())),
        })))
    }
}

/// A connection for one request, whose first line gets the whole URL.
struct Forwarded {
    socket: TransportAdapter,
    /// The URL and the header with the proxy's login, until they are sent.
    opening: Option<(String, String)>,
}

impl Transport for Forwarded {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.socket.get_mut().buffers()
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        let Some((url, login)) = self.opening.take() else {
            return self.socket.get_mut().transmit_output(amount, timeout);
        };
        let head = self.buffers().output()[..amount].to_vec();
        let method = head.split(|byte| *byte == b' ').next().unwrap_or_default();
        let rest = head.splitn(2, |byte| *byte == b'\n').nth(1).unwrap_or_default();
        self.socket.set_timeout(timeout);
        Ok(self
            .socket
            .write_all(&[method, format!(" {url} HTTP/1.1\r\n{login}").as_bytes(), rest].concat())?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.socket.get_mut().await_input(timeout)
    }

    fn is_open(&mut self) -> bool {
        false
    }
}

/// `ureq` wants `Debug` of these, and they hold keys and logins.
macro_rules! debug_as_name {
    ($($name:ident),*) => {$(
        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(stringify!($name))
            }
        }
    )*};
}

debug_as_name!(TlsConnector, TlsTransport, Forwarded);
