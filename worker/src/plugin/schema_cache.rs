//! Providers' schemas in the machine's cache, so that a large provider need not build them for every command.

use std::io::Read;
use std::path::Path;

use bytes::Bytes;
use nigari_cache::{Cache, Entry};
use nigari_graph::Plugin;
use nigari_proto::plugin::KeptSchemas;
use prost::Message;

use crate::site::Site;

const FORMAT: &str = "schemas 1";

/// Where one binary's schemas are kept.
pub(crate) struct SchemaEntry(Entry);

impl SchemaEntry {
    /// A schema may follow the environment: the legacy SDK makes a required argument optional when the variable that
    /// supplies its default is set. `None` where a checksum says nothing of the provider, as that of a script.
    pub fn new(cache: &Cache, executable: &Path, plugin: &Plugin, site: &Site) -> Option<Self> {
        let mut start = [0; 2];
        std::fs::File::open(executable).and_then(|mut file| file.read_exact(&mut start)).ok()?;
        if start == *b"#!" {
            return None;
        }
        let mut variables = site.environment();
        variables.retain(|name, _| plugin.traits().schema_may_depend_on(&name.to_string_lossy()));
        cache.entry(&(FORMAT, &plugin.sha256, &plugin.source, variables)).map(Self)
    }

    pub fn read(&self) -> Option<KeptSchemas> {
        KeptSchemas::decode(Bytes::from(self.0.read_bytes()?)).ok()
    }

    pub fn write(&self, kept: &KeptSchemas) {
        self.0.write_bytes(&kept.encode_to_vec());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::site::User;

    fn entry(folder: &Path, source: &str, switch: &str) -> Option<SchemaEntry> {
        let executable = Some(folder.join("script")).filter(|path| path.exists());
        let executable = executable.unwrap_or_else(|| std::env::current_exe().unwrap());
        let site = Site { dir: ".".into(), env: vec![("SWITCH".into(), switch.into())], user: User::Present };
        let (source, version, sha256) = (source.parse().unwrap(), "1.0.0".into(), "abc".into());
        let plugin = Plugin { source, version, executable, sha256, traits: None, reattach: None };
        SchemaEntry::new(&Cache::new(folder.into(), None), &plugin.executable, &plugin, &site)
    }

    #[test]
    fn only_a_known_provider_keeps_its_schemas_in_another_environment_and_a_script_never() {
        let folder = tempfile::tempdir().unwrap();
        let kept = KeptSchemas { protocol: 6, ..Default::default() };
        for (source, is_known) in [("hashicorp/null", true), ("example/thing", false)] {
            let under = |switch| entry(folder.path(), source, switch).unwrap();
            under("one").write(&kept);
            assert_eq!(under("one").read().as_ref(), Some(&kept));
            assert_eq!(under("two").read().is_some(), is_known);
        }
        std::fs::write(folder.path().join("script"), "#!/bin/sh").unwrap();
        assert!(entry(folder.path(), "hashicorp/null", "one").is_none());
    }
}
