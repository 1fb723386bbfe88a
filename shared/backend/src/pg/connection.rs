//! Connection strings as libpq takes them, in URL or keyword form, completed from the `PG*` variables.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use nigari_http::{Tls, Verify};
use percent_encoding::percent_decode_str;
use postgres::config::{Config, SslMode};
use regex::Regex;
use tokio_postgres_rustls::MakeRustlsConnect;
use url::Url;

use crate::arguments::Arguments;
use crate::{Error, Result};

const VARIABLES: &[(&str, &str)] = &[
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("options", "PGOPTIONS"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];

type Parameters = BTreeMap<String, String>;

pub(super) struct Connector {
    config: Config,
    tls: Tls,
    database: String,
}

impl Connector {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let text = arguments.text("conn_str", &["PG_CONN_STR"]).unwrap_or_default();
        let mut parameters = parse(&text).ok_or_else(|| {
            arguments.invalid("\"conn_str\" is neither a postgres:// URL nor key=value pairs")
        })?;
        parameters.retain(|_, value| !value.is_empty());
        for (key, variable) in VARIABLES {
            if let Some(value) = arguments.env(&[variable]) {
                parameters.entry((*key).to_owned()).or_insert(value);
            }
        }
        parameters.entry("host".to_owned()).or_insert_with(|| "localhost".to_owned());

        let mut file = |key| parameters.remove(key).map(|path| arguments.read_file(&path)).transpose();
        let (roots, client) = (file("sslrootcert")?, file("sslcert")?.zip(file("sslkey")?));
        let (mode, verify) = match parameters.remove("sslmode").as_deref().unwrap_or("require") {
            "disable" => (SslMode::Disable, Verify::Nothing),
            "allow" | "prefer" => (SslMode::Prefer, Verify::Nothing),
            "require" if roots.is_none() => (SslMode::Require, Verify::Nothing),
            "require" | "verify-ca" => (SslMode::Require, Verify::Issuer),
            "verify-full" => (SslMode::Require, Verify::Full),
            other => return Err(arguments.invalid(format!("the sslmode {other:?} is unknown"))),
        };

        let quoted = |value: &str| value.replace('\\', "\\\\").replace('\'', "\\'");
        let keywords: Vec<_> =
            parameters.iter().map(|(key, value)| format!("{key}='{}'", quoted(value))).collect();
        let mut config: Config = keywords.join(" ").parse().map_err(|error: postgres::Error| {
            let cause = std::error::Error::source(&error).map(ToString::to_string).unwrap_or_default();
            arguments.invalid(format!("\"conn_str\" is not supported: {cause}"))
        })?;
        config.ssl_mode(mode);
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(Duration::from_secs(30));
        }
        if mode != SslMode::Disable && parameters.get("host").is_some_and(|host| host.starts_with('/')) {
            config.ssl_mode(SslMode::Disable);
        }
        let part = |key: &str, default| parameters.get(key).map_or(default, String::as_str);
        let database = format!(
            "postgres://{}:{}/{}",
            part("host", ""),
            part("port", "5432"),
            part("dbname", part("user", ""))
        );
        Ok(Self { config, tls: Tls { verify, roots, client, server_name: None }, database })
    }

    /// The database's URL, without credentials.
    pub fn database(&self) -> &str {
        &self.database
    }

    pub fn connect(&self) -> Result<postgres::Client> {
        let tls = self
            .tls
            .client_config()
            .map_err(|problem| Error::Config(format!("in the backend \"pg\", {problem}")))?;
        Ok(self.config.connect(MakeRustlsConnect::new(tls))?)
    }
}

/// The driver's own parser refuses the certificate parameters and does not tell which others were given.
fn parse(text: &str) -> Option<Parameters> {
    if text.starts_with("postgres://") || text.starts_with("postgresql://") {
        parse_url(text)
    } else {
        parse_keywords(text)
    }
}

fn parse_url(text: &str) -> Option<Parameters> {
    let url = Url::parse(text).ok()?;
    let port = url.port().map(|port| port.to_string()).unwrap_or_default();
    let parts = [
        ("user", url.username()),
        ("password", url.password().unwrap_or_default()),
        ("host", url.host_str().unwrap_or_default().trim_matches(['[', ']'])),
        ("port", &port),
        ("dbname", url.path().trim_start_matches('/')),
    ];
    let parts =
        parts.map(|(key, value)| (key.to_owned(), percent_decode_str(value).decode_utf8_lossy().into()));
    Some(parts.into_iter().chain(url.query_pairs().into_owned()).collect())
}

fn parse_keywords(text: &str) -> Option<Parameters> {
    static PATTERNS: LazyLock<Option<(Regex, Regex)>> = LazyLock::new(|| {
        let pair = Regex::new(r"^(\w+)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|((?:[^\s'\\]|\\.)*))\s*").ok()?;
        Some((pair, Regex::new(r"\\(.)").ok()?))
    });
    let (pair, escape) = PATTERNS.as_ref()?;
    let mut parameters = Parameters::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let found = pair.captures(rest)?;
        let value = found.get(2).or(found.get(3))?.as_str();
        parameters.insert(found.get(1)?.as_str().to_owned(), escape.replace_all(value, "$1").into_owned());
        rest = rest.get(found.get(0)?.end()..)?;
    }
    Some(parameters)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_give_the_same_parameters() {
        let url = parse("postgres://me:it%27s%20me@db.test:6000/states?sslmode=verify-full");
        let keywords =
            parse(r"user=me password = 'it\'s me' host=db.test port=6000 dbname=states sslmode=verify-full");
        assert!(url.is_some());
        assert_eq!(url, keywords);
        assert_eq!(parse("password='open"), None);
    }
}
