//! The settings that a provider takes from its environment, and not from its block.

use std::path::Path;

use nigari_graph::Traits;
use sha2::{Digest, Sha256};

use crate::site::Site;

/// A variable whose name ends in `_FILE` stands for that file's content, since every job may put it elsewhere.
pub(super) fn digest(traits: &Traits, site: &Site) -> String {
    let mut digest = Sha256::new();
    let mut add = |name: &[u8], value: &[u8]| {
        digest.update(Sha256::digest(name));
        digest.update(Sha256::digest(value));
    };
    let content =
        |path: &Path| Some(site.dir.join(path)).filter(|path| path.is_file()).map(std::fs::read)?.ok();
    for (name, value) in site.environment() {
        let name = name.to_string_lossy();
        if traits.plans_may_depend_on(&name) {
            let file = name.ends_with("_FILE").then(|| content(value.as_ref())).flatten();
            add(name.as_bytes(), file.as_deref().unwrap_or(value.as_encoded_bytes()));
        }
    }
    for name in traits.plans_depend_on.iter().flatten().filter_map(|name| name.strip_prefix("~/")) {
        if let Some(file) = site.var("HOME").and_then(|home| content(&Path::new(&home).join(name))) {
            add(name.as_bytes(), &file);
        }
    }
    hex::encode(digest.finalize())
}

#[cfg(test)]
mod tests {
    use nigari_graph::TraitTable;

    use super::*;
    use crate::site::User;

    #[test]
    fn only_settings_count_and_files_by_their_content() {
        let home = tempfile::tempdir().unwrap();
        let with = |name: &str, value: &str| {
            let env = vec![(name.into(), value.into()), ("HOME".into(), home.path().display().to_string())];
            let site = Site { dir: home.path().into(), env, user: User::Present };
            digest(TraitTable::built_in().of(&"hashicorp/aws".parse().unwrap()), &site)
        };
        let usual = with("BUILD_NUMBER", "1");
        assert_eq!(with("AWS_SESSION_TOKEN", "fake"), usual);
        assert_ne!(with("TF_AWS_DEFAULT_TAGS_team", "a"), usual);

        std::fs::create_dir(home.path().join(".aws")).unwrap();
        for (name, text) in [("one", "a"), ("copy", "a"), ("other", "b"), (".aws/config", "c")] {
            std::fs::write(home.path().join(name), text).unwrap();
        }
        assert_ne!(with("BUILD_NUMBER", "1"), usual);
        assert_eq!(with("AWS_CONFIG_FILE", "one"), with("AWS_CONFIG_FILE", "copy"));
        assert_ne!(with("AWS_CONFIG_FILE", "one"), with("AWS_CONFIG_FILE", "other"));
    }
}
