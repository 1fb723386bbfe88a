//! What `-target` and `-exclude` leave in a plan.

use std::collections::{BTreeMap, BTreeSet};

use nigari_config::ModuleId;
use nigari_graph::{PlanMode, PlanOptions};
use nigari_state::State;
use nigari_value::Diagnostic;
use nigari_value::addr::{ConfigResource, InstanceAddr, Target};

use crate::moved::Moves;
use crate::outline::{Kind, NodeId, Outline};
use crate::usage::Usage;

pub(crate) struct Selection<'o> {
    options: &'o PlanOptions,
    /// By node: whether it is evaluated at all.
    nodes: Vec<bool>,
    /// In a destroy that is limited, the instances to delete.
    doomed: Option<BTreeSet<InstanceAddr>>,
}

impl<'o> Selection<'o> {
    pub fn new(outline: &Outline, options: &'o PlanOptions, state: &State) -> Self {
        let mut selection = Self { options, nodes: vec![true; outline.len()], doomed: None };
        if !selection.is_limited() {
            return selection;
        }
        let touched = |targets: &[Target], id: NodeId| {
            outline[id].resource().is_some_and(|block| targets.iter().any(|target| target.touches(block)))
        };
        selection.nodes = if options.mode == PlanMode::Destroy {
            let doomed = selection.doomed.insert(doomed(outline, options, state));
            let blocks: BTreeSet<_> = doomed.iter().map(InstanceAddr::config).collect();
            outline.marked(|id| outline[id].resource().is_some_and(|block| blocks.contains(block)))
        } else if options.excludes.is_empty() {
            outline.marked(|id| touched(&options.targets, id))
        } else {
            // Excluding some instances of a block keeps the others, and excludes all that reads the block.
            let mut after_excluded =
                outline.marked(|id| outline[id].waits.iter().any(|&first| touched(&options.excludes, first)));
            outline.spread_to_dependents(&mut after_excluded);
            let wholly = |block: &ConfigResource| {
                let only_instance = nigari_value::addr::AbsResource {
                    module: block.module.unkeyed(),
                    resource: block.resource.clone(),
                };
                options.excludes.iter().any(|target| target.contains_resource(&only_instance))
            };
            outline.marked(|id| {
                outline[id].resource().is_some_and(|block| !after_excluded[id.index()] && !wholly(block))
            })
        };
        outline.spread_to_dependencies(&mut selection.nodes);
        if options.mode != PlanMode::Destroy {
            selection.add_outputs(outline);
        }
        selection
    }

    /// An output is planned if it reads resources, and all of them are.
    fn add_outputs(&mut self, outline: &Outline) {
        for id in outline.nodes_of(ModuleId::ROOT).filter(|&id| matches!(outline[id].kind, Kind::Output(_))) {
            let ancestors = &outline[id].ancestors;
            self.nodes[id.index()] =
                !ancestors.is_empty() && ancestors.iter().all(|first| self.nodes[first.index()]);
        }
        outline.spread_to_dependencies(&mut self.nodes);
    }

    /// Whether an apply writes an output that its plan left out. As in OpenTofu it does if the output reads a
    /// block that is in use, and every such block is selected. What it reads of other blocks may be null.
    pub fn covers_changes_behind(&self, outline: &Outline, output: NodeId, usage: &Usage) -> bool {
        let is_used =
            |id: NodeId| usage.has(id) || usage.works_on(id) || matches!(outline[id].kind, Kind::Complete(_));
        let used = outline[output].waits.iter().filter(|&&first| is_used(first));
        let behind = used.flat_map(|first| [first].into_iter().chain(outline[*first].ancestors.iter()));
        let mut blocks = behind.filter(|&&id| outline[id].block().is_some()).peekable();
        blocks.peek().is_some() && blocks.all(|&id| self.has_node(id))
    }

    pub fn is_limited(&self) -> bool {
        !(self.options.targets.is_empty() && self.options.excludes.is_empty())
    }

