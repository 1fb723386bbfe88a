//! Runs operations against provider plugins.
