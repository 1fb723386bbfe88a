//! `nigari console`: evaluates expressions against the configuration and the state.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use nigari_planner::Console;
use nigari_value::{ArcStr, Diagnostics, Sources};

use crate::backend::StateArgs;
use crate::configuration::Directory;
use crate::context::Context;
use crate::engine;
use crate::error::{OrFail, Result};
use crate::flags::VarArgs;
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
}

pub fn run(args: Args, context: &Context) -> Result {
    let directory = Directory::open(context, &args.variables)?;
    let state = engine::read_state(context, &directory.locate(context, &StateArgs::reading(args.state))?)?;
    let inputs = directory.load(context)?;
    engine::with_host(context, |host| converse(&mut Console::new(&inputs, state, host)?, &context.ui))?
}

/// A person gets every answer. A pipe gets only the last one, or the first error, as from OpenTofu.
fn converse(console: &mut Console, ui: &Ui) -> Result {
    let interactive = io::stdin().is_terminal();
    let mut last = None;
    while let Some(entry) = read_entry(interactive.then_some(ui))? {
        let answer = match entry.trim() {
            "" => continue,
            "exit" => break,
            "help" => Ok(HELP.to_owned()),
            text => evaluate(console, text, ui),
        };
        match answer {
            Ok(answer) if interactive => ui.line(answer),
            Err(diagnostics) if interactive => ui.diagnostics(&diagnostics),
            answer => last = Some(answer?),
        }
    }
    last.into_iter().for_each(|answer| ui.line(answer));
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

/// Reads lines until their brackets are closed. `None` is the end of the input.
fn read_entry(prompter: Option<&Ui>) -> Result<Option<String>> {
    let (mut entry, mut open) = (String::new(), 0);
    loop {
        prompter.iter().for_each(|ui| ui.print(if entry.is_empty() { "> " } else { ". " }));
        let mut line = String::new();
        if io::stdin().read_line(&mut line).or_fail("Cannot read the input")? == 0 {
            return Ok(Some(entry).filter(|entry| !entry.is_empty()));
        }
        open += opened(&line);
        entry += &line;
        if open <= 0 {
            return Ok(Some(entry));
        }
    }
}

/// How many more brackets a line opens than it closes, outside its strings and comment.
fn opened(line: &str) -> isize {
    let (mut count, mut quoted, mut characters) = (0, false, line.chars());
    while let Some(character) = characters.next() {
        match character {
            '"' => quoted = !quoted,
            '\\' if quoted => _ = characters.next(),
            '#' if !quoted => break,
            '(' | '[' | '{' if !quoted => count += 1,
            ')' | ']' | '}' if !quoted => count -= 1,
            _ => {}
        }
    }
    count
}
