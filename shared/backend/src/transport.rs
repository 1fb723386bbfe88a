//! HTTP for the `http` and `s3` backends: TLS settings, proxies, time limits and retries.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Method, StatusCode};
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig};
use ureq::{Agent, Proxy, SendBody};
use url::{Host, Url};

use crate::arguments::Arguments;

const MAX_BODY: u64 = 4 << 30;
const CONNECT_LIMIT: Duration = Duration::from_secs(30);
/// How long a server may be silent in the middle of an exchange.
const SILENCE_LIMIT: Duration = Duration::from_secs(120);

/// Certificates and keys in PEM.
#[derive(Default)]
pub(crate) struct Tls {
    pub skip_verification: bool,
    /// Trusted instead of the system's roots.
    pub roots: Option<String>,
    /// A certificate chain and its key.
    pub client: Option<(String, String)>,
}

pub(crate) struct Retries {
    pub count: u32,
    pub first_pause: Duration,
    pub longest_pause: Duration,
}

pub(crate) struct Request<'a> {
    pub method: Method,
    pub url: Url,
    pub headers: Vec<(String, String)>,
    pub body: &'a [u8],
}

pub(crate) struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

pub(crate) struct Transport {
    agent: Agent,
    retries: Retries,
    http_proxy: Option<Proxy>,
    https_proxy: Option<Proxy>,
    no_proxy: String,
}

impl Transport {
    pub fn new(arguments: &Arguments, tls: &Tls, retries: Retries) -> crate::Result<Self> {
        let proxy = |name: &str| {
            let url = arguments.text(name, &[&name.to_uppercase(), name]);
            url.map(|url| {
                Proxy::new(&url).map_err(|_| arguments.invalid(format!("{name} is not a proxy's URL")))
            })
            .transpose()
        };
        let config = Agent::config_builder()
            .tls_config(tls_config(tls).map_err(|problem| arguments.invalid(problem))?)
            .user_agent(concat!("nigari/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .allow_non_standard_methods(true)
            .timeout_connect(Some(CONNECT_LIMIT))
            .timeout_per_read(Some(SILENCE_LIMIT))
            .timeout_per_write(Some(SILENCE_LIMIT))
            .build();
        Ok(Self {
            agent: config.new_agent(),
            retries,
            http_proxy: proxy("http_proxy")?,
            https_proxy: proxy("https_proxy")?,
            no_proxy: arguments.text("no_proxy", &["NO_PROXY", "no_proxy"]).unwrap_or_default(),
        })
    }

    /// Sends a request, and again while the network or the server fails.
    pub fn send(&self, request: &Request) -> Result<Response, ureq::Error> {
        self.send_while(request, &|| true)
    }

    /// Leaves the request incomplete unless it is still `wanted` when only its end remains.
    pub fn send_while(&self, request: &Request, wanted: &dyn Fn() -> bool) -> Result<Response, ureq::Error> {
        let mut pause = self.retries.first_pause;
        for _ in 0..self.retries.count {
            match self.send_once(request, wanted) {
                Ok(response) if !is_transient(response.status) => return Ok(response),
                Err(error @ (ureq::Error::Http(_) | ureq::Error::Rustls(_))) => return Err(error),
                outcome if !wanted() => return outcome,
                _ => std::thread::sleep(pause.min(self.retries.longest_pause)),
            }
            pause = pause.saturating_mul(2);
        }
        self.send_once(request, wanted)
    }

    fn send_once(&self, request: &Request, wanted: &dyn Fn() -> bool) -> Result<Response, ureq::Error> {
        let mut builder = http::Request::builder().method(&request.method).uri(request.url.as_str());
        for (name, value) in &request.headers {
            builder = builder.header(name, value);
        }
        let (parts, mut body) = if request.body.is_empty() {
            // Following a redirect would turn a write into a GET, whose success would pass for the write's.
            self.run(builder.body(())?, &request.url, if request.method == Method::GET { 10 } else { 0 })?
        } else {
            let mut body = Revocable { rest: request.body, wanted };
            let builder = builder.header(http::header::CONTENT_LENGTH, request.body.len());
            self.run(builder.body(SendBody::from_reader(&mut body))?, &request.url, 0)?
        }
        .into_parts();
        let body = body.with_config().limit(MAX_BODY).read_to_vec()?;
        Ok(Response { status: parts.status, headers: parts.headers, body })
    }

    fn run(
        &self,
        request: http::Request<impl ureq::AsSendBody>,
        url: &Url,
        redirects: u32,
    ) -> Result<http::Response<ureq::Body>, ureq::Error> {
        let proxy = if url.scheme() == "https" { &self.https_proxy } else { &self.http_proxy };
        let proxy = proxy.clone().filter(|_| !bypasses_proxy(url, &self.no_proxy));
        self.agent.run(self.agent.configure_request(request).proxy(proxy).max_redirects(redirects).build())
    }
}

/// A body that gives its end apart from the rest, and only if it is still wanted.
struct Revocable<'a> {
    rest: &'a [u8],
    wanted: &'a dyn Fn() -> bool,
}

impl Revocable<'_> {
    /// A state's closing brace and line end. Without the brace, even a lenient server cannot take it for whole.
    const END: usize = 2;
}

