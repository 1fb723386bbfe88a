//! The model of a worker: its fence, its record of accepted changes, and its outbox.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nigari_graph::{Attempt, Fence, Half, Operation, Outcome, Response, WorkerId};
use nigari_state::{Edit, Status};
use rand::RngExt;

use super::world::{Connection, FromWorker, Happening, Millis, ToWorker, World};

const DIAL_EVERY: Millis = 100;

pub struct Worker {
    pub id: WorkerId,
    pub slots: u32,
    pub unreachable_until: Millis,
    pub gone: bool,
    connection: Option<Connection>,
    /// Whether the leader has read its hello on that connection.
    pub greeted: bool,
    connections: u64,
    fence: Fence,
    draining: bool,
    /// Whether the leader on that connection has said that no dispatch follows.
    drained: bool,
    seen: BTreeSet<Attempt>,
    running: BTreeSet<Attempt>,
    outbox: BTreeMap<Attempt, Option<Arc<Response>>>,
    /// Until its first hello.
    predecessors: Vec<WorkerId>,
    /// The dead processes of which it has every result.
    ancestors: Vec<WorkerId>,
    pub backup: Option<Directory>,
}

/// A data directory at some moment.
#[derive(Clone)]
pub struct Directory {
    users: Vec<WorkerId>,
    fence: Fence,
    outbox: BTreeMap<Attempt, Option<Arc<Response>>>,
}

impl Worker {
    pub fn directory(&self) -> Directory {
        let accepted =
            self.running.iter().filter(|attempt| attempt.task.is_change()).map(|attempt| (*attempt, None));
        Directory {
            users: self.heir_of(),
            fence: self.fence,
            outbox: accepted.chain(self.outbox.clone()).collect(),
        }
    }

    /// The processes whose results it has to deliver.
    pub fn heir_of(&self) -> Vec<WorkerId> {
        self.ancestors.iter().copied().chain([self.id]).collect()
    }

    pub fn is_on(&self, connection: Connection) -> bool {
        self.connection == Some(connection)
    }

    pub fn is_at_rest(&self, fence: Fence) -> bool {
        self.greeted && self.fence == fence && self.running.is_empty() && self.outbox.is_empty()
    }
}

impl World {
    pub fn add_worker(&mut self) {
        let index = self.workers.len();
        self.workers.push(Worker {
            id: WorkerId(index as u64),
            slots: self.rng.random_range(1..4),
            unreachable_until: 0,
            gone: false,
            connection: None,
            greeted: false,
            connections: 0,
            fence: Fence(0),
            draining: false,
            drained: false,
            seen: BTreeSet::new(),
            running: BTreeSet::new(),
            outbox: BTreeMap::new(),
            predecessors: Vec::new(),
            ancestors: Vec::new(),
            backup: None,
        });
        self.after(2, Happening::Dial(index));
    }

    pub fn add_worker_on(&mut self, directory: Directory) -> &mut Worker {
        self.add_worker();
        let worker = self.workers.last_mut().unwrap();
        (worker.predecessors, worker.fence, worker.outbox) =
            (directory.users, directory.fence, directory.outbox);
        worker
    }

    pub fn restart_worker(&mut self, index: usize, until: Millis) {
        let directory = self.workers[index].directory();
        self.remove_worker(index);
        let worker = self.add_worker_on(directory);
        (worker.ancestors, worker.unreachable_until) = (worker.predecessors.clone(), until);
    }

    pub fn remove_worker(&mut self, index: usize) {
        self.disconnect(index);
        self.interrupt(index);
        self.workers[index].gone = true;
    }

    pub fn dial(&mut self, index: usize) {
        let (coordinator, fence) = (self.store.leader, self.store.fence);
        let worker = &self.workers[index];
        let no_more_work = worker.drained || worker.draining && worker.connection.is_none();
        if no_more_work && worker.running.is_empty() && worker.outbox.is_empty() {
            self.remove_worker(index);
        }
        if self.workers[index].gone {
            return;
        }
        self.after(DIAL_EVERY, Happening::Dial(index));
        let worker = &self.workers[index];
        // The outbox is offered again on each connection, which also covers a release that was lost.
        let is_stuck = !self.is_stormy() && !worker.outbox.is_empty() && self.now % 5000 < DIAL_EVERY;
        if self.now < worker.unreachable_until
            || !self.coordinators[coordinator].answers(fence, self.now)
            || (worker.connection.is_some_and(|connection| connection.fence == fence) && !is_stuck)
        {
            return;
        }
        self.disconnect(index);
        let worker = &mut self.workers[index];
        worker.connections += 1;
        let number = (index as u64) << 32 | worker.connections;
        (worker.connection, worker.fence) =
            (Some(Connection { number, worker: index, coordinator, fence }), fence);
        let holds = worker.running.iter().chain(worker.outbox.keys()).copied().collect();
        let results =
            worker.outbox.iter().map(|(attempt, response)| FromWorker::Result(*attempt, response.clone()));
        let draining = worker.draining.then_some(FromWorker::Draining);
        let results = results.chain(worker.predecessors.drain(..).map(FromWorker::Replaces));
        let messages: Vec<_> =
            [FromWorker::Hello { holds }].into_iter().chain(draining).chain(results).collect();
        messages.into_iter().for_each(|message| self.tell_leader(index, message));
    }

