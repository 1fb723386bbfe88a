//! Loads a configuration: finds its modules, checks their blocks, and decides which provider
//! configuration serves each. It also reads the root module's variable values and parses references.

mod backend_body;
mod constraints;
mod declarations;
mod decode;
mod early;
mod encryption;
mod files;
mod generated;
mod inputs;
mod load;
mod manifest;
mod model;
mod module_source;
mod overlay;
mod overrides;
mod passing;
mod provider_advice;
mod reference;
mod registry;
mod report;
mod root;
mod sketch;
mod snapshot;
pub mod testing;
#[cfg(test)]
mod tests;
mod variable;

pub use constraints::{Constrained, Constraints, InvalidConstraint, parse_module_version, parse_version};
pub use encryption::{Encrypted, EncryptionArguments, EncryptionBlock, EncryptionPart, EncryptionTarget};
pub use files::{has_configuration, read_text};
pub use generated::GeneratedBlocks;
pub use inputs::{Inputs, VariableFlag};
pub use load::{LoadOptions, Unset};
pub use manifest::{InstalledModule, Locator, Manifest, ModuleRequest};
pub use model::*;
pub use module_source::{InvalidSource, ModuleSource, RegistryPackage, RemoteSource, clean_path};
pub use reference::{Reference, Subject};
pub use registry::Registry;
pub use report::Loaded;
pub use root::{BackendArguments, RootModule};
pub use sketch::Sketch;
pub use snapshot::Snapshot;

/// The OpenTofu release whose language this is.
pub const LANGUAGE_VERSION: semver::Version = semver::Version::new(1, 11, 5);

/// The newest release whose additions to the language are accepted too.
const ACCEPTED_VERSION: semver::Version = semver::Version::new(1, 12, 6);
