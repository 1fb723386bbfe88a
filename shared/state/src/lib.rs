//! The state and its file format.
