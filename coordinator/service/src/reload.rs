//! Takes up the changes of files that a running coordinator depends on.

use std::path::PathBuf;
use std::time::Duration;

use crate::METRICS;

const LOOK_EVERY: Duration = Duration::from_millis(500);

/// Gives `take` the files' contents now, and again after each change, for as long as the process lives. Only the
/// first failure is returned; after a later one, what was taken before stays in use.
pub(crate) fn follow<const N: usize>(
    what: &'static str,
    paths: [PathBuf; N],
    take: impl Fn(&[Vec<u8>; N]) -> Result<(), String> + Send + 'static,
) -> Result<(), String> {
    let mut taken = read(&paths);
    take(&taken.clone()?)?;
    METRICS.reloaded(what, true);
    let watch = move || {
        let mut last_seen = taken.clone();
        loop {
            std::thread::sleep(LOOK_EVERY);
            let seen = read(&paths);
            // A file that is being written may be empty for a moment, which would revoke every token.
            if seen != std::mem::replace(&mut last_seen, seen.clone()) || seen == taken {
                continue;
            }
            let outcome = seen.as_ref().map_err(String::clone).and_then(&take);
            METRICS.reloaded(what, outcome.is_ok());
            match outcome {
                Ok(()) => tracing::info!("reloaded the {what}"),
                Err(cause) => tracing::error!(cause, "cannot reload the {what}, so nothing has changed"),
            }
            taken = seen;
        }
    };
    std::thread::Builder::new().name(what.into()).spawn(watch).map(drop).map_err(|cause| cause.to_string())
}

fn read<const N: usize>(paths: &[PathBuf; N]) -> Result<[Vec<u8>; N], String> {
    let mut contents = [const { Vec::new() }; N];
    for (path, content) in paths.iter().zip(&mut contents) {
        *content = std::fs::read(path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
    }
    Ok(contents)
}
