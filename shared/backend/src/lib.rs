//! Where a state is kept and locked.
