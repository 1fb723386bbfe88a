//! Builds the execution graph of a plan: a chain of operations for each change, ordered by what the
//! configuration reads and by what the state says about deletes.

mod deletes;
mod narrowing;
mod references;
mod values;

use foldhash::HashMap;
use nigari_graph::{
    Action, Change, ChangeId, Cycle, EphemeralId, Graph, GraphBuilder, Half, OpId, Operation, Plan, PlanMode,
    ProviderId, ValueInstance,
};
use nigari_value::Diagnostic;
use nigari_value::addr::{InstanceAddr, InstanceKey, Mode};

use self::deletes::{Deletes, Part};
use self::narrowing::Narrowing;
use self::references::References;
pub(crate) use self::values::Values;
use crate::eval::{Evaluator, FrameId};
use crate::outline::{Node, NodeId};
use crate::provisioners;
use crate::usage::Usage;

/// Operations that run one after another.
#[derive(Clone, Copy)]
struct Chain {
    first: OpId,
    last: OpId,
}

/// A declared instance.
type Site = (FrameId, NodeId, InstanceKey);

struct Builder<'e, 'a> {
    eval: &'e Evaluator<'a>,
    plan: &'e Plan,
    graph: GraphBuilder,
    /// The chains that give instances their values.
    producers: Vec<(Site, Chain)>,
    /// The opening and the closing of each provider instance in use.
    providers: HashMap<ProviderId, Chain>,
    /// The last operations of each block, for the ephemeral resources that it may read.
    ends: HashMap<NodeId, Vec<OpId>>,
    /// The instances of each ephemeral block, by their closing.
    closings: HashMap<NodeId, Vec<OpId>>,
    forgets: Vec<(&'e InstanceAddr, OpId)>,
}

/// Gives the plan its graph, and the values that the graph evaluates.
pub(crate) fn build(eval: &Evaluator, plan: &mut Plan, values: Values) -> Result<(), Diagnostic> {
    let (graph, values) = order(eval, plan, values);
    plan.values = values;
    plan.graph = graph.map_err(|Cycle(operations)| {
        let steps = operations.into_iter().filter(|step| !step.only_orders());
        let detail = format!(
            "Each of these has to come before the next, and the last before the first:\n  {}",
            steps.map(|step| plan.describe(step)).collect::<Vec<_>>().join("\n  ")
        );
        Diagnostic::error("Cycle in the order of changes", detail)
    })?;
    Ok(())
}

fn order(eval: &Evaluator, plan: &Plan, values: Values) -> (Result<Graph, Cycle>, Vec<ValueInstance>) {
    let (graph, producers, providers, ends, closings, forgets) = Default::default();
    let mut builder = Builder { eval, plan, graph, producers, providers, ends, closings, forgets };
    let mut deletes = Deletes::default();
    (0..)
        .map(ChangeId)
        .zip(&plan.changes)
        .for_each(|(id, change)| builder.add_change(id, change, &mut deletes));
    builder.add_ephemerals();
    builder.postpone_checks();
    let usage = Usage::of(eval, plan);
    builder.open_for_functions(&usage, &values);

    let Builder { graph, producers, providers, forgets, .. } = &mut builder;
    let narrowing = Narrowing::new(eval.program.inputs, eval.outline(), &usage, plan.options.dependencies);
    let mut references = References::new(eval, (&usage, narrowing), graph, values, producers);
    references.order_values();
    producers.iter().for_each(|(site, chain)| references.order_instance(site, *chain));
    forgets.iter().for_each(|&(addr, forget)| references.order_forget(&addr.module, forget));
    for (id, addr) in (0..).map(ProviderId).zip(&plan.providers) {
        if let (Some(chain), Some(node)) = (providers.get(&id), eval.outline().provider(&addr.config)) {
            references.order_provider(node, chain.first);
        }
    }
    let Values { instances, operations, .. } = references.values;
    builder.close_ephemerals(operations);
    deletes.order(&mut builder.graph);
    (builder.graph.finish(), instances)
}

impl<'e> Builder<'e, '_> {
    fn site(&self, addr: &InstanceAddr) -> Option<Site> {
        self.eval.site(addr).map(|(frame, node)| (frame.id, node, addr.key.clone()))
    }

