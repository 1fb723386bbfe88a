//! Orders deletes, which no expression reads, by the dependencies that the state recorded.
//!
//! Where B depended on A, B is deleted before A is deleted or changed, and A is deleted before B is created or
//! updated. `create_before_destroy` turns a delete's order against creates and updates round: it comes last.

use foldhash::HashMap;
use nigari_graph::{Change, GraphBuilder, OpId, Operation};
use nigari_value::addr::{ConfigResource, ModuleInstance, ProviderConfigAddr};

use super::Chain;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Part {
    Put,
    EarlyDelete,
    /// Under `create_before_destroy`, or of a deposed object.
    LateDelete,
}

const PARTS: [Part; 3] = [Part::Put, Part::EarlyDelete, Part::LateDelete];

/// Chains that are ordered as one, through a join at either end.
#[derive(Default)]
struct Cohort {
    chains: Vec<Chain>,
    entrance: Option<OpId>,
    exit: Option<OpId>,
}

impl Cohort {
    fn entrance(&mut self, graph: &mut GraphBuilder) -> OpId {
        *self.entrance.get_or_insert_with(|| match self.chains[..] {
            [only] => only.first,
            _ => {
                let gate = graph.add(Operation::Join);
                self.chains.iter().for_each(|chain| graph.order(gate, chain.first));
                gate
            }
        })
    }

    fn exit(&mut self, graph: &mut GraphBuilder) -> Option<OpId> {
        self.exit = self.exit.or_else(|| graph.join(self.chains.iter().map(|chain| chain.last).collect()));
        self.exit
    }
}

/// Instances of one resource that play the same part and have the same dependencies.
struct Dependents<'p> {
    change: &'p Change,
    provider: &'p ProviderConfigAddr,
    dependencies: &'p [ConfigResource],
    part: Part,
    cohort: Cohort,
}

/// A block's chains of one part: in one module instance, or with `None` in all of them.
type Group<'p> = (Part, Option<&'p ModuleInstance>);

#[derive(Default)]
pub(super) struct Deletes<'p> {
    dependents: Vec<Dependents<'p>>,
    blocks: HashMap<ConfigResource, (&'p ProviderConfigAddr, HashMap<Group<'p>, Cohort>)>,
    /// Between the halves of one instance.
    own_order: Vec<(OpId, OpId)>,
    last_put: Option<(&'p Change, Chain)>,
    has_deletes: bool,
}

impl<'p> Deletes<'p> {
    /// Changes come in the order of their addresses, and an instance's put before its deletes.
    pub fn add(
        &mut self,
        change: &'p Change,
        provider: &'p ProviderConfigAddr,
        dependencies: &'p [ConfigResource],
        part: Part,
        chain: Chain,
    ) {
        self.has_deletes |= part != Part::Put;
        match (part, self.last_put.filter(|(put, _)| put.addr == change.addr)) {
            (Part::Put, _) => self.last_put = Some((change, chain)),
            (Part::EarlyDelete, Some((_, put))) => self.own_order.push((chain.last, put.first)),
            (Part::LateDelete, Some((_, put))) => self.own_order.push((put.last, chain.first)),
            (_, None) => {}
        }
        let (_, groups) =
            self.blocks.entry(change.addr.config()).or_insert_with(|| (provider, HashMap::default()));
        for module in [None, Some(&change.addr.module)] {
            groups.entry((part, module)).or_default().chains.push(chain);
        }
        let is_alike = |other: &&mut Dependents| {
            let (one, two) = (&change.addr, &other.change.addr);
            let same_object_kind = change.deposed.is_some() == other.change.deposed.is_some();
            other.part == part
                && same_object_kind
                && one.resource == two.resource
                && one.module == two.module
                && other.dependencies == dependencies
        };
        match self.dependents.iter_mut().rev().take(PARTS.len()).find(is_alike) {
            Some(alike) => alike.cohort.chains.push(chain),
            None if dependencies.is_empty() => {}
            None => {
                let cohort = Cohort { chains: vec![chain], ..Cohort::default() };
                self.dependents.push(Dependents { change, provider, dependencies, part, cohort });
            }
        }
    }

    /// The conditions of an unchanged object come before the deletes of its deposed ones, and no others.
    pub fn add_unchanged(&mut self, change: &'p Change, conditions: Chain) {
        self.last_put = Some((change, conditions));
    }

    pub fn order(mut self, graph: &mut GraphBuilder) {
        if !self.has_deletes {
            return;
        }
        self.own_order.iter().for_each(|&(first, then)| graph.order(first, then));
        for Dependents { change, provider, dependencies, part, mut cohort } in self.dependents {
            for dependency in dependencies {
                let Some((other_provider, groups)) = self.blocks.get_mut(dependency) else { continue };
                // Instances of one module do not wait for each other.
                let module =
                    Some(&change.addr.module).filter(|module| module.is_instance_of(&dependency.module));
                if module.is_some() && dependency.resource == change.addr.resource {
                    continue;
                }
                // A provider that is configured from a replaced object needs the new one to delete anything, and a
                // deposed object has the dependencies of its successor. Either can close a cycle, and gives way.
                let gives_way =
                    part != Part::Put && (provider != *other_provider || change.deposed.is_some());
                for other_part in PARTS {
                    let Some(other) = groups.get_mut(&(other_part, module)) else { continue };
                    let (first, then) = match (part, other_part) {
                        (Part::Put, Part::Put) => continue,
                        (Part::Put, Part::EarlyDelete) | (Part::LateDelete, Part::Put) => {
                            (other, &mut cohort)
                        }
                        _ => (&mut cohort, other),
                    };
                    let Some((first, then)) = first.exit(graph).zip(Some(then.entrance(graph))) else {
                        continue;
                    };
                    if gives_way { graph.prefer_order(first, then) } else { graph.order(first, then) }
                }
            }
        }
    }
}
