//! Connection strings as libpq takes them, in URL or keyword form, completed from the `PG*` variables.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use nigari_http::{Tls, Verify};
use percent_encoding::percent_decode_str;
use postgres::config::{Config, Host, SslMode};
use regex::Regex;
use tokio_postgres_rustls::MakeRustlsConnect;
use url::Url;

use super::password;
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
    ("sslsni", "PGSSLSNI"),
    ("application_name", "PGAPPNAME"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("hostaddr", "PGHOSTADDR"),
    ("service", "PGSERVICE"),
];

/// The parameters that the driver knows. As in OpenTofu, any that is not listed here is a setting of the server.
const FOR_DRIVER: &str = "host hostaddr port dbname user password options application_name connect_timeout
    keepalives keepalives_idle keepalives_interval keepalives_retries tcp_user_timeout target_session_attrs
    channel_binding load_balance_hosts sslnegotiation";
/// These choose how OpenTofu's driver encodes its messages, or name its session.
const WITHOUT_EFFECT: &str =
    "binary_parameters disable_prepared_binary_result client_encoding fallback_application_name";
const UNSUPPORTED: &str = "krbsrvname krbspn passfile service";

/// Gateways forget a connection that is idle for minutes, as this one is during a slow create.
const KEEPALIVE_SECONDS: &str = "15";

fn lists(names: &str, key: &str) -> bool {
    names.split_whitespace().any(|name| name == key)
}

type Parameters = BTreeMap<String, String>;

pub(super) struct Connector {
    config: Config,
    mode: SslMode,
    tls: Tls,
    sends_server_name: bool,
    database: String,
}

/// The parameters of `conn_str`, and of the variables for those that it lacks.
fn parameters(arguments: &Arguments) -> Result<Parameters> {
    let text = arguments.text("conn_str", &["PG_CONN_STR"]).unwrap_or_default();
    let mut parameters = parse(&text)
        .ok_or_else(|| arguments.invalid("\"conn_str\" is neither a postgres:// URL nor key=value pairs"))?;
    parameters.retain(|key, value| !value.is_empty() && !lists(WITHOUT_EFFECT, key));
    let from_variables =
        VARIABLES.iter().filter_map(|(key, variable)| Some((*key, arguments.env(&[variable])?)));
    let defaults = [
        ("host", "localhost"),
        ("connect_timeout", "30"),
        ("keepalives_idle", KEEPALIVE_SECONDS),
        ("keepalives_interval", KEEPALIVE_SECONDS),
        ("tcp_user_timeout", "60"),
    ];
    for (key, value) in from_variables.chain(defaults.map(|(key, value)| (key, value.to_owned()))) {
        parameters.entry(key.to_owned()).or_insert(value);
    }
    match parameters.keys().find(|key| lists(UNSUPPORTED, key)) {
        Some(key) if key == "service" => {
            Err(arguments.invalid("nigari does not support \"service\" or PGSERVICE"))
        }
        Some(key) => Err(arguments.invalid(format!("nigari does not support {key:?} in \"conn_str\""))),
        None => Ok(parameters),
    }
}

/// Takes the parameters about TLS out.
fn tls(parameters: &mut Parameters, arguments: &Arguments) -> Result<(SslMode, Tls)> {
    let is_inline = parameters.remove("sslinline").is_some_and(|flag| flag == "true");
    let asked = parameters.remove("sslmode").unwrap_or_else(|| "require".to_owned());
    let [roots, chain, key] = ["sslrootcert", "sslcert", "sslkey"].map(|key| parameters.remove(key));
    if asked == "disable" || parameters.get("host").is_some_and(|host| host.starts_with('/')) {
        return Ok((SslMode::Disable, Tls::default()));
    }
    let exists = |path: &String| is_inline || arguments.path(path).exists();
    let read = |text: String| if is_inline { Ok(text) } else { arguments.read_file(&text) };
    // Unless verification is asked for, a missing file of roots means none.
    let uses_system = roots.as_deref() == Some("system");
    let roots = roots.filter(|path| !uses_system && (asked.starts_with("verify") || exists(path)));
    let usual = |extension: &str| (!is_inline).then(|| format!("~/.postgresql/postgresql.{extension}"));
    let client = match (chain.or_else(|| usual("crt")).filter(exists), key.or_else(|| usual("key"))) {
        (Some(chain), Some(key)) => Some((read(chain)?, read(key)?)),
        _ => None,
    };
    let (mode, verify) = match asked.as_str() {
        "allow" | "prefer" => (SslMode::Prefer, Verify::Nothing),
        "require" if uses_system => (SslMode::Require, Verify::Full),
        "require" if roots.is_none() => (SslMode::Require, Verify::Nothing),
        "require" | "verify-ca" => (SslMode::Require, Verify::Issuer),
        "verify-full" => (SslMode::Require, Verify::Full),
        other => return Err(arguments.invalid(format!("the sslmode {other:?} is unknown"))),
    };
    Ok((mode, Tls { verify, roots: roots.map(read).transpose()?, client, server_name: None }))
}

