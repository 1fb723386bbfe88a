//! `local-exec`: a command on the worker's own machine.

use std::io;
use std::process::ExitStatus;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use super::ProvisionError;
use super::arguments::Arguments;
use super::console::Console;
use crate::child::{Child, Role};
use crate::site::Site;

#[derive(Debug, thiserror::Error)]
pub(super) enum CommandError {
    #[error("The command could not be run: {0}. Check `interpreter` and `working_dir`.")]
    Io(#[from] io::Error),
    #[error("The command ended with {0}.")]
    Status(ExitStatus),
}

pub(super) async fn run(
    arguments: Arguments<'_>,
    site: &Site,
    console: &mut Console,
) -> Result<(), ProvisionError> {
    let mut words: Vec<_> = arguments.list("interpreter").flatten().collect();
    if words.is_empty() {
        words = vec!["/bin/sh", "-c"];
    }
    words.push(arguments.required("command")?);
    match arguments.flag("quiet") {
        Some(true) => console.say("Executing: (hidden by quiet = true)"),
        _ => console.say(&format!(
            "Executing: [{}]",
            words.iter().map(|word| format!("{word:?}")).collect::<Vec<_>>().join(" ")
        )),
    }
    Ok(execute(&words, arguments, site, console).await?)
}

async fn execute(
    words: &[&str],
    arguments: Arguments<'_>,
    site: &Site,
    console: &mut Console,
) -> Result<(), CommandError> {
    let mut words = words.iter();
    let mut command = site.command(words.next().unwrap_or(&""));
    command.args(words).current_dir(site.locate(arguments.text("working_dir").unwrap_or(".")));
    let environment = arguments.get("environment").and_then(|map| map.as_entries()).unwrap_or_default();
    command.envs(environment.iter().filter_map(|(name, value)| Some((name.as_str(), value.as_str()?))));
    // One pipe for both streams keeps their lines in order.
    let (reader, writer) = io::pipe()?;
    command.stdout(writer.try_clone()?).stderr(writer);
    let mut output = pipe::Receiver::from_owned_fd(reader.into())?;
    // Dropped when interrupted, it takes its own children with it.
    let mut child = Child::start(command, Role::Provisioner, site).await?;

    let mut chunk = Vec::with_capacity(16 * 1024);
    while output.read_buf(&mut chunk).await? > 0 {
        console.write(&chunk).await;
        chunk.clear();
    }
    console.flush();
    let status = child.process.wait().await?;
    if status.success() { Ok(()) } else { Err(CommandError::Status(status)) }
}
