//! `nigari coordinator`: leads a cluster, or stands by to.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use nigari_coordinator::cluster::{self, Options};
use nigari_proto::cluster::frame::MAX_MESSAGE;
use nigari_service::{Certificate, Identity, Network, Role, Tokens};

use crate::context::{Context, variable};
use crate::engine::redis_key;
use crate::error::{Error, OrFail, Result};

const ENVIRONMENT: &str = "Environment:
  NIGARI_TOKEN              the token of every role that has none of its own
  NIGARI_WORKER_TOKEN       for workers
  NIGARI_SUBMITTER_TOKEN    for those who start runs, and so may run code on the workers
  NIGARI_VIEWER_TOKEN       for those who only look
  NIGARI_REDIS_KEY          encrypts what goes into Redis [default: NIGARI_TOKEN]
  NIGARI_REDIS_FALLBACK_KEY only decrypts, while that key is being changed

Example:
  nigari coordinator -listen=0.0.0.0:7700 -tls-cert=cert.pem -tls-key=key.pem -redis=redis://valkey -data-dir=/var/lib/nigari";

const SHORTEST_LEASE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(after_help = ENVIRONMENT)]
pub struct Args {
    /// Where workers and clients connect; beyond loopback it needs TLS
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7700")]
    listen: SocketAddr,
    /// Where the dashboard, /metrics, /healthz and /readyz are served; beyond loopback it needs TLS
    #[arg(long, value_name = "ADDR")]
    http: Option<SocketAddr>,
    /// Where /metrics and the probes alone are served, without TLS
    #[arg(long, value_name = "ADDR")]
    metrics: Option<SocketAddr>,
    /// Named tokens, as `nigari cluster token` adds them; changes take effect without a restart
    #[arg(long, value_name = "FILE")]
    tokens: Option<PathBuf>,
    /// redis://, rediss://, redis+cluster://HOST:PORT,HOST:PORT, or redis+sentinel://HOST:PORT,HOST:PORT/SERVICE
    #[arg(long, value_name = "URL", env = "NIGARI_REDIS", hide_env_values = true)]
    redis: String,
    /// For provider binaries and the files of live runs
    #[arg(long, value_name = "DIR")]
    pub data_dir: PathBuf,
    /// The certificate chain, in PEM; a new one takes effect without a restart
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// How long a standby waits for a silent leader
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = lease)]
    lease: Duration,
    /// How long a worker may stay away before what it runs is given up
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = humantime::parse_duration)]
    worker_grace: Duration,
    /// How long an ended run is remembered
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = humantime::parse_duration)]
    keep_runs: Duration,
    /// How long a plan waits for its approval, and holds its state's lock meanwhile
    #[arg(long, value_name = "DURATION", default_value = "12h", value_parser = humantime::parse_duration)]
    approval_timeout: Duration,
    /// The most memory that the evaluation of one run may take, such as 512MiB [default: a third of all]
    #[arg(long, value_name = "SIZE")]
    run_memory: Option<ByteSize>,
    /// The most that a client may send at once: its configuration, state and saved plan together
    #[arg(long, value_name = "BYTES", default_value_t = MAX_MESSAGE, value_parser = clap::value_parser!(u64).range(1..=MAX_MESSAGE))]
    max_message: u64,
}

fn lease(text: &str) -> std::result::Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(length) if length < SHORTEST_LEASE => Err(format!("a lease lasts at least {SHORTEST_LEASE:?}")),
        parsed => parsed.map_err(|error| error.to_string()),
    }
}

pub fn run(args: Args, _: &Context) -> Result {
    let identity = args.tls_cert.zip(args.tls_key).map(|(certificate, key)| Identity { certificate, key });
    let certificate = identity.map(Certificate::follow).transpose();
    let network = Network {
        listen: args.listen,
        http: args.http,
        metrics: args.metrics,
        certificate: certificate.or_fail("The coordinator cannot use its certificate and key")?,
        tokens: tokens(args.tokens)?,
        max_message: args.max_message,
    };
    Ok(cluster::serve(Options {
        network,
        redis: args.redis,
        redis_key: redis_key()?,
        data_dir: args.data_dir,
        lease: args.lease,
        worker_grace: args.worker_grace,
        keep_runs: args.keep_runs,
        approval_timeout: args.approval_timeout,
        run_memory: args.run_memory.map(|size| size.as_u64()),
    })?)
}

fn tokens(file: Option<PathBuf>) -> Result<Tokens> {
    let variables = [
        (Role::Worker, "NIGARI_WORKER_TOKEN"),
        (Role::Submitter, "NIGARI_SUBMITTER_TOKEN"),
        (Role::Viewer, "NIGARI_VIEWER_TOKEN"),
    ];
    let token = |(role, name)| Some((role, variable(name).or_else(|| variable("NIGARI_TOKEN"))?));
    let of_roles: Vec<_> = variables.into_iter().filter_map(token).collect();
    let has = |wanted| of_roles.iter().any(|(role, _)| *role == wanted);
    if file.is_none() && !(has(Role::Worker) && has(Role::Submitter)) {
        let detail = "Every call to a coordinator needs a token. Put a long random one in NIGARI_TOKEN, or one each in \
                      NIGARI_WORKER_TOKEN and NIGARI_SUBMITTER_TOKEN, or give -tokens.";
        return Err(Error::new("No token", detail));
    }
    Tokens::open(&of_roles, file).or_fail("The coordinator cannot use its tokens")
}
