//! `nigari get`: installs modules, and nothing else of what `init` does.

use nigari_install::{CliConfig, ModuleInstaller, Selection, Services};

use crate::configuration::{Directory, workdir};
use crate::context::Context;
use crate::downloads::Downloads;
use crate::error::Result;
use crate::flags::{TestArgs, VarArgs};

#[derive(clap::Args)]
pub struct Args {
    /// Fetch installed modules again, at the newest versions that the constraints allow
    #[arg(long)]
    update: bool,
    #[command(flatten)]
    tests: TestArgs,
    #[command(flatten)]
    variables: VarArgs,
}

pub fn run(args: Args, context: &Context) -> Result {
    let selection = if args.update { Selection::Upgrade } else { Selection::Keep };
    let settings = CliConfig::load(&context.original_dir)?;
    let directory = Directory::open(context, &args.variables)?;
    let downloads = Downloads::new(&context.ui);
    let services = Services::new(&settings, &downloads);
    let loaded = ModuleInstaller::new(&workdir(context), &services, selection)
        .install(&directory.options, &args.tests.test_directory);
    context.ui.loaded(loaded).map(drop)
}
