//! The commands, one file each, and the dispatch to them.

mod apply;
mod cluster;
mod completions;
mod console;
mod coordinator;
mod doubts;
pub mod drift;
mod fmt;
mod force_unlock;
mod get;
mod graph;
mod import;
mod init;
mod login;
mod metadata;
mod output;
mod plan;
mod provider_packages;
mod providers;
mod resolve;
mod roots;
mod runs;
mod show;
pub mod state;
mod taint;
mod test;
mod validate;
mod verify;
mod version;
mod worker;
mod workers;
mod workspace;

use std::path::PathBuf;

use clap::{Arg, ArgAction, Parser, Subcommand};
use tracing::level_filters::LevelFilter;

use crate::context::Context;
use crate::error::Result;
use crate::flags::{Streamed, ViewArgs};

const VERSION_HELP: &str = "Print the OpenTofu version that nigari follows, and then its own";
const EXAMPLES: &str = "Examples:
  nigari init && nigari apply           apply the configuration in this directory
  nigari plan -out=change.plan          save a plan to review
  nigari apply change.plan              apply exactly that plan
  nigari plan -all                      plan every root below this directory as one
  nigari verify                         compare nigari's plan with OpenTofu's";

/// Plans and applies OpenTofu configurations, on one machine or many.
#[derive(Parser)]
#[command(name = "nigari", args_override_self = true, max_term_width = 110, after_help = EXAMPLES)]
#[command(arg = Arg::new("version").long("version").action(ArgAction::SetTrue).help(VERSION_HELP))]
pub struct Cli {
    /// Change into this directory first
    #[arg(long, value_name = "DIR")]
    pub chdir: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub view: ViewArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Install providers and modules, and set up the backend
    Init(Streamed<init::Args>),
    /// Check the configuration, without a state or any remote service
    Validate(validate::Args),
    /// Run the test files of this module
    Test(Streamed<test::Args>),
    /// Rewrite configuration files in the canonical style
    Fmt(fmt::Args),
    /// Show what an apply would change
    Plan(Streamed<plan::Args>),
    /// Make the infrastructure match the configuration
    Apply(Streamed<apply::Args>),
    /// Destroy every object in the state
    Destroy(Streamed<apply::FreshArgs>),
    /// Record in the state what has changed outside, without asking
    Refresh(Streamed<apply::FreshArgs>),
    /// List the objects that have changed outside, without locking or writing the state
    Drift(drift::Args),
    /// Compare nigari's plan with OpenTofu's or Terraform's, and change nothing
    Verify(verify::Args),
    /// Show the state or a saved plan
    Show(show::Args),
    /// Print the root module's outputs
    Output(output::Args),
    /// Evaluate expressions against the configuration and the state
    Console(Streamed<console::Args>),
    /// Draw a plan or the configuration, for Graphviz
    Graph(graph::Args),
    /// List the roots in and below this folder, and which read which
    Roots(roots::Args),
    /// Put an existing object into the state
    Import(Streamed<import::Args>),
    /// Look into the state, or edit it
    State(state::Args),
    /// Have the next apply replace an instance
    Taint(Streamed<taint::Args>),
    /// Take an instance's taint away
    Untaint(Streamed<taint::Args>),
    /// Keep several states for one configuration
    #[command(alias = "env")]
    Workspace(workspace::Args),
    /// Release a lock whose holder is gone
    ForceUnlock(Streamed<force_unlock::Args>),
    /// List the creates that were never answered
    Doubts(doubts::Args),
    /// Settle a create that is in doubt
    Resolve(resolve::Args),
    /// Follow and cancel a cluster's runs
    Runs(runs::Args),
    /// List a cluster's workers
    Workers(workers::Args),
    /// Lead a cluster, or stand by to
    Coordinator(coordinator::Args),
    /// Run operations for a cluster
    Worker(worker::Args),
    /// Try a cluster on this machine, or make the credentials of a real one
    Cluster(cluster::Args),
    /// Install modules only
    Get(Streamed<get::Args>),
    /// Show the providers that the configuration needs
    Providers(providers::Args),
    /// Describe the language, for editors
    Metadata(metadata::Args),
    /// Get and save a token for a host
    Login(Streamed<login::Args>),
    /// Forget a host's token
    Logout(Streamed<login::LogoutArgs>),
    /// Print nigari's version
    Version(version::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

impl Command {
    pub fn run(self, context: &Context) -> Result {
        match self {
            Self::Init(args) => args.run(context, init::run),
            Self::Validate(args) => validate::run(args, context),
            Self::Test(args) => args.run(context, test::run),
            Self::Fmt(args) => fmt::run(args, context),
            Self::Plan(args) => args.run(context, plan::run),
            Self::Apply(args) => args.run(context, apply::run),
            Self::Destroy(args) => args.run(context, apply::destroy),
            Self::Refresh(args) => args.run(context, apply::refresh),
            Self::Drift(args) => drift::run(args, context),
            Self::Verify(args) => verify::run(args, context),
            Self::Show(args) => show::run(args, context),
            Self::Output(args) => output::run(args, context),
            Self::Console(args) => args.run(context, console::run),
            Self::Graph(args) => graph::run(args, context),
            Self::Roots(args) => roots::run(args, context),
            Self::Import(args) => args.run(context, import::run),
            Self::State(args) => state::run(args, context),
            Self::Taint(args) => args.run(context, taint::taint),
            Self::Untaint(args) => args.run(context, taint::untaint),
            Self::Workspace(args) => workspace::run(args, context),
            Self::ForceUnlock(args) => args.run(context, force_unlock::run),
            Self::Doubts(args) => doubts::run(args, context),
            Self::Resolve(args) => resolve::run(args, context),
            Self::Runs(args) => runs::run(args, context),
            Self::Workers(args) => workers::run(args, context),
            Self::Coordinator(args) => coordinator::run(args, context),
            Self::Worker(args) => worker::run(args, context),
            Self::Cluster(args) => cluster::run(args, context),
            Self::Get(args) => args.run(context, get::run),
            Self::Providers(args) => providers::run(args, context),
            Self::Metadata(args) => metadata::run(args, context),
            Self::Login(args) => args.run(context, login::run),
            Self::Logout(args) => args.run(context, login::logout),
            Self::Version(args) => version::run(args, context),
            Self::Completions(args) => completions::run(args, context),
        }
    }

    /// The others print values there, which a warning would spoil.
    pub fn warns_on_stdout(&self) -> bool {
        matches!(
            self,
            Self::Init(_)
                | Self::Get(_)
                | Self::Validate(_)
                | Self::Test(_)
                | Self::Plan(_)
                | Self::Apply(_)
                | Self::Destroy(_)
                | Self::Refresh(_)
                | Self::Import(_)
                | Self::Taint(_)
                | Self::Untaint(_)
        )
    }

    /// That of a service.
    pub fn data_dir(&self) -> Option<&std::path::Path> {
        match self {
            Self::Coordinator(args) => Some(&args.data_dir),
            Self::Worker(args) => Some(&args.data_dir),
            _ => None,
        }
    }

    pub fn is_service(&self) -> bool {
        matches!(self, Self::Coordinator(_) | Self::Worker(_))
    }

    /// What is logged without `TF_LOG`.
    pub fn log_level(&self) -> LevelFilter {
        if self.is_service() { LevelFilter::INFO } else { LevelFilter::OFF }
    }
}
