//! Drives runs: plans, dispatches operations to workers and journals their results.
