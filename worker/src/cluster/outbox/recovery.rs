//! Finds what earlier processes left in an outbox's files, whatever has happened to those.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use nigari_encryption::{Cipher, is_encrypted};
use nigari_graph::{Attempt, Outcome, Response};
use nigari_log::{Piece, pieces};
use nigari_proto::cluster::Completion;
use nigari_value::Diagnostic;

use super::contents::Contents;
use super::format::{Entry, HEADER, decode_completion};
use super::{OutboxError, database, storage};

/// Adds up the intact frames. The creates of any other end in doubt, as those of a lost disk do.
pub fn read_log(path: &Path) -> Result<Contents, OutboxError> {
    let mut contents = Contents::default();
    let file = match fs::read(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(contents),
        read => read.map_err(storage)?,
    };
    let has_header = file.starts_with(HEADER);
    let mut damage = (!has_header).then(|| OutboxError::Damaged("it lacks its header".into()));
    for piece in pieces(&file, if has_header { HEADER.len() } else { 0 }) {
        let entry = match piece {
            Piece::Frame { content, .. } => Entry::decode(content),
            Piece::Damage { offset } => Err(OutboxError::Damaged(format!("byte {offset} begins no frame"))),
        };
        match entry {
            Ok(entry) => _ = contents.add(entry),
            Err(error @ OutboxError::Damaged(_)) => _ = damage.get_or_insert(error),
            Err(error) => return Err(error),
        }
    }
    if let Some(error) = damage {
        // A copy, so that the intact frames stay where they are until a new log has them.
        let aside = path.with_extension("damaged");
        tracing::error!(%error, aside = %aside.display(), "starting with what is intact of the outbox");
        if let Err(error) = nigari_atomic::write(&aside, &file) {
            tracing::error!(%error, "cannot set the damaged outbox aside");
        }
    }
    Ok(contents)
}

/// Adds an outbox of version 1, and says whether there is one. A crash may have left it beside a log that has it all.
pub fn add_database(path: &Path, contents: &mut Contents) -> Result<bool, OutboxError> {
    if !path.try_exists().map_err(storage)? {
        return Ok(false);
    }
    match database::entries(path) {
        Err(error @ OutboxError::Damaged(_)) => {
            let aside = path.with_extension("damaged");
            tracing::error!(%error, aside = %aside.display(), "starting without the earlier outbox");
            fs::rename(path, aside).map(|()| false).map_err(storage)
        }
        entries => {
            entries?.into_iter().for_each(|entry| _ = contents.add(entry));
            Ok(true)
        }
    }
}

/// An attempt that has no result that can be read is lost.
pub fn completions(contents: &Contents, cipher: &Cipher) -> Result<Vec<Completion>, OutboxError> {
    let completion = |(&attempt, stored): (&Attempt, &Option<Vec<u8>>)| {
        let completion = match stored {
            Some(bytes) if is_encrypted(bytes) => {
                decode_completion(&cipher.decrypt(bytes).map_err(|_| OutboxError::Secret)?.plain)
            }
            Some(bytes) => decode_completion(bytes),
            None => None,
        };
        Ok(completion.unwrap_or_else(|| interrupted(attempt)))
    };
    contents.unreleased.iter().map(completion).collect()
}

fn interrupted(attempt: Attempt) -> Completion {
    let error = Diagnostic::error(
        "The worker was restarted",
        "Its process ended during this operation, so the outcome is unknown.",
    );
    Completion {
        attempt,
        response: Response { outcome: Outcome::Lost, ..Response::failure(error) },
        files: Vec::new(),
    }
}
