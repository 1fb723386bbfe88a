//! The command that starts a plugin. Its environment is the one that OpenTofu gives, but for what a trait allows.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;

use nigari_graph::Plugin;
use tempfile::TempDir;
use tokio::process::Command;

use super::logs::Logs;
use super::tls::Identity;
use crate::site::{Site, User};

/// Tells a plugin that a host started it, not a person.
const COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";
/// A socket's path has at most 103 bytes on some systems, and a plugin adds up to 17 to its folder's.
const LONGEST_FOLDER: usize = 86;
/// What a folder of our own adds.
const OWN_FOLDER: usize = "/nigari-XXXXXX".len();

/// Gives the command, and the folder for its socket if it has one of its own.
pub(super) fn command(
    executable: &Path,
    plugin: &Plugin,
    site: &Site,
    logs: &Logs,
) -> io::Result<(Command, Option<TempDir>)> {
    let traits = plugin.traits();
    let mut command = site.command(std::path::absolute(executable)?);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    if matches!(site.user, User::Present) {
        command.stdin(Stdio::inherit());
    }
    command.env("TF_PLUGIN_MAGIC_COOKIE", COOKIE).env("PLUGIN_PROTOCOL_VERSIONS", "5,6");
    command.env("PLUGIN_MIN_PORT", "10000").env("PLUGIN_MAX_PORT", "25000");

    // A folder that nobody else can enter guards a socket as well as TLS does, and costs a short call less.
    let is_private = traits.no_remote_objects;
    match is_private || site.var("TF_DISABLE_PLUGIN_TLS").is_some() {
        true => command.env_remove("PLUGIN_CLIENT_CERT"),
        false => command.env("PLUGIN_CLIENT_CERT", Identity::get().map_err(io::Error::other)?.pem()),
    };
    let usual = site.var("PLUGIN_UNIX_SOCKET_DIR").or_else(|| site.var("TMPDIR")).unwrap_or("/tmp".into());
    let sockets = (is_private || usual.len() > LONGEST_FOLDER).then(|| {
        let parent = if usual.len() + OWN_FOLDER > LONGEST_FOLDER { "/tmp" } else { &usual };
        let closed = std::fs::Permissions::from_mode(0o700);
        tempfile::Builder::new().prefix("nigari-").permissions(closed).tempdir_in(parent)
    });
    let sockets = sockets.transpose()?;
    command.envs(sockets.iter().map(|folder| ("PLUGIN_UNIX_SOCKET_DIR", folder.path())));

    let mut default = |key: &str, value: &str| {
        if site.var(key).is_none() {
            command.env(key, value);
        }
    };
    // Left to itself a provider traces everything, which costs it more than the calls do.
    if traits.quiet_logs && logs.are_off() {
        default("TF_LOG_SDK", "off");
        default(&format!("TF_LOG_PROVIDER_{}", plugin.source.name.to_uppercase().replace('-', "_")), "off");
    }
    if traits.no_remote_objects {
        default("GOGC", "400");
    }
    Ok((command, sockets))
}
