//! One pass over some roots, in which each takes its turn when those that it waits for have had theirs.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::{Links, RootId};

#[derive(Default)]
pub(crate) struct Stage {
    /// How many others each still waits for.
    waiting: BTreeMap<RootId, usize>,
    followers: BTreeMap<RootId, Vec<RootId>>,
    ready: VecDeque<RootId>,
    pub running: BTreeSet<RootId>,
}

impl Stage {
    /// Without `links`, they take their turns as they are listed.
    pub fn new(roots: impl IntoIterator<Item = RootId>, links: Option<&Links>) -> Self {
        let roots = Vec::from_iter(roots);
        let mut stage = Self { waiting: roots.iter().map(|&root| (root, 0)).collect(), ..Self::default() };
        for root in roots {
            let targets = links.into_iter().flat_map(|links| links.of(root)).map(|link| link.target);
            let targets = Vec::from_iter(targets.filter(|target| stage.waiting.contains_key(target)));
            targets.iter().for_each(|&target| stage.followers.entry(target).or_default().push(root));
            stage.waiting.insert(root, targets.len());
            stage.ready.extend(targets.is_empty().then_some(root));
        }
        stage
    }

    /// The next root to run, if fewer than `width` do.
    pub fn start(&mut self, width: usize) -> Option<RootId> {
        let root = self.ready.pop_front_if(|_| self.running.len() < width)?;
        self.running.insert(root);
        Some(root)
    }

    pub fn end(&mut self, root: RootId) {
        self.running.remove(&root);
        for follower in self.followers.remove(&root).unwrap_or_default() {
            let waiting = self.waiting.entry(follower).or_insert(1);
            *waiting -= 1;
            self.ready.extend((*waiting == 0).then_some(follower));
        }
    }
}
