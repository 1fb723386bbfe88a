//! Visits one node in every instance of its module, and turns a resource block into a task for each object.

use std::rc::Rc;

use nigari_config::Repetition;
use nigari_graph::{DeferralReason, PlanMode, Reason};
use nigari_state::{Edit, ResourceState};
use nigari_value::addr::{AbsResource, ConfigResource, InstanceKey, Mode};

use super::{Purpose, Role, Task, Walk};
use crate::checks::has_rules;
use crate::errors::Attempt;
use crate::eval::{Evaluator, Frame, Instance, unknown_keys};
use crate::outline::{Block, Kind, NodeId};

/// Does all of the work even after a failure, so that one plan reports every instance's error. Only the budget
/// ends it early.
fn all<T>(
    eval: &Evaluator,
    items: impl IntoIterator<Item = T>,
    mut work: impl FnMut(T) -> Attempt<()>,
) -> Attempt<()> {
    let mut result = Ok(());
    for item in items {
        eval.afford(|| 0)?;
        result = result.and(work(item));
    }
    result
}

impl<'e, 'a> Walk<'e, 'a> {
    pub(super) fn visit(&mut self, node: NodeId) -> Attempt<()> {
        let (eval, outline) = (self.eval, self.eval.outline());
        let frames = eval.frames_of(outline[node].module);
        self.expect_rules(node);
        self.follow_links(node);
        if outline[node].resource().is_none() {
            let may_change =
                outline[node].waits.iter().any(|first| self.findings.progress[first.index()].may_change);
            self.progress(node).may_change = may_change;
        }
        match &outline[node].kind {
            Kind::Variable(_) | Kind::Local(_) | Kind::Output(_) => {
                eval.prefetch(frames.iter().map(|frame| (frame.clone(), node, InstanceKey::None)));
                all(eval, frames, |frame| self.settle(&frame, node, || eval.named(&frame, node)).map(drop))
            }
            Kind::Check(check) => {
                all(eval, frames, |frame| self.settle(&frame, node, || eval.assert(&frame, node, check)))
            }
            Kind::Call(_) => all(eval, frames, |frame| {
                all(eval, self.keys(&frame, node)?.into_iter().flatten(), |key| {
                    eval.add_child(&frame, node, key);
                    Ok(())
                })
            }),
            Kind::Resource(block) => {
                let queued = self.queue.len();
                let result = self.visit_block(node, block, frames);
                eval.prefetch(self.queue.range(queued..).filter_map(|task| match &task.role {
                    Role::Declared { frame, .. } => Some((frame.clone(), node, task.addr.key.clone())),
                    Role::Surplus { .. } => None,
                }));
                result
            }
            Kind::Orphan(addr) => {
                self.visit_stored(node, addr, |_| None);
                Ok(())
            }
            Kind::Provider(addr, _) if !self.dependents[node.index()].is_empty() => {
                self.note_provider(node, addr);
                eval.open_early(addr);
                Ok(())
            }
            Kind::Complete(_) | Kind::Provider(..) => Ok(()),
        }
    }

    /// Notes the objects that a node's rules will have results for. A block's come as it is expanded.
    pub(super) fn expect_rules(&self, node: NodeId) {
        let (eval, outline) = (self.eval, self.eval.outline());
        if has_rules(&outline[node]) {
            let frames = eval.frames_of(outline[node].module);
            let objects = frames.iter().filter(|_| outline[node].block().is_none());
            eval.checks.borrow_mut().expect(node, objects.map(|frame| eval.object_name(frame, node)));
        }
    }

    /// Evaluates a node, and notes it if the apply has to do that again in a step of its own.
    fn settle<T>(&mut self, frame: &Frame, node: NodeId, work: impl FnOnce() -> T) -> T {
        let (result, is_settled) = self.eval.watching(work);
        let outlined = &self.eval.outline()[node];
        let is_unsettled = match outlined.kind {
            // It has to keep its planned value even if one that it is made from does not.
            Kind::Output(_) if frame.parent.is_some() => !is_settled || self.progress(node).may_change,
            // `for_each = a` cannot fail, and the apply never evaluates it as a whole.
            _ => !is_settled && outlined.mirrors.is_none(),
        };
        if is_unsettled {
            self.findings.unsettled.insert((frame.id, node));
            self.progress(node).may_change |= outlined.resource().is_none();
        }
        result
    }

    /// `None` if they are unknown and the plan can do without them.
    fn keys(&mut self, frame: &Frame, node: NodeId) -> Attempt<Option<Vec<InstanceKey>>> {
        let eval = self.eval;
        let keys = self.settle(frame, node, || eval.expand(frame, node))?;
        if keys.is_none() {
            frame.slot(node).members.borrow_mut().unknown = true;
            self.findings.unsettled.remove(&(frame.id, node));
            let address = self.eval.object_name(frame, node);
            if self.brief.options.mode == PlanMode::Destroy {
                return Ok(None);
            }
            if !self.brief.options.allow_deferral {
                return Err(self.eval.fail(unknown_keys(self.eval.outline()[node].repetition(), &address)));
            }
            self.defer(node, format!("{address}[*]"), DeferralReason::InstanceCountUnknown, None);
        }
        Ok(keys)
    }

