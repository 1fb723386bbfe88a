//! `nigari validate`: checks the configuration for any values of its variables, without a state.

use std::collections::{BTreeMap, BTreeSet};

use nigari_config::ModuleSource;
use nigari_config::testing::Rigour;
use nigari_render::Palette;
use nigari_value::Diagnostics;

use crate::configuration::{self, Directory};
use crate::context::Context;
use crate::engine;
use crate::error::{Error, OrFail, Result};
use crate::flags::{AllArgs, JsonArgs, TestArgs, VarArgs};
use crate::roots::{Estate, Root};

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
    #[command(flatten)]
    roots: AllArgs,
}

pub fn run(args: Args, context: &Context) -> Result {
    if args.roots.all {
        return all(&args, context);
    }
    let (diagnostics, sources) = context.ui.holding(|| validate(&args, &args.variables, context));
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

fn all(args: &Args, context: &Context) -> Result {
    let (ui, estate) = (&context.ui, Estate::find(context, &args.roots.choice, &args.variables)?);
    let results = estate.each(ui, |Root { context, variables, .. }| {
        let (diagnostics, sources) = context.ui.holding(|| validate(args, variables, context));
        if !args.format.json {
            context.ui.diagnostics(&diagnostics);
        }
        let document = serde_json::to_value(nigari_render::json::validation(&diagnostics, &sources));
        Ok((!diagnostics.has_errors(), document.or_fail("Cannot write JSON")?))
    })?;
    let passed =
        Vec::from_iter(results.iter().map(|result| result.as_ref().filter(|(is_valid, _)| *is_valid)));
    let is_valid = passed.iter().all(Option::is_some);
    let json = || {
        let documents =
            results.iter().enumerate().filter_map(|(id, it)| Some((estate.path(id), &it.as_ref()?.1)));
        let document = serde_json::json!({ "valid": is_valid, "roots": BTreeMap::from_iter(documents) });
        serde_json::to_vec_pretty(&document).or_fail("Cannot write JSON")
    };
    args.format.show(ui, json, || {
        estate.require_all(&passed, "validated")?;
        let Palette { bold, green, reset, .. } = ui.palette();
        ui.line(format_args!("{bold}{green}Success!{reset} Every root is valid, {} in all.", results.len()));
        Ok(())
    })?;
    if is_valid { Ok(()) } else { Err(Error::REPORTED) }
}

fn validate(args: &Args, variables: &VarArgs, context: &Context) -> Result {
    let directory = Directory::open(context, variables)?;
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
