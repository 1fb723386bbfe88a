//! An authenticated SSH session, perhaps through a proxy and a bastion, and commands in it.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use russh::client::{self, Handle, KeyboardInteractiveAuthResponse as Prompted, Msg};
use russh::keys::agent::client::AgentClient;
use russh::keys::{Certificate, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate};
use russh::{Channel, ChannelMsg, Pty};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::SshError;
use super::connection::{Agent, Connection, Hop, Platform, Proxy};
use crate::provision::console::Console;

pub(super) struct Session {
    target: Handle<HostCheck>,
    /// Carries the connection to the target.
    _bastion: Option<Handle<HostCheck>>,
    pub platform: Platform,
}

impl Session {
    /// Tries until the connection's timeout, because a new machine refuses connections and logins for a while.
    pub async fn connect(connection: &Connection, console: &mut Console) -> Result<Self, SshError> {
        let deadline = Instant::now() + connection.timeout;
        let (mut pause, mut last) = (Duration::from_millis(500), SshError::Silent);
        while Instant::now() < deadline {
            console.say("Connecting over SSH...");
            match timeout_at(deadline, Self::attempt(connection)).await {
                Ok(Ok(session)) => {
                    console.say("Connected.");
                    return Ok(session);
                }
                Ok(Err(error)) => last = error,
                Err(_) => break,
            }
            sleep_until(deadline.min(Instant::now() + pause)).await;
            pause = (pause * 2).min(Duration::from_secs(20));
        }
        Err(SshError::TimedOut(Box::new(last)))
    }

    async fn attempt(connection: &Connection) -> Result<Self, SshError> {
        let Connection { target, bastion, proxy, agent, platform, .. } = connection;
        let first = bastion.as_ref().unwrap_or(target);
        let socket = match proxy {
            Some(proxy) => tunnel(proxy, first).await?,
            None => TcpStream::connect((first.host.as_str(), first.port)).await?,
        };
        socket.set_nodelay(true)?;
        let first = log_in(socket, first, agent.as_ref()).await?;
        if bastion.is_none() {
            return Ok(Self { target: first, _bastion: None, platform: *platform });
        }
        let onward =
            first.channel_open_direct_tcpip(target.host.as_str(), target.port.into(), "127.0.0.1", 0).await?;
        let target = log_in(onward.into_stream(), target, agent.as_ref()).await?;
        Ok(Self { target, _bastion: Some(first), platform: *platform })
    }

    /// Starts a command whose input and output the caller handles.
    pub async fn start(&self, command: &str) -> Result<Channel<Msg>, SshError> {
        let channel = self.target.channel_open_session().await?;
        channel.exec(false, command).await?;
        Ok(channel)
    }

    /// Runs a command to its end on a terminal, as a person would.
    pub async fn run(&self, command: &str, console: &mut Console) -> Result<(), SshError> {
        let mut channel = self.target.channel_open_session().await?;
        if self.platform == Platform::Unix {
            channel.request_pty(false, "xterm", 80, 40, 0, 0, &[(Pty::ECHO, 0)]).await?;
        }
        channel.exec(false, command).await?;
        let mut result = Err(SshError::NoStatus);
        while let Some(message) = channel.wait().await {
            match message {
                ChannelMsg::Data { data } | ChannelMsg::ExtendedData { data, .. } => console.write(&data),
                ChannelMsg::ExitStatus { exit_status: 0 } => result = Ok(()),
                ChannelMsg::ExitStatus { exit_status } => result = Err(SshError::Status(exit_status)),
                _ => {}
            }
        }
        console.flush();
        result
    }
}

/// Accepts any host when no key is configured, as OpenTofu does: a new machine's key is rarely known.
struct HostCheck {
    host: String,
    expected: Option<PublicKey>,
}

impl client::Handler for HostCheck {
    type Error = SshError;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, SshError> {
        let trusted = match (&self.expected, shown) {
            (None, _) => true,
            (Some(expected), PublicKeyOrCertificate::PublicKey { key, .. }) => {
                key.key_data() == expected.key_data()
            }
            (Some(expected), PublicKeyOrCertificate::Certificate(certificate)) => {
                let names = certificate.valid_principals();
                certificate.public_key() == expected.key_data()
                    || certificate.cert_type().is_host()
                        && (names.is_empty() || names.contains(&self.host))
                        && certificate.validate([&expected.fingerprint(Default::default())]).is_ok()
            }
        };
        if trusted { Ok(true) } else { Err(SshError::WrongHostKey) }
    }
}

