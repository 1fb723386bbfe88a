//! Tests of whole plans and applies, against a provider that lives in the test.

mod deferral;
mod ordering;
mod rig;
mod takeover;
