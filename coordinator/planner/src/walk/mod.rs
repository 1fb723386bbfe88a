//! The planning walk: visits each node of the outline once all that it waits for is planned, and keeps a
//! window of provider calls in flight.

mod deferral;
mod destroy;
mod drift;
mod expansion;
mod imports;
mod links;
mod managed;
mod minimal;
mod outcome;
mod pending;
mod preview;
mod protection;
mod reading;
mod task;
mod triggers;

use std::cell::OnceCell;
use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use nigari_graph::{
    Action, Call, Change, Coverage, DeferralReason, Deferred, EphemeralInstance, Outcome, Pending, PlanMode,
    PlanOptions, Prior, Request, Response,
};
use nigari_state::State;
use nigari_value::Value;
use nigari_value::addr::{InstanceAddr, Mode, ModuleInstance};

pub(crate) use self::links::pending_outputs;
pub(crate) use self::minimal::InputsRead;
use self::task::{Pass, Role, Sent, Task};
use crate::Ticket;
use crate::errors::{Attempt, cancelled};
use crate::eval::{Evaluator, FrameId};
use crate::memory::Memory;
use crate::moved::Moves;
use crate::outline::{Kind, NodeId};
use crate::refresh::ReadAttributes;
use crate::targeting::Selection;

/// Enough calls to keep every slot of a large cluster busy, and few enough to bound memory.
const WINDOW: usize = 4096;

/// What a walk has decided.
#[derive(Default)]
pub(crate) struct Findings {
    /// The stored state with what was upgraded, refreshed, imported and read.
    pub prior: State,
    pub changes: Vec<Change>,
    pub drift: Vec<Change>,
    pub deferred: Vec<Deferred>,
    pub ephemerals: Vec<EphemeralInstance>,
    /// By node.
    pub progress: Vec<Progress>,
    /// The named values and repetitions that may turn out differently when the plan is applied.
    pub unsettled: HashSet<(FrameId, NodeId)>,
    pub previewed: Previewed,
    pub coverage: Coverage,
    pub inputs_read: InputsRead,
    /// One of those is not as the walk had taken it to be.
    pub is_outdated: bool,
    pub early_reads: Vec<InstanceAddr>,
}

/// The values that a preview found, of the objects whose deletes need no plan.
pub(crate) type Previewed = HashMap<InstanceAddr, Value>;

#[derive(Clone, Default)]
pub(crate) struct Progress {
    /// How many of the nodes that it waits for are not finished.
    waiting: usize,
    /// How many of its own tasks are not finished, or for a provider how many of its users.
    open: usize,
    failed: bool,
    pub finished: bool,
    /// It waits for something that is deferred, so all its instances are.
    pub postponed: bool,
    /// It is a named value or a module that is unsettled in some instance, or that reads one.
    may_change: bool,
    /// Some or all of its instances are deferred.
    defers: bool,
    /// The module instances in which it has something to do while applying.
    pending: HashSet<ModuleInstance>,
    /// What those are to an output that reads it.
    changes: Option<Pending>,
    /// What a link, a named value or a module passes on of other roots' pending outputs.
    awaited: links::Awaited,
    /// The most pending of those that it uses itself, or of a root that this one comes after.
    awaits: Option<Pending>,
    /// It may be unknown because of another root, however indirectly.
    is_downstream: bool,
}

/// What a walk works from.
pub(crate) struct Brief<'e> {
    pub options: &'e PlanOptions,
    pub selection: &'e Selection<'e>,
    /// With the moves made.
    pub stored: &'e State,
    pub moves: &'e Moves,
    pub purpose: Purpose<'e>,
    pub memory: &'e Memory,
    /// What the earlier walks of a minimal plan have read as inputs.
    pub due: &'e InputsRead,
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose<'e> {
    /// A normal or a refresh-only plan.
    Plan,
    /// The normal plan that refreshes the state before a destroy. Its changes are dropped.
    Preview,
    Destroy {
        previewed: &'e Previewed,
    },
    /// The `import` command.
    Import {
        addr: &'e InstanceAddr,
        id: &'e str,
    },
}

