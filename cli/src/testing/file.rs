//! One test file: its runs in order, and then the destruction of what they made.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use nigari_config::testing::{Command, Preparation, Run, RunOptions, TestFile};
use nigari_config::{LoadOptions, Unset};
use nigari_coordinator::{Approval, Goal, Rounds};
use nigari_functions::Disk;
use nigari_graph::{Action, Plan, PlanMode, PlanOptions};
use nigari_lang::Expr;
use nigari_planner::{Inputs, Tested};
use nigari_state::State;
use nigari_value::addr::{InstanceAddr, Mode};
use nigari_value::{ArcStr, Diagnostic, Diagnostics, Value};

use super::engine::{Outcome, Scratch};
use super::scope::TestScope;
use super::view::{Evidence, Undestroyed};
use super::{Session, Status, expectations};
use crate::engine;
use crate::error::{Error, OrFail, Result};

pub(super) struct FileRun<'a> {
    session: &'a Session<'a>,
    file: &'a TestFile,
    /// One for the module under test and one for each helper's source, in the order of their last applies.
    states: Vec<ModuleState<'a>>,
    /// What an apply that was cancelled had planned to create.
    unfinished: Vec<InstanceAddr>,
}

struct ModuleState<'a> {
    scratch: Scratch,
    /// The last run that applied, and what it planned with. The state is destroyed with the same.
    run: &'a Run,
    inputs: Inputs,
    outputs: Value,
}

/// What there is to tell of a run besides its status.
#[derive(Default)]
struct Findings {
    diagnostics: Diagnostics,
    evidence: Evidence,
}

impl Findings {
    /// Ends the run if there is an error.
    fn add(&mut self, diagnostics: Diagnostics) -> Result {
        self.diagnostics.extend(diagnostics);
        if self.diagnostics.has_errors() { Err(Error::REPORTED) } else { Ok(()) }
    }
}

impl<'a> FileRun<'a> {
    pub fn new(session: &'a Session<'a>, file: &'a TestFile) -> Self {
        Self { session, file, states: Vec::new(), unfinished: Vec::new() }
    }

    pub fn execute(&mut self) -> Vec<Status> {
        let Session { interrupts, view, .. } = self.session;
        let (mut statuses, mut all) = (Vec::new(), Vec::new());
        for run in &self.file.runs {
            let mut findings = Findings::default();
            let skipped = interrupts.is_stopped() || statuses.contains(&Status::Error);
            let status = if skipped { Ok(Status::Skip) } else { self.run(run, &mut findings) };
            statuses.push(status.unwrap_or_else(|error| {
                findings.diagnostics.extend(unreported(error));
                Status::Error
            }));
            all.push(findings);
        }
        if !interrupts.is_cancelled() {
            view.file(self.file, super::overall(&statuses));
            for ((run, status), findings) in self.file.runs.iter().zip(&statuses).zip(all) {
                view.run(self.file, run, *status, &findings.evidence);
                view.diagnostics(self.file, run, &findings.diagnostics);
            }
        }
        statuses
    }

    fn run(&mut self, run: &'a Run, findings: &mut Findings) -> Result<Status> {
        let session = self.session;
        let (inputs, variables) = self.prepare(run, findings)?;
        let known = self.states.iter().position(|state| source_of(state.run) == source_of(run));
        let fresh = Scratch::new()?;
        let scratch = known.and_then(|index| self.states.get(index)).map_or(&fresh, |state| &state.scratch);
        let Outcome { plan, diagnostics } =
            scratch.perform(session, &inputs, Goal::Plan(plan_options(&run.options)?));
        let Some(plan) = plan else { return Err(diagnostics.into()) };

        let applied = if run.command == Command::Plan {
            findings.add(expectations::reconcile(&run.expected_failures, diagnostics))?;
            None
        } else {
            findings.add(expectations::before_apply(&run.expected_failures, diagnostics))?;
            let scratch = known.map_or(fresh, |index| self.states.remove(index).scratch);
            let outcome = scratch.perform(session, &inputs, Goal::ApplySaved(plan.clone()));
            if session.interrupts.is_cancelled() {
                self.unfinished = creates(&plan);
            }
            let state = scratch.read();
            let outputs = state.iter().flat_map(|state| &state.outputs);
            let outputs = Value::object(outputs.map(|(name, output)| (name.as_str(), output.value.clone())));
            self.states.push(ModuleState { scratch, run, inputs: inputs.clone(), outputs });
            findings.add(expectations::reconcile(&run.expected_failures, outcome.diagnostics))?;
            Some(state?)
        };

        findings.evidence = session.view.evidence(&plan, &inputs.config, applied.as_ref())?;
        if run.asserts.is_empty() {
            return Ok(Status::Pass);
        }
        let tested = Tested { plan: &plan, applied: applied.as_ref(), variables: &variables };
        let judgement = engine::with_host(session.context, |host| {
            nigari_planner::judge(&inputs, &tested, &run.asserts, host)
        })?;
        let status = if judgement.failures.is_empty() { Status::Pass } else { Status::Fail };
        let evaluated = findings.add(judgement.diagnostics);
        findings.diagnostics.extend(judgement.failures);
        evaluated.map(|()| status)
    }

