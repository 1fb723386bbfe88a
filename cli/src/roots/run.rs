//! A run of many roots: refuses what cannot work, and then carries out the machine's commands, each on a thread.

use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use nigari_graph::{Plan, PlanMode, PlanOptions};
use nigari_render::{Palette, Tally};
use nigari_roots::{Command, Direction, Event, Goal, Links, Machine, RootId, Standing, Verdict};

use super::jobs::{Jobs, Saved};
use super::recheck::Finding;
use super::saved::{self, SavedPlan};
use super::spool::Spool;
use super::{Estate, Findings, checks, each, locks, report};
use crate::context::Context;
use crate::engine::{self, Engine};
use crate::error::{Error, OrFail, Result};
use crate::flags::{ChoiceArgs, PlanningArgs, RunArgs};
use crate::follow::{Presentation, Purpose};

const REMINDER: Duration = Duration::from_secs(10);

/// The command line, as far as all kinds of run share it.
pub struct Request<'a> {
    pub context: &'a Context,
    pub run: &'a RunArgs,
    pub options: PlanOptions,
    pub presentation: Presentation,
}

/// Of a run that succeeded.
pub struct Outcome {
    pub has_work: bool,
    /// How many objects a destroy has left in the world.
    pub left_behind: u64,
}

/// A plan is saved only if every root's succeeded.
pub fn plan(request: &Request, choice: &ChoiceArgs, out: Option<&Path>) -> Result<Outcome> {
    fresh(request, choice, Goal::Plan, out)
}

pub fn apply(request: &Request, choice: &ChoiceArgs, asks: bool, converges: bool) -> Result<Outcome> {
    fresh(request, choice, Goal::Apply { asks, converges }, None)
}

fn fresh(request: &Request, choice: &ChoiceArgs, goal: Goal, out: Option<&Path>) -> Result<Outcome> {
    checks::flags(request)?;
    let direction =
        if request.options.mode == PlanMode::Destroy { Direction::Reverse } else { Direction::Forward };
    let mut estate = Estate::find(request.context, choice, &request.run.variables)?;
    checks::prepare(&request.context.ui, &mut estate, direction)?;
    let converges = matches!(goal, Goal::Apply { converges: true, .. });
    let jobs = Jobs { converges, ..jobs(request, &estate, direction, None)? };
    let outcome = drive(&jobs, goal)?;
    out.map(|path| saved::write(path, &estate, direction, &jobs.spool)).transpose()?;
    Ok(outcome)
}

/// Plans each root against the stored states alone, and gives `take` each plan that succeeded. The inner error says that
/// some did not.
pub fn plan_apart(
    request: &Request,
    choice: &ChoiceArgs,
    mut take: impl FnMut(&str, &Plan) -> Result,
) -> Result<Result> {
    checks::flags(request)?;
    let mut estate = Estate::find(request.context, choice, &request.run.variables)?;
    estate.links = Links::new(estate.roots.len());
    let jobs = jobs(request, &estate, Direction::Forward, None)?;
    let outcome = drive(&jobs, Goal::Plan).map(drop);
    for id in estate.links.roots().filter(|&id| jobs.spool.has(id)) {
        take(estate.path(id), &jobs.spool.get(id)?)?;
    }
    Ok(outcome)
}

pub fn apply_saved(
    request: &Request,
    flags: &PlanningArgs,
    choice: &ChoiceArgs,
    path: &Path,
) -> Result<Outcome> {
    if !choice.only.is_empty() || choice.changed_since.is_some() {
        return Err(Error::conflict(
            "A saved plan has its roots. Give -only and -changed-since to `nigari plan`.",
        ));
    }
    checks::flags(request)?;
    let saved = SavedPlan::open(path)?;
    checks::folders(&request.context.dir, &saved.paths())?;
    let mut estate = Estate::of(request.context, &saved.paths(), &request.run.variables)?;
    estate.links = saved.links();
    request.context.ui.check(&estate.shared_states)?;
    drive(&jobs(request, &estate, saved.direction(), Some(Saved { file: &saved, flags }))?, Goal::ApplySaved)
}

fn jobs<'a>(
    request: &'a Request<'a>,
    estate: &'a Estate,
    direction: Direction,
    saved: Option<Saved<'a>>,
) -> Result<Jobs<'a>> {
    let (engine, spool) = (Engine::new(&request.run.execution)?, Spool::new()?);
    let slots = estate.roots.iter().map(|_| Default::default()).collect();
    Ok(Jobs { estate, request, direction, converges: false, saved, engine, spool, slots })
}

