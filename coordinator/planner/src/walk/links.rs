//! Follows [pending](Pending) outputs from root to root, and decides what has to wait for the root behind them.

use std::collections::BTreeMap;
use std::rc::Rc;

use nigari_config::Reference;
use nigari_graph::{Action, Pending, Plan, ProviderId};
use nigari_lang::{ExprKind, Step, StepKind, Traversal};
use nigari_value::addr::{Mode, ProviderConfigAddr};
use nigari_value::{Kind as ValueKind, Value};

use super::{Progress, Sent, Walk};
use crate::outline::{Block, Kind, NodeId, Outline, Read};
use crate::outputs;
use crate::remote_state::is_remote_state;

/// The part of a value that comes from other roots' pending outputs.
#[derive(Clone, Default)]
pub(super) enum Awaited {
    #[default]
    Nothing,
    /// The value is a link, or several, with these outputs.
    Link(Rc<BTreeMap<String, Pending>>),
    /// The value is a link's `outputs`.
    Outputs(Rc<BTreeMap<String, Pending>>),
    Whole(Pending),
}

impl Awaited {
    pub fn most(&self) -> Option<Pending> {
        match self {
            Self::Nothing => None,
            Self::Link(outputs) | Self::Outputs(outputs) => outputs.values().copied().max(),
            Self::Whole(pending) => Some(*pending),
        }
    }

    /// For one more instance of a link.
    pub fn add_outputs(&mut self, more: &BTreeMap<String, Pending>) {
        let Self::Link(outputs) = self else { return *self = Self::Link(Rc::new(more.clone())) };
        for (name, &pending) in more {
            let known = Rc::make_mut(outputs).entry(name.clone()).or_insert(pending);
            *known = pending.max(*known);
        }
    }

    fn whole(pending: Option<Pending>) -> Self {
        pending.map_or(Self::Nothing, Self::Whole)
    }

    fn after(self, step: &Step) -> Self {
        let name = step.name().or_else(|| step.literal_key()?.as_arcstr()).map(|name| name.as_str());
        match (self, name) {
            (Self::Link(outputs), Some("outputs")) => Self::Outputs(outputs),
            (link @ Self::Link(_), _) if !matches!(step.kind, StepKind::Splat(_)) => link,
            (Self::Outputs(outputs), Some(name)) => Self::whole(outputs.get(name).copied()),
            (other, _) => Self::whole(other.most()),
        }
    }
}

impl Walk<'_, '_> {
    /// Before a node is visited.
    pub(super) fn follow_links(&mut self, id: NodeId) {
        let (node, awaited) = (&self.eval.outline()[id], self.awaited_by(id));
        let awaits = awaited.most().max(self.brief.options.follows);
        let is_downstream =
            node.waits.iter().any(|first| self.findings.progress[first.index()].is_downstream);
        // Only a local may pass on a link that lacks outputs, since it converts nothing.
        let passes_on =
            matches!((&node.kind, &awaited), (Kind::Local(_), Awaited::Link(_) | Awaited::Outputs(_)));
        let progress = self.progress(id);
        progress.postponed |= awaits == Some(Pending::Deferred) && !passes_on;
        (progress.awaits, progress.is_downstream) =
            (awaits, is_downstream || awaited.most() >= Some(Pending::Changed));
        if node.resource().is_none() && !matches!(node.kind, Kind::Provider(..)) {
            progress.awaited = awaited;
        }
    }

    /// What a node gets of pending outputs, itself or through named values. A link is all that shows which objects a
    /// value stands for, so here a local does not cut the dependency.
    fn awaited_by(&self, id: NodeId) -> Awaited {
        let outline = self.eval.outline();
        let (node, of) = (&outline[id], |first: NodeId| &self.findings.progress[first.index()].awaited);
        let mut parts = Vec::new();
        for &first in node.waits.iter().filter(|&&first| of(first).most().is_some()) {
            let all = node.reads.iter().chain(&node.argument_reads);
            let mut reads = all.filter(|read| read.node == first).peekable();
            if reads.peek().is_none() {
                parts.push((of(first).clone(), None));
            }
            let part = |read| steps_into(outline, read).fold(of(first).clone(), Awaited::after);
            parts.extend(reads.map(|read| (part(read), read.traversal.as_ref())));
        }
        parts.retain(|(part, _)| part.most().is_some());
        match &parts[..] {
            [(part, Some(reference))] if is_alias(outline, id, reference) => part.clone(),
            _ => Awaited::whole(parts.iter().filter_map(|(part, _)| part.most()).max()),
        }
    }

