//! Which roots wait for which, and what becomes of a cycle.

use std::collections::{BTreeMap, BTreeSet};

use crate::RootId;

/// The weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// By way of roots that are left out of the run.
    Indirect,
    Reads,
    /// The user has asked for the order.
    After,
}

/// `root` waits for `target`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    pub root: RootId,
    pub target: RootId,
    pub kind: Kind,
}

/// How many of a root's outputs its state has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stored {
    Nothing,
    Part,
    All,
}

/// Each link's target is the next one's root, and the last leads back to the first.
pub type Cycle = Vec<Link>;

/// For each root, those that it waits for.
#[derive(Clone, Debug)]
pub struct Links(Vec<BTreeMap<RootId, Kind>>);

impl Links {
    pub fn new(roots: usize) -> Self {
        Self(vec![BTreeMap::new(); roots])
    }

    pub fn roots(&self) -> std::ops::Range<RootId> {
        0..self.0.len()
    }

    /// A root that reads its own state does not wait for itself.
    pub fn add(&mut self, Link { root, target, kind }: Link) {
        if root != target {
            let known = self.0[root].entry(target).or_insert(kind);
            *known = kind.max(*known);
        }
    }

    pub fn of(&self, root: RootId) -> impl Iterator<Item = Link> + '_ {
        self.0[root].iter().map(move |(&target, &kind)| Link { root, target, kind })
    }

    pub fn all(&self) -> impl Iterator<Item = Link> + '_ {
        self.roots().flat_map(|root| self.of(root))
    }

    pub fn has(&self, root: RootId, target: RootId) -> bool {
        self.0[root].contains_key(&target)
    }

    #[must_use]
    pub fn reversed(&self) -> Self {
        let mut reversed = Self::new(self.0.len());
        self.all().for_each(|link| reversed.add(Link { root: link.target, target: link.root, ..link }));
        reversed
    }

    /// These roots, and all that wait for one of them, however indirectly.
    pub fn with_readers(&self, roots: impl IntoIterator<Item = RootId>) -> BTreeSet<RootId> {
        let (readers, mut found, mut pending) = (self.reversed(), BTreeSet::new(), Vec::from_iter(roots));
        while let Some(root) = pending.pop() {
            if found.insert(root) {
                pending.extend(readers.0[root].keys());
            }
        }
        found
    }

    /// The links of the `chosen` roots alone, which are numbered anew in that order.
    #[must_use]
    pub fn among(&self, chosen: &[RootId]) -> Self {
        let numbers: BTreeMap<_, _> = chosen.iter().copied().zip(0..).collect();
        let mut among = Self::new(chosen.len());
        for (root, &old) in chosen.iter().enumerate() {
            let (mut pending, mut passed) = (Vec::from_iter(self.of(old)), BTreeSet::new());
            while let Some(Link { target, kind, .. }) = pending.pop() {
                match numbers.get(&target) {
                    Some(&target) => among.add(Link { root, target, kind }),
                    None if passed.insert(target) => {
                        pending.extend(self.of(target).map(|link| Link { kind: Kind::Indirect, ..link }));
                    }
                    None => {}
                }
            }
        }
        among
    }

    /// Cuts one link of each cycle: a read of the root that has `stored` most, which is used as it is. Returns those
    /// reads, each with its cycle, or else a cycle that has none.
    pub fn untangle(
        &mut self,
        mut stored: impl FnMut(RootId) -> Stored,
    ) -> Result<Vec<(Link, Cycle)>, Cycle> {
        let (mut cuts, mut known) = (Vec::new(), BTreeMap::new());
        while let Some(cycle) = self.find_cycle() {
            let mut reading = |wanted| {
                let mut reads = cycle.iter().filter(|link| link.kind == Kind::Reads);
                reads.find(|link| *known.entry(link.target).or_insert_with(|| stored(link.target)) == wanted)
            };
            let indirect = cycle.iter().find(|link| link.kind == Kind::Indirect);
            let best = indirect.or_else(|| reading(Stored::All)).or_else(|| reading(Stored::Part));
            let Some(&cut) = best else { return Err(cycle) };
            self.0[cut.root].remove(&cut.target);
            cuts.extend((cut.kind == Kind::Reads).then_some((cut, cycle)));
        }
        Ok(cuts)
    }

    /// Takes away the roots that can start, in turn. Each of those that remain waits for another of them.
    pub fn find_cycle(&self) -> Option<Cycle> {
        let (readers, mut waits) = (self.reversed(), Vec::from_iter(self.0.iter().map(BTreeMap::len)));
        let mut free = Vec::from_iter(self.roots().filter(|&root| waits[root] == 0));
        while let Some(root) = free.pop() {
            for &reader in readers.0[root].keys() {
                waits[reader] -= 1;
                free.extend((waits[reader] == 0).then_some(reader));
            }
        }
        let mut root = self.roots().find(|&root| waits[root] > 0)?;
        let (mut path, mut positions) = (Vec::new(), BTreeMap::new());
        while !positions.contains_key(&root) {
            positions.insert(root, path.len());
            let link = self.of(root).find(|link| waits[link.target] > 0)?;
            path.push(link);
            root = link.target;
        }
        Some(path.split_off(positions[&root]))
    }
}

#[cfg(test)]
mod tests {
    use super::Kind::{After, Indirect, Reads};
    use super::*;

    fn links(all: &[(RootId, RootId, Kind)]) -> Links {
        let mut links = Links::new(5);
        all.iter().for_each(|&(root, target, kind)| links.add(Link { root, target, kind }));
        links
    }

    #[test]
    fn a_cycle_is_cut_at_a_read_of_stored_outputs() {
        let tangled = links(&[(0, 1, Reads), (1, 2, Reads), (2, 3, After), (3, 1, Reads), (4, 4, Reads)]);
        let only = |one| move |root| if root == one { Stored::Part } else { Stored::Nothing };
        let cycle = tangled.clone().untangle(only(3)).unwrap_err();
        assert_eq!(Vec::from_iter(cycle.iter().map(|link| link.root)), [1, 2, 3]);

        let mut cut = tangled;
        let cuts = cut.untangle(only(1)).unwrap();
        assert_eq!(cuts, [(Link { root: 3, target: 1, kind: Reads }, cycle)]);
        assert_eq!(cut.all().count(), 3);
    }

    #[test]
    fn order_passes_through_a_root_that_is_left_out_unless_that_makes_a_cycle() {
        let chain = links(&[(2, 1, Reads), (1, 0, Reads)]);
        assert_eq!(Vec::from_iter(chain.among(&[0, 2]).all()), [Link { root: 1, target: 0, kind: Indirect }]);
        assert_eq!(chain.with_readers([1]), [1, 2].into());

        let mut ring = links(&[(2, 1, Reads), (1, 0, Reads), (0, 2, Reads)]).among(&[0, 2]);
        assert_eq!(ring.untangle(|_| Stored::Nothing), Ok(Vec::new()));
        assert_eq!(Vec::from_iter(ring.all()), [Link { root: 0, target: 1, kind: Reads }]);
    }
}
