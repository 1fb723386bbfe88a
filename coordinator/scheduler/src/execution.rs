//! The progress of one graph: which operations are ready, and how many of them are evaluated ahead of the
//! workers.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::time::Duration;

use nigari_graph::{OpId, Operation, WorkerId};

use crate::workload::Rank;
use crate::{PathStep, Summary, Workload};

/// A stream may always have this many operations ahead, so that a throttled one cannot hold up the others.
const LEAST_AHEAD: u32 = 16;
/// The most slots that are kept free for operations that the planner still has.
const MOST_RESERVED: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// For its predecessors, or for room ahead.
    Waiting,
    Evaluating,
    Queued,
    Running,
    /// The planner has its response.
    Finishing,
    Ended(Ending),
}

impl Stage {
    fn is_ahead(self) -> bool {
        matches!(self, Self::Evaluating | Self::Queued)
    }

    fn is_with_planner(self) -> bool {
        matches!(self, Self::Evaluating | Self::Finishing)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Succeeded,
    Failed,
    /// Held back by a failure, or cancelled.
    Skipped,
}

struct Node {
    stage: Stage,
    unfinished_predecessors: u32,
    held_back: bool,
    /// The predecessor that ended last.
    released_by: Option<OpId>,
    /// Where it ran or, until then, where the chain that leads to it last did.
    worker: Option<WorkerId>,
    /// Milliseconds into the execution; `None` if it never went to a worker.
    began: Option<u32>,
    ended: u32,
}

#[derive(Default)]
struct Backlog {
    ready: BinaryHeap<Reverse<Rank>>,
    ahead: u32,
}

pub(crate) struct Execution {
    pub round: u16,
    pub workload: Workload,
    nodes: Vec<Node>,
    /// By stream.
    backlogs: Vec<Backlog>,
    /// Streams that may have both a ready operation and room for it.
    stirred: Vec<usize>,
    /// Operations whose predecessors have all just ended.
    released: Vec<OpId>,
    /// Operations that the planner has, each with the rank of the call that may come of it next.
    imminent: BTreeSet<Rank>,
    ahead: u32,
    began: Duration,
    last_ended: Option<OpId>,
    ended: usize,
    /// Counts the changes only.
    summary: Summary,
}

impl Execution {
    pub fn new(round: u16, workload: Workload, now: Duration) -> Self {
        let node = |unfinished_predecessors| Node {
            stage: Stage::Waiting,
            unfinished_predecessors,
            held_back: false,
            released_by: None,
            worker: None,
            began: None,
            ended: 0,
        };
        let nodes: Vec<_> = workload.graph.predecessor_counts().into_iter().map(node).collect();
        Self {
            round,
            backlogs: workload.streams.iter().map(|_| Backlog::default()).collect(),
            stirred: Vec::new(),
            released: workload
                .graph
                .ids()
                .filter(|id| nodes[id.index()].unfinished_predecessors == 0)
                .collect(),
            nodes,
            workload,
            imminent: BTreeSet::new(),
            ahead: 0,
            began: now,
            last_ended: None,
            ended: 0,
            summary: Summary::default(),
        }
    }

    pub fn stage(&self, id: OpId) -> Option<Stage> {
        self.nodes.get(id.index()).map(|node| node.stage)
    }

    pub fn operation(&self, id: OpId) -> Operation {
        self.workload.graph.operations()[id.index()]
    }

    pub fn worker_near(&self, id: OpId) -> Option<WorkerId> {
        self.nodes[id.index()].worker
    }

    /// How many operations have ended, and how many there are.
    pub fn progress(&self) -> (usize, usize) {
        (self.ended, self.nodes.len())
    }

    pub fn set_stage(&mut self, id: OpId, stage: Stage) {
        let before = std::mem::replace(&mut self.nodes[id.index()].stage, stage);
        let rank = |stage| match stage {
            Stage::Finishing => self.workload.rank_after(id),
            _ => self.workload.rank(id),
        };
        if before.is_with_planner() {
            self.imminent.remove(&rank(before));
        }
        if stage.is_with_planner() {
            self.imminent.insert(rank(stage));
        }
        let Some(stream) = self.workload.stream_of(id) else { return };
        if stage.is_ahead() && !before.is_ahead() {
            self.backlogs[stream].ahead += 1;
            self.ahead += 1;
        } else if before.is_ahead() && !stage.is_ahead() {
            self.backlogs[stream].ahead -= 1;
            self.ahead -= 1;
            self.stirred.push(stream);
        }
    }

