//! Is the cloud, knows what really happened, and holds the promises of `docs/failures.md` against that. It shares no
//! logic with the product.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nigari_graph::{Attempt, Call, Fence, OpId, Operation, Outcome, Plan, Response, RunId, WorkerId, Write};
use nigari_proto::cluster::Completion;
use nigari_scheduler::Record;
use nigari_state::{Doubt, Edit, State, Status};
use nigari_value::addr::InstanceAddr;
use nigari_value::{Diagnostic, Value};

use crate::estate::{Job, LIMITED, id_of, object, version_of};
use crate::planner::instance_of;
use crate::world::World;

/// Things that some seeds must reach, or the faults have stopped biting.
pub const SIGHTS: [&str; 12] = [
    "two leaders",
    "a takeover in mid-apply",
    "a result from an earlier leader's attempt",
    "a result after its attempt was given up",
    "a journal that was folded",
    "a result collected later",
    "a doubt settled after its run",
    "a doubt for good",
    "a lock taken over",
    "a journal that Redis has lost in part",
    "a run that takes its leaders down",
    "a run that succeeds",
];

pub struct CloudObject {
    estate: usize,
    instance: usize,
    /// `None` once it is deleted, and for an object that only a state has.
    pub version: Option<u8>,
    /// Whether a backend has ever had it.
    was_stored: bool,
}

#[derive(Default)]
struct Run {
    plan: Option<Arc<Plan>>,
    /// By operation: the nearest changes that it waits for.
    after: Vec<Vec<OpId>>,
    begun: BTreeSet<OpId>,
    /// Those whose success a journal has ever had.
    durable: BTreeSet<OpId>,
    secret: Option<Value>,
    journal_writer: Fence,
}

#[derive(Default)]
pub struct Checker {
    pub sights: BTreeSet<&'static str>,
    pub jobs: u64,
    pub objects: Vec<CloudObject>,
    pub leaders_lost: u32,
    /// Whether anything has happened that may leave a doubt or a lock, or that needs `runs discard`.
    pub is_excused: bool,
    /// The locks of commands without a cluster that are alive.
    pub living_locks: BTreeSet<String>,
    /// The runs whose commands have ended.
    pub departed: BTreeSet<RunId>,
    pub discarded: BTreeSet<RunId>,
    /// What `runs discard` has listed, by estate.
    pub listed: BTreeSet<(usize, InstanceAddr)>,
    runs: BTreeMap<RunId, Run>,
    started: BTreeSet<Attempt>,
    /// Given up. No limit can hold for them.
    written_off: BTreeSet<Attempt>,
    /// Each with its provider, if it is an apply.
    running: BTreeMap<Attempt, Option<usize>>,
    poisonings: u32,
}

impl Checker {
    pub fn saw(&mut self, sight: &'static str) {
        self.sights.insert(sight);
    }

    pub fn poisoned(&mut self) {
        self.saw("a run that takes its leaders down");
        self.poisonings += 1;
        assert!(self.poisonings < 12, "one run goes on taking leaders down");
    }

    pub fn prepared(&mut self, run: RunId, plan: Arc<Plan>, is_taken_over: bool) {
        if is_taken_over {
            self.saw("a takeover in mid-apply");
        }
        let (graph, mut after) = (&plan.graph, vec![Vec::new(); plan.graph.len()]);
        for id in graph.ids() {
            let passed =
                if graph.get(id).unwrap().changes_the_world() { vec![id] } else { after[id.index()].clone() };
            graph.successors(id).iter().for_each(|next| after[next.index()].extend(&passed));
        }
        let run = self.runs.entry(run).or_default();
        (run.plan, run.after) = (Some(plan), after);
    }

    fn journaled(&mut self, id: RunId, fence: Fence, record: Record) {
        let run = self.runs.entry(id).or_default();
        assert!(std::mem::replace(&mut run.journal_writer, fence) <= fence, "two leaders wrote one journal");
        match record {
            Record::Started { attempt, .. } => _ = self.started.insert(attempt),
            Record::Completed { attempt, response } => {
                run.durable.extend(attempt.task.operation().filter(|_| response.succeeded()));
                if self.written_off.contains(&attempt) {
                    self.saw("a result after its attempt was given up");
                } else if attempt.fence < fence && attempt.fence != Fence::default() {
                    self.saw("a result from an earlier leader's attempt");
                }
            }
            Record::Lost { attempt } | Record::Withdrawn { attempt } => _ = self.written_off.insert(attempt),
            Record::Saving { has_gap: true, .. } => self.saw("a journal that Redis has lost in part"),
            _ => {}
        }
    }

