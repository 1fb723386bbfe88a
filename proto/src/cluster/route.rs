//! The way to one coordinator: over TLS where its URL says so, and through a proxy where one is named.

use std::error::Error;

use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Uri};

use super::dial::ANSWER_WITHIN;
use super::{PING_EVERY, PING_PATIENCE};

#[derive(Clone)]
pub(super) struct Route {
    endpoint: Endpoint,
    proxy: Option<Intercept>,
}

impl Route {
    pub fn new(url: &str, authority: Option<&[u8]>) -> Result<Self, Box<dyn Error>> {
        Ok(Self { endpoint: endpoint(url, authority)?, proxy: None })
    }

    pub fn url(&self) -> &Uri {
        self.endpoint.uri()
    }

    /// The error leaves the proxy's URL out, since that may hold a password.
    pub fn lead_through(&mut self, proxy: &str) -> Result<(), &'static str> {
        let proxy = Matcher::builder().all(proxy.to_owned()).build().intercept(self.url());
        let is_supported =
            |proxy: &Intercept| matches!(proxy.uri().scheme_str(), Some("http" | "socks5" | "socks5h"));
        self.proxy = Some(proxy.filter(is_supported).ok_or("it must be an http:// or socks5:// URL")?);
        Ok(())
    }

    /// A connection of its own, which is made by the first call.
    pub fn channel(&self) -> Channel {
        let Some(proxy) = &self.proxy else { return self.endpoint.connect_lazy() };
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        if proxy.uri().scheme_str() == Some("http") {
            let mut tunnel = Tunnel::new(proxy.uri().clone(), tcp);
            if let Some(login) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(login.clone());
            }
            self.endpoint.connect_with_connector_lazy(tunnel)
        } else {
            let mut socks = SocksV5::new(proxy.uri().clone(), tcp);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            self.endpoint.connect_with_connector_lazy(socks)
        }
    }
}

impl std::fmt::Display for Route {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.url())?;
        self.proxy.iter().try_for_each(|proxy| write!(f, " by way of the proxy {}", proxy.uri()))
    }
}

fn endpoint(url: &str, authority: Option<&[u8]>) -> Result<Endpoint, Box<dyn Error>> {
    let endpoint = Endpoint::from_shared(url.to_owned())?
        .connect_timeout(ANSWER_WITHIN)
        .http2_keep_alive_interval(PING_EVERY)
        .keep_alive_timeout(PING_PATIENCE)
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
