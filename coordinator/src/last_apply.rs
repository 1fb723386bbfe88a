//! The record of a directory's latest apply without a cluster, which `nigari runs show` reads.

use std::fs;
use std::io;
use std::path::Path;

use nigari_atomic::Staged;
use nigari_encryption::{Cipher, Label, is_encrypted};
use nigari_value::Diagnostic;

use crate::cluster::RunSummary;
use crate::{Timeline, stored};

const FILE: &str = "last-apply";

pub struct LastApply {
    pub run: RunSummary,
    pub timeline: Timeline,
}

impl LastApply {
    /// `folder` is nigari's own in the data directory. Nothing depends on the file, so it is not synced.
    /// It has the objects' ids, so it takes the state's `cipher`.
    pub(crate) fn write(&self, folder: &Path, cipher: &Cipher) -> io::Result<()> {
        let bytes = stored::encode::<stored::LastApply>(self).map_err(io::Error::other)?;
        let bytes = cipher.encrypt(bytes, Label::default()).map_err(io::Error::other)?;
        Staged::beside(&folder.join(FILE))?.holding(&bytes)?.rename()?;
        Ok(())
    }

    /// `cipher` is asked for only if the file is encrypted.
    pub fn read<E: From<Diagnostic>>(
        folder: &Path,
        cipher: impl FnOnce() -> Result<Cipher, E>,
    ) -> Result<Option<Self>, E> {
        let path = folder.join(FILE);
        let unreadable = |cause: String| Diagnostic::error(format!("Cannot read {}", path.display()), cause);
        let bytes = match fs::read(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|cause| unreadable(cause.to_string()))?,
        };
        let cipher = if is_encrypted(&bytes) { cipher()? } else { Cipher::default() };
        let plain = cipher.decrypt(&bytes).map_err(|cause| unreadable(cause.to_string()))?.plain;
        Ok(Some(stored::decode::<stored::LastApply>(&plain).map_err(unreadable)?))
    }
}
