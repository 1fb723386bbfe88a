//! Makes a plan: moves, validation, the walk, and then the execution graph.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use nigari_graph::{Change, Graph, Origin, OutputChange, Plan, PlanMode, PlanOptions, Refresh};
use nigari_state::State;
use nigari_value::{Diagnostic, Diagnostics, Severity, Value};

use crate::errors::distinct;
use crate::eval::{Evaluator, Phase, Settings};
use crate::memory::Memory;
use crate::moved::Moves;
use crate::ordering::Values;
use crate::outline::NodeId;
use crate::outputs::Standing;
use crate::program::Program;
use crate::refresh::Replay;
use crate::targeting::Selection;
use crate::validate::{Next, validate_program};
use crate::walk::{Brief, Findings, InputsRead, Previewed, Purpose, pending_outputs, walk};
use crate::{Host, Inputs, advice, moved, ordering, outputs, providers, relevance, removed};

/// Plans from the stored `state`. After an error there is no plan, or one that is marked as errored. The caller
/// completes the plan's origin.
pub fn plan(inputs: &Inputs, state: State, options: PlanOptions, host: &Host) -> (Option<Plan>, Diagnostics) {
    let mut found = Diagnostics::new();
    let mut memory = Memory::open(host, &state);
    // A destroy reads all that it deletes.
    let plan = if options.refresh.is_minimal() && options.mode == PlanMode::Normal {
        let replay = Replay::new(host.workers);
        let mut plan =
            make(inputs, state, options, &Host { workers: &replay, ..*host }, &mut memory, &mut found);
        found.extend(replay.finish());
        plan.iter_mut().for_each(|plan| plan.errored = found.has_errors());
        plan
    } else {
        make(inputs, state, options, host, &mut memory, &mut found)
    };
    memory.save();
    (plan, distinct(found))
}

fn make(
    inputs: &Inputs,
    mut stored: State,
    options: PlanOptions,
    host: &Host,
    memory: &mut Memory,
    found: &mut Diagnostics,
) -> Option<Plan> {
    found.take(check_options(&options))?;
    providers::adopt(&inputs.config, &mut stored);
    let (moves, diagnostics) = moved::apply(&inputs.config, &mut stored);
    found.extend(diagnostics);
    found.extend(removed::validate(&inputs.config));
    let program = Program::load(inputs, &stored, host, found)?;
    found.extend(validate_program(program.clone(), Next::Plan));
    found.take(Selection::new(&program.outline, &options, &State::default()).check_moves(&moves));
    if found.has_errors() {
        return None;
    }

    memory.ask_for_environments(&program);
    let now = || jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    let timestamp = options.timestamp.clone().unwrap_or_else(now);
    let surveyor = Surveyor { program: &program, timestamp: &timestamp, memory };
    let normal = PlanOptions { mode: PlanMode::Normal, refresh: Refresh::Full, ..options.clone() };
    let Survey { eval, findings, mut outputs } = match options.mode {
        PlanMode::Destroy if options.skip_refresh || stored.is_empty() => surveyor.survey(
            &options,
            Purpose::Destroy { previewed: &Previewed::default() },
            &stored,
            &moves,
            found,
        ),
        // A destroy starts from the state that a normal plan would, and says nothing more of that plan.
        PlanMode::Destroy => {
            let mut said = Diagnostics::new();
            let Findings { prior, previewed, .. } =
                surveyor.survey(&normal, Purpose::Preview, &stored, &moves, &mut said).findings;
            if said.has_errors() {
                found.extend(said);
                return None;
            }
            host.workers.end_phase();
            let options = PlanOptions { skip_refresh: true, ..options.clone() };
            surveyor.survey(
                &options,
                Purpose::Destroy { previewed: &previewed },
                &prior,
                &Moves::default(),
                found,
            )
        }
        _ if options.through_plan => surveyor.survey(&normal, Purpose::Plan, &stored, &moves, found),
        _ => surveyor.survey(&options, Purpose::Plan, &stored, &moves, found),
    };
    let Findings {
        mut prior,
        mut changes,
        mut drift,
        mut deferred,
        mut ephemerals,
        progress,
        unsettled,
        coverage,
        mut early_reads,
        ..
    } = findings;
    if options.through_plan {
        (changes, outputs, deferred, ephemerals) = Default::default();
    }
    let by_address =
        |one: &Change, other: &Change| (&one.addr, one.deposed).cmp(&(&other.addr, other.deposed));
    let mut changes: Vec<_> = changes.into_iter().map(Arc::new).collect();
    changes.sort_by(|one, other| by_address(one, other));
    drift.sort_by(by_address);
    early_reads.sort();
    deferred.sort_by(|one, other| one.address.cmp(&other.address));
    ephemerals.sort_by(|one, other| one.addr.cmp(&other.addr));
    // The apply remembers its results by the lineage, before the first snapshot would have made one.
    prior.ensure_lineage();
    let (variables, ephemeral_variables) = root_variables(inputs);
    let outline = eval.outline();
    let mut plan = Plan {
        origin: Origin { workspace: inputs.workspace.clone(), ..Origin::default() },
        timestamp,
        config: inputs.snapshot.clone(),
        variables,
        ephemeral_variables,
        plugins: inputs.plugins.clone(),
        schemas: program.schemas.clone(),
        prior_state: prior,
        providers: program.providers.instances.clone(),
        modules: eval.module_instances(),
        ephemerals,
        relevant_attributes: relevance::attributes(&eval, &changes, &outputs),
        changes,
        drift,
        deferred,
        postponed: outline
            .ids()
            .filter(|id| progress[id.index()].postponed)
            .map(|id| outline.name(id))
            .collect(),
        outputs,
        checks: eval.checks.borrow().results(outline),
        graph: Graph::default(),
        errored: false,
        options: options.clone(),
        values: Vec::new(),
        coverage,
        pending_outputs: BTreeMap::new(),
        early_reads,
    };
    plan.pending_outputs = pending_outputs(outline, &progress, &plan);
    if !found.has_errors() && !options.through_plan {
        found.take(ordering::build(&eval, &mut plan, Values::new(outline, &progress, &unsettled)));
    }
    found.extend(advice::warnings(&plan));
    if found.has_errors() {
        found.extend(advice::early_reads(&plan));
    }
    plan.errored = found.has_errors();
    Some(plan)
}

