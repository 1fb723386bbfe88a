//! `TF_REATTACH_PROVIDERS`: providers that run already, as under a debugger, and so need not be installed.

use std::collections::BTreeMap;

use nigari_config::Registry;
use nigari_graph::{Listener, Plugin, Reattach, Traits};
use nigari_value::Diagnostic;
use nigari_value::addr::ProviderSource;
use serde::Deserialize;

const VARIABLE: &str = "TF_REATTACH_PROVIDERS";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Entry {
    protocol: String,
    /// Early versions of the SDK leave it out.
    #[serde(default)]
    protocol_version: u32,
    addr: Address,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Address {
    network: String,
    string: String,
}

pub(crate) fn plugins(registry: Registry) -> Result<BTreeMap<ProviderSource, Plugin>, Diagnostic> {
    let Some(text) = std::env::var(VARIABLE).ok().filter(|text| !text.is_empty()) else {
        return Ok(BTreeMap::new());
    };
    parse(&text, registry)
        .map_err(|cause| Diagnostic::error(format!("Invalid {VARIABLE}"), format!("{cause}.")))
}

fn parse(text: &str, registry: Registry) -> Result<BTreeMap<ProviderSource, Plugin>, String> {
    let entries: BTreeMap<String, Entry> = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let plugin = |(name, Entry { protocol, protocol_version, addr }): (String, Entry)| {
        let source = registry.provider(&name).map_err(|error| error.to_string())?;
        if protocol != "grpc" {
            return Err(format!("{name} speaks {protocol:?}, and nigari only \"grpc\""));
        }
        let listener = match addr.network.as_str() {
            "unix" => Listener::Unix(addr.string.into()),
            "tcp" => Listener::Tcp(addr.string),
            other => return Err(format!("the network of {name} is {other:?}, not \"unix\" or \"tcp\"")),
        };
        let protocol = if protocol_version == 0 { 5 } else { protocol_version };
        let plugin = Plugin {
            source: source.clone(),
            version: "0.0.0-dev".into(),
            executable: Default::default(),
            sha256: String::new(),
            // Whoever debugs a provider wants to see every call.
            traits: Some(Traits::NONE),
            reattach: Some(Reattach { protocol, listener }),
        };
        Ok((source, plugin))
    };
    entries.into_iter().map(plugin).collect()
}
