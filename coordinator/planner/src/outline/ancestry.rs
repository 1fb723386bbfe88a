//! Sorts an outline, reports its cycles, and finds the resources that each node waits for.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use nigari_value::Diagnostic;

use super::{Kind, NodeId, Outline};

impl Outline<'_> {
    /// For each node, those that wait for it.
    pub fn dependents(&self) -> Vec<Vec<NodeId>> {
        let mut dependents = vec![Vec::new(); self.len()];
        self.ids().for_each(|id| self[id].waits.iter().for_each(|first| dependents[first.index()].push(id)));
        dependents
    }

    pub fn sort(&self) -> Result<Vec<NodeId>, Diagnostic> {
        let dependents = self.dependents();
        let mut waiting: Vec<_> = self.nodes.iter().map(|node| node.waits.len()).collect();
        let mut order: Vec<_> = self.ids().filter(|id| waiting[id.index()] == 0).collect();
        let mut done = 0;
        while let Some(&id) = order.get(done) {
            done += 1;
            for &next in &dependents[id.index()] {
                waiting[next.index()] -= 1;
                if waiting[next.index()] == 0 {
                    order.push(next);
                }
            }
        }
        match self.ids().find(|id| waiting[id.index()] > 0) {
            Some(stuck) => Err(self.cycle_from(stuck, &waiting)),
            None => Ok(order),
        }
    }

    /// A node that is stuck waits for another that is, so following them must come round.
    fn cycle_from(&self, start: NodeId, waiting: &[usize]) -> Diagnostic {
        let (mut path, mut seen, mut id) = (Vec::new(), HashSet::default(), start);
        while seen.insert(id) {
            path.push(id);
            id = self[id].waits.iter().copied().find(|first| waiting[first.index()] > 0).unwrap_or(id);
        }
        let members = path.into_iter().skip_while(|&member| member != id).chain([id]);
        let names: Vec<_> = members.map(|member| self.name(member)).collect();
        let detail = format!("Each of these refers to the next:\n  {}", names.join("\n  "));
        Diagnostic { span: self[id].span().cloned(), ..Diagnostic::error("Dependency cycle", detail) }
    }

    /// What an import reads is among the dependencies that a plan records, but not among those that an apply does.
    pub fn without_import_dependencies(mut self) -> Self {
        if !self.waits_without_imports.is_empty() {
            self.swap_import_waits();
            self.trace_ancestry();
            self.swap_import_waits();
        }
        self
    }

    fn swap_import_waits(&mut self) {
        for (id, waits) in &mut self.waits_without_imports {
            std::mem::swap(&mut self.nodes[id.index()].waits, waits);
        }
    }

    pub(super) fn trace_ancestry(&mut self) {
        let mut resources: Vec<_> = self.ids().filter(|&id| self[id].resource().is_some()).collect();
        resources.sort_by_cached_key(|&id| self.name(id));
        let ranks: HashMap<_, _> = resources.into_iter().zip(0u32..).collect();
        let mut last_seen_by = vec![None; self.len()];
        for position in 0..self.order.len() {
            let id = self.order[position];
            let ancestors = match self[id].waits[..] {
                [only] if self[only].resource().is_none() => self[only].ancestors.clone(),
                _ => {
                    let direct = self[id].waits.iter().filter(|&&first| self[first].resource().is_some());
                    let indirect = self[id].waits.iter().flat_map(|&first| self[first].ancestors.iter());
                    let mut all: Vec<_> = direct.chain(indirect).copied().collect();
                    all.retain(|first| last_seen_by[first.index()].replace(id) != Some(id));
                    all.sort_by_cached_key(|first| ranks.get(first));
                    all.into()
                }
            };
            if self[id].block().is_some() {
                let addresses: Arc<[_]> =
                    ancestors.iter().filter_map(|&first| self[first].resource().cloned()).collect();
                let blocks = || ancestors.iter().filter_map(|&first| self[first].block());
                let declared = match blocks().count() == addresses.len() {
                    true => addresses.clone(),
                    false => blocks().map(|block| block.addr.clone()).collect(),
                };
                if let Kind::Resource(block) = &mut self.nodes[id.index()].kind {
                    (block.dependencies, block.declared_dependencies) = (addresses, declared);
                }
            }
            self.nodes[id.index()].ancestors = ancestors;
        }
    }
}