    /// Whether operations on longer paths than `rank` are about to need all of `free` slots. The planner takes
    /// microseconds, and a change that slipped in meanwhile could hold the slot for minutes.
    pub fn is_outranked(&self, rank: Rank, free: u32) -> bool {
        let mut longer =
            self.imminent.iter().take(MOST_RESERVED).take_while(|other| other.is_longer_than(rank));
        free as usize <= MOST_RESERVED && longer.nth((free as usize).saturating_sub(1)).is_some()
    }

    /// Whether the planner has operations, of which more calls may come within microseconds.
    pub fn is_evaluating(&self) -> bool {
        !self.imminent.is_empty()
    }

    pub fn begin(&mut self, id: OpId, worker: WorkerId, now: Duration) {
        self.set_stage(id, Stage::Running);
        let began = self.millis(now);
        let node = &mut self.nodes[id.index()];
        (node.worker, node.began) = (Some(worker), Some(began));
    }

    pub fn end(&mut self, id: OpId, ending: Ending, now: Duration) {
        self.set_stage(id, Stage::Ended(ending));
        self.nodes[id.index()].ended = self.millis(now);
        self.ended += 1;
        self.last_ended = Some(id);
        match ending {
            Ending::Failed => self.summary.failed += 1,
            _ if !self.operation(id).changes_the_world() => {}
            Ending::Succeeded => self.summary.succeeded += 1,
            Ending::Skipped => self.summary.skipped += 1,
        }
        let worker = self.nodes[id.index()].worker;
        for &next in self.workload.graph.successors(id) {
            let node = &mut self.nodes[next.index()];
            node.held_back |= ending != Ending::Succeeded;
            node.unfinished_predecessors -= 1;
            if node.unfinished_predecessors == 0 {
                (node.released_by, node.worker) = (Some(id), worker);
                self.released.push(next);
            }
        }
    }

    /// Looks at every stream again, after the window has grown or the run was cancelled.
    pub fn stir(&mut self) {
        self.stirred.extend(0..self.backlogs.len());
    }

    /// The next operation for the planner, as long as fewer than `window` are ahead of the workers. It ends on
    /// the way those that need nobody, and those that must not run.
    pub fn next_to_evaluate(&mut self, window: u32, cancelled: bool, now: Duration) -> Option<OpId> {
        loop {
            let (id, admitted) = match self.released.pop() {
                Some(id) => (id, false),
                None => (self.admit(if cancelled { u32::MAX } else { window })?, true),
            };
            let operation = self.operation(id);
            if (cancelled || self.nodes[id.index()].held_back) && !operation.runs_after_failure() {
                self.end(id, Ending::Skipped, now);
            } else if operation.only_orders() {
                self.end(id, Ending::Succeeded, now);
            } else if let Some(stream) = self.workload.stream_of(id).filter(|_| !admitted) {
                self.backlogs[stream].ready.push(Reverse(self.workload.rank(id)));
                self.stirred.push(stream);
            } else {
                self.set_stage(id, Stage::Evaluating);
                return Some(id);
            }
        }
    }

    fn admit(&mut self, window: u32) -> Option<OpId> {
        while let Some(&stream) = self.stirred.last() {
            let backlog = &mut self.backlogs[stream];
            if (backlog.ahead < LEAST_AHEAD || self.ahead < window)
                && let Some(Reverse(rank)) = backlog.ready.pop()
            {
                return Some(rank.operation());
            }
            self.stirred.pop();
        }
        None
    }

    pub fn summary(&self, now: Duration) -> Summary {
        let chain = std::iter::successors(self.last_ended, |id| self.nodes[id.index()].released_by);
        let step = |operation: OpId| {
            let node = &self.nodes[operation.index()];
            let at = |millis: u32| Duration::from_millis(millis.into());
            Some(PathStep { operation, began: at(node.began?), ended: at(node.ended) })
        };
        let mut critical_path: Vec<_> = chain.filter_map(step).collect();
        critical_path.reverse();
        Summary { elapsed: now.saturating_sub(self.began), critical_path, ..self.summary.clone() }
    }

    fn millis(&self, now: Duration) -> u32 {
        u32::try_from(now.saturating_sub(self.began).as_millis()).unwrap_or(u32::MAX)
    }
}
