//! The file that takes a state which its backend refused.

use std::io;
use std::path::Path;

use nigari_backend::StateLocation;
use nigari_state::State;
use nigari_value::Diagnostic;

const NAME: &str = "errored.tfstate";

/// Writes `errored.tfstate` in `dir`, encrypted as it would be at `location`, and says what came of that.
pub fn rescue(state: &State, location: &StateLocation, dir: &Path) -> Diagnostic {
    let encoded = location.codec().and_then(|codec| codec.encode(state)).map_err(io::Error::other);
    match encoded.and_then(|bytes| nigari_atomic::write(&dir.join(NAME), &bytes)) {
        Ok(()) => Diagnostic::error(
            format!("The state was written to {NAME} instead"),
            format!(
                "It holds all that this run did. `nigari state push {NAME}` stores it once the backend works again."
            ),
        ),
        Err(cause) => Diagnostic::error(format!("{NAME} cannot be written either"), cause.to_string()),
    }
}
