//! Orders operations by what their expressions read.
//!
//! Each question here is "which operation stands for this value being final?". The answer is nothing where no
//! operation lies behind the value, and a join where several do. Answers are remembered, so N readers of M
//! instances cost N + M edges.
//!
//! This file answers for one module instance, and [`everywhere`] for all of a module's at once.

mod everywhere;

use foldhash::HashMap;
use nigari_graph::{GraphBuilder, OpId};
use nigari_value::addr::{InstanceKey, ModuleInstance};

use super::narrowing::Narrowing;
use super::{Chain, Site, Values};
use crate::eval::{Each, Evaluator, Frame, FrameId, Place, deeper};
use crate::outline::{Key, Kind, NodeId, Read};
use crate::usage::{Usage, is_unkeyed};

#[derive(Clone, PartialEq, Eq, Hash)]
enum Question {
    /// A named value, a provider's configuration, or all the instances of a block or a module call.
    Whole(FrameId, NodeId),
    /// One output in all the instances of its module's call in this frame.
    Outputs(FrameId, NodeId),
    /// What all the instances of a block or a call wait for alike, in its own reads or in an argument's.
    Shared(FrameId, NodeId),
    /// The same, and then the evaluation of a block's repetition.
    Expansion(FrameId, NodeId),
    /// The operations of a block's instances.
    Instances(FrameId, NodeId),
    /// What an instance without operations of its own waits for.
    Unchanged(Site),
    /// What everything in a module instance waits for.
    Entrance(FrameId),
    /// Everything in a module instance.
    Module(FrameId),
    /// What a node waits for, in all the instances of its module.
    Behind(NodeId),
    /// A node in all the instances of its module, without the instances of a block.
    Everywhere(NodeId),
    /// The instances of a block, or those with one key, in all the instances of its module.
    InstancesEverywhere(NodeId, Option<InstanceKey>),
}

pub(super) struct References<'g, 'a> {
    eval: &'g Evaluator<'a>,
    usage: &'g Usage,
    narrowing: Narrowing,
    graph: &'g mut GraphBuilder,
    pub values: Values<'g>,
    producers: HashMap<&'g Site, OpId>,
    /// By node: whether any operation lies behind it in any module instance.
    is_affected: Vec<bool>,
    answers: HashMap<Question, Option<OpId>>,
}