    pub fn dispatched(&self, attempt: Attempt) {
        let Some(operation) = attempt.task.operation().filter(|_| attempt.task.is_change()) else { return };
        assert!(self.started.contains(&attempt), "a change is sent before its start is journaled");
        let run = &self.runs[&attempt.run];
        let is_in_order = run.after[operation.index()].iter().all(|earlier| run.durable.contains(earlier));
        assert!(is_in_order, "a change is sent before the results that it builds on are durable");
    }

    pub fn accepted(&self, attempt: Attempt, worker: WorkerId, highest: Fence) {
        assert!(attempt.fence >= highest, "worker {worker} obeys an earlier leader");
    }

    /// As an empty Redis has.
    pub fn forget_fences(&mut self) {
        self.runs.values_mut().for_each(|run| run.journal_writer = Fence::default());
    }

    pub fn stopped(&mut self, attempt: Attempt) {
        self.running.remove(&attempt);
    }

    /// By id.
    pub fn living(&self, estate: usize) -> impl Iterator<Item = (usize, usize, u8)> {
        let objects = self.objects.iter().enumerate().filter(move |(_, object)| object.estate == estate);
        objects.filter_map(|(id, object)| Some((id, object.instance, object.version?)))
    }

    fn check_limits(&self, job: &Job) {
        let counted =
            || self.running.iter().filter(|(it, _)| it.run == job.run && !self.written_off.contains(it));
        let limited = counted().filter(|(_, provider)| **provider == Some(LIMITED)).count();
        assert!(
            job.rules.parallelism.is_none_or(|most| counted().count() <= most as usize),
            "-parallelism is exceeded"
        );
        assert!(
            job.rules.limits.iter().all(|limit| limited <= limit.most.get() as usize),
            "-limit is exceeded"
        );
    }
}

pub fn holds(state: &State, addr: &InstanceAddr, id: usize) -> bool {
    state.instance(addr).is_some_and(|instance| instance.objects().any(|(_, object)| id_of(object) == id))
}

impl World {
    /// A change takes effect the moment that it begins.
    pub fn change_the_world(&mut self, worker: usize, attempt: Attempt, call: &Call) -> Response {
        let (job, operation) = (self.jobs[&attempt.run].clone(), attempt.task.operation().unwrap());
        let (index, instance) = instance_of(&job, call.addr().unwrap());
        let plan = self.checker.runs[&attempt.run].plan.clone().unwrap();
        let kind = plan.graph.get(operation).unwrap();
        self.trace(|| format!("worker {worker} begins {attempt}: {}", plan.describe(kind)));
        let (checker, is_apply) = (&mut self.checker, matches!(kind, Operation::Apply(..)));
        let run = checker.runs.get_mut(&attempt.run).unwrap();
        let is_repeatable = is_apply && !instance.has_remote_objects();
        assert!(run.begun.insert(operation) || is_repeatable, "a change runs twice");
        if let Call::Apply(call) = call
            && let Write::Create { config, .. } | Write::Update { config, .. } = &call.write
            && instance.uses_ephemeral
        {
            assert!(
                run.secret.get_or_insert(config.clone()) == config,
                "an ephemeral has two values in one run"
            );
        }
        checker.running.insert(attempt, is_apply.then_some(instance.provider));
        if !checker.is_excused && checker.leaders_lost < 2 {
            checker.check_limits(&job);
        }
        if job.failing == Some(index) {
            return Response::failure(Diagnostic::error("The API refuses", ""));
        }
        let edits = match call {
            Call::Apply(call) => vec![self.write(&job, index, &call.write, &plan)],
            Call::Provision(call) => call.on_success.clone(),
            _ => unreachable!(),
        };
        Response { edits, ..Response::new(Outcome::Done) }
    }

