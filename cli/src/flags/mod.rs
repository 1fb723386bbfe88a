//! Groups of flags that several commands share. A command takes one with `#[command(flatten)]`.

mod cluster;
mod execution;
mod json;
mod planning;
mod roots;
mod run;
mod variables;

use std::time::Duration;

use clap::{ArgAction, Args};
use nigari_render::text::Secrets;

pub use self::cluster::ClusterFlags;
pub use self::execution::{DEFAULT_POOL, ExecutionArgs, PassEnvArgs};
pub use self::json::{JsonArgs, Streamed};
pub use self::planning::PlanningArgs;
pub use self::roots::{AllArgs, ChoiceArgs};
pub use self::run::RunArgs;
pub use self::variables::VarArgs;
use crate::context::variable;
use crate::ui::Deprecations;

/// How output looks. Every command accepts these.
#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Output")]
pub struct ViewArgs {
    /// Use no colours (also NO_COLOR)
    #[arg(long, global = true)]
    pub no_color: bool,
    /// Show only the summary of each warning, unless there are errors
    #[arg(long, global = true)]
    pub compact_warnings: bool,
    /// Fold warnings that have the same summary
    #[arg(long, global = true, action = ArgAction::Set, default_value_t = true, value_name = "BOOL", hide_possible_values = true)]
    pub consolidate_warnings: bool,
    /// Fold errors that have the same summary
    #[arg(long, global = true)]
    pub consolidate_errors: bool,
    /// Leave out the lines about each object's progress
    #[arg(long, global = true)]
    pub concise: bool,
    /// Warn of the deprecated variables and outputs of these modules
    #[arg(long, global = true, value_enum, default_value_t, value_name = "WHICH")]
    pub deprecation: Deprecations,
}

impl Default for ViewArgs {
    fn default() -> Self {
        Self {
            no_color: false,
            compact_warnings: false,
            consolidate_warnings: true,
            consolidate_errors: false,
            concise: false,
            deprecation: Deprecations::All,
        }
    }
}

/// The default asks nothing.
#[derive(Args, Clone, Copy, Default)]
pub struct InputArgs {
    /// Ask for what is missing (also TF_INPUT)
    #[arg(long, action = ArgAction::Set, default_value_t = true, value_name = "BOOL", hide_possible_values = true)]
    input: bool,
}

impl InputArgs {
    /// Whether the command may ask questions.
    pub fn enabled(self) -> bool {
        let refused = |word: String| matches!(word.to_lowercase().as_str(), "0" | "f" | "false");
        self.input && !variable("TF_INPUT").is_some_and(refused)
    }
}

#[derive(Args)]
pub struct TestArgs {
    /// Look for test files here, besides the module's own directory
    #[arg(long, value_name = "DIR", default_value = nigari_config::testing::DEFAULT_TEST_DIRECTORY)]
    pub test_directory: String,
}

#[derive(Args, Clone, Copy)]
pub struct LockArgs {
    /// Hold the state's lock
    #[arg(long, action = ArgAction::Set, default_value_t = true, value_name = "BOOL", hide_possible_values = true)]
    pub lock: bool,
    /// How long to wait for the lock, such as 30s
    #[arg(long, default_value = "0s", value_parser = humantime::parse_duration, value_name = "DURATION")]
    pub lock_timeout: Duration,
}

#[derive(Args, Clone, Copy, Default)]
pub struct SecretArgs {
    /// Show sensitive values
    #[arg(long)]
    show_sensitive: bool,
}

impl SecretArgs {
    pub fn secrets(self) -> Secrets {
        if self.show_sensitive { Secrets::Shown } else { Secrets::Hidden }
    }
}
