//! `nigari output`: the root module's outputs, from the state.

use std::collections::BTreeMap;
use std::path::PathBuf;

use nigari_render::{json, text};
use nigari_state::Output;
use nigari_value::{Type, Value, did_you_mean};

use crate::backend::{self, StateArgs};
use crate::context::Context;
use crate::engine;
use crate::error::{Error, OrFail, Result};
use crate::flags::{AllArgs, JsonArgs, SecretArgs, VarArgs};
use crate::roots::Estate;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  nigari output -json\n  curl \"$(nigari output -raw url)\"")]
pub struct Args {
    /// Print only this output, even if it is sensitive
    #[arg(conflicts_with = "all")]
    name: Option<String>,
    #[command(flatten)]
    format: JsonArgs,
    /// Print a string, number or boolean without quotes or a line end
    #[arg(long, requires = "name", conflicts_with = "json")]
    raw: bool,
    #[command(flatten)]
    secrets: SecretArgs,
    #[command(flatten)]
    variables: VarArgs,
    /// Read this state file
    #[arg(long, value_name = "FILE", conflicts_with = "all")]
    state: Option<PathBuf>,
    #[command(flatten)]
    roots: AllArgs,
}

pub fn run(args: Args, context: &Context) -> Result {
    if args.roots.all {
        return all(&args, context);
    }
    let location = backend::load_and_locate(context, &args.variables, &StateArgs::reading(args.state))?;
    let outputs = engine::read_state(context, &location)?.outputs;
    let ui = &context.ui;
    let json = || {
        let document = match &args.name {
            None => serde_json::to_vec_pretty(&json::outputs(&outputs)),
            Some(name) => serde_json::to_vec(&json::Known(find(&outputs, name)?.clone())),
        };
        document.or_fail("Cannot write JSON")
    };
    args.format.show(ui, json, || {
        match &args.name {
            _ if outputs.is_empty() => {
                // Scripts look for these words in what they took for the value.
                ui.warn_on_stdout(true);
                let detail = "The state has none. A declared output appears with the next apply.";
                ui.warn("No outputs found", detail);
            }
            None => ui.print(text::outputs(&outputs, args.secrets.secrets())),
            Some(name) if args.raw => ui.print(raw(name, find(&outputs, name)?)?),
            Some(name) => ui.line(text::value(find(&outputs, name)?)),
        }
        Ok(())
    })
}

fn all(args: &Args, context: &Context) -> Result {
    let (ui, estate) = (&context.ui, Estate::find(context, &args.roots.choice, &args.variables)?);
    let results = estate.each(ui, |root| {
        root.check_backend()?;
        let location = backend::load_and_locate(&root.context, &root.variables, &StateArgs::default())?;
        Ok(engine::read_state(&root.context, &location)?.outputs)
    })?;
    estate.require_all(&results, "read")?;
    let roots = || estate.links.roots().map(|id| estate.path(id)).zip(results.iter().flatten());
    let document = || {
        let roots = BTreeMap::from_iter(roots().map(|(path, outputs)| (path, json::outputs(outputs))));
        serde_json::to_vec_pretty(&BTreeMap::from([("roots", roots)])).or_fail("Cannot write JSON")
    };
    args.format.show(ui, document, || {
        let sections = roots().filter(|(_, outputs)| !outputs.is_empty()).map(|(path, outputs)| {
            format!("# {}\n{}", text::harmless(path), text::outputs(outputs, args.secrets.secrets()))
        });
        ui.print(Vec::from_iter(sections).join("\n"));
        Ok(())
    })
}

fn find<'a>(outputs: &'a BTreeMap<String, Output>, name: &str) -> Result<&'a Value> {
    outputs.get(name).map(|output| &output.value).ok_or_else(|| {
        let detail = format!("The state has no output of that name.{}", did_you_mean(name, outputs.keys()));
        Error::new(format!("Output {name:?} not found"), detail)
    })
}

fn raw(name: &str, value: &Value) -> Result<String> {
    let text =
        nigari_value::convert(value, &Type::String).ok().and_then(|text| text.as_str().map(str::to_owned));
    text.ok_or_else(|| {
        let found = if value.is_null() {
            "null".to_owned()
        } else {
            format!("of type {}", value.ty().friendly_name())
        };
        Error::new(
            "No raw form",
            format!("The output {name} is {found}; -raw takes a string, number or boolean. Use -json."),
        )
    })
}
