//! The plugin and cluster protocols.

pub mod cluster;

/// The messages of provider plugin protocols 5 and 6.
pub mod plugin {
    tonic::include_proto!("nigari.plugin");
}
