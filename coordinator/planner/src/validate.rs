//! Checks a configuration whatever its variables and its state: each block is evaluated once, with everything
//! that it reads unknown, and shown to its provider.

use std::collections::BTreeMap;
use std::rc::Rc;

use nigari_config::{IgnoreChanges, Repetition};
use nigari_graph::{Call, ProviderId, Request};
use nigari_lang::{Body, ErrorKind};
use nigari_state::State;
use nigari_value::addr::{InstanceKey, ProviderSource};
use nigari_value::{Diagnostic, Diagnostics, Span, Type, Value};

use crate::checks::Round;
use crate::errors::{Attempt, Failed, cancelled, distinct};
use crate::eval::{Each, Evaluator, Frame, Phase, Place, Settings};
use crate::outline::{Block, Kind, NodeId, check_path};
use crate::program::Program;
use crate::{Host, Inputs, import_blocks, provisioners};

pub fn validate(inputs: &Inputs, host: &Host) -> Diagnostics {
    let mut found = Diagnostics::new();
    if let Some(program) = Program::load(inputs, &State::default(), host, &mut found) {
        found.extend(validate_program(program, Next::Nothing));
    }
    distinct(found)
}

/// What follows a validation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Next {
    Nothing,
    Plan,
}

pub(crate) fn validate_program(program: Rc<Program>, next: Next) -> Diagnostics {
    let eval = Evaluator::new(program, Settings::new(Phase::Validate, BTreeMap::new()));
    let mut validation = Validation {
        eval: &eval,
        next,
        requests: Vec::new(),
        subjects: Vec::new(),
        reserves: BTreeMap::new(),
    };
    let dependents = eval.outline().dependents();
    for &node in &eval.outline().order {
        let is_unused_provider =
            matches!(eval.outline()[node].kind, Kind::Provider(..)) && dependents[node.index()].is_empty();
        if !is_unused_provider {
            for frame in eval.frames_of(eval.outline()[node].module) {
                // A failure is reported already, and other nodes may have faults of their own.
                let _ = validation.visit(&frame, node);
            }
        }
    }
    import_blocks::validate(&eval);
    match eval.program.host.call_all(validation.requests) {
        Some(responses) => {
            for (mut response, (node, source)) in responses.into_iter().zip(validation.subjects) {
                if let Some(reserve) =
                    validation.reserves.remove(&node).filter(|_| !response.diagnostics.is_empty())
                {
                    response = eval.program.host.workers.call(reserve);
                }
                let _ = eval.about(&eval.outline().name(node), || eval.receive(response, None, Some(source)));
            }
        }
        None => eval.report(cancelled()),
    }
    eval.take_diagnostics()
}

struct Validation<'e, 'a> {
    eval: &'e Evaluator<'a>,
    next: Next,
    requests: Vec<Request>,
    /// For each request, the block that it is about.
    subjects: Vec<(NodeId, (&'a Body, &'a Span))>,
    /// For a provider that is shown the configuration that the plan will give it, which spares a second validation:
    /// what to ask instead if it has anything to say of that.
    reserves: BTreeMap<NodeId, Request>,
}

