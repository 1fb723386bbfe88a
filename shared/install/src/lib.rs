//! What `init` installs: providers, modules and the lock file, laid out as OpenTofu lays them out, so
//! that the tools can take turns in one directory. Other commands find the installed providers here.

mod archive;
mod checksum;
mod cli_config;
mod error;
mod host;
mod http;
mod lock_file;
mod loose_hcl;
mod module;
mod netrc;
mod oci;
mod parallel;
mod platform;
mod progress;
mod provider;
mod reattach;
mod services;
mod shared;
mod staging;
mod token_store;
mod workdir;

pub use cli_config::CliConfig;
pub use host::{Host, HostError, Offer};
pub use module::{ModuleInstaller, copy_module};
pub use platform::Platform;
pub use progress::{Meter, Progress};
pub use provider::{Authority, LockMode, ProviderInstaller, ProviderLocker, ProviderMirrorer};
pub use services::Services;
pub use shared::SharedPackages;
pub use token_store::TokenStore;
pub use workdir::{Workdir, platform_name};

/// Whether what is already selected or installed is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Selection {
    Keep,
    /// Take the newest versions that the constraints allow.
    Upgrade,
}
