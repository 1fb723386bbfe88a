//! `nigari cluster`: the ways to come by a cluster.

mod credentials;
mod hiding;
mod up;

use crate::context::Context;
use crate::error::Result;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Subcommand,
}

#[derive(clap::Subcommand)]
enum Subcommand {
    /// Run Valkey, a coordinator and workers on this machine, until Ctrl-C
    Up(up::Args),
    /// Make the tokens and certificates of a new cluster
    Credentials(credentials::Args),
}

pub fn run(args: Args, context: &Context) -> Result {
    match args.command {
        Subcommand::Up(args) => up::run(args, context),
        Subcommand::Credentials(args) => credentials::run(args, context),
    }
}
