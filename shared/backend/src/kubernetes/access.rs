//! Which API server to ask, and as whom: from a kubeconfig or the pod, and then from the arguments.

use base64::prelude::{BASE64_STANDARD, Engine};
use nigari_http::{Proxies, Tls, Url, Verify};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::kubeconfig::{self, Cluster, User};
use super::plugin::Plugin;
use crate::Result;
use crate::arguments::Arguments;
use crate::service::parse_address;

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub(super) struct Access {
    pub server: Url,
    pub tls: Tls,
    pub proxies: Proxies,
    pub login: Login,
    /// Headers that name a user to act as.
    pub impersonation: Vec<(String, String)>,
}

pub(super) enum Login {
    /// Or a client certificate alone.
    None,
    Token(String),
    /// It is replaced while a run lasts.
    TokenFile(String),
    Basic(String, String),
    Plugin(Plugin),
}

impl Access {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let (cluster, mut user) = base(arguments)?;
        // An argument, or else the kubeconfig's Base64, or else its file.
        let pem = |name, variable, data: Option<String>, path: Option<String>| match (data, path) {
            _ if arguments.text(name, &[variable]).is_some() => Ok(arguments.text(name, &[variable])),
            (Some(data), _) => match BASE64_STANDARD.decode(data.replace(char::is_whitespace, "")) {
                Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).into_owned())),
                Err(_) => Err(arguments.invalid("a certificate or key in the kubeconfig is not in Base64")),
            },
            (None, path) => path.map(|path| arguments.read_file(&path)).transpose(),
        };
        let Cluster { certificate_authority_data: data, certificate_authority: path, .. } = cluster;
        let roots = pem("cluster_ca_certificate", "KUBE_CLUSTER_CA_CERT_DATA", data, path)?;
        let (data, path) = (user.client_certificate_data.take(), user.client_certificate.take());
        let certificate = pem("client_certificate", "KUBE_CLIENT_CERT_DATA", data, path)?;
        let key =
            pem("client_key", "KUBE_CLIENT_KEY_DATA", user.client_key_data.take(), user.client_key.take())?;
        if certificate.is_some() != key.is_some() {
            return Err(arguments.invalid("a client certificate and its key go together"));
        }
        let insecure = cluster.insecure_skip_tls_verify || arguments.flag("insecure", &["KUBE_INSECURE"])?;

        let host =
            arguments.text("host", &["KUBE_HOST"]).or(cluster.server).ok_or_else(|| no_cluster(arguments))?;
        let scheme = if insecure || roots.is_some() || key.is_some() { "https" } else { "http" };
        let server = parse_address(&host, scheme)
            .ok_or_else(|| arguments.invalid(format!("the host {host:?} is not an HTTP address")))?;
        let own_proxy =
            |url: String| Proxies { http: Some(url.clone()), https: Some(url), bypass: String::new() };
        Ok(Self {
            server,
            tls: Tls {
                verify: Verify::unless(insecure),
                roots,
                client: certificate.zip(key),
                server_name: cluster.tls_server_name,
            },
            proxies: cluster.proxy_url.map_or_else(|| arguments.proxies(), own_proxy),
            impersonation: impersonation(&user),
            login: login(arguments, user)?,
        })
    }
}

/// As with OpenTofu, a pod's service account also serves when no kubeconfig names a server.
fn base(arguments: &Arguments) -> Result<(Cluster, User)> {
    if arguments.flag("in_cluster_config", &["KUBE_IN_CLUSTER_CONFIG"])? {
        return in_pod().ok_or_else(|| {
            arguments
                .invalid("\"in_cluster_config\" needs a pod, where KUBERNETES_SERVICE_HOST and _PORT are set")
        });
    }
    let selected = kubeconfig::select(arguments)?;
    let is_unnamed =
        kubeconfig::paths(arguments).is_empty() && std::path::Path::new(SERVICE_ACCOUNT).exists();
    Ok(in_pod().filter(|_| is_unnamed).unwrap_or(selected))
}

fn in_pod() -> Option<(Cluster, User)> {
    let variable = |name| std::env::var(name).ok().filter(|text| !text.is_empty());
    let (host, port) = (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    let cluster = Cluster {
        server: Some(format!("https://{host}:{port}")),
        certificate_authority: Some(format!("{SERVICE_ACCOUNT}/ca.crt")),
        ..Cluster::default()
    };
    Some((cluster, User { token_file: Some(format!("{SERVICE_ACCOUNT}/token")), ..User::default() }))
}

fn no_cluster(arguments: &Arguments) -> crate::Error {
    match kubeconfig::paths(arguments).as_slice() {
        [] => {
            arguments.invalid("set \"config_path\" (or KUBE_CONFIG_PATH), \"host\" or \"in_cluster_config\"")
        }
        paths => arguments
            .invalid(format!("the kubeconfig {} does not exist, or selects no server", paths.join(", "))),
    }
}

fn login(arguments: &Arguments, user: User) -> Result<Login> {
    let password = arguments.text("password", &["KUBE_PASSWORD"]).or(user.password).unwrap_or_default();
    let given = arguments.text("token", &["KUBE_TOKEN"]).map(Login::Token);
    let given = given.or(user.token_file.map(Login::TokenFile)).or(user.token.map(Login::Token));
    let name = arguments.text("username", &["KUBE_USER"]).or(user.username);
    let plugin = Plugin::of_block(arguments)?.or(user.exec).map(Login::Plugin);
    match (given.or(name.map(|name| Login::Basic(name, password))).or(plugin), user.auth_provider) {
        (Some(login), _) => Ok(login),
        (None, None) => Ok(Login::None),
        (None, Some(provider)) => match provider["config"]["id-token"].as_str() {
            Some(token) if provider["name"] == "oidc" => Ok(Login::Token(token.to_owned())),
            _ => Err(arguments.invalid(format!(
                "the kubeconfig's auth-provider {} is not supported; use an \"exec\" plugin",
                provider["name"]
            ))),
        },
    }
}

fn impersonation(user: &User) -> Vec<(String, String)> {
    let extra = user.as_user_extra.iter().flat_map(|(name, values)| {
        values
            .iter()
            .map(move |value| (format!("extra-{}", utf8_percent_encode(name, NON_ALPHANUMERIC)), value))
    });
    let named = |name: &'static str| move |value| (name.to_owned(), value);
    let headers = user.r#as.iter().map(named("user")).chain(user.as_uid.iter().map(named("uid")));
    let headers = headers.chain(user.as_groups.iter().map(named("group"))).chain(extra);
    headers.map(|(name, value)| (format!("impersonate-{name}"), value.clone())).collect()
}
