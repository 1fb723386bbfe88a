//! Makes many calls to providers' functions at once. Evaluation waits for each call that it meets, so expressions are
//! first evaluated on trial: a call without a result yet is noted there, and counts as unknown.

use std::cell::RefCell;
use std::rc::Rc;

use nigari_lang::{CallError, Error, Expr, FunctionUse, Keys, Resolved, Scope, Traversal};
use nigari_value::addr::InstanceKey;
use nigari_value::{Span, Value};

use super::provider_functions::Wanted;
use super::{Each, Evaluator, Frame, Phase, Place};
use crate::outline::{Kind, NodeId};

/// How many sites are tried together.
const BATCH: usize = 1024;
/// How deeply calls may nest in one expression and still be made together.
const ROUNDS: usize = 4;

/// A named value, or an instance of a resource.
pub(crate) type Site = (Rc<Frame>, NodeId, InstanceKey);

struct Trial<'t, 'e, 'a> {
    place: Place<'e, 'a>,
    wanted: &'t RefCell<Wanted>,
}

impl<'a> Evaluator<'a> {
    pub fn calls_providers(&self, node: NodeId) -> bool {
        let is_of_provider = |uses: Vec<FunctionUse>| uses.iter().any(|it| it.name.starts_with("provider::"));
        let find = || match self.outline()[node].block() {
            Some(block) => is_of_provider(nigari_lang::body_functions(&block.config.body)),
            None => self.expression(node).is_some_and(|expr| is_of_provider(nigari_lang::functions(expr))),
        };
        *self.calls.borrow_mut().providers.callers.entry(node).or_insert_with(find)
    }

    /// Gets the results that these sites are about to need. All that they read must be ready.
    pub fn prefetch(&self, sites: impl Iterator<Item = Site>) {
        let mut sites = sites.filter(|(_, node, _)| self.calls_providers(*node)).peekable();
        while sites.peek().is_some() {
            let batch: Vec<_> = sites.by_ref().take(BATCH).collect();
            for _ in 0..ROUNDS {
                let wanted = RefCell::default();
                batch.iter().for_each(|site| self.try_out(site, &wanted));
                if !self.fetch(wanted.into_inner()) {
                    break;
                }
            }
        }
    }

    /// A named value's expression. A variable's stands in the module's call.
    fn expression(&self, node: NodeId) -> Option<&'a Expr> {
        let node = &self.outline()[node];
        match node.kind {
            Kind::Local(local) => Some(&local.expr),
            Kind::Output(output) => Some(&output.expr),
            Kind::Variable(variable) => {
                Some(&self.program.config.call_of(node.module)?.arguments.get(&variable.name)?.expr)
            }
            _ => None,
        }
    }

    /// Errors are left for the real evaluation to find.
    fn try_out(&self, (frame, node, key): &Site, wanted: &RefCell<Wanted>) {
        let trial = |frame, each| Trial { place: Place::new(self, frame, each), wanted };
        let caller = frame.parent.map(|parent| self.frame(parent));
        let _ = match (&self.outline()[*node].kind, self.expression(*node), &caller) {
            (Kind::Resource(block), ..) => {
                let trial = trial(frame, Each::Instance(*node, key.clone()));
                nigari_lang::decode(&block.config.body, &block.schema.block, &trial).ok()
            }
            (Kind::Variable(_), Some(expr), Some(caller)) => {
                nigari_lang::evaluate(expr, &trial(caller, self.each_of(frame))).ok()
            }
            (_, Some(expr), _) => nigari_lang::evaluate(expr, &trial(frame, Each::None)).ok(),
            _ => None,
        };
    }
}

impl Scope for Trial<'_, '_, '_> {
    fn resolve(&self, traversal: &Traversal, keys: &dyn Keys) -> Result<Resolved, Error> {
        self.place.resolve(traversal, keys)
    }

    fn call(&self, name: &str, arguments: &[Value], span: &Span) -> Result<Value, CallError> {
        // An apply counts and journals what these return, and a template may call any of them.
        let is_recorded = || {
            nigari_functions::is_impure(name)
                || nigari_functions::reads_files(name)
                || name.ends_with("templatestring")
        };
        if name.starts_with("provider::") {
            self.place.call_provider(name, arguments, Some(self.wanted))
        } else if self.place.eval.settings.phase == Phase::Apply && is_recorded() {
            Ok(Value::DYNAMIC)
        } else {
            self.place.call(name, arguments, span)
        }
    }
}
