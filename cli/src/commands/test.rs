//! `nigari test`: runs the module's test files.

use nigari_config::testing::{Rigour, TestFile};

use crate::configuration::{self, Directory};
use crate::context::Context;
use crate::error::Result;
use crate::flags::{TestArgs, VarArgs};
use crate::testing;

const EXAMPLES: &str = "Examples:
  nigari init && nigari test
  nigari test -filter=tests/network.tftest.hcl -verbose";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Run only this test file, by its path from here; repeatable
    #[arg(long, value_name = "FILE")]
    filter: Vec<String>,
    /// Show the plan or the state of each run
    #[arg(long)]
    verbose: bool,
    #[command(flatten)]
    tests: TestArgs,
    #[command(flatten)]
    variables: VarArgs,
}

pub fn run(args: Args, context: &Context) -> Result {
    let directory = Directory::open_to_test(context, &args.variables, &args.tests)?;
    let suite = directory.suite(context, &args.tests, Rigour::Test)?;
    let base = configuration::unassigned(context, suite.config.clone())?;
    for name in args.filter.iter().filter(|name| !suite.files.iter().any(|file| file.name == **name)) {
        context.ui.warn(
            "Unknown test file",
            format!("-filter names {name}, which is not the path of a test file from here."),
        );
    }
    let chosen =
        |file: &&TestFile| args.filter.is_empty() || args.filter.iter().any(|name| file.name == *name);
    let files: Vec<_> = suite.files.iter().filter(chosen).collect();
    testing::run(context, &suite, &files, &directory.options, &base, args.verbose)
}