/// Moves the server's settings into `options`, where a backslash keeps a space from ending one.
fn gather_settings(parameters: &mut Parameters) {
    let escaped = |text: &str| text.replace('\\', "\\\\").replace(' ', "\\ ");
    let settings = parameters.extract_if(.., |key, _| !lists(FOR_DRIVER, key));
    let settings: Vec<_> =
        settings.map(|(key, value)| format!("-c {}={}", escaped(&key), escaped(&value))).collect();
    if !settings.is_empty() {
        let options: Vec<_> = parameters.remove("options").into_iter().chain(settings).collect();
        parameters.insert("options".to_owned(), options.join(" "));
    }
}

impl Connector {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let mut parameters = parameters(arguments)?;
        let (mode, tls) = tls(&mut parameters, arguments)?;
        let sends_server_name = parameters.remove("sslsni").is_none_or(|flag| flag.starts_with('1'));
        gather_settings(&mut parameters);

        let quoted = |value: &str| value.replace('\\', "\\\\").replace('\'', "\\'");
        let keywords: Vec<_> =
            parameters.iter().map(|(key, value)| format!("{key}='{}'", quoted(value))).collect();
        let config: Config = keywords.join(" ").parse().map_err(|error: postgres::Error| {
            let cause = std::error::Error::source(&error).map(ToString::to_string).unwrap_or_default();
            arguments.invalid(format!("\"conn_str\" is not supported: {cause}"))
        })?;
        let part = |key: &str, default| parameters.get(key).map_or(default, String::as_str);
        let database = format!(
            "postgres://{}:{}/{}",
            part("host", ""),
            part("port", "5432"),
            part("dbname", part("user", ""))
        );
        Ok(Self { config, mode, tls, sends_server_name, database })
    }

    /// The database's URL, without credentials.
    pub fn database(&self) -> &str {
        &self.database
    }

    pub fn connect(&self) -> Result<postgres::Client> {
        let invalid = |problem| Error::Config(format!("in the backend \"pg\", {problem}"));
        let mut tls = self.tls.client_config().map_err(invalid)?;
        tls.enable_sni = self.sends_server_name;
        let mut config = self.config.clone();
        if config.get_password().is_none()
            && let Some(password) = self.password_from_file()
        {
            config.password(password);
        }
        let connected = config.ssl_mode(self.mode).connect(MakeRustlsConnect::new(tls));
        connected.map_err(|error| super::failure(&format!("connect to {}", self.database), &error))
    }

    fn password_from_file(&self) -> Option<String> {
        let host = match self.config.get_hosts().first()? {
            Host::Tcp(name) => name,
            Host::Unix(_) => "localhost",
        };
        let port = self.config.get_ports().first().unwrap_or(&5432).to_string();
        let user = self.config.get_user().map(str::to_owned).or_else(|| whoami::username().ok())?;
        password::look_up([host, &port, self.config.get_dbname().unwrap_or(&user), &user])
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
    // A URL may leave the host to a parameter or variable, and still have a user.
    const NO_HOST: &str = "no-host.invalid";
    let url =
        Url::parse(text).or_else(|_| Url::parse(&text.replacen("@/", &format!("@{NO_HOST}/"), 1))).ok()?;
    let port = url.port().map(|port| port.to_string()).unwrap_or_default();
    let parts = [
        ("user", url.username()),
        ("password", url.password().unwrap_or_default()),
        ("host", url.host_str().filter(|host| *host != NO_HOST).unwrap_or_default().trim_matches(['[', ']'])),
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
        assert_eq!(parse("postgres://me@/states?host=/run/pg").unwrap()["host"], "/run/pg");
    }

    #[test]
    fn an_unknown_parameter_is_a_setting_of_the_server() {
        let mut parameters = parse("host=db.test options='-c a=b' search_path='x, y'").unwrap();
        gather_settings(&mut parameters);
        assert_eq!(parameters, parse(r"host=db.test options='-c a=b -c search_path=x,\\ y'").unwrap());
    }
}
