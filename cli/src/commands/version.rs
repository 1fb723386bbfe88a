//! `nigari version`: its own, and those of the directory's providers.

use std::collections::BTreeMap;

use nigari_config::LANGUAGE_VERSION;
use serde_json::json;

use crate::configuration;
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
    let platform = nigari_install::platform_name();
    // The version is what people ask for when something is broken, so a broken lock file only warns.
    let providers = configuration::workdir(context).locked_versions().unwrap_or_else(|faults| {
        context.ui.warn("Cannot read the lock file", faults.to_string());
        Vec::new()
    });
    if args.json {
        let selections: BTreeMap<_, _> =
            providers.iter().map(|(source, version)| (source.to_string(), version)).collect();
        return context.ui.json(&json!({
            "nigari_version": version,
            "terraform_version": LANGUAGE_VERSION.to_string(),
            "platform": platform,
            "provider_selections": selections,
        }));
    }
    context
        .ui
        .line(format_args!("nigari v{version}\non {platform}, compatible with OpenTofu v{LANGUAGE_VERSION}"));
    for (source, version) in providers {
        context.ui.line(format_args!("+ provider {source} v{version}"));
    }
    Ok(())
}