struct Walk<'e, 'a> {
    eval: &'e Evaluator<'a>,
    brief: Brief<'e>,
    findings: Findings,
    dependents: Vec<Vec<NodeId>>,
    /// By node: whether it or a dependent asks for `create_before_destroy`.
    creates_first: Vec<bool>,
    /// In a destroy, by node: whether it is evaluated.
    needed: Vec<bool>,
    imports: imports::Index<'a>,
    triggers: triggers::Sources,
    ready: Vec<NodeId>,
    queue: VecDeque<Task>,
    sent: HashMap<Ticket, Sent>,
    tickets: u64,
    opened: Vec<Request>,
    minimal: minimal::Minimal,
    read_attributes: OnceCell<ReadAttributes>,
    /// The objects whose drift does not matter.
    incidental: HashSet<InstanceAddr>,
}

/// Diagnostics go to the evaluator. A node that failed holds back those that wait for it, and no others.
pub(crate) fn walk<'e>(eval: &'e Evaluator, brief: Brief<'e>) -> Findings {
    let outline = eval.outline();
    let selected = |node: &NodeId| brief.selection.has_node(*node);
    let mut dependents = outline.dependents();
    dependents.iter_mut().for_each(|all| all.retain(selected));
    let mut creates_first = outline.marked(|id| {
        selected(&id) && outline[id].block().is_some_and(|block| block.creates_before_destroy())
    });
    outline.spread_to_dependencies(&mut creates_first);
    let progress = outline
        .ids()
        .map(|id| Progress { waiting: outline[id].waits.len(), ..Progress::default() })
        .collect();
    let mut walk = Walk {
        eval,
        findings: Findings { prior: brief.stored.clone(), progress, ..Findings::default() },
        dependents,
        creates_first,
        needed: match brief.purpose {
            Purpose::Destroy { .. } => destroy::needed(outline, brief.selection, brief.stored),
            _ => Vec::new(),
        },
        imports: imports::index(outline),
        triggers: triggers::Sources::new(outline),
        ready: outline
            .order
            .iter()
            .rev()
            .copied()
            .filter(|id| selected(id) && outline[*id].waits.is_empty())
            .collect(),
        queue: VecDeque::new(),
        sent: HashMap::default(),
        tickets: 0,
        opened: Vec::new(),
        minimal: minimal::Minimal::default(),
        read_attributes: OnceCell::new(),
        incidental: HashSet::default(),
        brief,
    };
    if walk.run().is_none() {
        eval.report(cancelled());
        walk.findings.is_outdated = false;
    }
    walk.conclude_minimal();
    walk.conclude_drift();
    walk.hold_back_deletes();
    walk.findings
}

impl Walk<'_, '_> {
    /// `None` if the run was cancelled, or its budget has failed it.
    fn run(&mut self) -> Option<()> {
        let host = self.eval.program.host;
        loop {
            if self.eval.is_over_budget() {
                return None;
            }
            if let Some(node) = self.ready.pop() {
                self.progress(node).open += 1;
                let result = match self.brief.purpose {
                    Purpose::Destroy { .. } => self.visit_to_destroy(node),
                    _ => self.visit(node),
                };
                self.end_task(node, result);
            } else if let Some(task) = (self.sent.len() < WINDOW).then(|| self.queue.pop_front()).flatten() {
                let (node, addr) = (task.node, task.addr.clone());
                let result = self.eval.about(&addr, || self.start(task));
                self.end_task(node, result);
            } else if !self.sent.is_empty() {
                let (ticket, response) = host.workers.receive()?;
                let Some(sent) = self.sent.remove(&ticket) else { continue };
                let (node, addr) = (sent.task.node, sent.task.addr.clone());
                let result = self.eval.about(&addr, || self.finish(sent, response));
                self.end_task(node, result);
            } else {
                let closed = host.call_all(std::mem::take(&mut self.opened))?;
                closed.into_iter().for_each(|response| self.eval.report(response.diagnostics));
                return Some(());
            }
        }
    }

    fn progress(&mut self, node: NodeId) -> &mut Progress {
        &mut self.findings.progress[node.index()]
    }

    fn enqueue(&mut self, task: Task) {
        self.progress(task.node).open += 1;
        self.queue.push_back(task);
    }

