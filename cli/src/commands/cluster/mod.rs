//! `nigari cluster`: the ways to come by a cluster.

mod credentials;
mod hiding;
mod token;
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
    /// Make a named token, add it to a coordinator's -tokens file, and print it
    Token(token::Args),
}

pub fn run(args: Args, context: &Context) -> Result {
    match args.command {
        Subcommand::Up(args) => up::run(args, context),
        Subcommand::Credentials(args) => credentials::run(args, context),
        Subcommand::Token(args) => token::run(args, context),
    }
}
