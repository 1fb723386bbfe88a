//! `-all`, and the flags that choose among the roots.

use clap::Args;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Many roots")]
#[command(mut_arg("only", |arg| arg.requires("all")), mut_arg("changed_since", |arg| arg.requires("all")))]
pub struct AllArgs {
    /// Work on every root in and below this folder
    #[arg(long)]
    pub all: bool,
    #[command(flatten)]
    pub choice: ChoiceArgs,
}

#[derive(Args, Clone, Default)]
pub struct ChoiceArgs {
    /// Only the roots whose paths match; repeatable
    #[arg(long, value_name = "GLOB")]
    pub only: Vec<String>,
    /// Only the roots whose files have changed since this commit, and those that read them
    #[arg(long, value_name = "GIT_REF")]
    pub changed_since: Option<String>,
}
