//! Fetches a module package from object storage: one archive, or all the objects below a prefix.

use std::path::Path;

use percent_encoding::percent_decode_str;
use url::Url;

use super::packed::Packed;
use crate::error::{Error, Result};
use crate::staging::Staging;
use crate::{Services, archive};

pub(super) trait Bucket {
    /// A page of the keys that begin with `prefix`, and the token of the next page.
    fn list(&self, prefix: &str, page: Option<&str>) -> Result<(Vec<String>, Option<String>)>;

    fn download(&self, key: &str, file: &Path) -> Result<()>;
}

pub(super) fn fetch(
    services: &Services,
    bucket: &dyn Bucket,
    key: &str,
    packed: Option<Packed>,
    target: &Path,
) -> Result<()> {
    if let Some(packed) = packed {
        return packed.install(services, target, |file| bucket.download(key, file));
    }
    let prefix = if key.is_empty() || key.ends_with('/') { key.to_owned() } else { format!("{key}/") };
    let (staging, mut page, mut count) = (Staging::beside(target)?, None, 0);
    loop {
        let (keys, next) = bucket.list(&prefix, page.as_deref())?;
        count += keys.len().max(1);
        if count > archive::MAX_ENTRIES {
            return Err(Error::Unavailable(format!("it has more than {} objects", archive::MAX_ENTRIES)));
        }
        for key in keys.iter().filter(|key| !key.ends_with('/')) {
            let name = Path::new(key.strip_prefix(&prefix).unwrap_or(key));
            bucket.download(key, &archive::place(&staging.content(), name)?)?;
        }
        page = next;
        match (&page, staging.content().exists()) {
            (Some(_), _) => {}
            (None, true) => return staging.commit(),
            (None, false) => {
                return Err(Error::Unavailable(format!("its bucket has no objects below {prefix:?}")));
            }
        }
    }
}

/// The path as the user wrote it, without the slash at its beginning.
pub(super) fn path_of(url: &Url) -> String {
    percent_decode_str(url.path().trim_start_matches('/')).decode_utf8_lossy().into_owned()
}
