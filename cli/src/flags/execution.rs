//! Where a run executes, and how fast.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::Args;
use globset::{Glob, GlobSet, GlobSetBuilder};
use nigari_scheduler::{Limit, Pattern, Rate, Rules};

use super::ClusterFlags;
use crate::context::variable;
use crate::error::{OrFail, Result};

/// The pool of a worker that names none, and of the worker in this process.
pub const DEFAULT_POOL: &str = "default";

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Execution")]
pub struct ExecutionArgs {
    /// How many calls run at once [default: 10, or on a cluster the sum of the workers' slots]
    #[arg(long, value_name = "N")]
    parallelism: Option<NonZeroU32>,
    /// At most N calls at once for a provider, resource type or address glob; repeatable
    #[arg(long, value_name = "PATTERN=N")]
    limit: Vec<Limit>,
    /// At most N calls a second for a provider, resource type or address glob; repeatable
    #[arg(long, value_name = "PATTERN=N/s")]
    rate: Vec<Rate>,
    /// Let these changes run in several provider processes at once; repeatable
    #[arg(long, value_name = "PATTERN")]
    spread: Vec<Pattern>,
    /// Stop idle provider processes above this many on each worker
    #[arg(long, value_name = "N")]
    pub max_providers: Option<NonZeroU32>,
    /// Without a cluster, keep the journal in Redis (also NIGARI_REDIS), encrypted with NIGARI_REDIS_KEY
    #[arg(long, value_name = "URL")]
    pub redis: Option<String>,
    #[command(flatten)]
    pub cluster: ClusterFlags,
    /// Run on the cluster's workers of this pool [default: default, or a saved plan's]
    #[arg(long, value_name = "NAME")]
    pub pool: Option<String>,
    /// Print the run's id, and leave it to the cluster
    #[arg(long)]
    pub detach: bool,
    /// Send this file or folder to the cluster too (also NIGARI_INCLUDE, and `include` in nigari.toml); repeatable
    #[arg(long, value_name = "PATH")]
    pub include: Vec<PathBuf>,
    #[command(flatten)]
    pub pass_env: PassEnvArgs,
}

impl ExecutionArgs {
    pub fn rules(&self, pool: &str) -> Rules {
        Rules {
            pool: pool.to_owned(),
            parallelism: self.parallelism.map(NonZeroU32::get),
            limits: self.limit.clone(),
            rates: self.rate.clone(),
            spread: self.spread.clone(),
            snapshot_every: None,
            group: None,
        }
    }
}

#[derive(Args, Clone, Default)]
pub struct PassEnvArgs {
    /// Send these environment variables to the cluster, for this run alone (also NIGARI_PASS_ENV). Those of
    /// a !GLOB stay here, without a warning
    #[arg(long, value_name = "GLOB[,GLOB]")]
    pass_env: Vec<String>,
}

impl PassEnvArgs {
    /// The variables that are named. nigari's own never are, since they hold its secrets.
    pub fn variables(&self) -> Result<BTreeMap<String, String>> {
        let [sent, kept] = self.globs()?;
        let all = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Ok(all
            .filter(|(name, _)| sent.is_match(name) && !kept.is_match(name) && !name.starts_with("NIGARI_"))
            .collect())
    }

    /// The names that are to be sent, and those that are to stay.
    pub fn globs(&self) -> Result<[GlobSet; 2]> {
        let lists = if self.pass_env.is_empty() {
            Vec::from_iter(variable("NIGARI_PASS_ENV"))
        } else {
            self.pass_env.clone()
        };
        let [mut sent, mut kept] = [GlobSetBuilder::new(), GlobSetBuilder::new()];
        for glob in lists.iter().flat_map(|list| list.split(',')).map(str::trim) {
            let (set, glob) = glob.strip_prefix('!').map_or((&mut sent, glob), |glob| (&mut kept, glob));
            set.add(Glob::new(glob).or_fail("Invalid -pass-env")?);
        }
        Ok([sent.build().or_fail("Invalid -pass-env")?, kept.build().or_fail("Invalid -pass-env")?])
    }
}
