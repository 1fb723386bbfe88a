//! `nigari state pull`: the state file on standard output, or nothing if there is none.

use crate::backend::{self, StateArgs};
use crate::context::Context;
use crate::engine::read_state;
use crate::error::{OrFail, Result};
use crate::flags::VarArgs;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  nigari state pull > copy.tfstate")]
pub struct Args {
    #[command(flatten)]
    variables: VarArgs,
}

pub fn run(args: Args, context: &Context) -> Result {
    let state =
        read_state(context, &backend::load_and_locate(context, &args.variables, &StateArgs::default())?)?;
    if super::require_stored(&state).is_ok() {
        context.ui.print(nigari_state::file::to_vec(&state).or_fail("Cannot write the state")?);
    }
    Ok(())
}
