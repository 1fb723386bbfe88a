//! Shares a login among the stores that one command opens, since it may ask the user or use up a token.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use nigari_aws::{Aws, Settings};
use nigari_value::Value;

use super::invalid;
use crate::{BackendConfig, Result};

/// After this long, a coordinator looks at its profiles again.
const SHARED_FOR: Duration = Duration::from_secs(120);

struct Shared {
    arguments: Value,
    dir: PathBuf,
    since: Instant,
    aws: Arc<Aws>,
}

pub(super) struct Login {
    arguments: Value,
    settings: Settings,
}

impl Login {
    pub fn new(config: &BackendConfig) -> Result<Self> {
        let settings =
            Settings::from_arguments(&config.arguments, &config.dir, &config.env).map_err(invalid)?;
        Ok(Self { arguments: config.arguments.clone(), settings })
    }

    pub fn connect(&self) -> Result<Arc<Aws>> {
        static RECENT: Mutex<Vec<Shared>> = Mutex::new(Vec::new());
        let Self { arguments, settings } = self;
        let fresh = || Aws::new(settings.clone()).map(Arc::new).map_err(invalid);
        // What a client passed to a coordinator is for its run alone.
        if !settings.env.is_empty() {
            return fresh();
        }
        let mut recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
        recent.retain(|shared| shared.since.elapsed() < SHARED_FOR);
        if let Some(shared) =
            recent.iter().find(|shared| shared.arguments == *arguments && shared.dir == settings.dir)
        {
            return Ok(shared.aws.clone());
        }
        let (arguments, dir, aws) = (arguments.clone(), settings.dir.clone(), fresh()?);
        recent.push(Shared { arguments, dir, since: Instant::now(), aws: aws.clone() });
        Ok(aws)
    }
}
