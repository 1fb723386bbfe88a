//! Which proxy a request goes through.

use std::net::IpAddr;

use ureq::Proxy;
use url::{Host, Url};

use crate::Error;

/// The proxies' URLs, by the scheme of the request.
#[derive(Clone)]
pub struct Proxies {
    pub http: Option<String>,
    pub https: Option<String>,
    /// As `NO_PROXY`: domains, addresses and networks, separated by commas.
    pub bypass: String,
}

impl Default for Proxies {
    /// Those of the process's environment.
    fn default() -> Self {
        Self::from_variables(&|name| std::env::var(name).ok())
    }
}

impl Proxies {
    /// Reads `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`, or else their lower-case forms.
    pub fn from_variables(variable: &dyn Fn(&str) -> Option<String>) -> Self {
        let either = |name: &str| {
            [name, &name.to_lowercase()].into_iter().filter_map(variable).find(|text| !text.is_empty())
        };
        Self {
            http: either("HTTP_PROXY"),
            https: either("HTTPS_PROXY"),
            bypass: either("NO_PROXY").unwrap_or_default(),
        }
    }

    /// The URL of the proxy that a request goes through, if it goes through one.
    pub fn for_url(&self, url: &Url) -> Option<&str> {
        let proxy = if url.scheme() == "https" { &self.https } else { &self.http };
        proxy.as_deref().filter(|_| !self.bypasses(url))
    }

    pub(crate) fn choose(&self, url: &Url) -> Result<Option<Proxy>, Error> {
        let Some(proxy) = self.for_url(url) else { return Ok(None) };
        // OpenTofu leaves names to a SOCKS proxy under either spelling.
        let proxy = Proxy::new(&proxy.replacen("socks5://", "socks5h://", 1));
        proxy
            .map(Some)
            .map_err(|_| Error::Invalid(format!("the proxy for {} is not a valid URL", url.scheme())))
    }

    fn bypasses(&self, url: &Url) -> bool {
        let address: Option<IpAddr> = match url.host() {
            Some(Host::Ipv4(address)) => Some(address.into()),
            Some(Host::Ipv6(address)) => Some(address.into()),
            _ => None,
        };
        let name = url.domain().unwrap_or_default();
        let port = format!(":{}", url.port_or_known_default().unwrap_or_default());
        let matches = |entry: &str| {
            let host = entry.strip_suffix(&port).unwrap_or(entry);
            match address {
                _ if entry == "*" => true,
                Some(address) => {
                    [entry, host.trim_matches(['[', ']'])].iter().any(|text| text.parse() == Ok(address))
                        || entry.parse().is_ok_and(|network: ipnet::IpNet| network.contains(&address))
                }
                // With a leading dot, only subdomains match.
                None => match host.strip_prefix("*.").or(host.strip_prefix('.')) {
                    Some(domain) => name.ends_with(&format!(".{domain}")),
                    None => name == host || name.ends_with(&format!(".{host}")),
                },
            }
        };
        let entries = self.bypass.to_lowercase();
        name == "localhost"
            || address.is_some_and(|address| address.is_loopback())
            || entries.split(',').map(str::trim).filter(|entry| !entry.is_empty()).any(matches)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bypasses(bypass: &str, url: &str) -> bool {
        Proxies { http: None, https: None, bypass: bypass.to_owned() }.bypasses(&url.parse().unwrap())
    }

    #[test]
    fn no_proxy_matches_domains_addresses_and_networks() {
        let list = "Corp.test, 10.0.0.0/8,a.test:8443,.b.test,192.0.2.7,[2001:db8::1]:443,2001:db8::2";
        let direct = "http://127.0.0.1:1 http://localhost https://corp.test https://s3.corp.test http://10.1.2.3
                      https://a.test:8443 https://x.b.test http://192.0.2.7:9 https://[2001:db8::1] http://[2001:db8::2]";
        for url in direct.split_whitespace() {
            assert!(bypasses(list, url), "{url}");
        }
        let proxied =
            "https://notcorp.test http://192.0.2.1 https://a.test https://b.test http://[2001:db8::1]";
        for url in proxied.split_whitespace() {
            assert!(!bypasses(list, url), "{url}");
        }
    }

    #[test]
    fn an_empty_entry_of_no_proxy_matches_nothing() {
        for list in ["", "a.test, "] {
            assert!(!bypasses(list, "https://state.corp.test."), "{list:?}");
        }
    }
}