    fn chain(&mut self, first: Operation, rest: impl IntoIterator<Item = Operation>) -> Chain {
        let first = self.graph.add(first);
        let last = rest.into_iter().fold(first, |previous, operation| {
            let next = self.graph.add(operation);
            self.graph.order(previous, next);
            next
        });
        Chain { first, last }
    }

    fn open(&mut self, provider: ProviderId) -> Chain {
        let open = match self.providers.get(&provider) {
            Some(&open) => open,
            None => self.chain(Operation::OpenProvider(provider), [Operation::CloseProvider(provider)]),
        };
        self.providers.insert(provider, open);
        open
    }

    /// Runs a chain while its provider is open.
    fn serve(&mut self, provider: ProviderId, chain: Chain) {
        let open = self.open(provider);
        self.graph.order(open.first, chain.first);
        self.graph.order(chain.last, open.last);
    }

    /// A provider whose only work is its functions logs in as early as any other. It outlasts its closing, as all do
    /// whose functions are called.
    fn open_for_functions(&mut self, usage: &Usage, values: &Values) {
        let (eval, plan) = (self.eval, self.plan);
        if plan.options.mode != PlanMode::Normal {
            return;
        }
        let outline = eval.outline();
        let mut evaluated = outline.marked(|id| usage.works_on(id));
        values.unsettled_nodes().for_each(|id| evaluated[id.index()] |= usage.has(id));
        outline.spread_to_dependencies(&mut evaluated);
        let mut called = vec![false; outline.len()];
        for id in outline.ids().filter(|&id| evaluated[id.index()] && (usage.has(id) || usage.works_on(id))) {
            outline.called_providers(id).for_each(|node| called[node.index()] = true);
        }
        for (id, addr) in (0..).map(ProviderId).zip(&plan.providers) {
            if let Some(node) = outline.provider(&addr.config)
                && called[node.index()]
                && values.is_planned(node)
                && !eval.program.inputs.traits(&addr.config.source).no_remote_objects
            {
                self.open(id);
            }
        }
    }

    fn note_end(&mut self, addr: &InstanceAddr, chain: Chain) {
        if !self.plan.ephemerals.is_empty()
            && let Some(node) = self.eval.outline().block_of(&addr.config())
        {
            self.ends.entry(node).or_default().push(chain.last);
        }
    }

