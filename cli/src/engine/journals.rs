//! The places where runs may have left journals for a state.

use std::path::PathBuf;

use nigari_backend::StateLocation;
use nigari_coordinator::recovery::{Archive, DiskJournals, RedisJournals};
use nigari_store::RedisKey;

use crate::context::{Context, variable};
use crate::error::{Error, Result};
use crate::flags::ClusterFlags;

/// For a command that makes no run, and has to find the journals of those that did.
#[derive(clap::Args, Clone, Default)]
pub struct Journals {
    #[command(flatten)]
    pub cluster: ClusterFlags,
    /// Look for the journals of runs without a cluster in this Redis too (also NIGARI_REDIS)
    #[arg(long, value_name = "URL")]
    redis: Option<String>,
}

impl Journals {
    pub fn archives(&self, context: &Context, state: &StateLocation) -> Result<Vec<Box<dyn Archive>>> {
        let mut archives: Vec<Box<dyn Archive>> = vec![Box::new(on_disk(context, state)?)];
        if let Some(client) = self.cluster.client_if_any()? {
            archives.push(Box::new(client.archive(state)?));
        } else if let Some(redis) = in_redis(context, self.redis.as_deref(), state)? {
            archives.push(Box::new(redis));
        }
        Ok(archives)
    }
}

pub fn own_folder(context: &Context) -> PathBuf {
    context.dir.join(&context.data_dir).join("nigari")
}

pub(super) fn on_disk(context: &Context, state: &StateLocation) -> Result<DiskJournals> {
    Ok(DiskJournals::new(&own_folder(context), state)?)
}

pub(super) fn in_redis(
    context: &Context,
    url: Option<&str>,
    state: &StateLocation,
) -> Result<Option<RedisJournals>> {
    let Some(url) = url.map(str::to_owned).or_else(|| variable("NIGARI_REDIS")) else { return Ok(None) };
    let (journals, warnings) = RedisJournals::connect(&url, &redis_key()?, state)?;
    warnings.into_iter().for_each(|warning| context.ui.warn("Redis could lose the journal", warning));
    Ok(Some(journals))
}

/// What all that goes into Redis is encrypted with.
pub fn redis_key() -> Result<RedisKey> {
    let current = variable("NIGARI_REDIS_KEY").or_else(|| variable("NIGARI_TOKEN")).ok_or_else(|| {
        let detail = "What goes into Redis is encrypted. Put a long random secret in NIGARI_REDIS_KEY, the same \
                      wherever this Redis is used.";
        Error::new("No key for Redis", detail)
    })?;
    Ok(RedisKey { current, fallback: variable("NIGARI_REDIS_FALLBACK_KEY") })
}

impl From<ClusterFlags> for Journals {
    fn from(cluster: ClusterFlags) -> Self {
        Self { cluster, redis: None }
    }
}