fn drive(jobs: &Jobs, goal: Goal) -> Result<Outcome> {
    let Jobs { estate, direction, .. } = *jobs;
    // By the states' own names, so that commands in different folders agree.
    let mut lock_order = Vec::from_iter(estate.links.roots());
    lock_order.sort_by_key(|&id| &estate.roots[id].place);
    if goal != Goal::Plan {
        locks::make_room(lock_order.len());
    }
    let (sender, events) = crossbeam_channel::unbounded();
    let interrupts = sender.clone();
    engine::on_interrupts(move || interrupts.send(Ok(Event::Interrupted)).unwrap_or_default())?;
    let (machine, commands) = Machine::start(goal, direction, &estate.links, lock_order, jobs.engine.width);
    let findings = Findings::default();
    let mut driver = Driver {
        jobs,
        findings: &findings,
        machine,
        sender,
        running: HashMap::new(),
        has_applied: false,
        is_interrupted: false,
        failure: None,
    };
    let verdict = thread::scope(|scope| driver.carry_out(scope, commands.into(), &events));
    driver.conclude(goal, verdict)
}

struct Driver<'a> {
    jobs: &'a Jobs<'a>,
    findings: &'a Findings,
    machine: Machine,
    /// An error stands for a question that could not be answered.
    sender: Sender<Result<Event>>,
    /// The roots in progress, each with the way to interrupt it.
    running: HashMap<RootId, Sender<()>>,
    has_applied: bool,
    is_interrupted: bool,
    /// Of the command itself.
    failure: Option<Error>,
}

impl<'a> Driver<'a> {
    fn carry_out<'s>(
        &mut self,
        scope: &'s Scope<'s, 'a>,
        mut commands: VecDeque<Command>,
        events: &Receiver<Result<Event>>,
    ) -> Verdict {
        let (mut reminder, mut is_asking) = (Instant::now() + REMINDER, false);
        loop {
            while let Some(command) = commands.pop_front() {
                is_asking = command == Command::Ask;
                match command {
                    Command::Finish(verdict) => return verdict,
                    Command::Show { .. } if self.jobs.request.presentation.purpose == Purpose::Inspect => {}
                    Command::Show { round } => self.failure = self.show(round).err(),
                    Command::Ask => self.ask(),
                    Command::Interrupt(root) => {
                        self.is_interrupted = true;
                        self.jobs.engine.set_patient(false);
                        self.running.get(&root).into_iter().for_each(|it| _ = it.send(()))
                    }
                    Command::Lock { root, .. }
                    | Command::Plan(root)
                    | Command::Apply(root)
                    | Command::Unlock(root) => {
                        self.spawn(scope, root, command);
                    }
                }
            }
            let event = match events.recv_deadline(reminder) {
                Ok(Ok(event)) => event,
                Ok(Err(error)) => {
                    self.failure = Some(error);
                    Event::Answered { approved: false }
                }
                Err(_) => {
                    reminder = Instant::now() + REMINDER;
                    if !is_asking {
                        self.remind();
                    }
                    continue;
                }
            };
            if let Event::Locked { root, .. }
            | Event::Planned { root, .. }
            | Event::Applied { root, .. }
            | Event::Outdated { root, .. }
            | Event::Unlocked(root) = &event
            {
                self.running.remove(root);
            }
            if matches!(
                event,
                Event::Locked { succeeded: true, .. } | Event::Planned { proposal: Some(_), .. }
            ) {
                self.jobs.engine.set_patient(!self.is_interrupted);
            }
            commands.extend(self.machine.handle(event));
        }
    }

    fn spawn<'s>(&mut self, scope: &'s Scope<'s, 'a>, root: RootId, command: Command) {
        let (Self { jobs, findings, .. }, sender) = (&*self, self.sender.clone());
        let (jobs, findings) = (*jobs, *findings);
        let (interrupt, interrupts) = crossbeam_channel::unbounded();
        self.running.insert(root, interrupt);
        self.has_applied |= matches!(command, Command::Apply(_));
        let job = move || {
            // A panic has been printed. It fails its root, and the others' locks are still released.
            let event =
                catch_unwind(AssertUnwindSafe(|| perform(jobs, findings, root, command, &interrupts)));
            sender.send(Ok(event.ok().flatten().unwrap_or_else(|| failure_of(root, command)))).ok();
        };
        if let Err(error) = each::thread().spawn_scoped(scope, job).or_fail("Cannot start a thread") {
            self.failure = Some(error);
            self.sender.send(Ok(failure_of(root, command))).ok();
        }
    }

    /// A plan says nothing else until all are made.
    fn remind(&self) {
        let (ui, estate) = (&self.jobs.request.context.ui, self.jobs.estate);
        let mut paths = Vec::from_iter(self.running.keys().map(|&root| estate.path(root)));
        paths.sort_unstable();
        if ui.shows_text() && !ui.is_concise() && !self.has_applied {
            let done = estate
                .links
                .roots()
                .filter(|&root| self.machine.standing(root) != Standing::NotStarted)
                .count();
            let names = super::findings::names(paths);
            ui.note(format_args!("Planned {done} of {} roots. Working on {names}.", estate.roots.len()));
        }
    }

    fn show(&self, round: u16) -> Result {
        let Jobs { estate, request, spool, .. } = self.jobs;
        let ui = &request.context.ui;
        if round > 0 {
            ui.line(format_args!("\nRound {}: planning what was deferred.", u32::from(round) + 1));
        }
        let row = |id| (id, (self.machine.standing(id) == Standing::Planned).then(|| self.jobs.slot(id).row));
        let rows = Vec::from_iter(estate.links.roots().filter(|&id| self.machine.is_in_round(id)).map(row));
        let shown =
            report::plans(ui, estate, &rows, ui.style(request.presentation.secrets), |id| spool.get(id));
        self.findings.show(ui);
        ui.release_warnings();
        shown
    }

    /// On another thread, because an interrupt may end the run while nobody types.
    fn ask(&mut self) {
        let (question, explanation) = match self.jobs.request.options.mode {
            PlanMode::Normal => ("Apply this plan?", "nigari will make the changes above, in every root."),
            PlanMode::Destroy => ("Destroy these objects?", "They cannot be brought back."),
            PlanMode::RefreshOnly => ("Record these changes in the states?", "No object will be changed."),
        };
        let (ui, sender) = (self.jobs.request.context.ui.clone(), self.sender.clone());
        let asking = move || {
            sender
                .send(ui.confirm(question, explanation).map(|approved| Event::Answered { approved }))
                .is_ok()
        };
        let asked = match self.failure.take() {
            Some(unshown) => Err(unshown),
            None if self.jobs.request.presentation.may_ask => {
                thread::Builder::new().spawn(asking).map(drop).or_fail("Cannot ask for approval")
            }
            None => Err(Error::new(
                "The plan needs approval",
                "Input is turned off. Give -auto-approve, or apply a plan that `nigari plan -all -out=FILE` saved.",
            )),
        };
        if let Err(error) = asked {
            self.sender.send(Err(error)).ok();
        }
    }

    fn conclude(self, goal: Goal, verdict: Verdict) -> Result<Outcome> {
        let Jobs { estate, request, direction, .. } = *self.jobs;
        let (ui, rows) =
            (&request.context.ui, Vec::from_iter(estate.links.roots().map(|id| self.jobs.slot(id).row)));
        if self.has_applied {
            report::applies(ui, estate, &self.machine, &rows);
        }
        self.findings.show(ui);
        self.failure.map_or(Ok(()), Err)?;
        let total = report::sum(rows.iter().map(|row| row.applied));
        checks::verdict(ui, estate, &self.machine, verdict, goal != Goal::Plan, self.has_applied)?;
        if goal != Goal::Plan {
            complete(ui, direction, total);
            let deferred: usize = estate.links.roots().map(|id| self.machine.deferred(id).len()).sum();
            if deferred > 0 {
                ui.line(format_args!(
                    "Still deferred: {deferred}. Apply again, or with -converge to repeat as long as needed."
                ));
            }
        }
        let left_behind = if direction == Direction::Reverse { total.forget } else { 0 };
        Ok(Outcome { has_work: rows.iter().any(|row| row.has_work), left_behind })
    }
}

