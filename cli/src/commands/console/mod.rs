//! `nigari console`: evaluates expressions against the configuration and the state.

mod input;

use std::path::PathBuf;
use std::time::Duration;

use nigari_planner::Console;
use nigari_value::{ArcStr, Diagnostics, Sources};

use self::input::Input;
use crate::backend::StateArgs;
use crate::configuration::Directory;
use crate::context::Context;
use crate::engine;
use crate::error::Result;
use crate::flags::{LockArgs, VarArgs};
use crate::ui::Ui;

const INPUT_NAME: &str = "<console>";
const HELP: &str = "Type an expression to see its value, type(EXPRESSION) to see its type, or exit.";

#[derive(clap::Args)]
#[command(after_help = "Example:\n  echo 'cidrsubnet(var.range, 8, 2)' | nigari console")]
pub struct Args {
    #[command(flatten)]
    variables: VarArgs,
    /// Read this state file
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// Hold the state's lock while reading it [default: only with -lock-timeout]
    #[arg(long, value_name = "BOOL", hide_possible_values = true)]
    lock: Option<bool>,
    /// How long to wait for the lock, such as 30s
    #[arg(long, value_parser = humantime::parse_duration, value_name = "DURATION")]
    lock_timeout: Option<Duration>,
    /// The console never asks: a variable without a value is unknown
    #[arg(long, value_name = "BOOL", hide = true)]
    input: Option<bool>,
}

pub fn run(args: Args, context: &Context) -> Result {
    let directory = Directory::open(context, &args.variables)?;
    let location = directory.locate(context, &StateArgs::reading(args.state))?;
    let state = if args.lock.unwrap_or(args.lock_timeout.is_some()) {
        let lock = LockArgs { lock: true, lock_timeout: args.lock_timeout.unwrap_or_default() };
        let held = engine::hold_state(context, &location, lock, "console")?;
        let state = held.state.clone();
        held.release().map(|()| state)?
    } else {
        engine::read_state(context, &location)?
    };
    let inputs = directory.load(context)?;
    engine::with_host(context, |host| converse(&mut Console::new(&inputs, state, host)?, &context.ui))?
}

/// A person can try again after an error. A pipe ends at the first.
fn converse(console: &mut Console, ui: &Ui) -> Result {
    let mut input = Input::open()?;
    while let Some(entry) = input.entry()? {
        let answer = match entry.trim() {
            "" if input.is_typed() => continue,
            "" => Ok(String::new()),
            "exit" => break,
            "help" => Ok(HELP.to_owned()),
            text => evaluate(console, text, ui),
        };
        match answer {
            Err(diagnostics) if input.is_typed() => ui.diagnostics(&diagnostics),
            answer => ui.line(answer?),
        }
    }
    Ok(())
}

fn evaluate(console: &mut Console, text: &str, ui: &Ui) -> std::result::Result<String, Diagnostics> {
    let mut sources = Sources::new();
    sources.insert(INPUT_NAME, text);
    ui.add_sources(&sources);
    let expr = nigari_lang::parse_expression(&ArcStr::from(INPUT_NAME), text)?;
    match expr.as_call().filter(|call| call.name == "type").as_ref().map(|call| call.arguments.as_slice()) {
        Some([argument]) => Ok(console.evaluate(argument)?.ty().to_string()),
        _ => Ok(nigari_render::text::value(&console.evaluate(&expr)?)),
    }
}
