//! `nigari version`.

use nigari_config::LANGUAGE_VERSION;
use serde_json::json;

use crate::context::Context;
use crate::error::Result;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON, with the OpenTofu version that nigari follows as `terraform_version`
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, context: &Context) -> Result {
    let version = env!("CARGO_PKG_VERSION");
    if args.json {
        return context.ui.json(&json!({
            "nigari_version": version,
            "terraform_version": LANGUAGE_VERSION.to_string(),
        }));
    }
    context.ui.line(format_args!("nigari v{version}\ncompatible with OpenTofu v{LANGUAGE_VERSION}"));
    Ok(())
}