fn complete(ui: &crate::ui::Ui, direction: Direction, total: Tally) {
    let Palette { bold, green, reset, .. } = ui.palette();
    let sentence = match direction {
        Direction::Forward => format!("Apply complete! Resources: {}", total.applied()),
        Direction::Reverse => format!("Destroy complete! Resources: {} destroyed.", total.remove),
    };
    ui.text(format!("\n{bold}{green}{sentence}{reset}\n"));
}

/// `None` if it failed.
fn perform(
    jobs: &Jobs,
    findings: &Findings,
    root: RootId,
    command: Command,
    interrupts: &Receiver<()>,
) -> Option<Event> {
    let subject = &jobs.estate.roots[root].root;
    let event = findings.attempt(subject, || match command {
        Command::Lock { may_wait, .. } => {
            jobs.lock(root, may_wait, interrupts).map(|()| Event::Locked { root, succeeded: true })
        }
        Command::Plan(_) => jobs.plan(root, interrupts).map(|it| Event::Planned { root, proposal: Some(it) }),
        Command::Apply(_) => Ok(match jobs.recheck(root, interrupts)? {
            Finding::Outdated { cause, reads } => Event::Outdated { root, cause, links: reads },
            Finding::Holds(fresher) => {
                Event::Applied { root, succeeded: true, deferred: jobs.apply(root, fresher, interrupts)? }
            }
        }),
        _ => {
            if let Err(Error::Diagnostics(errors)) = jobs.unlock(root) {
                errors.iter().for_each(|error| subject.context.ui.warn(&error.summary, &error.detail));
            }
            Ok(Event::Unlocked(root))
        }
    });
    if event.is_none() && matches!(command, Command::Apply(_)) {
        // Its errors come at the end, which may be far off. Its state may have to be mended before then.
        subject.context.ui.line("Failed.");
        perform(jobs, findings, root, Command::Unlock(root), interrupts);
    }
    event
}

fn failure_of(root: RootId, command: Command) -> Event {
    match command {
        Command::Lock { .. } => Event::Locked { root, succeeded: false },
        Command::Plan(_) => Event::Planned { root, proposal: None },
        Command::Apply(_) => Event::Applied { root, succeeded: false, deferred: Vec::new() },
        _ => Event::Unlocked(root),
    }
}
