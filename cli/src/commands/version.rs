//! `nigari version` and `nigari -version`: its own version, OpenTofu's, and those of the directory's providers.

use std::collections::BTreeMap;

use nigari_config::LANGUAGE_VERSION;
use serde_json::json;

use crate::context::Context;
use crate::error::Result;
use crate::{configuration, program};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON, with the OpenTofu version that nigari follows as `terraform_version`
    #[arg(long)]
    json: bool,
    /// Begin with the OpenTofu version that nigari follows, as wrappers expect
    #[arg(long, alias = "v")]
    version: bool,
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
    let providers: String =
        providers.iter().map(|(source, version)| format!("+ provider {source} v{version}\n")).collect();
    context.ui.print(if args.version || program::stands_in_for().is_some() {
        format!("OpenTofu v{LANGUAGE_VERSION}\non {platform}\n{providers}\nThis is nigari v{version}, standing in for it.\n")
    } else {
        format!("nigari v{version}\non {platform}, compatible with OpenTofu v{LANGUAGE_VERSION}\n{providers}")
    });
    Ok(())
}
