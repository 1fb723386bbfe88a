//! `nigari cluster up`: a whole cluster on loopback, to try.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::num::NonZeroU32;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nigari_client::Client;
use nigari_proto::cluster::Coordinators;
use rustix::process::{Pid, Signal, kill_process};
use tokio::signal::unix::{SignalKind, signal};

use super::credentials::random_secret;
use crate::context::{Context, variable};
use crate::error::{Error, OrFail, Result};

const SERVERS: [&str; 2] = ["valkey-server", "redis-server"];
const LOOK_EVERY: Duration = Duration::from_millis(100);
const START_WITHIN: Duration = Duration::from_secs(60);
const STOP_WITHIN: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// How many workers to start
    #[arg(long, value_name = "N", default_value = "3")]
    workers: NonZeroU32,
    /// How many calls each worker runs at once
    #[arg(long, value_name = "N", default_value = "10")]
    slots: NonZeroU32,
    /// The coordinator's port [default: a free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Let the workers see this folder and your home directory, which a real cluster's would not
    #[arg(long)]
    share_disk: bool,
}

pub fn run(args: Args, context: &Context) -> Result {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().or_fail("Cannot start")?;
    let catch = |kind| runtime.block_on(async { signal(kind) }).or_fail("Cannot catch signals");
    let mut signals =
        [catch(SignalKind::interrupt())?, catch(SignalKind::terminate())?, catch(SignalKind::hangup())?];
    let mut is_stopped = || {
        let [interrupt, terminate, hangup] = &mut signals;
        runtime.block_on(async {
            tokio::select! {
                _ = interrupt.recv() => true,
                _ = terminate.recv() => true,
                _ = hangup.recv() => true,
                () = tokio::time::sleep(LOOK_EVERY) => false,
            }
        })
    };

    let mut cluster = Cluster::start(&args, context)?;
    let client = Client::new(Coordinators::new(&cluster.url, &cluster.token, None).or_fail("Cannot start")?)?;
    let (began, mut ready) = (Instant::now(), false);
    while !is_stopped() {
        cluster.check()?;
        if !ready && client.status().is_ok_and(|status| status.workers.len() == args.workers.get() as usize) {
            ready = true;
            context.ui.note(format_args!(
                "A coordinator and {} workers are up, with their logs in {} and a dashboard at http://{}. \
                 Ctrl-C stops them. In another shell:",
                args.workers,
                cluster.folder.path().display(),
                cluster.dashboard
            ));
            let token = shlex::try_quote(&cluster.token).or_fail("Invalid token")?;
            context.ui.line(format_args!("export NIGARI_COORDINATOR={} NIGARI_TOKEN={token}", cluster.url));
            context.ui.finish()?;
        } else if !ready && began.elapsed() > START_WITHIN {
            return Err(Error::new(
                "The cluster did not start",
                "The workers did not join the coordinator in time.",
            ));
        }
    }
    Ok(())
}

/// Dropping it stops its processes, the last one first, and removes their folders.
struct Cluster {
    url: String,
    dashboard: SocketAddr,
    token: String,
    processes: Vec<(Child, PathBuf)>,
    folder: tempfile::TempDir,
}