    fn write(&mut self, job: &Job, index: usize, write: &Write, plan: &Plan) -> Edit {
        let instance = &job.instances[index];
        let addr = &instance.addr;
        match write {
            Write::Create { planned, depose, tainted, .. } => {
                let mut others = self.checker.living(job.estate).filter(|(_, of, _)| *of == index);
                assert!(others.all(|(id, ..)| holds(&plan.prior_state, addr, id)), "{addr} is created twice");
                drop(others);
                self.check_named(job, index);
                let (id, version) = (self.checker.objects.len(), planned.private[0]);
                let living = instance.has_remote_objects().then_some(version);
                let made =
                    CloudObject { estate: job.estate, instance: index, version: living, was_stored: false };
                self.checker.objects.push(made);
                self.trace(|| format!("the cloud makes object {id}"));
                instance.put(
                    object(id, version, if *tainted { Status::Tainted } else { Status::Ready }),
                    None,
                    *depose,
                )
            }
            Write::Update { prior, planned, .. } => {
                let (id, version) = (id_of(prior), planned.private[0]);
                self.checker.objects[id].version.iter_mut().for_each(|it| *it = version);
                instance.put(object(id, version, Status::Ready), None, None)
            }
            Write::Delete { prior, deposed, .. } => {
                self.checker.objects[id_of(prior)].version = None;
                Edit::Remove { addr: addr.clone(), deposed: *deposed }
            }
        }
    }

    /// A detached run is named in its state file as a whole.
    fn check_named(&self, job: &Job, index: usize) {
        let (bucket, instance) = (self.estates[job.estate].backend.bucket(), &job.instances[index]);
        if instance.has_remote_objects() && (job.is_local || !bucket.is_file || !job.manner.detaches) {
            let notes = &bucket.state.as_ref().expect("a create begins with no state stored").notes;
            let mut named = notes.unfinished.iter().flat_map(|note| &note.next).chain(notes.doubts.values());
            assert!(
                named.any(|it| it.addr == instance.addr),
                "a create begins that the stored state does not name"
            );
        }
    }

    /// Looks at what the journals and the backends have taken since the last time.
    pub fn check_stores(&mut self) {
        let stores = self.estates.iter().flat_map(|estate| &estate.checkouts).chain([&self.redis]);
        let records: Vec<_> =
            stores.flat_map(|store| std::mem::take(&mut store.server().committed)).collect();
        for (run, fence, record) in records {
            self.trace(|| format!("the journal of run {run} takes {:.150}", format!("{record:?}")));
            self.checker.journaled(run, fence, record);
        }
        for estate in 0..self.estates.len() {
            let (writes, forced) = {
                let mut bucket = self.estates[estate].backend.bucket();
                (std::mem::take(&mut bucket.writes), std::mem::take(&mut bucket.forced))
            };
            writes.into_iter().for_each(|(before, after)| self.check_written(estate, before, &after));
            for lock in forced {
                self.checker.saw("a lock taken over");
                let is_driven =
                    |node: usize| self.nodes[node].evaluators.contains_key(&lock.parse().unwrap());
                let is_alive =
                    self.checker.living_locks.contains(&lock) || self.serving_node().is_some_and(is_driven);
                assert!(!is_alive || self.weather.is_lossy, "the lock is taken from a run that is alive");
            }
        }
    }

    fn check_written(&mut self, estate: usize, before: Option<State>, after: &State) {
        self.trace(|| format!("state {estate} is written: {}", describe(after)));
        let (before, instances) = (before.unwrap_or_default(), self.estates[estate].instances.clone());
        assert!(before.lineage.is_empty() || before.lineage == after.lineage, "the lineage changes");
        for (id, index, _) in self.checker.living(estate).collect::<Vec<_>>() {
            let is_held = holds(after, &instances[index].addr, id);
            assert!(is_held || !holds(&before, &instances[index].addr, id), "a write forgets object {id}");
            self.checker.objects[id].was_stored |= is_held;
        }
    }

    /// The living object that a result has made, if no backend has had it yet.
    fn unstored(&self, result: &Completion) -> Option<usize> {
        let [Edit::Put { object, addr, .. }] = &result.response.edits[..] else { return None };
        let CloudObject { estate, version, was_stored, .. } = self.checker.objects[id_of(object)];
        let is_listed = self.checker.listed.contains(&(estate, addr.clone()))
            || self.checker.discarded.contains(&result.attempt.run);
        (version.is_some() && !was_stored && !is_listed).then(|| id_of(object))
    }