    /// What the run plans with, and what `var` means in its assertions.
    fn prepare(&self, run: &Run, findings: &mut Findings) -> Result<(Inputs, BTreeMap<ArcStr, Value>)> {
        let Session { context, suite, options, base, .. } = self.session;
        let root = suite.config_of(run).root();
        let runs = self.states.iter().map(|state| (state.run.name.clone(), state.outputs.clone())).collect();
        let mut scope = TestScope::new(root, &options.inputs, runs, Disk::new(context.named_dir()))?;
        let mut options = LoadOptions { unset: Unset::Error, ..LoadOptions::clone(options) };
        let (mut assigned, mut errors) = (Vec::new(), Diagnostics::new());
        for (name, value) in scope.assigned(self.file, run) {
            // A value for the whole file may read a run that comes later, for another module than this one.
            let value = if root.variables.contains_key(&name) { errors.take(value) } else { value.ok() };
            assigned.extend(value.map(|value| (name, value)));
        }
        findings.add(errors)?;
        assigned.iter().for_each(|(name, value)| options.inputs.set(name.clone(), value.clone()));
        scope.set(root, assigned);

        let with = Preparation {
            dir: &context.dir,
            data_dir: &context.data_dir,
            options: &options,
            bindings: &scope,
        };
        let loaded = suite.prepare(self.file, run, &with);
        findings.add(loaded.diagnostics)?;
        let config = loaded.value.ok_or(Error::REPORTED)?;
        let given =
            options.inputs.all(root)?.into_iter().filter(|(name, _)| root.variables.contains_key(name));
        let inputs = Inputs {
            variables: given.map(|(name, value)| (name.to_string(), value)).collect(),
            ..base.with_config(config)
        };
        Ok((inputs, scope.into_marked(root)))
    }

    /// Destroys each state, the one that was applied last first. `rescued` counts the states that were saved.
    pub fn clean_up(mut self, rescued: &mut u32) {
        let Session { interrupts, view, .. } = self.session;
        let mut abandoned = Vec::new();
        while let Some(ModuleState { scratch, run, inputs, .. }) = self.states.pop() {
            if !interrupts.is_cancelled() && !scratch.read().is_ok_and(|state| state.is_empty()) {
                let options = PlanOptions { mode: PlanMode::Destroy, ..PlanOptions::default() };
                let goal = Goal::Apply { options, approval: Approval::Given, rounds: Rounds::One };
                view.destroyed(self.file, run, &scratch.perform(self.session, &inputs, goal).diagnostics);
            }
            let saved = scratch.read().and_then(|state| {
                let undestroyed = Undestroyed::of(run, &state);
                if undestroyed.objects.is_empty() && state.notes.is_empty() {
                    return Ok(());
                }
                *rescued += 1;
                let name = if *rescued == 1 {
                    "errored_test.tfstate".to_owned()
                } else {
                    format!("errored_test.{rescued}.tfstate")
                };
                view.left_behind(self.file, &undestroyed, &name, interrupts.is_cancelled());
                abandoned.push(undestroyed);
                save(&state, &name)
            });
            if let Err(error) = saved {
                let mut errors = unreported(error);
                errors.push(Diagnostic::warning(
                    "The test's state is kept",
                    format!("It is in {}.", scratch.keep().display()),
                ));
                view.diagnostics(self.file, run, &errors);
            }
        }
        if interrupts.is_cancelled() {
            view.cancelled(self.file, &abandoned, &self.unfinished);
        }
    }
}

/// Runs with the same one share a state.
fn source_of(run: &Run) -> Option<&nigari_config::ModuleSource> {
    run.helper.as_ref().map(|helper| &helper.call.source)
}

fn creates(plan: &Plan) -> Vec<InstanceAddr> {
    plan.changes
        .iter()
        .filter(|change| change.action == Action::Create)
        .map(|change| change.addr.clone())
        .collect()
}

fn unreported(error: Error) -> Diagnostics {
    match error {
        Error::Diagnostics(diagnostics) => diagnostics,
        Error::Exit(_) => Diagnostics::new(),
    }
}

fn save(state: &State, name: &str) -> Result {
    nigari_state::file::to_vec(state)
        .and_then(|bytes| nigari_atomic::write(name.as_ref(), &bytes))
        .or_fail(format_args!("Cannot write {name}"))
}

fn plan_options(options: &RunOptions) -> Result<PlanOptions> {
    let replace: Vec<InstanceAddr> = addresses(&options.replace)?;
    if let Some((addr, expr)) =
        replace.iter().zip(&options.replace).find(|(addr, _)| addr.resource.mode != Mode::Managed)
    {
        return Err(Diagnostic::error("Invalid address", format!("{addr} is not a managed resource."))
            .at(&expr.span)
            .into());
    }
    Ok(PlanOptions {
        mode: if options.refresh_only { PlanMode::RefreshOnly } else { PlanMode::Normal },
        skip_refresh: options.skip_refresh,
        targets: addresses(&options.targets)?,
        replace,
        ..PlanOptions::default()
    })
}

fn addresses<A: FromStr<Err: fmt::Display>>(written: &[Expr]) -> Result<Vec<A>> {
    let parse = |expr: &Expr| {
        let parsed = expr.as_traversal()?.to_string().parse::<A>();
        Ok(parsed
            .map_err(|error| Diagnostic::error("Invalid address", format!("{error}.")).at(&expr.span))?)
    };
    written.iter().map(parse).collect()
}
