//! What a coordinator is told of a run's encryption.

use nigari_backend::{Error, StateLocation};
use nigari_encryption::{Cipher, Encryption};
use nigari_value::Diagnostic;

/// The ciphers for the states that the coordinator itself opens, if any is encrypted. The keys for the run's own
/// state are fetched here, where the user's logins and programs are.
pub(super) fn for_coordinator(state: &StateLocation) -> Result<Option<Box<Encryption>>, Diagnostic> {
    let mut needed = Encryption { plan: Cipher::default(), ..state.backend.encryption.clone() };
    if state.is_local() {
        needed.state = Cipher::default();
    }
    if needed.state.encrypts_by_program() {
        let detail = "The state's method is a program, and a coordinator, which writes this backend's state, runs \
                      none. Use aes_gcm, which may take its key from a program, or run without the cluster.";
        return Err(Diagnostic::error("An external encryption method cannot be used on a cluster", detail));
    }
    if needed.state.fetches_keys() {
        needed
            .state
            .rehearse()
            .map_err(|cause| Diagnostic::error("The state cannot be encrypted", cause.to_string()))?;
        // Any other failure may be this machine's alone, and the coordinator will tell if it is not.
        if let Err(cause @ Error::Undecryptable { .. }) = state.open().and_then(|mut store| store.read()) {
            return Err(Diagnostic::error("The state cannot be read", cause.to_string()));
        }
    }
    Ok(needed.is_configured().then(|| needed.into()))
}
