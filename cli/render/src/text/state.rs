//! A state's objects and outputs.

use std::collections::BTreeMap;
use std::fmt::Write;

use nigari_graph::Schemas;
use nigari_state::{Instance, Output, State, Status};
use nigari_value::addr::InstanceAddr;

use super::compare::{Comparer, Pair, Paths};
use super::plan::declaration;
use super::printer::{Gutter, Position, Printer, Unchanged};
use super::{Secrets, Style, value};
use crate::{Error, objects};

/// What `show` prints.
pub fn state(state: &State, schemas: &Schemas, style: Style) -> Result<String, Error> {
    if state.is_empty() {
        return Ok("The state is empty.\n".to_owned());
    }
    let instances = state.instances().map(|(addr, stored)| instance(&addr, stored, schemas, style));
    let mut parts = instances.collect::<Result<Vec<_>, _>>()?;
    if !state.outputs.is_empty() {
        parts.push(format!("Outputs:\n\n{}", outputs(&state.outputs, style.secrets)));
    }
    Ok(parts.join("\n"))
}

/// What `state show` prints.
pub fn instance(
    addr: &InstanceAddr,
    instance: &Instance,
    schemas: &Schemas,
    style: Style,
) -> Result<String, Error> {
    let mut text = String::new();
    for decoded in objects::decode(addr, instance, schemas)? {
        let remark = match (decoded.deposed, decoded.object.status) {
            (Some(key), _) => format!(" (deposed object {key})"),
            (None, Status::Tainted) => " (tainted)".to_owned(),
            (None, Status::Ready) => String::new(),
        };
        let _ = writeln!(text, "# {addr}:{remark}");
        declaration(&mut text, &addr.resource);
        let pair = Pair::of(&decoded.value, &decoded.value);
        let node = Comparer::new(style.secrets).block(pair, &decoded.schema.block, &Paths::default());
        Printer { text: &mut text, palette: style.palette, gutter: Gutter::None }
            .node(&node, Position::top(Unchanged::Shown));
        text.push('\n');
    }
    Ok(text)
}

/// One `name = value` for each output.
pub fn outputs(outputs: &BTreeMap<String, Output>, secrets: Secrets) -> String {
    let mut text = String::new();
    for (name, output) in outputs {
        let hidden = output.sensitive && secrets == Secrets::Hidden;
        let _ = writeln!(
            text,
            "{name} = {}",
            if hidden { "<sensitive>".to_owned() } else { value(&output.value) }
        );
    }
    text
}
