//! Turns one module's blocks into the model, and reports what can be seen to be wrong without evaluating.

pub(crate) mod call;
pub(crate) mod constant;
pub(crate) mod language;
pub(crate) mod meta;
pub(crate) mod named;
pub(crate) mod provider;
pub(crate) mod provisioner;
pub(crate) mod refactoring;
pub(crate) mod resource;
pub(crate) mod settings;
