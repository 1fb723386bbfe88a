//! An authenticated SSH session, perhaps through a proxy and a bastion, and commands in it.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use russh::client::{self, ChannelOpenHandle, Handle, KeyboardInteractiveAuthResponse as Prompted, Msg};
use russh::keys::{Certificate, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate};
use russh::{Channel, ChannelMsg, ChannelOpenFailure, Pty};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::SshError;
use super::agent::Agent;
use super::algorithms::{self, Proof};
use super::connection::{Connection, Hop, Platform, Proxy};
use crate::provision::console::Console;

pub(super) struct Session {
    target: Handle<Peer>,
    /// Carries the connection to the target.
    _bastion: Option<Handle<Peer>>,
    pub platform: Platform,
    forwards_agent: bool,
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
        let Connection { target, bastion, platform, agent, .. } = connection;
        let bastion = match bastion {
            Some(bastion) => Some(reach(connection, bastion, None).await?),
            None => None,
        };
        let target = reach(connection, target, bastion.as_ref()).await?;
        Ok(Self { target, _bastion: bastion, platform: *platform, forwards_agent: agent.is_some() })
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
        if self.forwards_agent {
            channel.agent_forward(false).await?;
        }
        if self.platform == Platform::Unix {
            channel.request_pty(false, "xterm", 80, 40, 0, 0, &[(Pty::ECHO, 0)]).await?;
        }
        channel.exec(false, command).await?;
        let mut result = Err(SshError::NoStatus);
        while let Some(message) = channel.wait().await {
            match message {
                ChannelMsg::Data { data } | ChannelMsg::ExtendedData { data, .. } => {
                    console.write(&data).await
                }
                ChannelMsg::ExitStatus { exit_status: 0 } => result = Ok(()),
                ChannelMsg::ExitStatus { exit_status } => result = Err(SshError::Status(exit_status)),
                _ => {}
            }
        }
        console.flush();
        result
    }
}

/// Logs in to a machine. Its `host_key` may be its own, or that of the authority which signed a certificate for it.
async fn reach(
    connection: &Connection,
    hop: &Hop,
    bastion: Option<&Handle<Peer>>,
) -> Result<Handle<Peer>, SshError> {
    let (agent, is_target) = (connection.agent.as_ref(), std::ptr::eq(hop, &connection.target));
    let attempt = async |proof| {
        if let Some(bastion) = bastion {
            let onward =
                bastion.channel_open_direct_tcpip(hop.host.as_str(), hop.port.into(), "127.0.0.1", 0);
            return log_in(onward.await?.into_stream(), hop, proof, agent, is_target).await;
        }
        let socket = match &connection.proxy {
            Some(proxy) => tunnel(proxy, hop).await?,
            None => TcpStream::connect((hop.host.as_str(), hop.port)).await?,
        };
        socket.set_nodelay(true)?;
        log_in(socket, hop, proof, agent, is_target).await
    };
    match attempt(Proof::Key).await {
        Err(SshError::WrongHostKey) => attempt(Proof::Certificate).await,
        result => result,
    }
}

/// Answers what a machine shows and asks.
struct Peer {
    host: String,
    /// Without one any host is accepted, as in OpenTofu: a new machine's key is rarely known.
    expected: Option<PublicKey>,
    agent: Option<Agent>,
}

impl client::Handler for Peer {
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

    async fn server_channel_open_agent_forward(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut client::Session,
    ) -> Result<(), SshError> {
        match &self.agent {
            Some(agent) => {
                reply.accept().await;
                agent.serve(channel);
            }
            None => reply.reject(ChannelOpenFailure::AdministrativelyProhibited).await,
        }
        Ok(())
    }
}

/// Logs in to one machine, which gets the use of the agent if it is `forwarded`.
async fn log_in<S>(
    stream: S,
    hop: &Hop,
    proof: Proof,
    agent: Option<&Agent>,
    forwarded: bool,
) -> Result<Handle<Peer>, SshError>
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let config = client::Config {
        keepalive_interval: Some(Duration::from_secs(20)),
        preferred: algorithms::preferred(hop.host_key.as_ref(), proof),
        ..Default::default()
    };
    let peer = Peer {
        host: hop.host.clone(),
        expected: hop.host_key.clone(),
        agent: agent.filter(|_| forwarded).cloned(),
    };
    let mut handle = client::connect_stream(Arc::new(config), stream, peer).await?;
    let mut accepted = with_key(&mut handle, hop).await? || with_password(&mut handle, hop).await?;
    if let Some(agent) = agent.filter(|_| !accepted) {
        accepted = agent.log_in(&mut handle, &hop.user).await?;
    }
    if accepted { Ok(handle) } else { Err(SshError::Denied) }
}

async fn with_key(handle: &mut Handle<Peer>, hop: &Hop) -> Result<bool, SshError> {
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

async fn with_password(handle: &mut Handle<Peer>, hop: &Hop) -> Result<bool, SshError> {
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
