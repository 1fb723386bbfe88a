//! Plans, states and diagnostics, as text for people and JSON for programs.
