//! The record of a directory's latest apply without a cluster, which `nigari runs show` reads.

use std::fs;
use std::io;
use std::path::Path;

use nigari_atomic::Staged;
use nigari_encryption::{Cipher, Label, is_encrypted};
use nigari_value::Diagnostic;

use nigari_run::wire::RunSummary;
use nigari_run::{Timeline, stored};

const FILE: &str = "last-apply";

pub struct LastApply {
    pub run: RunSummary,
    pub timeline: Timeline,
}

nigari_graph::stored! {
    struct Stored for LastApply { run: stored::RunSummary, timeline: stored::Timeline }
}

impl LastApply {
    /// `folder` is nigari's own in the data directory. Nothing depends on the file, so it is not synced.
    /// It has the objects' ids, so it takes the state's `cipher`.
    pub(crate) fn write(&self, folder: &Path, cipher: &Cipher) -> io::Result<()> {
        let bytes = stored::encode::<Stored>(self).map_err(io::Error::other)?;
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
        Ok(Some(stored::decode::<Stored>(&plain).map_err(unreadable)?))
    }
}

#[cfg(test)]
mod tests {
    use super::stored::{decode, encode};
    use super::*;

    #[test]
    fn a_timeline_and_its_summary_keep_their_form() {
        nigari_golden::check("last_apply", |body| {
            let last = decode::<Stored>(&[&[1], body].concat()).unwrap();
            encode::<Stored>(&last).unwrap().strip_prefix(&[1]).unwrap().to_vec()
        });
        assert!(decode::<Stored>(&[2]).is_err_and(|error| error.contains("format 2")));
    }
}
