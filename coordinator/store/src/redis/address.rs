//! Redis URLs, and how one leads to the server that takes writes.

use std::collections::VecDeque;
use std::str::FromStr;
use std::sync::Mutex;
use std::time::Duration;

use redis::{
    Connection, ConnectionAddr, ConnectionInfo, ErrorKind, IntoConnectionInfo, RedisError, RedisResult,
};

use super::certificates::Certificates;
use super::lock;
use crate::StoreError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const SENTINEL_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Address {
    /// The URL without credentials.
    pub place: String,
    /// Whether the URL says that its servers are the nodes of a cluster.
    pub is_cluster: bool,
    /// All but the host and port hold for every server.
    server: ConnectionInfo,
    certificates: Certificates,
    sentinels: Option<Sentinels>,
    /// The servers that the URL names.
    seeds: Vec<ConnectionAddr>,
    /// Those, and the nodes that a cluster has pointed to. The first is the one to ask.
    nodes: Mutex<VecDeque<ConnectionAddr>>,
}

struct Sentinels {
    nodes: Vec<ConnectionInfo>,
    service: String,
}

fn invalid(reason: impl ToString) -> StoreError {
    StoreError::Url(reason.to_string())
}

impl FromStr for Address {
    type Err = StoreError;

    fn from_str(url: &str) -> Result<Self, StoreError> {
        let parse = |url: String| url.into_connection_info().map_err(invalid);
        let (scheme, rest) = url.split_once("://").ok_or_else(|| invalid("it has no scheme"))?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (credentials, location) = rest.split_at(rest.rfind('@').map_or(0, |at| at + 1));
        let place = format!("{scheme}://{location}");
        let (hosts, path) = location.split_once('/').unwrap_or((location, ""));
        let (plain, kind) = scheme.split_once('+').unwrap_or((scheme, ""));

        let (mut certificates, mut sentinel_credentials) = (Certificates::default(), String::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=').unwrap_or_default() {
                ("sentinel_password", password) if kind == "sentinel" => {
                    sentinel_credentials = format!(":{password}@");
                }
                // The library reads these.
                ("protocol" | "db" | "user" | "pass", _) if kind != "sentinel" => {}
                _ if certificates.take(parameter) => {}
                // It is not repeated, since it may be a part of a password.
                _ => {
                    return Err(invalid(
                        "its parameters may be tls_ca, tls_cert, tls_key and sentinel_password",
                    ));
                }
            }
        }

        let (servers, sentinels) = match kind {
            "sentinel" => {
                let (service, database) = path.split_once('/').unwrap_or((path, ""));
                if service.is_empty() {
                    return Err(invalid("it does not name the service that Sentinel watches"));
                }
                let node = |host: &str| {
                    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
                    let port = if has_port { "" } else { ":26379" };
                    parse(format!("{plain}://{sentinel_credentials}{host}{port}"))
                };
                let nodes = hosts.split(',').map(node).collect::<Result<_, _>>()?;
                let sentinels = Sentinels { nodes, service: service.to_owned() };
                (vec![format!("{plain}://{credentials}primary/{database}")], Some(sentinels))
            }
            "cluster" => {
                let node = |host| format!("{plain}://{credentials}{host}/{path}?{query}");
                (hosts.split(',').map(node).collect(), None)
            }
            _ => (vec![url.to_owned()], None),
        };
        let servers = servers.into_iter().map(parse).collect::<Result<Vec<_>, _>>()?;
        let seeds: Vec<_> = servers.iter().map(|server| server.addr().clone()).collect();
        let server = servers.into_iter().next().ok_or_else(|| invalid("it names no server"))?;
        certificates.client(server.clone()).map_err(invalid)?;
        let (is_cluster, nodes) = (kind == "cluster", Mutex::new(seeds.clone().into()));
        Ok(Self { place, is_cluster, server, certificates, sentinels, seeds, nodes })
    }
}

impl Address {
    pub fn primary(&self) -> RedisResult<ConnectionInfo> {
        let Some(Sentinels { nodes, service }) = &self.sentinels else {
            return Ok(self.server.clone().set_addr(self.node()));
        };
        let ask = |node: &ConnectionInfo| -> RedisResult<(String, u16)> {
            let mut sentinel = self.connect(node, SENTINEL_TIMEOUT)?;
            let primary: Option<_> =
                redis::cmd("SENTINEL").arg("get-master-addr-by-name").arg(service).query(&mut sentinel)?;
            primary.ok_or_else(|| {
                (ErrorKind::MasterNameNotFoundBySentinel, "Sentinel knows no such service").into()
            })
        };
        let mut answer = Err((ErrorKind::EmptySentinelList, "no Sentinel is named").into());
        for node in nodes {
            answer = answer.or_else(|_| ask(node));
        }
        let (host, port) = answer?;
        Ok(self.server.clone().set_addr(self.addr_of(host, port)))
    }