    /// A provider that has never been used may be for a server that another root is still to make.
    pub(super) fn note_provider(&self, id: NodeId, addr: &ProviderConfigAddr) {
        if self.findings.progress[id.index()].awaits.is_some()
            && self.brief.stored.resources().all(|(_, it)| it.provider != *addr)
        {
            self.eval.early_providers.borrow_mut().push(addr.clone());
        }
    }

    /// Whether its configuration is unknown until another root has been applied. It might then fall back on its
    /// environment, and look for objects in the wrong account.
    pub(super) fn is_blind(&self, provider: ProviderId) -> bool {
        let addr = self.eval.program.providers.instances.get(provider.index());
        let node = addr.and_then(|addr| self.eval.outline().provider(&addr.config));
        node.is_some_and(|node| self.findings.progress[node.index()].is_downstream)
            && self.eval.has_unknown_config(provider)
    }

    /// The most that is pending for an object, also by way of its provider's configuration.
    pub(super) fn exposure(&self, id: NodeId) -> Option<Pending> {
        let outline = self.eval.outline();
        let providers =
            outline[id].waits.iter().filter(|&&first| matches!(outline[first].kind, Kind::Provider(..)));
        providers.chain([&id]).filter_map(|node| self.findings.progress[node.index()].awaits).max()
    }

    /// With the same arguments.
    pub(super) fn has_been_read(&self, sent: &Sent, block: &Block) -> bool {
        let stored = self.brief.stored.object(&sent.task.addr, None);
        let stored = stored.and_then(|object| object.decode(&block.schema).ok());
        stored.is_some_and(|stored| has_arguments(&stored.unmarked_deep(), &sent.config.unmarked_deep()))
    }

    /// Whether a data source or an ephemeral resource with known arguments is left to the apply. An unknown result can
    /// force replacements, so one that is likely to find what it found before is read now.
    pub(super) fn waits_for_root(&self, sent: &Sent, block: &Block) -> bool {
        !is_remote_state(block)
            && match self.findings.progress[sent.task.node.index()].awaits {
                None | Some(Pending::Updated) => self.is_blind(sent.provider),
                Some(Pending::Changed) => self.is_blind(sent.provider) || !self.has_been_read(sent, block),
                Some(Pending::Replaced | Pending::Deferred) => true,
            }
    }
}

/// Whether a data source's result has all that `config` sets.
fn has_arguments(result: &Value, config: &Value) -> bool {
    match config.kind() {
        ValueKind::Null(_) => true,
        ValueKind::Object(entries) => entries
            .iter()
            .all(|(name, value)| result.get_attr(name).is_some_and(|it| has_arguments(it, value))),
        ValueKind::List(items) | ValueKind::Set(items) if items.is_empty() => true,
        ValueKind::List(_) | ValueKind::Tuple(_) => {
            result.len() == config.len()
                && result.values().zip(config.values()).all(|(a, b)| has_arguments(a, b))
        }
        // A provider may fill in attributes of nested blocks, which reorders them.
        ValueKind::Set(_) => {
            result.known_equal(config) == Some(true)
                || (result.len() == config.len()
                    && config.values().all(|block| result.values().any(|it| has_arguments(it, block))))
        }
        _ => result.known_equal(config) == Some(true),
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

/// The root's own. An unchanged object cuts the dependency, as it does for a data source.
pub(crate) fn pending_outputs(
    outline: &Outline,
    progress: &[Progress],
    plan: &Plan,
) -> BTreeMap<String, Pending> {
    let mut behind = vec![None; outline.len()];
    for &id in &outline.order {
        let (node, progress) = (&outline[id], &progress[id.index()]);
        behind[id.index()] = match node.resource() {
            Some(addr)
                if addr.resource.mode == Mode::Ephemeral || node.block().is_some_and(is_remote_state) =>
            {
                None
            }
            Some(_) => progress.changes,
            None if matches!(node.kind, Kind::Provider(..)) => None,
            None => node.waits.iter().filter_map(|first| behind[first.index()]).max(),
        };
    }
    let has_changes = plan.pending().is_some()
        || plan.options.planned_states.iter().any(|it| !it.outputs.pending.is_empty());
    let pending = outputs::declared(outline).filter_map(|(id, output)| {
        let at = plan.outputs.binary_search_by(|it| it.name.as_str().cmp(&output.name)).ok()?;
        let (change, progress) = (&plan.outputs[at], &progress[id.index()]);
        let pending = match behind[id.index()].max(progress.awaited.most()) {
            _ if progress.postponed => Pending::Deferred,
            // A new value may name a new object without referring to it.
            _ if change.action != Action::NoOp && has_changes || !change.after.is_wholly_known() => {
                Pending::Changed
            }
            other => other?,
        };
        Some((output.name.to_string(), pending))
    });
    pending.collect()
}
