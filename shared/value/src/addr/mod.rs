//! Addresses of modules, resources and providers. All are cheap to clone, sort as OpenTofu sorts them, and
//! display and parse in its notation.

mod module;
mod parse;
mod provider;
mod resource;
mod target;

pub use module::{InstanceKey, ModuleInstance, ModulePath, ModuleStep};
pub use parse::AddrError;
pub use provider::{ProviderConfigAddr, ProviderInstanceAddr, ProviderSource};
pub use resource::{AbsResource, ConfigResource, DeposedKey, InstanceAddr, Mode, Resource};
pub use target::Target;

/// An address is clearest in its own notation.
macro_rules! debug_as_display {
    ($($address:ty),*) => {$(
        impl std::fmt::Debug for $address {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "`{self}`")
            }
        }
    )*};
}

debug_as_display!(ModulePath, ModuleInstance, Resource, ConfigResource, AbsResource, InstanceAddr);
debug_as_display!(ProviderSource, ProviderConfigAddr, ProviderInstanceAddr);
