//! `nigari output`: the root module's outputs, from the state.

use std::path::PathBuf;

use nigari_render::{json, text};
use nigari_value::{Type, Value, did_you_mean};

use crate::backend::{self, StateArgs};
use crate::context::Context;
use crate::engine;
use crate::error::{Error, OrFail, Result};
use crate::flags::{SecretArgs, VarArgs};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  nigari output -json\n  curl \"$(nigari output -raw url)\"")]
pub struct Args {
    /// Print only this output, even if it is sensitive
    name: Option<String>,
    /// Print JSON, which includes sensitive values
    #[arg(long)]
    json: bool,
    /// Print a string, number or boolean without quotes or a line end
    #[arg(long, requires = "name", conflicts_with = "json")]
    raw: bool,
    #[command(flatten)]
    secrets: SecretArgs,
    #[command(flatten)]
    variables: VarArgs,
    /// Read this state file
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
}

pub fn run(args: Args, context: &Context) -> Result {
    let location = backend::load_and_locate(context, &args.variables, &StateArgs::reading(args.state))?;
    let outputs = engine::read_state(context, &location)?.outputs;
    let ui = &context.ui;
    match &args.name {
        None if args.json => ui.json(&json::outputs(&outputs))?,
        _ if outputs.is_empty() && !args.json => {
            ui.warn(
                "No outputs",
                "The state has none. An output that the configuration declares appears with the next apply.",
            );
        }
        None => ui.print(text::outputs(&outputs, args.secrets.secrets())),
        Some(name) => {
            let Some(output) = outputs.get(name) else {
                let detail =
                    format!("The state has no output named {name:?}.{}", did_you_mean(name, outputs.keys()));
                return Err(Error::new("No such output", detail));
            };
            if args.json {
                ui.line(
                    serde_json::to_string(&json::Known(output.value.clone())).or_fail("Cannot write JSON")?,
                );
            } else if args.raw {
                ui.print(raw(name, &output.value)?);
            } else {
                ui.line(text::value(&output.value));
            }
        }
    }
    Ok(())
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
