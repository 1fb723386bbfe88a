//! Evaluates modules, decides changes and builds the execution graph.

pub mod moved;
pub mod removed;
