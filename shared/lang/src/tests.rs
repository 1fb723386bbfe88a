//! Tests of the language through its public functions.
