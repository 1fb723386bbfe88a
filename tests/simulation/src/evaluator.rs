//! Does the work that a run gives its evaluator, with the real [`Execution`].

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use nigari_graph::{Plan, ProviderId, RunId};
use nigari_run::Input;
use nigari_run::evaluation::{Evaluated, Execution, Inbound, Order, Outlet, Round, Work};
use nigari_scheduler::Policy;
use nigari_value::{Diagnostics, Value};

use crate::estate::Job;
use crate::planner::{self, JobApplier, Providers};
use crate::world::{Millis, World};

#[derive(Clone, Default)]
pub struct Orders(Rc<RefCell<Vec<Order>>>);

impl Outlet for Orders {
    fn order(&self, order: Order) {
        self.0.borrow_mut().push(order);
    }
}

pub struct Evaluator {
    job: Rc<Job>,
    policy: Arc<Policy>,
    orders: Orders,
    stage: Stage,
    /// When its latest orders arrive.
    latest: Millis,
}

enum Stage {
    Idle,
    /// It waits for the answer to a call.
    Planning(Box<Plan>),
    Prepared(Round),
    Executing(Box<Execution<JobApplier, Orders>>),
}

impl Evaluator {
    pub fn new(job: Rc<Job>, policy: Arc<Policy>) -> Self {
        Self { job, policy, orders: Orders::default(), stage: Stage::Idle, latest: 0 }
    }

    fn providers(&self) -> Providers {
        Providers { policy: self.policy.clone(), orders: self.orders.clone(), open: Default::default() }
    }

    fn hear(&mut self, inbound: Inbound, world: &mut World) -> Option<Evaluated> {
        match (inbound, &mut self.stage) {
            (Inbound::Ping, _) => self.orders.order(Order::Pong),
            (Inbound::Work(work), _) => return self.work(*work, world),
            (Inbound::Interrupted, Stage::Planning(_)) => {
                self.stage = Stage::Idle;
                return Some(Evaluated::Failed(Diagnostics::new()));
            }
            (inbound, Stage::Planning(plan)) if inbound.task().is_some() => {
                let plan = std::mem::take(plan);
                self.stage = Stage::Idle;
                return Some(Evaluated::Planned(plan, Diagnostics::new()));
            }
            (inbound, Stage::Executing(execution)) => return execution.handle(inbound),
            _ => {}
        }
        None
    }

    fn work(&mut self, work: Work, world: &mut World) -> Option<Evaluated> {
        match (work, std::mem::replace(&mut self.stage, Stage::Idle)) {
            (Work::Load(_), _) => return Some(Evaluated::Loaded),
            (Work::Plan(state, options), _) => {
                self.stage = Stage::Planning(planner::plan(&self.job, state, options, &world.checker).into());
                let request = self.providers().request(ProviderId(0), planner::harmless_call());
                let route = self.policy.route_of(&request);
                self.orders.order(Order::Call { call: 0, route, request: request.into() });
            }
            (Work::Prepare(round), _) => {
                world.checker.prepared(self.job.run, round.plan.clone(), !round.records.is_empty());
                let forecast = round.forecast(&[]);
                self.stage = Stage::Prepared(round);
                return Some(Evaluated::Prepared(forecast));
            }
            (Work::Execute, Stage::Prepared(round)) => {
                let (job, plan, providers) = (self.job.clone(), round.plan.clone(), self.providers());
                let (ended, made) = Default::default();
                let applier = JobApplier { job, plan, providers, ended, made, secret: Value::NULL };
                let execution = Execution::begin(round, applier, self.orders.clone(), &[], &self.policy);
                self.stage = Stage::Executing(execution.into());
            }
            (Work::Conclude(state), Stage::Executing(_)) => {
                return Some(Evaluated::Concluded(state.into(), Diagnostics::new()));
            }
            (Work::Execute | Work::Conclude(_), _) => panic!("an evaluator is given work out of order"),
        }
        None
    }
}

impl World {
    pub fn evaluate(&mut self, node: usize, run: RunId, batch: Vec<Inbound>) {
        let Some(mut evaluator) = self.nodes[node].evaluators.remove(&run) else { return };
        let plans =
            |inbound: &Inbound| matches!(inbound, Inbound::Work(work) if matches!(**work, Work::Plan(..)));
        if evaluator.job.manner.is_poison && batch.iter().any(plans) {
            self.checker.poisoned();
            return self.crash(node);
        }
        for inbound in batch {
            let evaluated = evaluator.hear(inbound, self);
            evaluated.into_iter().for_each(|evaluated| evaluator.orders.order(Order::Done(evaluated)));
        }
        let (orders, term) = (evaluator.orders.0.take(), self.nodes[node].term);
        if !orders.is_empty() {
            evaluator.latest = evaluator.latest.max(self.now + self.up_to(2));
            self.at(evaluator.latest, move |world| world.feed(node, term, Input::Evaluator(run, orders)));
        }
        self.nodes[node].evaluators.insert(run, evaluator);
    }
}