impl Cluster {
    fn start(args: &Args, context: &Context) -> Result<Self> {
        let private = fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix("nigari-cluster-")
            .permissions(private)
            .tempdir()
            .or_fail("Cannot make a folder")?;
        let listen = args.port.map_or_else(free_address, |port| Ok((Ipv4Addr::LOCALHOST, port).into()))?;
        let token = variable("NIGARI_TOKEN").unwrap_or_else(random_secret);
        let mut cluster = Self {
            url: format!("http://{listen}"),
            dashboard: free_address()?,
            token,
            processes: Vec::new(),
            folder,
        };
        let (address, password) = (free_address()?, random_secret());
        cluster.start_valkey(address, &password)?;
        let redis = format!("redis://:{password}@{address}");
        let nigari = std::env::current_exe().or_fail("Cannot find nigari")?;
        let mut coordinator = Command::new(&nigari);
        coordinator
            .args(["coordinator", "-data-dir=.", &format!("-listen={listen}")])
            .arg(format!("-http={}", cluster.dashboard))
            .env("NIGARI_REDIS", redis);
        cluster.spawn("coordinator", coordinator).or_fail("Cannot start the coordinator")?;
        let hiding = (!args.share_disk).then(|| super::hiding::mounts(cluster.folder.path())).transpose();
        let hiding = hiding.unwrap_or_else(|cause| {
            context
                .ui
                .note(format_args!("The workers see your files, as a real cluster's would not: {cause}."));
            None
        });
        for number in 1..=args.workers.get() {
            let mut worker = Command::new(&nigari);
            worker.args([
                "worker",
                "-data-dir=.",
                &format!("-slots={}", args.slots),
                &format!("-coordinator={}", cluster.url),
            ]);
            hiding.iter().for_each(|mounts| mounts.prepare(&mut worker));
            cluster.spawn(&format!("worker-{number}"), worker).or_fail("Cannot start a worker")?;
        }
        Ok(cluster)
    }

    /// Returns once it listens.
    fn start_valkey(&mut self, address: SocketAddr, password: &str) -> Result {
        let (settings, port) = (self.folder.path().join("valkey.conf"), address.port());
        let text = format!(
            "bind 127.0.0.1\nport {port}\nrequirepass {password}\nappendonly yes\nappendfsync always\n"
        );
        fs::write(&settings, text).or_fail("Cannot configure Valkey")?;
        let started = SERVERS.iter().find_map(|program| {
            let mut server = Command::new(program);
            server.arg(&settings);
            Some(self.spawn("valkey", server))
                .filter(|outcome| !outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound))
        });
        let missing = || {
            Error::new(
                "Valkey is not installed",
                format!("A cluster needs {} on the PATH.", SERVERS.join(" or ")),
            )
        };
        started.ok_or_else(missing)?.or_fail("Cannot start Valkey")?;
        let began = Instant::now();
        while TcpStream::connect(address).is_err() && began.elapsed() < START_WITHIN {
            self.check()?;
            std::thread::sleep(LOOK_EVERY);
        }
        Ok(())
    }

    /// In a process group of its own, so that Ctrl-C reaches it only in its turn.
    fn spawn(&mut self, name: &str, mut command: Command) -> std::io::Result<()> {
        let (home, log) = (self.folder.path().join(name), self.folder.path().join(format!("{name}.log")));
        fs::create_dir_all(&home)?;
        let output = File::create(&log)?;
        command.current_dir(home).env("NIGARI_TOKEN", &self.token).process_group(0);
        self.processes
            .push((command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).spawn()?, log));
        Ok(())
    }

    fn check(&mut self) -> Result {
        for (process, log) in &mut self.processes {
            if let Some(status) = process.try_wait().or_fail("Cannot watch the cluster")? {
                let name = log.file_stem().map(Path::new).unwrap_or(log).display();
                return Err(Error::new(
                    format!("The {name} ended ({status})"),
                    fs::read_to_string(&*log).unwrap_or_default(),
                ));
            }
        }
        Ok(())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for (process, _) in self.processes.iter_mut().rev() {
            let asked = Instant::now();
            if matches!(process.try_wait(), Ok(None)) {
                kill_process(Pid::from_child(process), Signal::TERM).ok();
            }
            while matches!(process.try_wait(), Ok(None)) && asked.elapsed() < STOP_WITHIN {
                std::thread::sleep(LOOK_EVERY / 10);
            }
            process.kill().and_then(|()| process.wait()).ok();
        }
    }
}

fn free_address() -> Result<SocketAddr> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .and_then(|probe| probe.local_addr())
        .or_fail("Cannot find a free port")
}
