//! `replace_triggered_by`.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use nigari_config::{AddressStep, ReplaceTrigger};
use nigari_graph::{Action, Change};
use nigari_value::addr::{InstanceKey, ModuleInstance};
use nigari_value::{Diagnostic, Value};

use crate::errors::{Attempt, Failed};
use crate::eval::Place;
use crate::outline::{NodeId, Outline};

/// The changes of the blocks that some trigger names.
pub(super) struct Sources {
    named: HashSet<NodeId>,
    resources: HashMap<(NodeId, ModuleInstance), Source>,
}

#[derive(Default)]
struct Source {
    is_altered: bool,
    /// The values before and after, for an instance that is updated or replaced.
    instances: BTreeMap<InstanceKey, Option<[Value; 2]>>,
}

impl Sources {
    pub fn new(outline: &Outline) -> Self {
        let blocks = outline.ids().filter_map(|id| Some((outline[id].module, outline[id].block()?)));
        let named = blocks.flat_map(|(module, block)| {
            block
                .config
                .lifecycle
                .replace_triggered_by
                .iter()
                .filter_map(move |trigger| outline.resource(module, &trigger.resource))
        });
        Self { named: named.collect(), resources: HashMap::default() }
    }

    pub fn note(&mut self, node: NodeId, change: &Change) {
        if self.named.contains(&node) && change.deposed.is_none() {
            let is_altered = change.action == Action::Update || change.action.is_replace();
            let source = self.resources.entry((node, change.addr.module.clone())).or_default();
            source.is_altered |= is_altered;
            source.instances.insert(
                change.addr.key.clone(),
                is_altered.then(|| [change.before.clone(), change.after.clone()]),
            );
        }
    }

    pub fn fires(&self, place: &Place, trigger: &ReplaceTrigger) -> Attempt<bool> {
        let node = place.eval.outline().resource(place.frame.module, &trigger.resource).ok_or(Failed)?;
        let missing = |key: &InstanceKey| {
            let name = place.frame.qualify(format_args!("{}{key}", trigger.resource));
            let detail = format!("The plan has no {name} whose changes could trigger a replacement.");
            place.eval.fail(Diagnostic::error("Invalid replace_triggered_by", detail).at(&trigger.span))
        };
        let source = self
            .resources
            .get(&(node, place.frame.addr.clone()))
            .ok_or_else(|| missing(&InstanceKey::None))?;
        let (key, steps) = match &trigger.steps[..] {
            [] => return Ok(source.is_altered),
            [AddressStep::Index(key), rest @ ..] => {
                (InstanceKey::from_value(&place.evaluate(key)?).unwrap_or(InstanceKey::None), rest)
            }
            all => (InstanceKey::None, all),
        };
        let Some(values) = source.instances.get(&key).ok_or_else(|| missing(&key))? else { return Ok(false) };
        let mut parts = values.each_ref().map(|value| Some(value.unmarked_deep()));
        for step in steps {
            let key = match step {
                AddressStep::Attr(name) => name.into(),
                AddressStep::Index(key) => place.evaluate(key)?,
            };
            parts = parts.map(|part| nigari_lang::index(&part?, &key).ok());
        }
        Ok(steps.is_empty() || parts[0] != parts[1])
    }
}
