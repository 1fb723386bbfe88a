//! Providers' schemas on disk, so that a large provider need not build them for every command.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use nigari_atomic::Staged;
use nigari_graph::Plugin;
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
    /// A schema may follow the environment: the legacy SDK makes a required argument optional when the variable that
    /// supplies its default is set. `None` where a checksum says nothing of the provider, as that of a script.
    pub fn new(folder: &Path, executable: &Path, plugin: &Plugin, site: &Site) -> Option<Self> {
        let mut start = [0; 2];
        std::fs::File::open(executable).and_then(|mut file| file.read_exact(&mut start)).ok()?;
        if start == *b"#!" {
            return None;
        }
        let mut key = Sha256::new_with_prefix(format!("{} {}\0", plugin.sha256, plugin.source));
        for (name, value) in site.environment() {
            if plugin.traits().schema_may_depend_on(&name.to_string_lossy()) {
                key.update([name.as_encoded_bytes(), b"=", value.as_encoded_bytes(), b"\0"].concat());
            }
        }
        Some(Self(folder.join(format!("{}.{FORMAT}", hex::encode(key.finalize())))))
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
        Staged::beside(&self.0)?.holding(&kept.encode_to_vec())?.rename()?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use nigari_proto::plugin::SchemasReply;

    use super::*;
    use crate::site::User;

    fn cache_file(folder: &Path, source: &str, switch: &str) -> Option<CacheFile> {
        let executable = Some(folder.join("script")).filter(|path| path.exists());
        let executable = executable.unwrap_or_else(|| std::env::current_exe().unwrap());
        let site = Site { dir: ".".into(), env: vec![("SWITCH".into(), switch.into())], user: User::Present };
        let (source, version, sha256) = (source.parse().unwrap(), "1.0.0".into(), "abc".into());
        let plugin = Plugin { source, version, executable, sha256, traits: None, reattach: None };
        CacheFile::new(folder, &plugin.executable, &plugin, &site)
    }

    #[test]
    fn a_known_provider_has_one_file_and_a_script_none() {
        let folder = tempfile::tempdir().unwrap();
        let path = |switch| cache_file(folder.path(), "hashicorp/null", switch).map(|file| file.0);
        assert_eq!(path("one").unwrap(), path("two").unwrap());
        std::fs::write(folder.path().join("script"), "#!/bin/sh").unwrap();
        assert_eq!(path("one"), None);
    }

    #[test]
    fn only_a_whole_file_for_the_same_environment_is_read() {
        let folder = tempfile::tempdir().unwrap();
        let file = cache_file(folder.path(), "example/thing", "one").unwrap();
        let schemas = SchemasReply { managed: [("a".to_owned(), Bytes::new())].into(), ..Default::default() };
        let kept = KeptSchemas { schemas: Some(schemas), protocol: 6, ..Default::default() };
        file.write(&kept).unwrap();
        assert_eq!(file.read(), Some(kept));

        assert_eq!(cache_file(folder.path(), "example/thing", "two").unwrap().read(), None);
        let whole = std::fs::read(&file.0).unwrap();
        for length in 0..whole.len() {
            std::fs::write(&file.0, &whole[..length]).unwrap();
            assert_eq!(file.read(), None, "cut at {length}");
        }
    }
}
