//! The terminal as one root of many uses it: its lines are labelled, and its diagnostics are kept for a report.

use std::sync::{Arc, Mutex};

use nigari_render::text::harmless;

use super::diagnostics::Routing;
use super::{Shared, Ui};

impl Ui {
    #[must_use]
    pub fn for_root(&self, path: &str) -> Self {
        let shared = Shared {
            routing: Routing::holding(),
            sink: self.shared().sink.clone(),
            labels: [("@root", path.to_owned())].into(),
            write_error: None,
        };
        let prefix = format!("[{}] ", harmless(path)).into();
        Self { prefix, shared: Arc::new(Mutex::new(shared)), ..self.clone() }
    }

    /// What its lines begin with.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }
}
