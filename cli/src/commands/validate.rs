//! `nigari validate`: checks the configuration for any values of its variables, without a state.

use std::collections::BTreeSet;

use nigari_config::ModuleSource;
use nigari_config::testing::Rigour;
use nigari_render::Palette;
use nigari_value::Diagnostics;

use crate::configuration::{self, Directory};
use crate::context::Context;
use crate::engine;
use crate::error::{Error, OrFail, Result};
use crate::flags::{JsonArgs, TestArgs, VarArgs};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    format: JsonArgs,
    /// Leave out the test files
    #[arg(long)]
    no_tests: bool,
    #[command(flatten)]
    tests: TestArgs,
    #[command(flatten)]
    variables: VarArgs,
}

pub fn run(args: Args, context: &Context) -> Result {
    let (diagnostics, sources) = context.ui.holding(|| validate(&args, context));
    let validation = nigari_render::json::validation(&diagnostics, &sources);
    let json = || serde_json::to_vec_pretty(&validation).or_fail("Cannot write JSON");
    args.format.show(&context.ui, json, || {
        context.ui.check(&diagnostics)?;
        let Palette { bold, green, reset, .. } = context.ui.palette();
        let but = if diagnostics.is_empty() { "" } else { ", with the warnings above" };
        context.ui.line(format_args!("{bold}{green}Success!{reset} The configuration is valid{but}."));
        Ok(())
    })?;
    if diagnostics.has_errors() { Err(Error::REPORTED) } else { Ok(()) }
}

fn validate(args: &Args, context: &Context) -> Result {
    let directory = Directory::open(context, &args.variables)?;
    let check = |inputs| engine::with_host(context, |host| nigari_planner::validate(&inputs, host));
    if args.no_tests {
        return context.ui.check(&check(directory.load(context)?)?);
    }
    let suite = directory.suite(context, &args.tests, Rigour::Validate)?;
    let inputs = configuration::for_planner(context, suite.config.clone(), &directory.options.inputs)?;
    let (mut found, mut seen): (Diagnostics, _) = (check(inputs.clone())?, BTreeSet::new());
    for file in &suite.files {
        found.extend(file.faults.clone());
        for run in &file.runs {
            found.extend(run.faults.clone());
            // Others' modules are theirs to validate.
            if let Some(ModuleSource::Local(path)) = run.helper.as_ref().map(|helper| &helper.call.source)
                && seen.insert(path)
            {
                found.extend(check(inputs.with_config(suite.config_of(run).clone()))?);
            }
        }
    }
    context.ui.check(&found)
}
