//! Checks a configuration whatever its variables and its state: each block is evaluated once, with everything
//! that it reads unknown, and shown to its provider.

use std::collections::BTreeMap;
use std::rc::Rc;

use nigari_config::IgnoreChanges;
use nigari_graph::{Call, Request};
use nigari_lang::Body;
use nigari_state::State;
use nigari_value::addr::{InstanceKey, ProviderSource};
use nigari_value::{Diagnostic, Diagnostics, PathStep, Span, Value};

use crate::checks::Round;
use crate::errors::{Attempt, Failed, cancelled, distinct};
use crate::eval::{Each, Evaluator, Frame, Phase, Place, Settings};
use crate::outline::{Block, Kind, NodeId};
use crate::program::Program;
use crate::{Host, Inputs, provisioners};

pub fn validate(inputs: &Inputs, host: &Host) -> Diagnostics {
    let mut found = Diagnostics::new();
    if let Some(program) = Program::load(inputs, &State::default(), host, &mut found) {
        found.extend(validate_program(program));
    }
    distinct(found)
}

pub(crate) fn validate_program(program: Rc<Program>) -> Diagnostics {
    let eval = Evaluator::new(program, Settings::new(Phase::Validate, BTreeMap::new()));
    let mut validation = Validation { eval: &eval, requests: Vec::new(), subjects: Vec::new() };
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
    match eval.program.host.call_all(validation.requests) {
        Some(responses) => {
            for (response, (node, source)) in responses.into_iter().zip(validation.subjects) {
                let _ = eval.about(&eval.outline().name(node), || eval.receive(response, None, Some(source)));
            }
        }
        None => eval.report(cancelled()),
    }
    eval.take_diagnostics()
}

struct Validation<'e, 'a> {
    eval: &'e Evaluator<'a>,
    requests: Vec<Request>,
    /// For each request, the block that it is about.
    subjects: Vec<(NodeId, (&'a Body, &'a Span))>,
}

impl<'a> Validation<'_, 'a> {
    fn visit(&mut self, frame: &Frame, node: NodeId) -> Attempt<()> {
        let eval = self.eval;
        match &eval.outline()[node].kind {
            Kind::Variable(_) | Kind::Local(_) | Kind::Output(_) => eval.named(frame, node).map(drop),
            Kind::Check(check) => eval.assert(frame, node, check),
            Kind::Call(_) => {
                eval.add_child(frame, node, InstanceKey::None);
                eval.expand(frame, node).map(drop)
            }
            Kind::Resource(block) => self.resource(frame, node, block),
            // An empty block only stands for a configuration that comes from the environment.
            Kind::Provider(addr, Some(block)) if !block.body.is_empty() => {
                for id in eval.program.providers.instances_of(addr).take(1) {
                    let config = eval.setup(id)?.config.clone().ok_or(Failed)?;
                    self.ask(
                        node,
                        &addr.source,
                        Call::ValidateProvider { config },
                        (&block.body, &block.span),
                    )?;
                }
                Ok(())
            }
            Kind::Provider(..) | Kind::Complete(_) | Kind::Leftover(_) => Ok(()),
        }
    }

    fn resource(&mut self, frame: &Frame, node: NodeId, block: &Block<'a>) -> Attempt<()> {
        let (eval, config) = (self.eval, block.config);
        let place = Place::new(eval, frame, Each::Unknown(node));
        let afterwards = place.clone().with_self(block.unknown());
        let mut results = vec![
            eval.expand(frame, node).map(drop),
            eval.accept(check_ignored(block)),
            eval.check_instance(&place, node, None, Round::First),
            eval.check_instance(&afterwards, node, None, Round::Second),
        ];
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

/// Each entry of `ignore_changes` must exist in the schema.
fn check_ignored(block: &Block) -> Result<(), Diagnostic> {
    let IgnoreChanges::Paths(paths) = &block.config.lifecycle.ignore_changes else { return Ok(()) };
    for (path, span) in paths {
        let follow = |value: Value, step: &PathStep| match step {
            PathStep::Attr(name) => nigari_lang::get_attribute(&value, name),
            PathStep::Key(key) => nigari_lang::index(&value, &key.into()),
            PathStep::Index(index) => nigari_lang::index(&value, &(*index).into()),
            PathStep::Element(element) => nigari_lang::index(&value, element),
        };
        path.iter().try_fold(block.unknown(), follow).map_err(|error| error.at(span))?;
    }
    Ok(())
}
