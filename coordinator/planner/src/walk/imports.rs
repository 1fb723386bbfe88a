//! Works out which instances `import` blocks name, and by which ids.

use std::collections::BTreeMap;

use foldhash::HashMap;
use nigari_config::Import;
use nigari_graph::{Companion, PlanMode};
use nigari_lang::Expr;
use nigari_value::addr::{InstanceAddr, InstanceKey, ModuleInstance};
use nigari_value::{Diagnostic, Diagnostics, Span, Value};

use super::{Purpose, Sent, Walk};
use crate::errors::Attempt;
use crate::eval::{Each, Place};
use crate::import_blocks;
use crate::outline::{NodeId, Outline};

/// The import blocks of each resource block.
pub(super) type Index<'a> = HashMap<NodeId, Vec<&'a Import>>;

pub(super) fn index<'a>(outline: &Outline<'a>) -> Index<'a> {
    let mut index = Index::default();
    for import in &outline.config.root().imports {
        if let Ok(node) = outline.import_target(import) {
            index.entry(node).or_default().push(import);
        }
    }
    index
}

/// What is to be imported into one block.
#[derive(Default)]
pub(super) struct Imports {
    /// The ids or identities, each with the place that asks for it.
    ids: BTreeMap<InstanceAddr, (Value, Option<Span>)>,
    /// Some are not known yet, and are deferred.
    pub is_incomplete: bool,
}

impl Imports {
    /// A block whose id is empty imports nothing, which is how a configuration turns an import off.
    pub fn take(&mut self, addr: &InstanceAddr) -> Option<Value> {
        self.ids
            .remove(addr)
            .filter(|(id, block)| id.as_str() != Some("") || block.is_none())
            .map(|(id, _)| id)
    }

    pub fn all_taken(self) -> Result<(), Diagnostics> {
        let undeclared = |(addr, (_, span)): (InstanceAddr, (Value, Option<Span>))| {
            let detail = format!("The configuration has no instance {addr} to import into.");
            Diagnostic { span, ..Diagnostic::error("Import target is not declared", detail) }
        };
        if self.ids.is_empty() { Ok(()) } else { Err(self.ids.into_iter().map(undeclared).collect()) }
    }
}

impl Walk<'_, '_> {
    /// Stores them under the imported instance's name, with `-1`, `-2` and so on where a type repeats.
    pub(super) fn adopt_companions(&mut self, sent: &Sent, companions: Vec<Companion>) -> Attempt<()> {
        if companions.is_empty() || !matches!(self.brief.purpose, Purpose::Import { .. }) {
            return Ok(());
        }
        let mut counts = BTreeMap::from([(sent.task.addr.resource.kind.to_string(), 0)]);
        for Companion { kind, object } in companions {
            let mut addr = sent.task.addr.clone();
            addr.resource.kind = kind.as_str().into();
            if let count @ 1.. = *counts.entry(kind).and_modify(|count| *count += 1).or_insert(0) {
                addr.resource.name = format!("{}-{count}", addr.resource.name).into();
            }
            if self.brief.stored.instance(&addr).is_some() {
                let detail = format!("The id also names an object for {addr}, which the state has already.");
                return Err(self.eval.fail(Diagnostic::error("Cannot import", detail)));
            }
            self.findings.prior.apply(&self.eval.store(addr, sent.provider, object)?);
        }
        Ok(())
    }

    pub(super) fn resolve_imports(&mut self, node: NodeId) -> Attempt<Imports> {
        let (eval, root, mut imports) = (self.eval, self.eval.root(), Imports::default());
        if let Purpose::Import { addr, id } = self.brief.purpose
            && eval.outline().block_of(&addr.config()) == Some(node)
        {
            imports.ids.insert(addr.clone(), (id.into(), None));
        }
        let imports_blocks =
            matches!(self.brief.purpose, Purpose::Plan) && self.brief.options.mode == PlanMode::Normal;
        if !imports_blocks || self.progress(node).postponed {
            return Ok(imports);
        }
        let may_defer = self.brief.options.allow_deferral;
        for import in self.imports.get(&node).into_iter().flatten() {
            let all = repetitions(&Place::new(eval, &root, Each::None), import, may_defer)?;
            imports.is_incomplete |= all.is_none();
            for each in all.into_iter().flatten() {
                let place = Place::new(eval, &root, each);
                let Some(addr) = target(&place, import, may_defer)? else {
                    imports.is_incomplete = true;
                    continue;
                };
                let id = import_blocks::id(&place, import)?;
                if !id.is_wholly_known() && may_defer {
                    imports.is_incomplete |= self.brief.stored.instance(&addr).is_none();
                    continue;
                }
                if !id.is_wholly_known() {
                    let error = Diagnostic::error(
                        import_blocks::invalid_id(import),
                        "It must be known while planning.",
                    );
                    return Err(place.refuse(&import.id, error));
                }
                if imports.ids.insert(addr.clone(), (id, Some(import.to.span.clone()))).is_some() {
                    let detail = format!("{addr} is the target of more than one import.");
                    return Err(eval.fail(Diagnostic::error("Duplicate import", detail).at(&import.span)));
                }
            }
        }
        Ok(imports)
    }
}

/// `None` if they are unknown and may be deferred.
fn repetitions(place: &Place, import: &Import, may_defer: bool) -> Attempt<Option<Vec<Each>>> {
    let all = import_blocks::repetitions(place, import)?;
    if all.is_some() || may_defer {
        return Ok(all);
    }
    let error = Diagnostic::error("Invalid for_each", "The keys of an import must be known while planning.");
    Err(place.refuse(import.for_each.as_ref().unwrap_or(&import.id), error))
}

/// `None` if a key is unknown and may be deferred.
fn target(place: &Place, import: &Import, may_defer: bool) -> Attempt<Option<InstanceAddr>> {
    let key = |expr: &Option<Expr>| {
        let Some(expr) = expr else { return Ok(Some(InstanceKey::None)) };
        let value = place.evaluate(expr)?;
        if value.is_unknown() && value.marks().is_empty() && may_defer {
            return Ok(None);
        }
        InstanceKey::from_value(&value).filter(|_| value.marks().is_empty()).map(Some).ok_or_else(|| {
            let detail = "A key in the target of an import must be a known string or number, and neither sensitive nor ephemeral.";
            place.eval.fail(Diagnostic::error("Invalid import target", detail).at(&expr.span))
        })
    };
    let mut module = ModuleInstance::root();
    for (name, expr) in &import.to.module {
        let Some(key) = key(expr)? else { return Ok(None) };
        module = module.child(name, key);
    }
    Ok(key(&import.to.key)?.map(|key| InstanceAddr { module, resource: import.to.resource.clone(), key }))
}
