//! `replace_triggered_by`.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use nigari_config::{AddressStep, ReplaceTrigger};
use nigari_graph::{Action, Change};
use nigari_lang::Expr;
use nigari_value::addr::{InstanceKey, ModuleInstance};
use nigari_value::{Diagnostic, Type, Value};

use crate::errors::Attempt;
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
        let invalid = |detail: String| {
            place.eval.fail(Diagnostic::error("Invalid replace_triggered_by", detail).at(&trigger.span))
        };
        let node = place.eval.outline().resource(place.frame.module, &trigger.resource);
        let node = node.ok_or_else(|| invalid(format!("This module declares no {}.", trigger.resource)))?;
        let evaluate = |key: &Expr| match key.as_literal().is_some() || key.as_traversal().is_ok() {
            true => place.evaluate(key),
            false => Err(invalid(
                "A key here is a constant, count.index or each.key, and is not computed.".to_owned(),
            )),
        };
        let missing = |key: &InstanceKey| {
            let name = place.frame.qualify(format_args!("{}{key}", trigger.resource));
            invalid(format!("The plan has no {name} whose changes could trigger a replacement."))
        };
        let source = self
            .resources
            .get(&(node, place.frame.addr.clone()))
            .ok_or_else(|| missing(&InstanceKey::None))?;
        let (key, steps) = match &trigger.steps[..] {
            [] => return Ok(source.is_altered),
            [AddressStep::Index(key), rest @ ..] => {
                (InstanceKey::from_value(&evaluate(key)?).unwrap_or(InstanceKey::None), rest)
            }
            all => (InstanceKey::None, all),
        };
        let Some(values) = source.instances.get(&key).ok_or_else(|| missing(&key))? else { return Ok(false) };
        let mut parts = values.each_ref().map(|value| Some(value.unmarked_deep()));
        for step in steps {
            let key = match step {
                AddressStep::Attr(name) => name.into(),
                AddressStep::Index(key) => evaluate(key)?,
            };
            parts = parts.map(|part| follow(&part?, step, &key));
        }
        Ok(steps.is_empty() || parts[0] != parts[1])
    }
}

/// Unlike an expression, a trigger reaches an object only by attribute, and a map only by key.
fn follow(value: &Value, step: &AddressStep, key: &Value) -> Option<Value> {
    match (step, key.as_str(), value.ty()) {
        (AddressStep::Attr(_), Some(name), Type::Object(_)) => nigari_lang::get_attribute(value, name).ok(),
        (AddressStep::Index(_), Some(_), Type::Map(_))
        | (AddressStep::Index(_), None, Type::List(_) | Type::Tuple(_)) => {
            nigari_lang::index(value, key).ok()
        }
        _ => None,
    }
}
