//! What one command has fetched, so that the roots that it initializes fetch each package once between them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use crate::error::Result;
use crate::{module, provider};

#[derive(Default)]
pub struct SharedPackages {
    pub(crate) providers: Once<provider::Installed>,
    pub(crate) modules: Once<module::Fetched>,
}

/// By the package's address.
pub(crate) struct Once<T>(Mutex<HashMap<String, Arc<Mutex<Option<T>>>>>);

impl<T> Default for Once<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Once<T> {
    /// Others that want the same wait meanwhile. After a failure, the next of them tries for itself.
    pub fn get_or_fetch(&self, address: String, fetch: impl FnOnce() -> Result<T>) -> Result<T> {
        let slot = self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(address).or_default().clone();
        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        let fetched = slot.clone().map_or_else(fetch, Ok)?;
        Ok(slot.insert(fetched).clone())
    }
}
