//! Holds a root's backend to the `backend_config` of `nigari.toml`, which only `init` reads into its record.

use std::fs;
use std::path::PathBuf;

use nigari_config::RootModule;
use sha2::{Digest, Sha256};

use super::init::wanted;
use super::{InitArgs, configure, recorded};
use crate::context::Context;
use crate::engine::own_folder;
use crate::error::{Error, OrFail, Result};

/// After an `init` with `args`. The record alone does not tell an edited entry from one that a flag has overridden.
pub fn note_settings(context: &Context, args: &InitArgs, entries: &[String]) -> Result {
    if !args.configures_anew() {
        return Ok(());
    }
    fs::create_dir_all(own_folder(context))
        .and_then(|()| fs::write(note(context), digest(context, entries)))
        .or_fail("Cannot record the backend")
}

/// Fails if the backend was initialized with other `entries`. Any other change is for [`super::current`] to report.
pub fn check_settings(context: &Context, root: &RootModule, entries: &[String]) -> Result {
    let noted = fs::read(note(context)).ok();
    if noted.as_ref().map_or(entries.is_empty(), |noted| *noted == digest(context, entries)) {
        return Ok(());
    }
    let (Some(block), Some(record)) = (root.backend_arguments()?, recorded(context)?) else { return Ok(()) };
    if !record.is_for(&configure(context, &block)?) {
        return Ok(());
    }
    let wanted = wanted(context, root, block, entries, None)?.config;
    // Without a note, what the record has beyond the entries came from flags.
    if record.config.same_arguments(&wanted) || (noted.is_none() && record.config.includes_arguments(&wanted))
    {
        return Ok(());
    }
    Err(Error::new(
        "The backend_config of nigari.toml has changed since the last init",
        "Run \"nigari init -all -reconfigure\" to use the state that it names now, or \
         \"nigari init -all -migrate-state\" to copy the old one there.",
    ))
}

fn note(context: &Context) -> PathBuf {
    own_folder(context).join("backend_config.sha256")
}

/// Of the entries, and of the files among them.
fn digest(context: &Context, entries: &[String]) -> Vec<u8> {
    let mut digest = Sha256::new();
    for entry in entries {
        digest.update(Sha256::digest(entry));
        if !entry.contains('=') {
            digest.update(Sha256::digest(fs::read(context.dir.join(entry)).unwrap_or_default()));
        }
    }
    digest.finalize().to_vec()
}