    pub fn has_node(&self, node: NodeId) -> bool {
        self.nodes[node.index()]
    }

    /// For an instance of a selected block. A block that is only a dependency of a target is planned whole.
    pub fn has_instance(&self, addr: &InstanceAddr) -> bool {
        if let Some(doomed) = &self.doomed {
            return doomed.contains(addr);
        }
        let PlanOptions { targets, excludes, .. } = self.options;
        let is_dependency = || {
            targets.is_empty() || {
                let block = addr.config();
                !targets.iter().any(|target| target.touches(&block))
            }
        };
        !contains(excludes, addr) && (contains(targets, addr) || is_dependency())
    }

    /// A plan that saw only one end of a move would record it wrongly.
    pub fn check_moves(&self, moves: &Moves) -> Result<(), Diagnostic> {
        let PlanOptions { targets, excludes, .. } = self.options;
        let left_out = |addr: &&InstanceAddr| {
            contains(excludes, addr) || !(targets.is_empty() || contains(targets, addr))
        };
        let ends = moves.iter().flat_map(|(one, other)| [one, other]);
        let missing: BTreeSet<_> =
            ends.filter(left_out).map(|addr| format!("\n  {}", addr.abs_resource())).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let remedy = if excludes.is_empty() { "Add a -target for" } else { "Remove the -exclude of" };
        let detail = format!(
            "A plan must cover both ends of every move. {remedy} each of these:{}",
            String::from_iter(missing)
        );
        Err(Diagnostic::error("Moved objects are left out of the plan", detail))
    }
}

fn contains(targets: &[Target], addr: &InstanceAddr) -> bool {
    targets.iter().any(|target| target.contains(addr))
}

/// By the state's dependencies, a target takes what depends on it along, and an exclusion spares what it depends
/// on. An exclusion also spares the objects of a provider that is configured from it.
fn doomed(outline: &Outline, options: &PlanOptions, state: &State) -> BTreeSet<InstanceAddr> {
    let sparing = !options.excludes.is_empty();
    let mut neighbours: BTreeMap<ConfigResource, BTreeSet<ConfigResource>> = BTreeMap::new();
    for (addr, resource) in state.resources() {
        let block = addr.config();
        let objects = resource.instances.values().flat_map(|instance| instance.objects());
        for dependency in objects.flat_map(|(_, object)| object.dependencies.iter()) {
            let (from, to) = if sparing { (&block, dependency) } else { (dependency, &block) };
            neighbours.entry(from.clone()).or_default().insert(to.clone());
        }
    }
    let named = if sparing { &options.excludes } else { &options.targets };
    let all = || state.instances().map(|(addr, _)| addr);
    let mut reached: BTreeSet<_> = all().filter(|addr| contains(named, addr)).collect();
    let is_excluded = |id: &NodeId| {
        outline[*id]
            .resource()
            .is_some_and(|block| options.excludes.iter().any(|target| target.touches(block)))
    };
    for (addr, resource) in state.resources() {
        if outline
            .provider(&resource.provider)
            .is_some_and(|node| outline[node].ancestors.iter().any(is_excluded))
        {
            reached.extend(state.instances_of(addr).map(|(instance, _)| instance));
        }
    }
    let mut queue: Vec<_> = reached.iter().map(InstanceAddr::abs_resource).collect();
    let mut seen = BTreeSet::new();
    while let Some(resource) = queue.pop() {
        for block in neighbours.get(&resource.config()).into_iter().flatten() {
            // Instances of one module are independent of each other.
            let within = resource.module.is_instance_of(&block.module).then_some(&resource.module);
            if !seen.insert((block, within.cloned())) {
                continue;
            }
            for (addr, _) in state
                .resources_of(block)
                .filter(|(addr, _)| within.is_none_or(|module| addr.module == *module))
            {
                reached.extend(state.instances_of(addr).map(|(instance, _)| instance));
                queue.push(addr.clone());
            }
        }
    }
    if sparing { all().filter(|addr| !reached.contains(addr)).collect() } else { reached }
}
