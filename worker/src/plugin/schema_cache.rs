//! Providers' schemas on disk, so that a large provider need not build them for every command.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use nigari_proto::plugin::KeptSchemas;
use prost::Message;
use sha2::{Digest, Sha256};

use crate::eviction;
use crate::site::Site;

const FORMAT: &str = "v1";
const ROOM: u64 = 64 << 20;

/// Where one binary's schemas are kept.
pub(crate) struct CacheFile(PathBuf);

impl CacheFile {
    /// The legacy SDK makes a required argument optional when the variable that supplies its default is set.
    /// So the key holds the names of the environment's variables beside the binary's checksum.
    pub fn new(folder: &Path, checksum: &str, site: &Site) -> Self {
        let inherited = std::env::vars_os().filter(|(_, value)| !value.is_empty()).map(|(name, _)| name);
        let passed = site.env.iter().filter(|(_, value)| !value.is_empty()).map(|(name, _)| name.into());
        let mut key = Sha256::new_with_prefix(checksum);
        for name in inherited.chain(passed).collect::<BTreeSet<_>>() {
            let name = name.as_encoded_bytes();
            if !name.starts_with(b"TF_VAR_") && !name.starts_with(b"NIGARI_") {
                key.update([name, b"="].concat());
            }
        }
        Self(folder.join(format!("{}.{FORMAT}", hex::encode(key.finalize()))))
    }

    /// A file that is missing or damaged is simply made again.
    pub fn read(&self) -> Option<KeptSchemas> {
        let kept = KeptSchemas::decode(Bytes::from(std::fs::read(&self.0).ok()?)).ok()?;
        matches!(kept.protocol, 5 | 6).then_some(kept)
    }

    pub fn write(&self, kept: &KeptSchemas) -> io::Result<()> {
        let folder = self.0.parent().ok_or(io::ErrorKind::InvalidInput)?;
        std::fs::create_dir_all(folder)?;
        eviction::make_room(folder, ROOM, |_| false)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&kept.encode_to_vec())?;
        file.persist(&self.0).map(drop).map_err(|failure| failure.error)
    }
}

#[cfg(test)]
mod tests {
    use nigari_proto::plugin::SchemasReply;

    use super::*;

    #[test]
    fn only_a_whole_file_for_the_same_environment_is_read() {
        let folder = tempfile::tempdir().unwrap();
        let mut site = Site { dir: ".".into(), env: Vec::new() };
        let file = CacheFile::new(folder.path(), "abc", &site);
        let schemas = SchemasReply { managed: [("a".to_owned(), Bytes::new())].into(), ..Default::default() };
        let kept = KeptSchemas { schemas: Some(schemas), protocol: 6, ..Default::default() };
        file.write(&kept).unwrap();
        assert_eq!(file.read(), Some(kept));

        site.env.push(("SOME_ENDPOINT".into(), "x".into()));
        assert_eq!(CacheFile::new(folder.path(), "abc", &site).read(), None);
        let whole = std::fs::read(&file.0).unwrap();
        for length in 0..whole.len() {
            std::fs::write(&file.0, &whole[..length]).unwrap();
            assert_eq!(file.read(), None, "cut at {length}");
        }
    }
}
