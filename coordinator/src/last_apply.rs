//! The record of a directory's latest apply without a cluster, which `nigari runs show` reads.

use std::fs;
use std::io;
use std::path::Path;

use nigari_atomic::Staged;
use nigari_encryption::{Cipher, Label, is_encrypted};
use nigari_value::Diagnostic;
use serde::{Deserialize, Serialize};

use crate::Timeline;
use crate::cluster::RunSummary;

const FILE: &str = "last-apply";
/// The file's first byte.
const FORMAT: u8 = 1;

#[derive(Serialize, Deserialize)]
pub struct LastApply {
    pub run: RunSummary,
    pub timeline: Timeline,
}

impl LastApply {
    /// `folder` is nigari's own in the data directory. Nothing depends on the file, so it is not synced.
    /// It has the objects' ids, so it takes the state's `cipher`.
    pub(crate) fn write(&self, folder: &Path, cipher: &Cipher) -> io::Result<()> {
        let mut bytes = vec![FORMAT];
        rmp_serde::encode::write(&mut bytes, self).map_err(io::Error::other)?;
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
        match cipher.decrypt(&bytes).map_err(|cause| unreadable(cause.to_string()))?.plain.split_first() {
            Some((&FORMAT, body)) => {
                Ok(rmp_serde::from_slice(body).map(Some).map_err(|cause| unreadable(cause.to_string()))?)
            }
            _ => Err(unreadable(format!("It is not in format {FORMAT}; the next apply replaces it.")).into()),
        }
    }
}