/// One walk over the configuration, with the outputs planned.
struct Survey<'a> {
    eval: Evaluator<'a>,
    findings: Findings,
    outputs: Vec<OutputChange>,
}

struct Surveyor<'s, 'a> {
    program: &'s Rc<Program<'a>>,
    timestamp: &'s str,
    memory: &'s Memory,
}

impl<'a> Surveyor<'_, 'a> {
    fn survey(
        &self,
        options: &PlanOptions,
        purpose: Purpose,
        stored: &State,
        moves: &Moves,
        found: &mut Diagnostics,
    ) -> Survey<'a> {
        let selection = Selection::new(&self.program.outline, options, stored);
        let (memory, mut due) = (self.memory, InputsRead::default());
        // Each further walk reads more objects in their turn, so there is a last one.
        let (eval, mut findings) = loop {
            let eval = self.evaluator(options, purpose);
            memory.forget_settings();
            let findings = walk(
                &eval,
                Brief { options, selection: &selection, stored, moves, purpose, memory, due: &due },
            );
            if !findings.is_outdated {
                break (eval, findings);
            }
            due.extend(findings.inputs_read);
        };
        found.extend(eval.take_diagnostics());
        if !found.has_errors() {
            found.extend(moved::validate(self.program.config, &eval));
        }
        let standing = |node: NodeId| match &findings.progress[node.index()] {
            progress if !progress.finished => Standing::LeftOut,
            progress if progress.postponed => Standing::Deferred,
            _ => Standing::Evaluated,
        };
        let outputs = outputs::plan(&eval, options, selection.is_limited(), standing, &mut findings.prior);
        Survey { eval, findings, outputs }
    }

    fn evaluator(&self, options: &PlanOptions, purpose: Purpose) -> Evaluator<'a> {
        let only_refreshes = options.mode == PlanMode::RefreshOnly || matches!(purpose, Purpose::Preview);
        let conditions = if only_refreshes { Severity::Warning } else { Severity::Error };
        let settings = Settings {
            timestamp: Some(self.timestamp.to_owned()),
            conditions,
            output_conditions: conditions,
            allow_deferral: options.allow_deferral,
            ..Settings::new(Phase::Plan, self.program.inputs.variables.clone())
        };
        let eval = Evaluator::new(self.program.clone(), settings);
        if options.mode == PlanMode::Normal {
            let imports = self.program.config.root().imports.iter();
            eval.report(
                imports
                    .filter_map(|import| eval.outline().import_target(import).err())
                    .collect::<Diagnostics>(),
            );
        }
        eval
    }
}

fn check_options(options: &PlanOptions) -> Result<(), Diagnostic> {
    let detail = if !options.targets.is_empty() && !options.excludes.is_empty() {
        "Use -target or -exclude, not both."
    } else if options.mode != PlanMode::Normal && !options.replace.is_empty() {
        "-replace cannot be combined with -destroy or -refresh-only."
    } else if options.mode == PlanMode::RefreshOnly && options.skip_refresh {
        "-refresh-only with -refresh=false would do nothing."
    } else {
        return Ok(());
    };
    Err(Diagnostic::error("Conflicting options", detail))
}

/// The values that a plan may store, and the names of the ephemeral ones that were given.
fn root_variables(inputs: &Inputs) -> (BTreeMap<String, Value>, Vec<String>) {
    let (mut stored, mut ephemeral) = (BTreeMap::new(), Vec::new());
    for (name, variable) in &inputs.config.root().variables {
        let given = inputs.variables.get(name.as_str());
        if !variable.ephemeral {
            stored.extend(given.or(variable.default.as_ref()).map(|value| (name.to_string(), value.clone())));
        } else if given.is_some() && given != variable.default.as_ref() {
            ephemeral.push(name.to_string());
        }
    }
    (stored, ephemeral)
}
