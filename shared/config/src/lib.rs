//! Modules, their blocks, variables and references.
