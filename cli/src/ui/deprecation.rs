//! `-deprecation`: which modules' deprecated variables and outputs are worth a warning.

use clap::ValueEnum;
use nigari_config::{Config, ModuleSource};
use nigari_value::Diagnostic;

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Deprecations {
    #[default]
    #[value(name = "module:all")]
    All,
    #[value(name = "module:local")]
    Local,
    #[value(name = "module:none")]
    None,
}

/// The modules that give no such warnings, nor do those that they call. Each path ends in a dot.
#[derive(Default)]
pub(super) struct QuietModules(Vec<String>);

impl QuietModules {
    pub fn of(config: &Config, wanted: Deprecations) -> Self {
        let is_quiet = |source: &ModuleSource| match wanted {
            Deprecations::All => false,
            Deprecations::Local => !matches!(source, ModuleSource::Local(_)),
            Deprecations::None => true,
        };
        let quiet = config
            .modules
            .iter()
            .filter(|module| config.call_of(module.id).is_some_and(|call| is_quiet(&call.source)));
        Self(quiet.map(|module| format!("{}.", module.path)).collect())
    }

    pub fn hide(&self, diagnostic: &Diagnostic) -> bool {
        nigari_planner::deprecated(diagnostic)
            .is_some_and(|address| self.0.iter().any(|module| address.starts_with(module)))
    }
}
