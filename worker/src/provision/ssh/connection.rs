//! A `connection` block, checked and with its defaults.

use std::sync::Arc;
use std::time::Duration;

use russh::keys::{Certificate, PrivateKey, PublicKey, decode_secret_key};

use super::agent::Agent;
use crate::provision::arguments::{Arguments, InvalidArgument, invalid};
use crate::site::Site;

pub(super) struct Connection {
    pub target: Hop,
    pub bastion: Option<Hop>,
    pub proxy: Option<Proxy>,
    pub agent: Option<Agent>,
    pub platform: Platform,
    pub timeout: Duration,
    /// With `%RAND%` still in it.
    pub script_path: String,
}

/// A machine to log in to.
pub(super) struct Hop {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Option<String>,
    pub private_key: Option<Arc<PrivateKey>>,
    pub certificate: Option<Box<Certificate>>,
    /// The host's own key, or that of the authority which signed it.
    pub host_key: Option<PublicKey>,
}

pub(super) struct Proxy {
    pub host: String,
    pub port: u16,
    pub login: Option<(String, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Platform {
    Unix,
    Windows,
}

impl Connection {
    pub fn new(block: Arguments<'_>, site: &Site) -> Result<Self, InvalidArgument> {
        if block.0.is_null() {
            return Err(invalid("connection", "is missing: this provisioner needs a connection block"));
        }
        match block.text("type") {
            None | Some("ssh") => {}
            Some("winrm") => {
                return Err(invalid("type", "is \"winrm\", and nigari does not support WinRM; use SSH"));
            }
            Some(_) => return Err(invalid("type", "must be \"ssh\"")),
        }
        let (platform, default_script) = match block.text("target_platform") {
            None | Some("unix") => (Platform::Unix, "/tmp/terraform_%RAND%.sh"),
            Some("windows") => (Platform::Windows, "C:/windows/temp/terraform_%RAND%.cmd"),
            Some(_) => return Err(invalid("target_platform", "must be \"unix\" or \"windows\"")),
        };
        let timeout = block.text("timeout").map(humantime::parse_duration).transpose();
        let timeout = timeout.map_err(|_| invalid("timeout", "must be a duration such as \"5m\""))?;
        let agent = site.var("SSH_AUTH_SOCK").filter(|_| block.flag("agent") != Some(false));
        if agent.is_none() && block.flag("agent") == Some(true) {
            return Err(invalid("agent", "is true, but SSH_AUTH_SOCK is not set where the provisioner runs"));
        }
        Ok(Self {
            target: hop(block, "")?,
            bastion: block.text("bastion_host").map(|_| hop(block, "bastion_")).transpose()?,
            proxy: block.text("proxy_host").map(|_| proxy(block)).transpose()?,
            agent: agent.map(|socket| {
                let identity = block.text("agent_identity");
                let key = identity.and_then(|path| key_in_file(path, site)).map(|key| key.key_data().clone());
                Agent { socket, comment: identity.map(Into::into), key }
            }),
            platform,
            timeout: timeout.unwrap_or(Duration::from_secs(300)).min(Duration::from_secs(u32::MAX.into())),
            script_path: block.text("script_path").unwrap_or(default_script).to_owned(),
        })
    }
}

/// The public key in a key's file, or in the one beside it.
fn key_in_file(path: &str, site: &Site) -> Option<PublicKey> {
    [path.to_owned(), format!("{path}.pub")].iter().find_map(|path| {
        let text = std::fs::read_to_string(site.locate(path)).ok()?;
        let private = || Some(decode_secret_key(&text, None).ok()?.public_key().clone());
        PublicKey::from_openssh(text.trim()).ok().or_else(private)
    })
}

/// A bastion takes from the target whatever it does not set itself.
fn hop(block: Arguments<'_>, prefix: &str) -> Result<Hop, InvalidArgument> {
    let name = |plain: &str| {
        Some(format!("{prefix}{plain}")).filter(|own| block.text(own).is_some()).unwrap_or(plain.into())
    };
    let text = |plain| block.text(&name(plain));
    let unreadable = |plain, problem| invalid(&name(plain), problem);
    let private_key = text("private_key")
        .map(|text| decode_secret_key(&text.trim().replace("\r\n", "\n"), None))
        .transpose();
    let certificate = text("certificate").map(|text| Certificate::from_openssh(text.trim())).transpose();
    let host_key = text("host_key").map(|text| PublicKey::from_openssh(text.trim())).transpose();
    Ok(Hop {
        host: host(block, &name("host"))?,
        port: block.port(&format!("{prefix}port"))?.or(block.port("port")?).unwrap_or(22),
        user: text("user").unwrap_or("root").to_owned(),
        password: text("password").map(Into::into),
        private_key: private_key
            .map_err(|_| unreadable("private_key", "must be the text of a private key with no passphrase"))?
            .map(Arc::new),
        certificate: certificate
            .map_err(|_| unreadable("certificate", "must be an OpenSSH certificate"))?
            .map(Box::new),
        host_key: host_key.map_err(|_| unreadable("host_key", "must be an OpenSSH public key"))?,
    })
}

fn proxy(block: Arguments<'_>) -> Result<Proxy, InvalidArgument> {
    if !matches!(block.text("proxy_scheme"), None | Some("http")) {
        return Err(invalid(
            "proxy_scheme",
            "must be \"http\": nigari supports neither HTTPS nor SOCKS proxies for SSH",
        ));
    }
    let password = block.text("proxy_user_password").unwrap_or_default();
    Ok(Proxy {
        host: host(block, "proxy_host")?,
        port: block.port("proxy_port")?.unwrap_or(80),
        login: block.text("proxy_user_name").map(|user| (user.to_owned(), password.to_owned())),
    })
}

fn host(block: Arguments<'_>, name: &str) -> Result<String, InvalidArgument> {
    let host = block.required(name)?;
    if host.contains(|c: char| c.is_whitespace() || c.is_control()) {
        return Err(invalid(name, "must be a host name or an address"));
    }
    Ok(host.trim_matches(['[', ']']).to_owned())
}
