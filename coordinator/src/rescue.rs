//! The file that takes a state which its backend refused.

use std::io::{self, Write};
use std::path::Path;

use nigari_backend::StateLocation;
use nigari_state::State;
use nigari_value::Diagnostic;

const NAME: &str = "errored.tfstate";

/// Writes `errored.tfstate` in `dir`, encrypted as it would be at `location`, and says what came of that.
pub(crate) fn rescue(state: &State, location: &StateLocation, dir: &Path) -> Diagnostic {
    let write = || -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(dir)?;
        file.write_all(&location.codec().and_then(|codec| codec.encode(state)).map_err(io::Error::other)?)?;
        file.as_file().sync_all()?;
        file.persist(dir.join(NAME))?;
        Ok(())
    };
    match write() {
        Ok(()) => Diagnostic::error(
            format!("The state was written to {NAME} instead"),
            format!(
                "It holds all that this run did. `nigari state push {NAME}` stores it once the backend works again."
            ),
        ),
        Err(cause) => Diagnostic::error(format!("{NAME} cannot be written either"), cause.to_string()),
    }
}
