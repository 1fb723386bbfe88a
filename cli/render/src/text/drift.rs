//! Picks the drift that is worth a reader's time: that of attributes which the plan's changes read.

use std::collections::{BTreeSet, HashMap};

use nigari_graph::{Action, Change, Plan, PlanMode};
use nigari_value::addr::InstanceAddr;
use nigari_value::{Kind, PathStep, Value};

use super::Secrets;
use super::compare::{Comparer, Pair, Paths};
use super::difference::{Delta, Node, Shape};
use crate::Error;
use crate::guide::Guide;
use crate::objects::type_of;

pub(super) struct Drift<'a> {
    pub change: &'a Change,
    pub difference: Node,
}

pub(super) fn relevant(plan: &Plan, secrets: Secrets) -> Result<Vec<Drift<'_>>, Error> {
    let shows_all = plan.options.mode == PlanMode::RefreshOnly;
    if plan.drift.is_empty() || !(shows_all || plan.has_changes()) {
        return Ok(Vec::new());
    }
    let mut read: HashMap<&InstanceAddr, Paths> = HashMap::new();
    for (addr, path) in &plan.relevant_attributes {
        read.entry(addr).or_default().0.push(path);
    }
    let everything = Paths(vec![&[]]);
    let mut found = Vec::new();
    for change in &plan.drift {
        let Some(paths) = shows_all.then_some(&everything).or(read.get(&change.addr)) else { continue };
        let schema = &type_of(plan, change)?.1.block;
        let after = narrow(&change.before, &change.after, Guide::Object(schema), paths);
        let mut difference =
            Comparer::new(secrets).block(Pair::of(&change.before, &after), schema, &Paths::default());
        if change.action == Action::Delete {
            difference.delta = Delta::Changed;
            remove(&mut difference);
        }
        if shows_all || difference.delta != Delta::Same {
            found.push(Drift { change, difference });
        }
    }
    Ok(found)
}

/// `after`, with the parts that no path leads to as they were before. The elements of a set, and of a list
/// that is not made of blocks, have no lasting place, so they count as one part.
fn narrow(before: &Value, after: &Value, guide: Guide, paths: &Paths) -> Value {
    if paths.0.is_empty() {
        return before.clone();
    }
    if paths.end_here() {
        return after.clone();
    }
    let part = |step: PathStep, guide: Guide| {
        let (old, new, paths) = (before.step(&step), after.step(&step), paths.under(&step));
        match (old, new) {
            _ if paths.0.is_empty() => old.cloned(),
            (Some(old), Some(new)) => Some(narrow(old, new, guide, &paths)),
            (Some(old), None) if after.is_null() => {
                let left = narrow(old, &Value::null(old.ty().clone()), guide, &paths);
                Some(left).filter(|left| !left.is_null() || matches!(before.kind(), Kind::Object(_)))
            }
            (_, new) => new.cloned(),
        }
    };
    let entries = || {
        let keys = [before, after].into_iter().flat_map(|side| side.as_entries().unwrap_or_default());
        let keys: BTreeSet<_> = keys.map(|(key, _)| key).collect();
        keys.into_iter()
            .filter_map(|key| Some((key.clone(), part(PathStep::Key(key.clone()), guide.entry(key))?)))
    };
    let narrowed = match (before.kind(), before.ty().element()) {
        (Kind::Object(_), _) if after.is_null() || after.as_entries().is_some() => Value::object(entries()),
        _ if after.ty() != before.ty() => return after.clone(),
        (Kind::Map(_), Some(element)) => Value::map(element.clone(), entries()),
        (Kind::List(items), Some(element)) if matches!(guide, Guide::Objects(_)) => {
            let positions = 0..items.len().max(after.as_items().unwrap_or_default().len());
            Value::list(element.clone(), positions.filter_map(|at| part(PathStep::Index(at), guide.item())))
        }
        _ => return after.clone(),
    };
    narrowed.with_marks(before.marks() | after.marks())
}

/// In an object that is gone, what would seem to have lost some of its parts is gone too.
fn remove(node: &mut Node) {
    if node.delta != Delta::Changed {
        return;
    }
    node.delta = Delta::Removed;
    match &mut node.shape {
        Shape::Items(_, items) => items.iter_mut().for_each(remove),
        Shape::Entries(_, entries) => entries.iter_mut().for_each(|(_, entry)| remove(entry)),
        Shape::Block { attributes, blocks } => {
            attributes.iter_mut().for_each(|(_, attribute)| remove(attribute));
            blocks.iter_mut().for_each(|nested| remove(&mut nested.node));
        }
        _ => {}
    }
}
