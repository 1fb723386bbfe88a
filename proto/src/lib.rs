//! The plugin and cluster protocols.