    fn visit_block(&mut self, node: NodeId, block: &'e Block<'a>, frames: Vec<Rc<Frame>>) -> Attempt<()> {
        let mut imports = self.resolve_imports(node)?;
        // No instance may be created while it may yet turn out to be imported.
        self.progress(node).postponed |= imports.is_incomplete;
        let (eval, blockers, mut has_new) = (self.eval, self.blockers(node), false);
        let mut declared = foldhash::HashMap::default();
        all(eval, frames, |frame| {
            let resource = AbsResource { module: frame.addr.clone(), resource: block.addr.resource.clone() };
            let keys = self.keys(&frame, node)?;
            // To an import, an object that is still to be created is unknown, where to a refresh it is missing.
            if let Purpose::Import { addr, .. } = self.brief.purpose
                && resource.resource.mode == Mode::Managed
                && addr.abs_resource() != resource
                && self.brief.stored.instances_of(&resource).next().is_none()
            {
                frame.hide_if_empty(node);
            }
            let waits = self.has_to_wait(node, &frame, &blockers);
            for key in keys.iter().flatten() {
                // The queue may double.
                eval.afford(|| 2 * self.queue.len() * size_of::<Task>())?;
                let addr = resource.instance(key.clone());
                let import = imports.take(&addr);
                if addr.resource.mode == Mode::Ephemeral || self.brief.selection.has_instance(&addr) {
                    has_new |= imports.is_incomplete && self.brief.stored.instance(&addr).is_none();
                    if block.has_conditions() {
                        self.eval.checks.borrow_mut().expect(node, [addr.to_string()].into_iter());
                    }
                    self.enqueue(Task {
                        node,
                        addr,
                        role: Role::Declared { frame: frame.clone(), import, waits },
                    });
                } else if let Some(object) = self.brief.stored.object(&addr, None) {
                    frame.set(node, addr.key, Instance::Stored(object.clone()));
                }
            }
            declared.insert(resource.module, keys);
            Ok(())
        })?;
        self.visit_stored(node, &block.addr, |resource| declared.get(&resource.module).map(Option::as_deref));
        // A later round has to come, even if this one has no change to leave to it.
        if imports.is_incomplete && !has_new && !self.progress(node).defers {
            self.defer(node, format!("{}[*]", block.addr), DeferralReason::InstanceCountUnknown, None);
        }
        let progress = self.progress(node);
        if progress.defers || progress.postponed { Ok(()) } else { self.eval.accept(imports.all_taken()) }
    }

    /// Finds the objects that are deposed or no longer declared. `declared` gives a resource's keys: `None` if
    /// its block or module instance is gone, and `Some(None)` if they are unknown.
    fn visit_stored<'k>(
        &mut self,
        node: NodeId,
        block: &ConfigResource,
        declared: impl Fn(&AbsResource) -> Option<Option<&'k [InstanceKey]>>,
    ) {
        for (resource, stored) in self.brief.stored.resources_of(block) {
            match declared(resource) {
                Some(None) => {}
                // Its module instance may be among those that are not known yet.
                None if self.progress(node).postponed => {}
                keys => self.visit_resource(node, resource, stored, keys.map(Option::unwrap_or_default)),
            }
        }
    }

    fn visit_resource(
        &mut self,
        node: NodeId,
        resource: &AbsResource,
        stored: &ResourceState,
        keys: Option<&[InstanceKey]>,
    ) {
        for (key, instance) in &stored.instances {
            let is_declared = keys.is_some_and(|keys| keys.binary_search(key).is_ok());
            if is_declared && instance.deposed.is_empty() {
                continue;
            }
            let addr = resource.instance(key.clone());
            if !self.brief.selection.has_instance(&addr)
                || matches!(self.brief.purpose, Purpose::Import { .. })
            {
                continue;
            }
            if addr.resource.mode != Mode::Managed {
                self.findings.prior.apply(&Edit::Forget { addr });
                continue;
            }
            for (deposed, _) in instance.objects().filter(|(deposed, _)| deposed.is_some() || !is_declared) {
                let explains = deposed.is_none() && self.brief.options.mode == PlanMode::Normal;
                let reason = explains.then(|| match self.eval.outline()[node].block() {
                    None if self.brief.moves.previous(&addr).is_some() => Reason::DeleteBecauseNoMoveTarget,
                    None => Reason::DeleteBecauseNoResourceConfig,
                    Some(_) if keys.is_none() => Reason::DeleteBecauseNoModule,
                    Some(block) => why_undeclared(&block.config.repetition, key),
                });
                self.enqueue(Task {
                    node,
                    addr: addr.clone(),
                    role: Role::Surplus { deposed: deposed.copied(), reason },
                });
            }
        }
    }
}

fn why_undeclared(repetition: &Repetition, key: &InstanceKey) -> Reason {
    match (repetition, key) {
        (Repetition::Enabled(_), InstanceKey::None) => Reason::DeleteBecauseEnabledFalse,
        (Repetition::Count(_), InstanceKey::Int(_)) => Reason::DeleteBecauseCountIndex,
        (Repetition::ForEach(_), InstanceKey::Str(_)) => Reason::DeleteBecauseEachKey,
        _ => Reason::DeleteBecauseWrongRepetition,
    }
}
