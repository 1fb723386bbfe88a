//! Redis URLs, and how one leads to the server that takes writes.

use std::str::FromStr;
use std::time::Duration;

use redis::{Client, Connection, ConnectionAddr, ConnectionInfo, ErrorKind, IntoConnectionInfo, RedisResult};

use crate::StoreError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const SENTINEL_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Address {
    /// The URL without credentials.
    pub place: String,
    /// With Sentinel, all but the host and port.
    server: ConnectionInfo,
    sentinels: Option<Sentinels>,
}

struct Sentinels {
    nodes: Vec<ConnectionInfo>,
    service: String,
}

impl FromStr for Address {
    type Err = StoreError;

    fn from_str(url: &str) -> Result<Self, StoreError> {
        let invalid = |reason: &str| StoreError::Url(reason.to_owned());
        let parse = |url: &str| url.into_connection_info().map_err(|error| invalid(&error.to_string()));
        let (scheme, rest) = url.split_once("://").ok_or_else(|| invalid("it has no scheme"))?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (credentials, location) = rest.split_at(rest.rfind('@').map_or(0, |at| at + 1));
        let place = format!("{scheme}://{location}");
        let Some(scheme) = scheme.strip_suffix("+sentinel") else {
            return Ok(Self { place, server: parse(url)?, sentinels: None });
        };
        let (hosts, path) = location.split_once('/').unwrap_or((location, ""));
        let (service, database) = path.split_once('/').unwrap_or((path, ""));
        if service.is_empty() {
            return Err(invalid("it does not name the service that Sentinel watches"));
        }
        let sentinel_credentials = match query.strip_prefix("sentinel_password=") {
            Some(password) if !password.contains('&') => format!(":{password}@"),
            None if query.is_empty() => String::new(),
            _ => return Err(invalid("its only parameter may be sentinel_password")),
        };
        let node = |host: &str| match host.rsplit_once(':') {
            Some((_, port)) if !port.ends_with(']') => {
                parse(&format!("{scheme}://{sentinel_credentials}{host}"))
            }
            _ => parse(&format!("{scheme}://{sentinel_credentials}{host}:26379")),
        };
        let nodes = hosts.split(',').map(node).collect::<Result<_, _>>()?;
        let server = parse(&format!("{scheme}://{credentials}primary/{database}"))?;
        Ok(Self { place, server, sentinels: Some(Sentinels { nodes, service: service.to_owned() }) })
    }
}

impl Address {
    pub fn primary(&self) -> RedisResult<ConnectionInfo> {
        let Some(Sentinels { nodes, service }) = &self.sentinels else { return Ok(self.server.clone()) };
        let ask = |node: &ConnectionInfo| -> RedisResult<(String, u16)> {
            let mut sentinel = connect(node, SENTINEL_TIMEOUT)?;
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
        let addr = match self.server.addr().clone() {
            ConnectionAddr::TcpTls { insecure, tls_params, .. } => {
                ConnectionAddr::TcpTls { host, port, insecure, tls_params }
            }
            _ => ConnectionAddr::Tcp(host, port),
        };
        Ok(self.server.clone().set_addr(addr))
    }
}

pub(super) fn connect(server: &ConnectionInfo, timeout: Duration) -> RedisResult<Connection> {
    let server = server.clone().set_tcp_settings(redis::io::tcp::TcpSettings::default().set_nodelay(true));
    let connection = Client::open(server)?.get_connection_with_timeout(CONNECT_TIMEOUT.min(timeout))?;
    connection.set_read_timeout(Some(timeout))?;
    connection.set_write_timeout(Some(timeout))?;
    Ok(connection)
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
        for url in
            ["hunter2", "http://:hunter2@a", "redis+sentinel://:hunter2@a", "redis+sentinel://a/b?hunter2=1"]
        {
            let error = url.parse::<Address>().err().unwrap();
            assert!(matches!(error, StoreError::Url(_)) && !error.to_string().contains("hunter2"), "{error}");
        }
    }
}