    fn send(&mut self, sent: Sent, call: Call) -> Attempt<()> {
        if matches!(&call, Call::Plan(plan) if !matches!(plan.prior, Prior::Absent))
            && self.is_blind(sent.provider)
        {
            return self
                .finish(sent, Response::new(Outcome::Deferred(DeferralReason::ProviderConfigUnknown)));
        }
        let request = Request { provider: Some(self.eval.setup(sent.provider)?), call };
        self.tickets += 1;
        self.progress(sent.task.node).open += 1;
        self.sent.insert(Ticket(self.tickets), sent);
        self.eval.program.host.workers.send(Ticket(self.tickets), request);
        Ok(())
    }

    fn start(&mut self, task: Task) -> Attempt<()> {
        // An object may go with the one that holds it.
        if task.addr.resource.mode == Mode::Managed && self.exposure(task.node) == Some(Pending::Replaced) {
            self.findings
                .early_reads
                .extend(self.brief.stored.instance(&task.addr).map(|_| task.addr.clone()));
        }
        match task.addr.resource.mode {
            Mode::Managed if self.findings.inputs_read.contains(&task.addr) => self.start_input(task),
            Mode::Managed => self.start_managed(task),
            Mode::Data | Mode::Ephemeral => self.start_reading(task),
        }
    }

    fn finish(&mut self, sent: Sent, response: Response) -> Attempt<()> {
        match (sent.task.addr.resource.mode, &sent.pass) {
            (Mode::Data | Mode::Ephemeral, _) => self.finish_reading(sent, response),
            (Mode::Managed, Pass::Plain | Pass::Read) => self.finish_managed(sent, response),
            (Mode::Managed, &Pass::Unread(question)) => self.finish_unread(sent, question, response),
            (Mode::Managed, Pass::Input) => self.finish_input(sent, response),
            (Mode::Managed, Pass::Drifted(_)) => self.finish_drifted(&sent, &response),
        }
    }

    fn end_task(&mut self, node: NodeId, result: Attempt<()>) {
        let progress = self.progress(node);
        progress.failed |= result.is_err();
        progress.open -= 1;
        if progress.open > 0 || progress.failed || progress.finished {
            return;
        }
        progress.finished = true;
        let defers = progress.defers || progress.postponed;
        let dependents = std::mem::take(&mut self.dependents[node.index()]);
        if let Kind::Provider(..) = self.eval.outline()[node].kind {
            self.progress(node).open = dependents.len();
        }
        for next in dependents {
            let progress = self.progress(next);
            progress.postponed |= defers;
            progress.waiting -= 1;
            if progress.waiting == 0 {
                self.ready.push(next);
            }
        }
        self.release_providers(node);
    }

    /// Stops a provider after its last user. An ephemeral resource uses it until the walk ends.
    fn release_providers(&mut self, user: NodeId) {
        let (outline, program) = (self.eval.outline(), &self.eval.program);
        if outline[user].resource().is_some_and(|block| block.resource.mode == Mode::Ephemeral) {
            return;
        }
        for &first in &outline[user].waits {
            if let Kind::Provider(addr, _) = &outline[first].kind {
                self.progress(first).open -= 1;
                if self.progress(first).open == 0 {
                    program.providers.instances_of(addr).for_each(|id| program.host.workers.close(id));
                }
            }
        }
    }

    /// A change for this round, or for a later one if its block waits for something deferred.
    fn propose(&mut self, node: NodeId, change: Change) {
        if change.action != Action::NoOp
            && change.deposed.is_none()
            && self.brief.options.mode == PlanMode::Normal
        {
            self.progress(node).pending.insert(change.addr.module.clone());
            self.progress(node).changes = self.progress(node).changes.max(Pending::of(change.action));
        }
        if matches!(self.brief.purpose, Purpose::Preview) {
            return;
        }
        if !self.progress(node).postponed {
            self.findings.changes.push(change);
        } else if change.action != Action::NoOp || change.importing.is_some() {
            self.defer(node, change.addr.to_string(), DeferralReason::DeferredPrerequisite, Some(change));
        }
    }
}
