//! Keeps a command from editing a state that a service's own runs might then not read.

use nigari_backend::StateLocation;

use crate::context::Context;
use crate::error::{Error, OrFail, Result};

#[derive(clap::Args, Clone, Copy)]
pub struct RemoteVersionArgs {
    /// Go on even if the cloud or remote workspace runs another version
    #[arg(long)]
    ignore_remote_version: bool,
}

impl RemoteVersionArgs {
    pub fn check(self, context: &Context, location: &StateLocation) -> Result {
        const SUMMARY: &str = "The remote workspace runs another version";
        match location.version_conflict().or_fail("The backend cannot be used")? {
            Some(conflict) if self.ignore_remote_version => context.ui.warn(SUMMARY, conflict),
            Some(conflict) => {
                let advice =
                    "Its runs may fail on the new state. To go on anyway, add -ignore-remote-version.";
                return Err(Error::new(SUMMARY, format!("{conflict} {advice}")));
            }
            None => {}
        }
        Ok(())
    }
}