async fn log_in<S>(stream: S, hop: &Hop, agent: Option<&Agent>) -> Result<Handle<HostCheck>, SshError>
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let mut config =
        client::Config { keepalive_interval: Some(Duration::from_secs(20)), ..Default::default() };
    if let Some(expected) = &hop.host_key {
        // A host has a key of each kind, and shows the kind that we ask for first.
        let same_kind = |kind: &russh::keys::Algorithm| {
            *kind == expected.algorithm() || kind.clone().is_rsa() && expected.algorithm().is_rsa()
        };
        config.preferred.key.to_mut().sort_by_key(|kind| !same_kind(kind));
    }
    let check = HostCheck { host: hop.host.clone(), expected: hop.host_key.clone() };
    let mut handle = client::connect_stream(Arc::new(config), stream, check).await?;
    let accepted = with_key(&mut handle, hop).await?
        || with_password(&mut handle, hop).await?
        || with_agent(&mut handle, hop, agent).await?;
    if accepted { Ok(handle) } else { Err(SshError::Denied) }
}

async fn with_key(handle: &mut Handle<HostCheck>, hop: &Hop) -> Result<bool, SshError> {
    let Some(key) = &hop.private_key else { return Ok(false) };
    let key = PrivateKeyWithHashAlg::new(key.clone(), handle.best_supported_rsa_hash().await?.flatten());
    let result = match &hop.certificate {
        Some(certificate) => {
            handle.authenticate_openssh_cert(&hop.user, key, Certificate::clone(certificate)).await?
        }
        None => handle.authenticate_publickey(&hop.user, key).await?,
    };
    Ok(result.success())
}

async fn with_password(handle: &mut Handle<HostCheck>, hop: &Hop) -> Result<bool, SshError> {
    let Some(password) = &hop.password else { return Ok(false) };
    if handle.authenticate_password(&hop.user, password).await?.success() {
        return Ok(true);
    }
    let mut prompted = handle.authenticate_keyboard_interactive_start(&hop.user, None).await?;
    while let Prompted::InfoRequest { prompts, .. } = &prompted {
        prompted =
            handle.authenticate_keyboard_interactive_respond(vec![password.clone(); prompts.len()]).await?;
    }
    Ok(matches!(prompted, Prompted::Success))
}

async fn with_agent(
    handle: &mut Handle<HostCheck>,
    hop: &Hop,
    agent: Option<&Agent>,
) -> Result<bool, SshError> {
    let Some(agent) = agent else { return Ok(false) };
    let failed = |error: &dyn std::fmt::Display| SshError::Agent(error.to_string());
    let mut client = AgentClient::connect_uds(&agent.socket).await.map_err(|error| failed(&error))?;
    let mut identities = client.request_identities().await.map_err(|error| failed(&error))?;
    if let Some(preferred) = &agent.identity {
        identities.sort_by_key(|identity| !identity.comment().ends_with(preferred.as_str()));
    }
    let hash = handle.best_supported_rsa_hash().await?.flatten();
    for identity in identities {
        let key = identity.public_key().into_owned();
        let result = handle.authenticate_publickey_with(&hop.user, key, hash, &mut client).await;
        if result.map_err(|error| failed(&error))?.success() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Opens a tunnel with HTTP's CONNECT method.
async fn tunnel(proxy: &Proxy, to: &Hop) -> Result<TcpStream, SshError> {
    let mut socket = TcpStream::connect((proxy.host.as_str(), proxy.port)).await?;
    let host = if to.host.contains(':') { format!("[{}]", to.host) } else { to.host.clone() };
    let mut request = format!("CONNECT {host}:{0} HTTP/1.1\r\nHost: {host}:{0}\r\n", to.port);
    if let Some((user, password)) = &proxy.login {
        let token = base64::engine::general_purpose::STANDARD.encode(format!("{user}:{password}"));
        request += &format!("Proxy-Authorization: Basic {token}\r\n");
    }
    socket.write_all((request + "\r\n").as_bytes()).await?;
    // Byte by byte: what follows the header already belongs to SSH.
    let mut header = Vec::new();
    while !header.ends_with(b"\r\n\r\n") && header.len() < 16 * 1024 {
        header.push(socket.read_u8().await?);
    }
    let header = String::from_utf8_lossy(&header);
    match header.split(' ').nth(1) {
        Some("200") => Ok(socket),
        _ => Err(SshError::Proxy(header.lines().next().unwrap_or_default().to_owned())),
    }
}
