//! `nigari completions`: a script that teaches a shell our commands and flags.

use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use crate::context::Context;
use crate::error::Result;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(nigari completions bash)")]
pub struct Args {
    shell: Shell,
}

pub fn run(args: Args, context: &Context) -> Result {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "nigari", &mut script);
    context.ui.print(script);
    Ok(())
}
