//! Follows two kinds of output from root to root: pending ones, which may name an object that their root is still to
//! change, and deferred ones, which only a later round stores.

use std::collections::BTreeSet;
use std::rc::Rc;

use nigari_config::Reference;
use nigari_graph::{Action, Plan};
use nigari_lang::{ExprKind, Step, StepKind, Traversal};
use nigari_value::addr::{Mode, ProviderConfigAddr};

use super::{Progress, Walk};
use crate::outline::{Kind, NodeId, Outline, Read};
use crate::outputs;
use crate::remote_state::is_remote_state;

/// The part of a value that comes from other roots' outputs of one of these kinds.
#[derive(Clone, Default)]
pub(super) enum Awaited {
    #[default]
    Nothing,
    /// The value is a link, or several, with these outputs.
    Link(Rc<BTreeSet<String>>),
    /// The value is a link's `outputs`.
    Outputs(Rc<BTreeSet<String>>),
    Whole,
}

impl Awaited {
    pub fn is_anything(&self) -> bool {
        !matches!(self, Self::Nothing)
    }

    /// For one more instance of a link.
    pub fn add_outputs(&mut self, pending: &[String]) {
        match self {
            Self::Link(names) => Rc::make_mut(names).extend(pending.iter().cloned()),
            _ if pending.is_empty() => {}
            _ => *self = Self::Link(Rc::new(pending.iter().cloned().collect())),
        }
    }

    fn after(self, step: &Step) -> Self {
        let name = step.name().or_else(|| step.literal_key()?.as_arcstr()).map(|name| name.as_str());
        match (self, name) {
            (Self::Nothing, _) => Self::Nothing,
            (Self::Link(names), Some("outputs")) => Self::Outputs(names),
            (link @ Self::Link(_), _) if !matches!(step.kind, StepKind::Splat(_)) => link,
            (Self::Outputs(names), Some(name)) if !names.contains(name) => Self::Nothing,
            _ => Self::Whole,
        }
    }
}

impl Walk<'_, '_> {
    pub(super) fn awaits_root(&self, id: NodeId) -> bool {
        self.brief.options.follows_changes || self.part_of(id, |it| &it.awaited).is_anything()
    }

    /// A provider that has never been used may be for a server that another root is still to make.
    pub(super) fn note_provider(&self, id: NodeId, addr: &ProviderConfigAddr) {
        if self.awaits_root(id) && self.brief.stored.resources().all(|(_, it)| it.provider != *addr) {
            self.eval.early_providers.borrow_mut().push(addr.clone());
        }
    }

    /// Before a node is visited. Only a local may pass on a link that lacks outputs, since it converts nothing.
    pub(super) fn follow_links(&mut self, id: NodeId) {
        let node = &self.eval.outline()[id];
        if node.resource().is_none() && !matches!(node.kind, Kind::Provider(..)) {
            self.progress(id).awaited = self.part_of(id, |it| &it.awaited);
        }
        match self.part_of(id, |it| &it.missing) {
            Awaited::Nothing => {}
            part @ (Awaited::Link(_) | Awaited::Outputs(_)) if matches!(node.kind, Kind::Local(_)) => {
                self.progress(id).missing = part;
            }
            _ => self.progress(id).postponed = true,
        }
    }

    /// What a node gets of one `kind`, itself or through named values. A link is all that shows which objects a value
    /// stands for, so here a local does not cut the dependency.
    fn part_of(&self, id: NodeId, kind: fn(&Progress) -> &Awaited) -> Awaited {
        let (outline, progress) = (self.eval.outline(), &self.findings.progress);
        let node = &outline[id];
        let mut found = Awaited::Nothing;
        for &first in node.waits.iter().filter(|first| kind(&progress[first.index()]).is_anything()) {
            let all = node.reads.iter().chain(&node.argument_reads);
            let mut reads = all.filter(|read| read.node == first).peekable();
            if reads.peek().is_none() {
                return Awaited::Whole;
            }
            for read in reads {
                let part =
                    steps_into(outline, read).fold(kind(&progress[first.index()]).clone(), Awaited::after);
                if !part.is_anything() {
                    continue;
                }
                if found.is_anything() || !read.traversal.as_ref().is_some_and(|it| is_alias(outline, id, it))
                {
                    return Awaited::Whole;
                }
                found = part;
            }
        }
        found
    }
}

/// The steps of a reference that come after the value which it names.
fn steps_into<'r>(outline: &Outline, read: &'r Read) -> impl Iterator<Item = &'r Step> + use<'r> {
    let node = &outline[read.node];
    let key_and_name = match node.kind {
        Kind::Output(_) => {
            1 + usize::from(outline.call_of(node.module).is_some_and(|call| outline[call].is_keyed()))
        }
        _ => usize::from(node.is_keyed()),
    };
    read.traversal.iter().flat_map(move |traversal| {
        let subject = Reference::parse(traversal).map_or(traversal.steps.len(), |it| it.steps);
        traversal.steps.iter().skip(subject + key_and_name)
    })
}

/// Whether a named value is this reference and no more.
fn is_alias(outline: &Outline, id: NodeId, reference: &Traversal) -> bool {
    let expr = match outline[id].kind {
        Kind::Local(local) => Some(&local.expr),
        Kind::Output(output) => Some(&output.expr),
        Kind::Variable(variable) => {
            let call = outline.config.call_of(outline[id].module);
            call.and_then(|call| call.arguments.get(&variable.name)).map(|argument| &argument.expr)
        }
        _ => None,
    };
    expr.is_some_and(|expr| {
        matches!(expr.kind(), ExprKind::Variable(whole)
            if whole.span == reference.span && whole.steps.len() == reference.steps.len())
    })
}

/// The root's own pending outputs. An unchanged object cuts the dependency, as it does for a data source.
pub(crate) fn pending_outputs(outline: &Outline, progress: &[Progress], plan: &Plan) -> Vec<String> {
    let mut reads_change = vec![false; outline.len()];
    for &id in &outline.order {
        let node = &outline[id];
        reads_change[id.index()] = match node.resource() {
            Some(addr) => {
                addr.resource.mode != Mode::Ephemeral
                    && !node.block().is_some_and(is_remote_state)
                    && !progress[id.index()].pending.is_empty()
            }
            None if matches!(node.kind, Kind::Provider(..)) => false,
            None => node.waits.iter().any(|first| reads_change[first.index()]),
        };
    }
    let has_changes =
        plan.changes.iter().any(|it| it.addr.resource.mode == Mode::Managed && it.action != Action::NoOp)
            || !plan.deferred.is_empty()
            || plan.options.planned_states.iter().any(|state| !state.outputs.pending.is_empty());
    // A new value may name a new object without referring to it.
    let is_new = |name: &str| {
        let found = plan.outputs.binary_search_by(|output| output.name.as_str().cmp(name));
        has_changes && found.is_ok_and(|at| plan.outputs[at].action != Action::NoOp)
    };
    let pending = outputs::declared(outline).filter(|(id, output)| {
        reads_change[id.index()] || progress[id.index()].awaited.is_anything() || is_new(&output.name)
    });
    pending.map(|(_, output)| output.name.to_string()).collect()
}