    /// Reads are dropped with their connection; changes go on.
    pub fn disconnect(&mut self, index: usize) {
        self.tell_leader(index, FromWorker::Closed);
        let worker = &mut self.workers[index];
        (worker.connection, worker.greeted, worker.drained) = (None, false, false);
        for read in worker.running.extract_if(.., |attempt| !attempt.task.is_change()) {
            self.checker.stopped(read);
        }
    }

    pub fn drain(&mut self, index: usize) {
        self.workers[index].draining = true;
        self.tell_leader(index, FromWorker::Draining);
    }

    pub fn interrupt(&mut self, index: usize) {
        for attempt in self.workers[index].running.clone() {
            self.conclude(index, attempt, None);
        }
    }

    pub fn receive(&mut self, connection: Connection, message: ToWorker) {
        let worker = &mut self.workers[connection.worker];
        // An earlier leader's messages may still come in. Only the fence keeps them out.
        let is_superseded = connection.fence == worker.fence && !worker.is_on(connection);
        if worker.gone || self.now < worker.unreachable_until || is_superseded {
            return;
        }
        match message {
            ToWorker::Dispatch(attempt) if attempt.fence < worker.fence => {
                self.checker.saw("a fenced dispatch")
            }
            ToWorker::Dispatch(attempt) if !worker.seen.insert(attempt) => {}
            ToWorker::Dispatch(attempt) => {
                assert!(!worker.drained, "a dispatch followed the end of a drain");
                worker.running.insert(attempt);
                let slots = worker.slots + crate::spare_slots(worker.slots);
                assert!(worker.running.len() <= slots as usize, "a dispatch found no free slot");
                self.checker.began(attempt, worker.id);
                let time = self.rng.random_range(1..if attempt.task.is_change() { 700 } else { 30 });
                self.after(time, Happening::Finish(connection.worker, attempt));
            }
            ToWorker::Drained => worker.drained |= worker.is_on(connection),
            ToWorker::Release(attempts) => {
                for attempt in
                    attempts.into_iter().filter(|attempt| worker.outbox.remove(attempt).flatten().is_some())
                {
                    self.checker.dropped(attempt, &self.store.runs[attempt.run.0 as usize].state);
                }
            }
        }
    }

    pub fn finish(&mut self, index: usize, attempt: Attempt) {
        if !self.workers[index].running.contains(&attempt) {
            return;
        }
        let case = &self.cases[attempt.run.0 as usize];
        let operation = case.graph.get(attempt.task.operation().unwrap()).unwrap();
        let instance = case.instance(operation).unwrap();
        let addr = instance.addr.clone();
        let mut response = Response::new(Outcome::Done);
        match operation {
            Operation::Apply(..) if instance.fails => response.outcome = Outcome::Failed,
            Operation::Apply(_, Half::Put) => response.edits.push(instance.put(&attempt.to_string())),
            Operation::Apply(_, Half::Delete) => response.edits.push(Edit::Remove { addr, deposed: None }),
            Operation::Provision(..) => response.edits.push(Edit::SetStatus { addr, status: Status::Ready }),
            _ => {}
        }
        self.checker.answered(attempt);
        self.conclude(index, attempt, Some(Arc::new(response)));
    }

    fn conclude(&mut self, index: usize, attempt: Attempt, response: Option<Arc<Response>>) {
        let worker = &mut self.workers[index];
        worker.running.remove(&attempt);
        self.checker.stopped(attempt);
        if response.is_none() {
            self.checker.excuse(attempt.run);
        }
        if attempt.task.is_change() {
            worker.outbox.insert(attempt, response.clone());
        }
        self.tell_leader(index, FromWorker::Result(attempt, response));
    }

    fn tell_leader(&mut self, index: usize, message: FromWorker) {
        if let Some(connection) = self.workers[index].connection {
            self.send_to_leader(connection, message);
        }
    }
}