    fn add_change(&mut self, id: ChangeId, change: &'e Change, deletes: &mut Deletes<'e>) {
        let (outline, plan) = (self.eval.outline(), self.plan);
        let site = self.site(&change.addr);
        let block = site.as_ref().and_then(|(_, node, _)| outline[*node].block());
        let provisions = |half| {
            let count = provisioners::of_change(outline, &plan.prior_state, change, half).len();
            (0..count as u32).map(move |index| Operation::Provision(id, half, index))
        };
        let conditions =
            block.filter(|block| !block.config.postconditions.is_empty()).map(|_| Operation::Conditions(id));
        let put = match change.action {
            Action::Delete => None,
            Action::Forget => {
                self.forgets.push((&change.addr, self.graph.add(Operation::Forget(id))));
                return;
            }
            Action::NoOp if change.deposed.is_none() && block.is_some_and(|block| block.has_conditions()) => {
                Some(self.chain(Operation::Conditions(id), []))
            }
            Action::NoOp => return,
            Action::Read => Some(self.chain(Operation::ReadData(id), conditions)),
            Action::Create
            | Action::Update
            | Action::DeleteThenCreate
            | Action::CreateThenDelete
            | Action::ForgetThenCreate => {
                let forget = change.action.forgets().then_some(Operation::Forget(id));
                let writes = [Some(Operation::FinalPlan(id)), forget, Some(Operation::Apply(id, Half::Put))];
                Some(self.chain(
                    Operation::Desired(id),
                    writes.into_iter().flatten().chain(provisions(Half::Put)).chain(conditions),
                ))
            }
        };
        let mut removal = change
            .action
            .deletes()
            .then(|| provisions(Half::Delete).chain([Operation::Apply(id, Half::Delete)]));
        let delete = removal.as_mut().and_then(|steps| Some(self.chain(steps.next()?, steps)));
        let serves_check = site.as_ref().is_some_and(|(_, node, _)| outline[*node].serves_check());
        self.producers.extend(site.zip(put));
        if change.action == Action::NoOp {
            put.into_iter().for_each(|conditions| deletes.add_unchanged(change, conditions));
            return;
        }

        // As in OpenTofu, a deposed object goes by what the current one depends on.
        let stored = plan.prior_state.object(&change.addr, None);
        let dependencies = match stored {
            Some(object) => Some(&object.dependencies),
            None => block.filter(|_| change.deposed.is_none()).map(|block| &block.declared_dependencies),
        };
        let deletes_last = match change.action {
            Action::Delete => {
                change.deposed.is_some() || stored.is_some_and(|object| object.create_before_destroy)
            }
            action => action == Action::CreateThenDelete,
        };
        let delete_part = if deletes_last { Part::LateDelete } else { Part::EarlyDelete };
        for (part, chain) in [(Part::Put, put), (delete_part, delete)] {
            if let (Some(chain), Some(provider)) = (chain, plan.provider(change.provider)) {
                self.serve(change.provider, chain);
                self.note_end(&change.addr, chain);
                if serves_check {
                    continue;
                }
                deletes.add(
                    change,
                    &provider.config,
                    dependencies.map(|all| &all[..]).unwrap_or_default(),
                    part,
                    chain,
                );
            }
        }
    }

    /// The data sources of `check` blocks are read once every object is made, all at the same time.
    fn postpone_checks(&mut self) {
        let outline = self.eval.outline();
        let chains = |wanted: fn(&Node) -> bool| {
            self.producers
                .iter()
                .filter(move |((_, node, _), _)| wanted(&outline[*node]))
                .map(|(_, chain)| chain)
        };
        if chains(|node| node.serves_check()).next().is_some() {
            let is_managed =
                |node: &Node| node.resource().is_some_and(|addr| addr.resource.mode == Mode::Managed);
            let Some(made) = self.graph.join(chains(is_managed).map(|chain| chain.last).collect()) else {
                return;
            };
            chains(|node| node.serves_check()).for_each(|chain| self.graph.order(made, chain.first));
        }
    }

    fn add_ephemerals(&mut self) {
        for (id, ephemeral) in (0..).map(EphemeralId).zip(&self.plan.ephemerals) {
            let Some(site) = self.site(&ephemeral.addr) else { continue };
            let life = self.chain(Operation::OpenEphemeral(id), [Operation::CloseEphemeral(id)]);
            self.serve(ephemeral.provider, life);
            self.note_end(&ephemeral.addr, life);
            self.closings.entry(site.1).or_default().push(life.last);
            self.producers.push((site, Chain { first: life.first, last: life.first }));
        }
    }

    /// An ephemeral resource stays open until every block, value and provider that can see it has ended.
    fn close_ephemerals(&mut self, values: Vec<(NodeId, OpId)>) {
        if self.closings.is_empty() {
            return;
        }
        let outline = self.eval.outline();
        values.into_iter().for_each(|(node, operation)| self.ends.entry(node).or_default().push(operation));
        for (&id, open) in &self.providers {
            let node = self.plan.provider(id).and_then(|addr| outline.provider(&addr.config));
            node.into_iter().for_each(|node| self.ends.entry(node).or_default().push(open.last));
        }
        for node in outline.ids() {
            let Some(closings) = self.closings.get(&node) else { continue };
            let barrier = self.graph.add(Operation::Barrier);
            closings.iter().for_each(|&closing| self.graph.order(barrier, closing));
            let readers = self.ends.iter().filter(|(reader, _)| outline[**reader].ancestors.contains(&node));
            readers.flat_map(|(_, ends)| ends).for_each(|&end| self.graph.order(end, barrier));
        }
    }
}