impl Read for Revocable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = match self.rest.len() {
            left @ 1..=Self::END if (self.wanted)() => left,
            1..=Self::END => return Err(io::Error::other("the request was withdrawn")),
            left => left.saturating_sub(Self::END),
        };
        self.rest.by_ref().take(most as u64).read(buffer)
    }
}

fn is_transient(status: StatusCode) -> bool {
    status == StatusCode::TOO_MANY_REQUESTS
        || (status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED)
}

/// Whether `url` is on this machine or matches `no_proxy`: a list of domains, addresses and networks.
fn bypasses_proxy(url: &Url, no_proxy: &str) -> bool {
    let name = url.host_str().unwrap_or_default();
    let address: Option<std::net::IpAddr> = match url.host() {
        Some(Host::Ipv4(address)) => Some(address.into()),
        Some(Host::Ipv6(address)) => Some(address.into()),
        _ => None,
    };
    let port = format!(":{}", url.port_or_known_default().unwrap_or_default());
    let matches = |entry: &str| {
        let entry = entry.trim().to_lowercase();
        let domain = entry.strip_suffix(&port).unwrap_or(&entry).trim_start_matches(['*', '.']);
        entry == "*"
            || name.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
            || address
                .is_some_and(|address| entry.parse().is_ok_and(|net: ipnet::IpNet| net.contains(&address)))
    };
    name == "localhost"
        || address.is_some_and(|address| address.is_loopback())
        || no_proxy.split(',').filter(|entry| !entry.trim().is_empty()).any(matches)
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but it builds without CMake or OpenSSL"
)]
pub(crate) fn crypto_provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn tls_config(tls: &Tls) -> Result<TlsConfig, String> {
    let roots = tls.roots.as_deref().map(certificates).transpose()?;
    let client = match &tls.client {
        Some((chain, key)) => {
            let key =
                PrivateKey::from_pem(key.as_bytes()).map_err(|error| format!("the private key: {error}"))?;
            Some(ClientCert::new_with_certs(&certificates(chain)?, key))
        }
        None => None,
    };
    Ok(TlsConfig::builder()
        .unversioned_rustls_crypto_provider(crypto_provider())
        .root_certs(roots.map_or(RootCerts::PlatformVerifier, |roots| RootCerts::new_with_certs(&roots)))
        .client_cert(client)
        .disable_verification(tls.skip_verification)
        .build())
}

fn certificates(pem: &str) -> Result<Vec<Certificate<'static>>, String> {
    let mut found = Vec::new();
    for item in ureq::tls::parse_pem(pem.as_bytes()) {
        if let PemItem::Certificate(certificate) = item.map_err(|error| format!("a certificate: {error}"))? {
            found.push(certificate);
        }
    }
    if found.is_empty() { Err("a certificate is not in PEM form".to_owned()) } else { Ok(found) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_matches_domains_and_networks() {
        let bypasses = |url: &str| bypasses_proxy(&url.parse().unwrap(), "corp.test, 10.0.0.0/8,a.test:8443");
        for url in ["http://127.0.0.1:1", "https://s3.corp.test", "http://10.1.2.3", "https://a.test:8443"] {
            assert!(bypasses(url), "{url}");
        }
        for url in ["https://notcorp.test", "http://192.0.2.1", "https://a.test"] {
            assert!(!bypasses(url), "{url}");
        }
    }

    #[test]
    fn a_state_that_is_no_longer_wanted_arrives_unreadable() {
        let state = nigari_state::file::to_vec(&nigari_state::State::with_new_lineage()).unwrap();
        for wanted in [true, false] {
            let mut sent = Vec::new();
            let outcome = Revocable { rest: &state, wanted: &|| wanted }.read_to_end(&mut sent);
            assert_eq!((outcome.is_ok(), sent == state), (wanted, wanted));
            assert_eq!(nigari_state::file::read(&sent).is_ok(), wanted);
        }
    }

    #[test]
    fn an_empty_entry_of_no_proxy_matches_nothing() {
        let rooted = "https://state.corp.test.".parse().unwrap();
        for no_proxy in ["", "a.test, "] {
            assert!(!bypasses_proxy(&rooted, no_proxy), "{no_proxy:?}");
        }
    }
}
