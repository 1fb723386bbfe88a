//! The `nigari` command: reads the command line, runs one command, and turns its outcome into an exit code.

mod arguments;
mod backend;
mod cache;
mod commands;
mod configuration;
mod context;
mod downloads;
mod encryption;
mod engine;
mod environment;
mod error;
mod flags;
mod follow;
mod generation;
mod logging;
mod plan_file;
mod program;
mod roots;
mod testing;
mod traces;
mod traits;
mod ui;

use std::process::ExitCode;

use crate::arguments::Invocation;
use crate::commands::Cli;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::ui::Ui;

/// As from OpenTofu.
const NO_COMMAND: u8 = 127;

#[global_allocator]
static ALLOCATOR: nigari_coordinator::Metered<mimalloc::MiMalloc> =
    nigari_coordinator::Metered(mimalloc::MiMalloc);

fn main() -> ExitCode {
    let invocation = arguments::parse(std::env::args_os().skip(1), |name| std::env::var(name).ok());
    let ui = Ui::new(match &invocation {
        Ok(Invocation::Run(cli)) => cli.view,
        _ => flags::ViewArgs::default(),
    });
    let outcome = invocation.and_then(|invocation| match invocation {
        Invocation::Run(cli) => run(*cli, &ui),
        Invocation::Help(text) => {
            ui.print(&text);
            Ok(())
        }
        Invocation::Bare(text) => {
            ui.note(text.trim_end());
            Err(Error::Exit(NO_COMMAND))
        }
    });
    match outcome.and_then(|()| ui.finish()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Error::Exit(code)) => ExitCode::from(code),
        Err(Error::Diagnostics(diagnostics)) => {
            ui.diagnostics(&diagnostics);
            ExitCode::FAILURE
        }
    }
}

fn run(cli: Cli, ui: &Ui) -> Result {
    let context = Context::enter(cli.chdir.as_deref(), ui.clone())?;
    let tracer = traces::Tracer::start(cli.command.is_service());
    logging::start(&context, cli.command.log_level(), tracer.clone())?;
    ui.warn_on_stdout(cli.command.warns_on_stdout());
    cache::choose(&context, cli.command.data_dir());
    let outcome = cli.command.run(&context);
    ui.release_warnings();
    if let Some(Err(cause)) = tracer.map(|tracer| tracer.collector.finish()) {
        ui.note(format_args!("Some traces were not sent: {cause}."));
    }
    outcome
}
