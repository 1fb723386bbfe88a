//! Where keys are fetched, which decides what of the machine may be used for that.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use nigari_http::{Client, Proxies, Settings};

use crate::arguments::Arguments;

#[derive(Clone, Default)]
pub(crate) enum Site {
    /// The user's own machine.
    #[default]
    Own,
    /// The same, for a root module in this folder.
    Root(Arc<Path>),
    /// With the variables that the client passed.
    Coordinator(Arc<BTreeMap<String, String>>),
}

impl Site {
    pub fn is_coordinator(&self) -> bool {
        matches!(self, Self::Coordinator(_))
    }

    /// Where programs run.
    pub fn dir(&self) -> &Path {
        if let Self::Root(dir) = self { dir } else { Path::new(".") }
    }

    /// The first of these variables that the user has set.
    pub fn variable(&self, names: &[&str]) -> Option<String> {
        let value = |name: &&str| match self {
            Self::Own | Self::Root(_) => std::env::var(name).ok(),
            Self::Coordinator(passed) => passed.get(*name).cloned(),
        };
        names.iter().filter_map(value).find(|text| !text.is_empty())
    }

    /// The variables that take precedence over the process's, without those that name its files.
    pub fn passed(&self, files: &[&str]) -> BTreeMap<String, String> {
        let Self::Coordinator(passed) = self else { return BTreeMap::new() };
        let mut passed = BTreeMap::clone(passed);
        passed.retain(|name, _| !files.contains(&name.as_str()));
        passed
    }

    /// Refuses, on a coordinator, these arguments that name files.
    pub fn check_portable(&self, arguments: &Arguments, files: &[&str]) -> Result<(), String> {
        match files.iter().find(|name| self.is_coordinator() && arguments.get(name).is_some()) {
            Some(name) => Err(format!("{name:?} names a file, which a coordinator does not read")),
            None => Ok(()),
        }
    }

    pub fn http_settings(&self) -> Settings {
        let variable = |name: &str| self.variable(&[name]).or_else(|| std::env::var(name).ok());
        Settings { proxies: Proxies::from_variables(&variable), ..Settings::default() }
    }

    pub fn http_client(&self) -> Result<Client, String> {
        Client::new(self.http_settings()).map_err(|error| error.to_string())
    }
}
