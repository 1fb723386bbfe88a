//! Plans, states and values as text for people.

mod compare;
pub(crate) mod coverage;
mod difference;
mod dot;
mod drift;
mod heading;
mod plan;
mod printer;
mod state;
#[cfg(test)]
mod tests;
mod value;

pub use dot::{dot, dot_string};
pub use plan::{beginning_of_plan, drift_report, headings, plan, rule};
pub use state::{instance, outputs, state};
pub use value::{harmless, value};

use crate::Palette;

#[derive(Clone, Copy)]
pub struct Style {
    pub palette: Palette,
    pub secrets: Secrets,
}

/// What becomes of sensitive values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Secrets {
    Hidden,
    Shown,
}
