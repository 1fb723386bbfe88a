//! Finds the cache that this process shares with the others on its machine.

use std::path::{Path, PathBuf};

use nigari_cache::Cache;

use crate::context::{Context, variable};

/// A service keeps one of its own, in its `data_dir`. So does a working directory whose user has no home.
pub fn choose(context: &Context, data_dir: Option<&Path>) {
    let folder = variable("NIGARI_CACHE_DIR")
        .map(|named| context.original_dir.join(named))
        .or_else(|| data_dir.map(|folder| context.dir.join(folder).join("cache")))
        .or_else(|| Some(users_caches()?.join("nigari")))
        .unwrap_or_else(|| context.dir.join(&context.data_dir).join("nigari"));
    Cache::new(folder, variable("NIGARI_CACHE_KEY")).share();
}

fn users_caches() -> Option<PathBuf> {
    let usual = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
    let named = variable("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    named.or_else(|| Some(std::env::home_dir().filter(|home| home.is_dir())?.join(usual)))
}
