//! Reads `terraform_remote_state`. It needs a backend rather than a provider, so no worker is asked.

use std::sync::Arc;

use nigari_graph::{Found, Outcome, Response};
use nigari_state::{Object, State};
use nigari_value::addr::InstanceAddr;
use nigari_value::{Diagnostic, Diagnostics, Path, Value};

use crate::RemoteStates;
use crate::outline::{Block, Outline};

/// The answer to reading this data source, or `None` if it is of any other type.
pub(crate) fn read(
    outline: &Outline,
    block: &Block,
    addr: &InstanceAddr,
    config: &Value,
    states: &dyn RemoteStates,
) -> Option<Response> {
    let is_remote_state = block.config.provider.config.source.is_builtin()
        && block.addr.resource.kind == "terraform_remote_state";
    is_remote_state.then(|| match found(block, addr, config, states) {
        Ok((found, state)) => Response {
            diagnostics: deprecations(outline, block, &state),
            ..Response::new(Outcome::Read(found))
        },
        Err(error) => Response::failure(error),
    })
}

fn found(
    block: &Block,
    addr: &InstanceAddr,
    config: &Value,
    states: &dyn RemoteStates,
) -> Result<(Found, State), Diagnostic> {
    let error = |argument: &'static str, detail: String| {
        Diagnostic::error("Cannot read the remote state", detail).with_path(Path::attr(argument))
    };
    let argument = |name| config.get_attr(name).map_or(Value::NULL, Value::unmarked_deep);
    let (backend, workspace, defaults) = (argument("backend"), argument("workspace"), argument("defaults"));
    let backend =
        backend.as_str().ok_or_else(|| error("backend", "\"backend\" must name a backend.".to_owned()))?;
    // An old spelling, which OpenTofu still takes here.
    let backend = if backend == "_local" { "local" } else { backend };
    if !defaults.is_null() && !defaults.ty().is_mapping() {
        return Err(error("defaults", "\"defaults\" must be an object or a map.".to_owned()));
    }
    let workspace = workspace.as_str().unwrap_or("default");
    let is_secret = |name| config.get_attr(name).is_some_and(|value| !value.deep_marks().is_empty());
    let hidden = |mut text: String| {
        for (name, value) in [("backend", backend), ("workspace", workspace)] {
            if is_secret(name) && !value.is_empty() {
                text = text.replace(value, "(sensitive value)");
            }
        }
        text
    };
    let state = states.read(addr, backend, &argument("config"), workspace);
    let state = state.map_err(|cause| error("config", hidden(cause)))?;
    let state = state.ok_or_else(|| {
        error("workspace", hidden(format!("That backend has no state for the workspace \"{workspace}\".")))
    })?;
    let stored = state.outputs.iter().map(|(name, output)| (name.into(), output.value.clone()));
    let outputs = defaults.as_entries().unwrap_or_default().iter().cloned().chain(stored);
    let value = config.with_attr("outputs", Value::object(outputs));
    let object = Object::encode(&value, &block.schema).map_err(|cause| error("config", cause.to_string()))?;
    Ok((Found { object: Arc::new(object), value }, state))
}

/// A warning at each reference that names an output which the other configuration has deprecated.
fn deprecations(outline: &Outline, block: &Block, state: &State) -> Diagnostics {
    if state.outputs.values().all(|output| output.deprecated.is_none()) {
        return Diagnostics::new();
    }
    let node = outline.block_of(&block.addr);
    let reads = outline.ids().flat_map(|id| outline[id].reads.iter().chain(&outline[id].argument_reads));
    let warning = |traversal: &nigari_lang::Traversal| {
        let mut steps = traversal
            .steps
            .iter()
            .skip(2)
            .skip_while(|step| step.name().is_none_or(|name| name != "outputs"));
        let step = steps.nth(1)?;
        let name = step.name().or_else(|| step.literal_key()?.as_arcstr())?;
        let advice = state.outputs.get(name.as_str())?.deprecated.as_ref()?;
        let detail = format!("The output {name:?} of that state is deprecated: {advice}");
        Some(Diagnostic::warning("Deprecated output", detail).at(&traversal.span))
    };
    reads
        .filter(|read| Some(read.node) == node)
        .filter_map(|read| warning(read.traversal.as_ref()?))
        .collect()
}
