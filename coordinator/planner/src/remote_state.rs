//! Reads `terraform_remote_state`. It needs a backend rather than a provider, so no worker is asked.

use std::sync::Arc;

use nigari_graph::{Found, Outcome, PlannedOutputs, PlannedState, Response};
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
    let found = |state: State| {
        let outputs = state.outputs.iter().map(|(name, output)| (name.as_str(), output.value.clone()));
        Ok((read_from(block, config, &Value::object(outputs))?, state))
    };
    is_remote_state(block).then(|| {
        match stored(addr, config, states).and_then(|state| state).and_then(found) {
            Ok((found, state)) => Response {
                diagnostics: deprecations(outline, block, &state),
                ..Response::new(Outcome::Read(found))
            },
            Err(error) => Response::failure(error),
        }
    })
}

/// What reading it would say, but for there being no state.
pub(crate) fn rehearse(
    outline: &Outline,
    block: &Block,
    addr: &InstanceAddr,
    config: &Value,
    states: &dyn RemoteStates,
) -> Diagnostics {
    match stored(addr, config, states) {
        Ok(Ok(state)) => deprecations(outline, block, &state),
        Ok(Err(_)) => Diagnostics::new(),
        Err(error) => error.into(),
    }
}

pub(crate) fn is_remote_state(block: &Block) -> bool {
    block.config.provider.config.source.is_builtin() && block.addr.resource.kind == "terraform_remote_state"
}

/// The outputs that this data source is planned against, if it names the state of a root that is planned with it.
pub(crate) fn planned<'p>(
    block: &Block,
    config: &Value,
    all: &'p [PlannedState],
) -> Option<&'p PlannedOutputs> {
    let argument = |name| config.get_attr(name).map_or(Value::NULL, Value::unmarked_deep);
    let is_named = |state: &&PlannedState| {
        let (backend, workspace) = (argument("backend"), argument("workspace"));
        let workspace = if workspace.is_null() { Some("default") } else { workspace.as_str() };
        let names = backend.as_str().zip(workspace);
        names.is_some_and(|(backend, workspace)| state.is_named_by(backend, workspace, &argument("config")))
    };
    all.iter().filter(|_| is_remote_state(block)).find(is_named).map(|state| &state.outputs)
}

/// The data source's value, given an object of outputs.
pub(crate) fn with_outputs(config: &Value, outputs: &Value) -> Value {
    let defaults = config.get_attr("defaults").map_or(Value::NULL, Value::unmarked_deep);
    let all = outputs.as_entries().filter(|_| defaults.is_known()).map(|outputs| {
        Value::object(defaults.as_entries().unwrap_or_default().iter().chain(outputs).cloned())
    });
    config.with_attr("outputs", all.unwrap_or(Value::DYNAMIC))
}

/// Reads it from an object of outputs that are all known.
pub(crate) fn read_from(block: &Block, config: &Value, outputs: &Value) -> Result<Found, Diagnostic> {
    let value = with_outputs(config, outputs);
    let object = Object::encode(&value, &block.schema).map_err(|cause| error("config", cause.to_string()))?;
    Ok(Found { object: Arc::new(object), value })
}

fn error(argument: &'static str, detail: String) -> Diagnostic {
    Diagnostic::error("Cannot read the remote state", detail).with_path(Path::attr(argument))
}

/// The inner error says that there is no such state.
fn stored(
    addr: &InstanceAddr,
    config: &Value,
    states: &dyn RemoteStates,
) -> Result<Result<State, Diagnostic>, Diagnostic> {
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
    Ok(state.ok_or_else(|| {
        error("workspace", hidden(format!("That backend has no state for the workspace \"{workspace}\".")))
    }))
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