impl<'a> Validation<'_, 'a> {
    fn visit(&mut self, frame: &Frame, node: NodeId) -> Attempt<()> {
        let eval = self.eval;
        match &eval.outline()[node].kind {
            Kind::Variable(_) | Kind::Local(_) | Kind::Output(_) => eval.named(frame, node).map(drop),
            Kind::Check(check) => eval.assert(frame, node, check),
            Kind::Call(_) => {
                eval.add_child(frame, node, InstanceKey::None);
                check_repetition(eval, frame, node)
            }
            Kind::Resource(block) if eval.program.config.snapshot.is_placeholder(&block.addr) => Ok(()),
            Kind::Resource(block) => self.resource(frame, node, block),
            // An empty block only stands for a configuration that comes from the environment.
            Kind::Provider(addr, Some(block)) if !block.body.is_empty() => {
                for id in eval.program.providers.instances_of(addr).take(1) {
                    let mut config = eval.setup(id)?.config.clone().ok_or(Failed)?;
                    if let Some(planned) = self.planned_config(node, id) {
                        let call = Call::ValidateProvider { config: std::mem::replace(&mut config, planned) };
                        let provider = eval.program.providers.bare(&addr.source).ok().cloned();
                        self.reserves.insert(node, Request { provider, call });
                    }
                    self.ask(
                        node,
                        &addr.source,
                        Call::ValidateProvider { config },
                        (&block.body, &block.span),
                    )?;
                }
                Ok(())
            }
            Kind::Provider(..) | Kind::Complete(_) | Kind::Orphan(_) => Ok(()),
        }
    }

    /// A provider's configuration as the plan will have it, if it takes only the root's variables and locals.
    fn planned_config(&self, node: NodeId, id: ProviderId) -> Option<Value> {
        let (program, outline) = (&self.eval.program, self.eval.outline());
        let mut needed = outline.marked(|other| other == node);
        outline.spread_to_dependencies(&mut needed);
        let is_plain = |other: NodeId| match outline[other].kind {
            Kind::Variable(_) | Kind::Local(_) => !self.eval.calls_providers(other),
            _ => other == node,
        };
        let provider = program.providers.instances.get(id.index()).filter(|_| self.next == Next::Plan)?;
        let block = program.config.provider_block(&provider.config)?;
        let calls_providers =
            nigari_lang::body_functions(&block.body).iter().any(|it| it.name.starts_with("provider::"));
        if calls_providers || !outline.ids().filter(|other| needed[other.index()]).all(is_plain) {
            return None;
        }
        let settings = Settings::new(Phase::Plan, program.inputs.variables.clone());
        Evaluator::new(program.clone(), settings).provider_config(provider).ok()
    }

    fn resource(&mut self, frame: &Frame, node: NodeId, block: &Block<'a>) -> Attempt<()> {
        let (eval, config) = (self.eval, block.config);
        let place = Place::new(eval, frame, Each::Unknown(node));
        let afterwards = place.clone().with_self(Value::DYNAMIC.with_marks(block.unknown().marks()));
        eval.report(check_ignored(block));
        let mut results = vec![
            check_repetition(eval, frame, node),
            eval.check_instance(&place, node, None, Round::First),
            eval.check_instance(&afterwards, node, None, Round::Second),
        ];
        // It is also asked of instances that are no longer declared, so it has no `each` or `count`.
        let guard = config.lifecycle.prevent_destroy.iter();
        results.extend(
            guard.map(|expr| eval.prevents_destroy(&Place::new(eval, frame, Each::None), expr).map(drop)),
        );
        let provision =
            |each| provisioners::evaluate(&afterwards, each, config.connection.as_ref()).map(drop);
        results.extend(config.provisioners.iter().map(provision));
        let (mode, kind) = (config.addr.mode, config.addr.kind.to_string());
        let call = Call::Validate { mode, kind, config: eval.arguments(&place, block)? };
        results.push(self.ask(node, &config.provider.config.source, call, block.source()));
        results.into_iter().collect()
    }

    fn ask(
        &mut self,
        node: NodeId,
        provider: &ProviderSource,
        call: Call,
        source: (&'a Body, &'a Span),
    ) -> Attempt<()> {
        let provider = Some(self.eval.accept(self.eval.program.providers.bare(provider))?.clone());
        self.requests.push(Request { provider, call });
        self.subjects.push((node, source));
        Ok(())
    }
}

/// OpenTofu leaves `enabled` to the plan, and a resource's `for_each` too if it comes out unknown, even by an error.
/// So neither can stop a plan from a module that has no instances.
fn check_repetition(eval: &Evaluator, frame: &Frame, node: NodeId) -> Attempt<()> {
    let is_left = match eval.outline()[node].repetition() {
        Repetition::Enabled(_) => true,
        Repetition::ForEach(expr) if eval.outline()[node].block().is_some() => {
            let (value, error) = nigari_lang::evaluate_partly(expr, &Place::new(eval, frame, Each::None));
            let may_suit =
                matches!(value.ty(), Type::Dynamic | Type::Map(_) | Type::Object(_) | Type::Set(_));
            value.is_unknown()
                && may_suit
                && !value.marks().is_secret()
                && error.is_none_or(|error| error.kind != ErrorKind::Fatal)
        }
        _ => false,
    };
    if is_left { Ok(()) } else { eval.expand(frame, node).map(drop) }
}

/// Each entry of `ignore_changes` must exist in the schema, and should be something that can be configured.
fn check_ignored(block: &Block) -> Diagnostics {
    let (mut found, schema) = (Diagnostics::new(), &block.schema.block);
    let IgnoreChanges::Paths(paths) = &block.config.lifecycle.ignore_changes else { return found };
    for (path, span) in paths {
        let checked = check_path(schema, path);
        if checked.is_ok()
            && schema.attribute_at(path).is_some_and(|attribute| attribute.computed && !attribute.optional)
        {
            let detail =
                "Only the provider sets this attribute, so the configuration has no change to ignore.";
            found.push(Diagnostic::warning("Redundant ignore_changes element", detail).at(span));
        }
        found.extend(checked.unwrap_or_else(Some).map(|diagnostic| diagnostic.at(span)));
    }
    found
}
