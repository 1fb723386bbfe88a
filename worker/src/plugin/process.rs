//! One plugin process: its launch and handshake, calls to it, and its end.

use std::cell::Cell;
use std::error::Error as _;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::time::Duration;

use nigari_graph::{Listener, Plugin, Reattach};
use nigari_proto::plugin::{Empty, Printed};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::Channel;
use tonic_prost::ProstCodec;

use super::connection::Handshake;
use super::launch;
use super::logs::{self, Logs};
use super::method::{Method, Protocol};
use crate::child::{Child, Role};
use crate::output::{Lines, Tail};
use crate::site::Site;

const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(60);
const EXIT_PATIENCE: Duration = Duration::from_secs(2);
const LARGEST_MESSAGE: usize = 256 << 20;
/// The handshake holds a certificate.
const LONGEST_HANDSHAKE: u64 = 64 << 10;
/// Providers keep some 25 KB for each call until they stop.
const CALLS_TO_WEAR: u32 = 2_500;
/// A binary above this size is slow to start, and so gets four times the calls.
const LARGE_BINARY: u64 = 100 << 20;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum PluginError {
    #[error("The plugin did not start: {0}")]
    Launch(String),
    #[error("TF_REATTACH_PROVIDERS names this provider, but {0}")]
    Reattach(String),
    /// The call may or may not have been carried out.
    #[error("The plugin gave no answer: {0}")]
    Lost(String),
    #[error("The plugin does not implement {0}.")]
    Unimplemented(&'static str),
    #[error("The plugin rejected {0}: {1}")]
    Rejected(&'static str, String),
}

/// A running plugin. Dropping it kills the process, if it is ours; [`Process::stop`] asks first.
pub(crate) struct Process {
    pub protocol: Protocol,
    grpc: Grpc<Channel>,
    broken: Cell<bool>,
    calls_left: Cell<u32>,
    /// Becomes an account of how the process ended.
    ended: watch::Receiver<Option<String>>,
    /// `None` for a process that somebody else started.
    kill: Option<watch::Sender<()>>,
    /// Outlives the socket, because whatever the plugin starts inherits its name.
    sockets: Option<tempfile::TempDir>,
}

impl Process {
    pub async fn start(executable: &Path, plugin: &Plugin, site: &Site) -> Result<Self, PluginError> {
        let logs = Logs::new(&plugin.source.name, site);
        if let Some(reattach) = &plugin.reattach {
            return Self::reattach(reattach, logs).await.map_err(PluginError::Reattach);
        }
        let failed =
            |error: std::io::Error| PluginError::Launch(format!("{}: {error}.", executable.display()));
        let is_large = executable.metadata().map_err(failed)?.len() > LARGE_BINARY;
        let (command, sockets) = launch::command(executable, plugin, site, &logs).map_err(failed)?;
        let role = if plugin.traits().no_remote_objects { Role::QuietPlugin } else { Role::Plugin };
        let child = Child::start(command, role, site).await.map_err(failed)?;

        let (greet, greeting) = oneshot::channel();
        let (end, mut ended) = watch::channel(None);
        let (kill, killed) = watch::channel(());
        tokio::spawn(supervise(child, logs.clone(), greet, killed, end));
        let greeting = match timeout(HANDSHAKE_PATIENCE, greeting).await {
            Ok(Ok(line)) => line,
            Ok(Err(_)) => {
                return Err(PluginError::Launch(account(&mut ended, "it closed its output.").await));
            }
            Err(_) => {
                return Err(PluginError::Launch(
                    "timeout while waiting for plugin to start: it sent no handshake within a minute.".into(),
                ));
            }
        };
        let handshake = Handshake::parse(&greeting).map_err(PluginError::Launch)?;
        let mut process = Self::connect(&handshake, logs, ended).await.map_err(PluginError::Launch)?;
        // Ours is the only connection that the plugin ever gets, and one that is killed would leave its socket.
        if let Listener::Unix(socket) = &handshake.listener
            && socket.symlink_metadata().is_ok_and(|found| found.file_type().is_socket())
        {
            let _ = std::fs::remove_file(socket);
        }
        (process.kill, process.sockets) = (Some(kill), sockets);
        process.calls_left.set(if is_large { 4 * CALLS_TO_WEAR } else { CALLS_TO_WEAR });
        Ok(process)
    }

    async fn reattach(reattach: &Reattach, logs: Logs) -> Result<Self, String> {
        Self::connect(&Handshake::of_running(reattach)?, logs, watch::channel(None).1).await
    }

    async fn connect(
        handshake: &Handshake,
        logs: Logs,
        ended: watch::Receiver<Option<String>>,
    ) -> Result<Self, String> {
        let connected = timeout(HANDSHAKE_PATIENCE, handshake.connect()).await;
        let channel = connected.map_err(|_| "it took no connection within a minute.")??;
        let grpc = Grpc::new(channel).max_decoding_message_size(LARGEST_MESSAGE);
        tokio::spawn(drain_printed(grpc.clone(), logs));
        let (broken, calls_left) = (Cell::new(false), Cell::new(u32::MAX));
        Ok(Self { protocol: handshake.protocol, grpc, broken, calls_left, ended, kill: None, sockets: None })
    }

    pub fn is_alive(&self) -> bool {
        !self.broken.get() && self.ended.borrow().is_none()
    }

    /// Whether it has served so many calls that a fresh process would free much memory.
    pub fn is_worn(&self) -> bool {
        self.calls_left.get() == 0
    }

    pub async fn call<Q, A>(&self, method: Method, request: Q) -> Result<A, PluginError>
    where
        Q: prost::Message + 'static,
        A: prost::Message + Default + 'static,
    {
        self.calls_left.update(|left| left.saturating_sub(1));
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
        if self.kill.is_none() {
            return;
        }
        let mut ended = self.ended.clone();
        let polite = async {
            // The plugin may well exit before it answers.
            let _ = self.unary::<_, Empty>("/plugin.GRPCController/Shutdown", Empty {}).await;
            let _ = ended.wait_for(Option::is_some).await;
        };
        if timeout(EXIT_PATIENCE, polite).await.is_err() {
            self.kill();
            let _ = ended.wait_for(Option::is_some).await;
        }
    }

    /// Its calls end unanswered.
    pub fn kill(&self) {
        self.kill.iter().for_each(|kill| kill.send_replace(()));
    }
}

/// How the process ended, if it does so soon.
async fn account(ended: &mut watch::Receiver<Option<String>>, otherwise: &str) -> String {
    let waited = timeout(EXIT_PATIENCE, ended.wait_for(Option::is_some)).await;
    waited.ok().and_then(Result::ok).and_then(|end| end.clone()).unwrap_or_else(|| otherwise.to_owned())
}

/// Passes on the first line of standard output, drains the rest, and reports the process's end with its stderr.
async fn supervise(
    mut child: Child,
    logs: Logs,
    greet: oneshot::Sender<String>,
    mut killed: watch::Receiver<()>,
    end: watch::Sender<Option<String>>,
) {
    let (stdout, stderr) = (child.process.stdout.take(), child.process.stderr.take());
    let mut tail = Tail::default();
    let status = {
        let greeting = async {
            let Some(mut stdout) = stdout.map(BufReader::new) else { return };
            let mut line = Vec::new();
            if (&mut stdout)
                .take(LONGEST_HANDSHAKE)
                .read_until(b'\n', &mut line)
                .await
                .is_ok_and(|count| count > 0)
            {
                let _ = greet.send(String::from_utf8_lossy(&line).into_owned());
                read_lines(stdout, |line| logs.show(line)).await;
            }
        };
        let errors = async {
            let Some(stderr) = stderr else { return };
            read_lines(stderr, |line| {
                logs.show(line);
                if !logs::is_record(line) {
                    tail.push(line);
                }
            })
            .await;
        };
        let mut drained =
            std::pin::pin!(futures::future::maybe_done(futures::future::join(greeting, errors)));
        let exit = async {
            tokio::select! {
                status = child.process.wait() => return status,
                _ = killed.changed() => {}
            }
            child.kill();
            child.process.wait().await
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

async fn read_lines(mut source: impl AsyncRead + Unpin, mut each: impl FnMut(&str)) {
    let (mut lines, mut chunk) = (Lines::default(), Vec::with_capacity(16 * 1024));
    while source.read_buf(&mut chunk).await.is_ok_and(|count| count > 0) {
        lines.push(&chunk, &mut each);
        chunk.clear();
    }
    lines.flush(each);
}

/// A plugin sends what it prints after the handshake over gRPC, and blocks unless somebody takes it.
async fn drain_printed(mut grpc: Grpc<Channel>, logs: Logs) -> Option<()> {
    grpc.ready().await.ok()?;
    let path = PathAndQuery::from_static("/plugin.GRPCStdio/StreamStdio");
    let codec = ProstCodec::<Empty, Printed>::default();
    let mut stream =
        grpc.server_streaming(tonic::Request::new(Empty {}), path, codec).await.ok()?.into_inner();
    let mut lines = Lines::default();
    loop {
        lines.push(&stream.message().await.ok()??.data, |line| logs.show(line));
    }
}
