//! The provisioners that work over SSH: `remote-exec` and `file`.

mod agent;
mod algorithms;
mod connection;
mod scp;
mod session;

use std::io;
use std::path::PathBuf;

use self::connection::{Connection, Platform};
use self::scp::Access;
use self::session::Session;
use super::ProvisionError;
use super::arguments::{Arguments, invalid};
use super::console::Console;
use crate::site::Site;

#[derive(Debug, thiserror::Error)]
pub(super) enum SshError {
    #[error("No connection was made within the timeout. The last attempt ended so: {0}")]
    TimedOut(Box<SshError>),
    #[error("The host did not answer.")]
    Silent,
    #[error("The host's key is not the one in `host_key`.")]
    WrongHostKey,
    #[error("The host accepted none of the credentials.")]
    Denied,
    #[error("The SSH agent failed: {0}.")]
    Agent(String),
    #[error("The proxy answered {0:?}.")]
    Proxy(String),
    #[error("The script ended with exit status: {0}.")]
    Status(u32),
    #[error("The script ended without an exit status: it was killed, or the connection broke.")]
    NoStatus,
    #[error("The upload failed: {0}.")]
    Upload(String),
    #[error("A remote path has a character that cannot be sent.")]
    BadName,
    #[error("The file in `{0}` cannot be read: {1}.")]
    Source(&'static str, io::Error),
    #[error("{0}.")]
    Io(#[from] io::Error),
    #[error("{0}.")]
    Protocol(#[from] russh::Error),
}

pub(super) async fn remote_exec(
    arguments: Arguments<'_>,
    connection: Arguments<'_>,
    site: &Site,
    console: &mut Console,
) -> Result<(), ProvisionError> {
    let connection = Connection::new(connection, site)?;
    let scripts = scripts(arguments, site).await?;
    let session = Session::connect(&connection, console).await?;
    for mut script in scripts {
        if connection.platform == Platform::Unix && !script.starts_with(b"#!") {
            script.splice(..0, *b"#!/bin/sh\n");
        }
        let path = connection.script_path.replace("%RAND%", &rand::random::<u32>().to_string());
        scp::upload(&session, &path, Access::Script, script.len() as u64, &script[..]).await?;
        let quoted = scp::quote(&path, connection.platform)?;
        // An upload over an existing file keeps that file's mode.
        let command = if connection.platform == Platform::Unix {
            format!("chmod u+x {quoted} && {quoted}")
        } else {
            quoted
        };
        session.run(&command, console).await?;
        // The script may hold secrets. It may also have just shut the machine down, so this can fail.
        scp::upload(&session, &path, Access::Script, 0, tokio::io::empty()).await.ok();
    }
    Ok(())
}

async fn scripts(arguments: Arguments<'_>, site: &Site) -> Result<Vec<Vec<u8>>, ProvisionError> {
    let given: Vec<_> =
        ["inline", "script", "scripts"].into_iter().filter(|name| arguments.get(name).is_some()).collect();
    let [name] = given[..] else {
        return Err(invalid("inline", "or `script` or `scripts` must be given, and only one of them").into());
    };
    let entries = if name == "script" { vec![arguments.text(name)] } else { arguments.list(name).collect() };
    let entries: Option<Vec<_>> =
        entries.into_iter().map(|entry| entry.filter(|entry| !entry.is_empty())).collect();
    let entries = entries.ok_or_else(|| invalid(name, "must not hold a null or an empty string"))?;
    if name == "inline" {
        return Ok(vec![(entries.join("\n") + "\n").into_bytes()]);
    }
    let mut scripts = Vec::new();
    for path in entries {
        scripts
            .push(tokio::fs::read(site.locate(path)).await.map_err(|error| SshError::Source(name, error))?);
    }
    Ok(scripts)
}

pub(super) async fn file(
    arguments: Arguments<'_>,
    connection: Arguments<'_>,
    site: &Site,
    console: &mut Console,
) -> Result<(), ProvisionError> {
    let connection = Connection::new(connection, site)?;
    let destination = arguments.required("destination")?;
    match (arguments.get("content").and_then(|content| content.as_str()), arguments.text("source")) {
        (Some(content), None) => {
            let session = Session::connect(&connection, console).await?;
            scp::upload(&session, destination, Access::Document, content.len() as u64, content.as_bytes())
                .await?;
        }
        (None, Some(source)) => {
            let source = local_path(source, site);
            let unreadable = |error| SshError::Source("source", error);
            let file = tokio::fs::File::open(&source).await.map_err(unreadable)?;
            let metadata = file.metadata().await.map_err(unreadable)?;
            let session = Session::connect(&connection, console).await?;
            match metadata.is_dir() {
                true => scp::upload_folder(&session, destination, &source).await?,
                false => scp::upload(&session, destination, Access::Document, metadata.len(), file).await?,
            }
        }
        _ => return Err(invalid("source", "or `content` must be given, and only one of them").into()),
    }
    Ok(())
}

fn local_path(path: &str, site: &Site) -> PathBuf {
    match (path.strip_prefix("~/"), site.var("HOME")) {
        (Some(rest), Some(home)) => PathBuf::from(home).join(rest),
        _ => site.locate(path),
    }
}