impl<'g, 'a> References<'g, 'a> {
    pub fn new(
        eval: &'g Evaluator<'a>,
        (usage, narrowing): (&'g Usage, Narrowing),
        graph: &'g mut GraphBuilder,
        values: Values<'g>,
        producers: &'g [(Site, Chain)],
    ) -> Self {
        let mut is_affected = vec![false; eval.outline().len()];
        let own = producers.iter().map(|((_, node, _), _)| *node);
        own.chain(values.unsettled_nodes()).for_each(|node| is_affected[node.index()] = true);
        eval.outline().spread_to_dependents(&mut is_affected);
        let producers = producers.iter().map(|(site, chain)| (site, chain.last)).collect();
        Self { eval, usage, narrowing, graph, values, producers, is_affected, answers: HashMap::default() }
    }

    pub fn order_instance(&mut self, (frame, node, key): &Site, chain: Chain) {
        let frame = self.eval.frame(*frame);
        let mut inputs = self.inputs(&frame, *node, key);
        for read in &self.eval.outline()[*node].sibling_reads {
            inputs.extend(self.siblings(&frame, read, key).filter(|&other| other != chain.last));
        }
        inputs.into_iter().for_each(|input| self.graph.order(input, chain.first));
    }

    pub fn order_provider(&mut self, node: NodeId, open: OpId) {
        if let Some(input) = self.read_whole(&self.eval.root(), node) {
            self.graph.order(input, open);
        }
    }

    /// Like all else in a module that is still called, forgetting an object waits for what the call does.
    pub fn order_forget(&mut self, module: &ModuleInstance, forget: OpId) {
        let outline = self.eval.outline();
        let input = match self.eval.frame_at(module) {
            Some(frame) => self.entrance(&frame),
            None => (outline.config.module(&module.path()))
                .and_then(|module| self.everywhere(outline.call_of(module.id)?)),
        };
        input.into_iter().for_each(|input| self.graph.order(input, forget));
    }

    /// Gives their operations to the values that no other operation waits for.
    pub fn order_values(&mut self) {
        let (eval, outline, usage) = (self.eval, self.eval.outline(), self.usage);
        for &node in outline.order.iter().filter(|&&node| usage.has(node)) {
            if !self.is_affected[node.index()] {
                continue;
            }
            for frame in eval.frames_of(outline[node].module) {
                if self.values.leaves_a_trace(node) || self.values.is_unsettled(&frame, node) {
                    match outline[node].kind {
                        Kind::Resource(_) => self.expansion(&frame, node),
                        _ => self.whole(&frame, node),
                    };
                }
            }
        }
    }

    fn ask(&mut self, question: Question, work: impl FnOnce(&mut Self) -> Vec<OpId>) -> Option<OpId> {
        if let Some(&answer) = self.answers.get(&question) {
            return answer;
        }
        let all = deeper(|| work(self));
        let answer = self.graph.join(all);
        self.answers.insert(question, answer);
        answer
    }

    /// Evaluates `node` after all of `inputs`, if it needs an operation.
    fn evaluate(&mut self, frame: &Frame, node: NodeId, inputs: Vec<OpId>) -> Vec<OpId> {
        let before = self.graph.join(inputs);
        Vec::from_iter(self.values.evaluate(self.graph, frame, node, before))
    }

    /// What one instance of a resource or a module call waits for.
    fn inputs(&mut self, frame: &Frame, node: NodeId, key: &InstanceKey) -> Vec<OpId> {
        let mut all = Vec::from_iter(self.shared(frame, node));
        all.extend(self.narrow_reads(frame, &self.eval.outline()[node].reads, node, key));
        all
    }

    /// The part of [`Self::inputs`] that is the same for every key.
    fn shared(&mut self, frame: &Frame, node: NodeId) -> Option<OpId> {
        self.ask(Question::Shared(frame.id, node), |this| {
            let mut all = this.other_reads(frame, &this.eval.outline()[node].reads);
            all.extend(this.entrance(frame));
            if this.waits_for_repetition(frame, node) { this.evaluate(frame, node, all) } else { all }
        })
    }

    /// What the readers of a block or a call wait for in its `count` or `for_each`.
    fn expansion(&mut self, frame: &Frame, node: NodeId) -> Option<OpId> {
        let shared = self.shared(frame, node);
        if self.waits_for_repetition(frame, node) {
            return shared;
        }
        self.ask(Question::Expansion(frame.id, node), |this| {
            this.evaluate(frame, node, Vec::from_iter(shared))
        })
    }

    /// Within a repeated module, OpenTofu makes a block's instances even if its `for_each` fails, unless they
    /// read `each.value`.
    fn waits_for_repetition(&self, frame: &Frame, node: NodeId) -> bool {
        self.eval.outline()[node].block().is_none() || is_unkeyed(&frame.addr)
    }

    /// Follows the reads that narrow. They stand in `frame`, where `each` and `count` are those of `owner`.
    fn narrow_reads(&mut self, frame: &Frame, reads: &[Read], owner: NodeId, key: &InstanceKey) -> Vec<OpId> {
        let mut all = Vec::new();
        for read in reads {
            if self.narrowing.narrows(read) && self.is_affected[read.node.index()] {
                all.extend(self.read_one(frame, read, owner, key));
            }
        }
        all
    }

    fn other_reads(&mut self, frame: &Frame, reads: &[Read]) -> Vec<OpId> {
        reads
            .iter()
            .filter_map(|read| if self.narrowing.narrows(read) { None } else { self.read(frame, read) })
            .collect()
    }

    /// The instance that a reference names from the instance `own` of `owner`, if that is known.
    fn key_of(&self, frame: &Frame, read: &Read, owner: NodeId, own: &InstanceKey) -> Option<InstanceKey> {
        match &read.key {
            Key::Computed(expr) => {
                let place = Place::new(self.eval, frame, Each::Instance(owner, own.clone()));
                nigari_lang::evaluate(expr, &place).ok().and_then(|index| place.key_for(read.node, &index))
            }
            Key::Literal(key) => Some(key.clone()),
            Key::Own => Some(own.clone()),
            Key::All => None,
        }
    }

    /// A key that is unknown or names no instance reads them all.
    fn read_one(&mut self, frame: &Frame, read: &Read, owner: NodeId, own: &InstanceKey) -> Option<OpId> {
        match (&self.eval.outline()[read.node].kind, self.key_of(frame, read, owner, own)) {
            (Kind::Resource(_), Some(key)) if frame.has(read.node, &key) => {
                self.instance(frame, read.node, key)
            }
            (Kind::Complete(_), Some(key)) if let Some(child) = frame.child(read.node.expansion(), &key) => {
                self.module(child)
            }
            _ => self.read_whole(frame, read.node),
        }
    }

    /// What an instance reads of its own block. Several that each read them all are a cycle.
    fn siblings(&mut self, frame: &Frame, read: &Read, own: &InstanceKey) -> Option<OpId> {
        match self.key_of(frame, read, read.node, own).filter(|key| frame.has(read.node, key)) {
            Some(key) => self.producers.get(&(frame.id, read.node, key)).copied(),
            None => self.instances(frame, read.node),
        }
    }

    fn instance(&mut self, frame: &Frame, node: NodeId, key: InstanceKey) -> Option<OpId> {
        let site = (frame.id, node, key.clone());
        match self.producers.get(&site) {
            Some(&last) => Some(last),
            None if self.eval.outline()[node].reads.iter().all(|read| !self.narrowing.narrows(read)) => {
                self.shared(frame, node)
            }
            None => self.ask(Question::Unchanged(site), |this| this.inputs(frame, node, &key)),
        }
    }

    fn instances(&mut self, frame: &Frame, node: NodeId) -> Option<OpId> {
        self.usage.works_on(node).then_some(())?;
        self.ask(Question::Instances(frame.id, node), |this| {
            let sites = frame.keys(node).into_iter().map(|key| (frame.id, node, key));
            sites.filter_map(|site| this.producers.get(&site).copied()).collect()
        })
    }

    /// The instance that a literal index picks. Where there is none, the expression looks at all the others.
    fn picked(&mut self, frame: &Frame, node: NodeId, key: &InstanceKey) -> Option<OpId> {
        match frame.has(node, key) {
            true => self.producers.get(&(frame.id, node, key.clone())).copied(),
            false => self.instances(frame, node),
        }
    }

    fn entrance(&mut self, frame: &Frame) -> Option<OpId> {
        let (parent, call) = frame.parent.zip(self.eval.outline().call_of(frame.module))?;
        if !(self.is_affected[call.index()] && self.usage.has(call)) {
            None
        } else if self.narrowing.is_wide(call) {
            self.everywhere(call)
        } else {
            self.ask(Question::Entrance(frame.id), |this| {
                this.inputs(&this.eval.frame(parent), call, frame.key())
            })
        }
    }

    fn module(&mut self, frame: FrameId) -> Option<OpId> {
        self.ask(Question::Module(frame), |this| {
            let frame = this.eval.frame(frame);
            let contents = everywhere::contents(this.eval.outline(), frame.module);
            let mut all: Vec<_> = contents.filter_map(|node| this.whole(&frame, node)).collect();
            all.extend(this.entrance(&frame));
            all
        })
    }

    /// Follows a reference without narrowing it.
    fn read(&mut self, frame: &Frame, read: &Read) -> Option<OpId> {
        match self.usage.pick(read) {
            Some(key) => self.picked(frame, read.node, key),
            None => self.read_whole(frame, read.node),
        }
    }

    /// Follows a reference from `frame` to the frame or frames that hold its target.
    fn read_whole(&mut self, frame: &Frame, node: NodeId) -> Option<OpId> {
        let (eval, outline) = (self.eval, self.eval.outline());
        match &outline[node].kind {
            _ if !self.is_affected[node.index()] => None,
            Kind::Provider(addr, _) => self.whole(&*eval.frame_at(&addr.module.unkeyed())?, node),
            Kind::Output(_) => self.ask(Question::Outputs(frame.id, node), |this| {
                let Some(call) = outline.call_of(outline[node].module) else { return Vec::new() };
                let children = frame.children(call);
                if children.is_empty() {
                    return Vec::from_iter(this.everywhere(node));
                }
                let mut all: Vec<_> =
                    children.iter().filter_map(|&child| this.whole(&eval.frame(child), node)).collect();
                all.extend(this.whole(frame, call));
                all
            }),
            _ => self.whole(frame, node),
        }
    }

    /// `node` is written in the module of `frame`. Order passes through it even where it has no instances.
    fn whole(&mut self, frame: &Frame, node: NodeId) -> Option<OpId> {
        self.is_affected[node.index()].then_some(())?;
        self.ask(Question::Whole(frame.id, node), |this| {
            let mut all = Vec::from_iter(this.instances(frame, node));
            if this.narrowing.is_wide(node) {
                all.extend(this.everywhere(node));
            } else if this.passes_order(node) {
                all.extend(this.through(frame, node));
            }
            all
        })
    }

    fn passes_order(&self, node: NodeId) -> bool {
        self.is_affected[node.index()]
            && (self.usage.has(node) || matches!(self.eval.outline()[node].kind, Kind::Complete(_)))
    }

    /// What a reader of `node` waits for by way of it, besides the instances of a block.
    fn through(&mut self, frame: &Frame, node: NodeId) -> Vec<OpId> {
        let (eval, outline) = (self.eval, self.eval.outline());
        let mut all: Vec<_> = outline[node].reads.iter().filter_map(|read| self.read(frame, read)).collect();
        all.extend(self.entrance(frame));
        match (&outline[node].kind, frame.parent.zip(outline.call_of(frame.module))) {
            (Kind::Resource(_) | Kind::Call(_), _) if self.values.is_unsettled(frame, node) => {
                all.extend(self.expansion(frame, node));
                all
            }
            (Kind::Complete(callee), _) => {
                let (call, usage) = (node.expansion(), self.usage);
                all.extend(self.whole(frame, call));
                all.extend(frame.children(call).into_iter().filter_map(|child| self.module(child)));
                let variables = outline.nodes_of(callee.module).filter(|&variable| usage.has(variable));
                let arguments = variables.flat_map(|variable| &outline[variable].argument_reads);
                all.extend(arguments.filter_map(|read| self.read(frame, read)));
                all
            }
            (Kind::Variable(_), Some((parent, call))) => {
                let (parent, reads) = (eval.frame(parent), &outline[node].argument_reads);
                all.extend(
                    self.ask(Question::Shared(parent.id, node), |this| this.other_reads(&parent, reads)),
                );
                all.extend(self.narrow_reads(&parent, reads, call, frame.key()));
                self.evaluate(frame, node, all)
            }
            _ => self.evaluate(frame, node, all),
        }
    }
}