    /// The node to ask now.
    pub fn node(&self) -> ConnectionAddr {
        lock(&self.nodes).front().unwrap_or(self.server.addr()).clone()
    }

    /// How often one call may [turn](Self::turn_from): past each node that is down, and along two redirections.
    pub fn most_turns(&self) -> usize {
        lock(&self.nodes).len() + 1
    }

    /// Whether the error that `asked` gave is a reason to ask another node, which [`Self::node`] then names.
    pub fn turn_from(&self, asked: &ConnectionAddr, error: &RedisError) -> bool {
        let mut nodes = lock(&self.nodes);
        if let Some(owner) = self.owner_in(error, asked) {
            nodes.retain(|node| *node != owner && self.seeds.contains(node));
            nodes.push_front(owner);
            return true;
        }
        let is_down = error.is_io_error() || error.code() == Some("CLUSTERDOWN");
        if is_down && nodes.front() == Some(asked) {
            nodes.rotate_left(1);
        }
        is_down && nodes.len() > 1
    }

    /// The node that has the keys, if that is what the error says.
    fn owner_in(&self, error: &RedisError, asked: &ConnectionAddr) -> Option<ConnectionAddr> {
        let (owner, _) = error.redirect_node().filter(|_| error.code() == Some("MOVED"))?;
        let (host, port) = owner.rsplit_once(':')?;
        let host = match (host, asked) {
            ("", ConnectionAddr::Tcp(same, _) | ConnectionAddr::TcpTls { host: same, .. }) => same,
            _ => host.trim_matches(['[', ']']),
        };
        Some(self.addr_of(host.to_owned(), port.parse().ok()?))
    }

    fn addr_of(&self, host: String, port: u16) -> ConnectionAddr {
        match self.server.addr().clone() {
            ConnectionAddr::TcpTls { insecure, tls_params, .. } => {
                ConnectionAddr::TcpTls { host, port, insecure, tls_params }
            }
            _ => ConnectionAddr::Tcp(host, port),
        }
    }

    pub fn connect(&self, server: &ConnectionInfo, timeout: Duration) -> RedisResult<Connection> {
        let server =
            server.clone().set_tcp_settings(redis::io::tcp::TcpSettings::default().set_nodelay(true));
        let client = self.certificates.client(server)?;
        let connection = client.get_connection_with_timeout(CONNECT_TIMEOUT.min(timeout))?;
        connection.set_read_timeout(Some(timeout))?;
        connection.set_write_timeout(Some(timeout))?;
        Ok(connection)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_sentinel_urls_and_keeps_credentials_out_of_the_place() {
        let address: Address =
            "rediss+sentinel://me:p%40ss@a:1,b,[::1]/main/3?sentinel_password=s".parse().unwrap();
        assert_eq!(address.place, "rediss+sentinel://a:1,b,[::1]/main/3");
        let settings = address.server.redis_settings();
        assert_eq!((settings.username(), settings.password(), settings.db()), (Some("me"), Some("p@ss"), 3));
        let sentinels = address.sentinels.unwrap();
        assert_eq!(sentinels.service, "main");
        let nodes: Vec<_> = sentinels.nodes.iter().map(|node| node.addr().to_string()).collect();
        assert_eq!(nodes[..2], ["a:1", "b:26379"]);
        assert_eq!(sentinels.nodes[2].redis_settings().password(), Some("s"));
        assert_eq!("redis://:hunter2@host:1/2".parse::<Address>().unwrap().place, "redis://host:1/2");
    }

    #[test]
    fn refuses_other_urls_without_repeating_them() {
        for url in [
            "hunter2",
            "http://:hunter2@a",
            "redis+sentinel://:hunter2@a",
            "redis+sentinel://a/b?hunter2=1",
            "redis://a?hunter2",
            "rediss://:hunter2@a?tls_cert=alone",
            "rediss://:hunter2@a?tls_ca=/nowhere",
            "redis://:hunter2@a?tls_ca=/dev/null",
        ] {
            let error = url.parse::<Address>().err().unwrap();
            assert!(matches!(error, StoreError::Url(_)) && !error.to_string().contains("hunter2"), "{error}");
        }
    }
}
