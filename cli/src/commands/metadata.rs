//! `nigari metadata`: facts about the language, for editors.

use crate::context::Context;
use crate::error::{OrFail, Result};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print the signatures of the built-in functions
    Functions {
        /// Print JSON, which is the only format
        #[arg(long, required = true)]
        json: bool,
    },
}

pub fn run(Args { command: Command::Functions { .. } }: Args, context: &Context) -> Result {
    let document = nigari_render::json::functions(&nigari_functions::signatures());
    context.ui.print(document.or_fail("Cannot show the functions")?);
    context.ui.print("\n");
    Ok(())
}