    pub fn check_dropped(&mut self, result: &Completion) {
        self.check_stores();
        assert_eq!(self.unstored(result), None, "a worker drops a result that no state holds");
    }

    /// For a state that has just been recovered, with nothing else going on.
    pub fn check_recovered(&mut self, estate: usize, state: &State) {
        self.check_stores();
        for (id, index, _) in self.checker.living(estate) {
            let addr = &self.estates[estate].instances[index].addr;
            let is_listed = state.notes.doubts.contains_key(addr)
                || self.checker.listed.contains(&(estate, addr.clone()));
            assert!(holds(state, addr, id) || is_listed, "object {id} is neither in the state nor in doubt");
        }
        let workers = self.workers.iter().filter(|worker| worker.machine.is_some());
        let results = workers.flat_map(|worker| worker.disk.attempts.values().flatten());
        let mut forgotten = results.filter(|it| self.jobs[&it.attempt.run].estate == estate);
        assert_eq!(
            forgotten.find_map(|it| self.unstored(it)),
            None,
            "an answered create is not in the state"
        );
        drop(forgotten);
        if !state.notes.doubts.is_empty() {
            self.checker.saw("a doubt for good");
            self.check_excused("a doubt");
        }
    }

    pub fn check_excused(&self, what: &str) {
        assert!(self.checker.is_excused || self.checker.leaders_lost >= 2, "{what} has no cause");
    }

    /// For an apply that exits 0.
    pub fn check_success(&mut self, job: &Job) {
        self.checker.saw("a run that succeeds");
        let Some(run) = self.checker.runs.get(&job.run) else { return };
        let plan = run.plan.as_ref().unwrap();
        let mut changes = plan.graph.ids().filter(|&id| plan.graph.get(id).unwrap().changes_the_world());
        assert!(changes.all(|id| run.begun.contains(&id)), "an apply succeeds with a change undone");
        let bucket = self.estates[job.estate].backend.bucket();
        let mut doubts = bucket.state.iter().flat_map(|state| state.notes.doubts.values());
        let is_old = |doubt: &Doubt| {
            plan.prior_state.notes.doubts.get(&doubt.addr).is_some_and(|old| old.run == doubt.run)
        };
        assert!(!doubts.any(is_old), "an apply succeeds while doubts remain");
    }

    /// After the last job, which has succeeded with nothing else going on.
    pub fn check_converged(&self, job: &Job) {
        let bucket = self.estates[job.estate].backend.bucket();
        let state = bucket.state.as_ref().unwrap();
        assert!(state.notes.is_empty() && bucket.lock.is_none(), "a note or a lock is left");
        let mut in_cloud: Vec<_> = self.checker.living(job.estate).collect();
        for (index, (instance, wanted)) in job.instances.iter().zip(&job.wanted).enumerate() {
            let objects = state.instance(&instance.addr).into_iter().flat_map(|it| it.objects());
            let found: Vec<_> = objects.map(|(_, it)| (id_of(it), index, version_of(it))).collect();
            assert!(
                found.iter().map(|(.., version)| version).eq(wanted),
                "{} is not as configured",
                instance.addr
            );
            for object in found.into_iter().filter(|_| instance.has_remote_objects()) {
                let place = in_cloud.iter().position(|it| *it == object);
                in_cloud.swap_remove(place.expect("the state has an object that the cloud lacks"));
            }
        }
        assert_eq!(in_cloud, [], "the cloud has objects that the state lacks");
    }
}

fn describe(state: &State) -> String {
    let objects = state
        .instances()
        .map(|(addr, it)| format!("{addr}={:?}", Vec::from_iter(it.objects().map(|it| id_of(it.1)))));
    let names =
        |doubts: &mut dyn Iterator<Item = &InstanceAddr>| doubts.map(|it| it.to_string()).collect::<Vec<_>>();
    let note = state.notes.unfinished.as_ref();
    let note = note.map(|note| (&note.run, note.detached, names(&mut note.next.iter().map(|it| &it.addr))));
    let (objects, doubts) = (Vec::from_iter(objects).join(" "), names(&mut state.notes.doubts.keys()));
    format!("serial {} {objects} doubts {doubts:?} note {note:?}", state.serial)
}
