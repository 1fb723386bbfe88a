//! One plugin process: its launch and handshake, calls to it, and its end.

use std::cell::Cell;
use std::error::Error as _;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use nigari_proto::plugin::{Empty, Printed};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::{Channel, Endpoint};
use tonic_prost::ProstCodec;

use super::method::{Method, Protocol};
use crate::output::{Lines, Tail};
use crate::site::{self, Site};

/// Tells a plugin that a host started it, not a person.
const COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(60);
const EXIT_PATIENCE: Duration = Duration::from_secs(2);
const LARGEST_MESSAGE: usize = 256 << 20;
/// Large enough that a schema of several megabytes arrives without waiting for window updates.
const WINDOW: u32 = 16 << 20;

/// How much a provider costs to start and to keep, judged by the size of its binary.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Weight {
    Light,
    Heavy,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum PluginError {
    #[error("The plugin did not start: {0}")]
    Launch(String),
    /// The call may or may not have been carried out.
    #[error("The plugin gave no answer: {0}")]
    Lost(String),
    #[error("The plugin does not implement {0}.")]
    Unimplemented(&'static str),
    #[error("The plugin rejected {0}: {1}")]
    Rejected(&'static str, String),
}

/// A running plugin. Dropping it kills the process; [`Process::stop`] asks first.
pub(crate) struct Process {
    pub protocol: Protocol,
    weight: Weight,
    grpc: Grpc<Channel>,
    broken: Cell<bool>,
    calls: Cell<u32>,
    /// Becomes an account of how the process ended.
    ended: watch::Receiver<Option<String>>,
    kill: watch::Sender<()>,
    /// Outlives the socket, because whatever the plugin starts inherits its name.
    _sockets: tempfile::TempDir,
}

impl Process {
    pub async fn start(binary: &Path, name: &str, site: &Site) -> Result<Self, PluginError> {
        let failed = |error: std::io::Error| PluginError::Launch(format!("{}: {error}.", binary.display()));
        let weight =
            if binary.metadata().map_err(failed)?.len() > 100 << 20 { Weight::Heavy } else { Weight::Light };
        let sockets = tempfile::Builder::new()
            .prefix("nigari-")
            .permissions(std::fs::Permissions::from_mode(0o700))
            .tempdir()
            .map_err(failed)?;
        let logs = Logs::wanted(site);
        let mut command = site.command(std::path::absolute(binary).map_err(failed)?);
        command.env("PLUGIN_UNIX_SOCKET_DIR", sockets.path());
        prepare(&mut command, name, site, logs, weight);
        let child = site::launch(command).await.map_err(failed)?;

        let (greet, greeting) = oneshot::channel();
        let (end, mut ended) = watch::channel(None);
        let (kill, killed) = watch::channel(());
        tokio::spawn(supervise(child, name.to_owned(), logs, greet, killed, end));
        let greeting = match timeout(HANDSHAKE_PATIENCE, greeting).await {
            Ok(Ok(line)) => line,
            Ok(Err(_)) => {
                return Err(PluginError::Launch(account(&mut ended, "it closed its output.").await));
            }
            Err(_) => return Err(PluginError::Launch("it sent no handshake within a minute.".into())),
        };
        let (protocol, url) = parse_handshake(&greeting).map_err(PluginError::Launch)?;
        let unreachable = |error| PluginError::Launch(format!("cannot connect to {url}: {error}."));
        let endpoint = Endpoint::from_shared(url.clone()).map_err(unreachable)?;
        let endpoint = endpoint.initial_stream_window_size(WINDOW).initial_connection_window_size(WINDOW);
        let grpc = Grpc::new(endpoint.connect().await.map_err(unreachable)?)
            .max_decoding_message_size(LARGEST_MESSAGE);
        // Ours is the only connection that the plugin ever gets.
        for socket in sockets.path().read_dir().map_err(failed)?.flatten() {
            std::fs::remove_file(socket.path()).map_err(failed)?;
        }
        tokio::spawn(drain_printed(grpc.clone(), name.to_owned(), logs));
        Ok(Self {
            protocol,
            weight,
            grpc,
            broken: Cell::new(false),
            calls: Cell::new(0),
            ended,
            kill,
            _sockets: sockets,
        })
    }

    pub fn is_alive(&self) -> bool {
        !self.broken.get() && self.ended.borrow().is_none()
    }

    /// How many times over it has served the calls that one process should. Providers keep some 25 KB for each.
    pub fn wear(&self) -> u32 {
        self.calls.get()
            / match self.weight {
                Weight::Light => 2_500,
                Weight::Heavy => 10_000,
            }
    }

    pub async fn call<Q, A>(&self, method: Method, request: Q) -> Result<A, PluginError>
    where
        Q: prost::Message + 'static,
        A: prost::Message + Default + 'static,
    {
        self.calls.set(self.calls.get().saturating_add(1));
        let path = method.path(self.protocol);
        let status = match self.unary(path, request).await {
            Ok(answer) => return Ok(answer),
            Err(status) => status,
        };
        let name = path.rsplit('/').next().unwrap_or(path);
        // Only a failure of the transport has a source; a status that the plugin sent has none.
        if status.source().is_some() || !self.is_alive() {
            self.broken.set(true);
            let otherwise = format!("the connection broke during {name}: {}.", status.message());
            return Err(PluginError::Lost(account(&mut self.ended.clone(), &otherwise).await));
        }
        Err(match status.code() {
            tonic::Code::Unimplemented => PluginError::Unimplemented(name),
            _ => PluginError::Rejected(name, status.message().to_owned()),
        })
    }

    async fn unary<Q, A>(&self, path: &'static str, request: Q) -> Result<A, tonic::Status>
    where
        Q: prost::Message + 'static,
        A: prost::Message + Default + 'static,
    {
        let mut grpc = self.grpc.clone();
        grpc.ready().await.map_err(|error| tonic::Status::from_error(error.into()))?;
        let path = PathAndQuery::from_static(path);
        Ok(grpc.unary(tonic::Request::new(request), path, ProstCodec::default()).await?.into_inner())
    }

    /// Asks the plugin to exit, kills it if it lingers, and returns once it is gone.
    pub async fn stop(&self) {
        self.broken.set(true);
        let mut ended = self.ended.clone();
        let polite = async {
            // The plugin may well exit before it answers.
            let _ = self.unary::<_, Empty>("/plugin.GRPCController/Shutdown", Empty {}).await;
            let _ = ended.wait_for(Option::is_some).await;
        };
        if timeout(EXIT_PATIENCE, polite).await.is_err() {
            self.kill.send_replace(());
            let _ = ended.wait_for(Option::is_some).await;
        }
    }
}

/// How the process ended, if it does so soon.
async fn account(ended: &mut watch::Receiver<Option<String>>, otherwise: &str) -> String {
    let waited = timeout(EXIT_PATIENCE, ended.wait_for(Option::is_some)).await;
    waited.ok().and_then(Result::ok).and_then(|end| end.clone()).unwrap_or_else(|| otherwise.to_owned())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Logs {
    Shown,
    Off,
}

impl Logs {
    fn wanted(site: &Site) -> Self {
        match site.var("TF_LOG_PROVIDER").or_else(|| site.var("TF_LOG")) {
            Some(level) if !level.eq_ignore_ascii_case("off") => Self::Shown,
            _ => Self::Off,
        }
    }

    fn show(self, provider: &str, line: &str) {
        if self == Self::Shown {
            tracing::debug!(target: "nigari::provider", provider, "{line}");
        }
    }
}

fn prepare(command: &mut Command, name: &str, site: &Site, logs: Logs, weight: Weight) {
    command.env("TF_PLUGIN_MAGIC_COOKIE", COOKIE).env("PLUGIN_PROTOCOL_VERSIONS", "5,6");
    command.env_remove("PLUGIN_CLIENT_CERT").stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut default = |key: &str, value: &str| {
        if site.var(key).is_none() {
            command.env(key, value);
        }
    };
    // Left to itself a provider traces everything, which costs it more than the calls do.
    if logs == Logs::Off {
        default("TF_LOG_SDK", "off");
        default(&format!("TF_LOG_PROVIDER_{}", name.to_uppercase().replace('-', "_")), "off");
    }
    if weight == Weight::Light {
        default("GOGC", "400");
    }
}

/// Reads `CORE|PROTOCOL|NETWORK|ADDRESS|TRANSPORT`, and gives the protocol and a URL to connect to.
fn parse_handshake(line: &str) -> Result<(Protocol, String), String> {
    let fields: Vec<_> = line.trim().split('|').collect();
    let ["1", version, network, address, rest @ ..] = fields.as_slice() else {
        return Err(format!("it printed {:?} instead of a handshake. Is it a provider?", line.trim()));
    };
    let protocol = match (*version, rest.first()) {
        ("5", Some(&"grpc")) => Protocol::V5,
        ("6", Some(&"grpc")) => Protocol::V6,
        _ => {
            return Err(format!("it speaks plugin protocol {version}, and nigari speaks 5 and 6 over gRPC."));
        }
    };
    match *network {
        "unix" => Ok((protocol, format!("unix://{address}"))),
        _ => Err(format!("it listens on {network}, and nigari only connects to a plugin's Unix socket.")),
    }
}

/// Passes on the first line of standard output, drains the rest, and reports the process's end with its stderr.
async fn supervise(
    mut child: Child,
    name: String,
    logs: Logs,
    greet: oneshot::Sender<String>,
    mut killed: watch::Receiver<()>,
    end: watch::Sender<Option<String>>,
) {
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    let mut tail = Tail::default();
    let status = {
        let greeting = async {
            let Some(mut stdout) = stdout.map(BufReader::new) else { return };
            let mut line = Vec::new();
            if (&mut stdout).take(4096).read_until(b'\n', &mut line).await.is_ok_and(|count| count > 0) {
                let _ = greet.send(String::from_utf8_lossy(&line).into_owned());
                read_lines(stdout, |line| logs.show(&name, line)).await;
            }
        };
        let errors = async {
            let Some(stderr) = stderr else { return };
            read_lines(stderr, |line| {
                logs.show(&name, line);
                // Log records may hold anything that the provider was sent; a crash report is plain text.
                if !is_log_record(line) {
                    tail.push(line);
                }
            })
            .await;
        };
        let mut drained =
            std::pin::pin!(futures::future::maybe_done(futures::future::join(greeting, errors)));
        let exit = async {
            tokio::select! {
                status = child.wait() => return status,
                _ = killed.changed() => {}
            }
            site::kill_group(&child);
            child.wait().await
        };
        let mut exit = std::pin::pin!(exit);
        let status = tokio::select! {
            status = &mut exit => status,
            () = &mut drained => exit.await,
        };
        // A grandchild can hold the pipes open for ever.
        let _ = timeout(Duration::from_millis(200), drained).await;
        status
    };
    let status = status.map_or_else(|error| error.to_string(), |status| status.to_string());
    end.send_replace(Some(match tail.text().trim() {
        "" => format!("its process ended ({status}), and printed nothing."),
        printed => format!("its process ended ({status}), and printed:\n\n{printed}"),
    }));
}

fn is_log_record(line: &str) -> bool {
    line.starts_with("{\"@") || ["[TRACE]", "[DEBUG]", "[INFO]"].iter().any(|level| line.contains(level))
}

async fn read_lines(mut source: impl AsyncRead + Unpin, mut each: impl FnMut(&str)) {
    let (mut lines, mut chunk) = (Lines::default(), Vec::with_capacity(16 * 1024));
    while source.read_buf(&mut chunk).await.is_ok_and(|count| count > 0) {
        lines.push(&chunk, &mut each);
        chunk.clear();
    }
    lines.flush(each);
}

/// A plugin sends what it prints after the handshake over gRPC, and blocks unless somebody takes it.
async fn drain_printed(mut grpc: Grpc<Channel>, name: String, logs: Logs) -> Option<()> {
    grpc.ready().await.ok()?;
    let path = PathAndQuery::from_static("/plugin.GRPCStdio/StreamStdio");
    let codec = ProstCodec::<Empty, Printed>::default();
    let mut stream =
        grpc.server_streaming(tonic::Request::new(Empty {}), path, codec).await.ok()?.into_inner();
    let mut lines = Lines::default();
    loop {
        lines.push(&stream.message().await.ok()??.data, |line| logs.show(&name, line));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handshake_names_protocol_and_socket() {
        assert_eq!(parse_handshake("1|6|unix|/tmp/s|grpc|\n"), Ok((Protocol::V6, "unix:///tmp/s".into())));
        for (line, cause) in
            [("hello", "instead of"), ("1|4|unix|/s|netrpc", "protocol 4"), ("1|5|tcp|:1|grpc", "tcp")]
        {
            assert!(parse_handshake(line).unwrap_err().contains(cause), "{line}");
        }
    }
}
