//! Orders operations by what their expressions read.
//!
//! Each question here is "which operation stands for this value being final?". The answer is nothing where no
//! change lies behind the value, and a join where several do. Answers are remembered, so N readers of M
//! instances cost N + M edges.

use foldhash::HashMap;
use nigari_graph::{Dependencies, GraphBuilder, OpId};
use nigari_value::addr::InstanceKey;

use super::{Chain, Site};
use crate::eval::{Each, Evaluator, Frame, FrameId, Place, deeper};
use crate::outline::{Key, Kind, NodeId, Read};

#[derive(Clone, PartialEq, Eq, Hash)]
enum Question {
    /// A named value, a provider's configuration, or all the instances of a block or a module call.
    Whole(FrameId, NodeId),
    /// One output in all the instances of its module's call in this frame.
    Outputs(FrameId, NodeId),
    /// What all the instances of a block or a call wait for alike, in its own reads or in an argument's.
    Shared(FrameId, NodeId),
    /// What an instance without operations of its own waits for.
    Unchanged(Site),
    /// What everything in a module instance waits for.
    Entrance(FrameId),
    /// Everything in a module instance.
    Module(FrameId),
}

pub(super) struct References<'g, 'a> {
    eval: &'g Evaluator<'a>,
    narrows: bool,
    graph: &'g mut GraphBuilder,
    producers: HashMap<&'g Site, OpId>,
    /// By node: whether any operation lies behind it in any module instance.
    is_affected: Vec<bool>,
    answers: HashMap<Question, Option<OpId>>,
}

impl<'g, 'a> References<'g, 'a> {
    pub fn new(
        eval: &'g Evaluator<'a>,
        mode: Dependencies,
        graph: &'g mut GraphBuilder,
        producers: &'g [(Site, Chain)],
    ) -> Self {
        let mut is_affected = vec![false; eval.outline().len()];
        producers.iter().for_each(|((_, node, _), _)| is_affected[node.index()] = true);
        eval.outline().spread_to_dependents(&mut is_affected);
        let producers = producers.iter().map(|(site, chain)| (site, chain.last)).collect();
        Self {
            eval,
            narrows: mode == Dependencies::Instance,
            graph,
            producers,
            is_affected,
            answers: HashMap::default(),
        }
    }

    pub fn order_instance(&mut self, (frame, node, key): &Site, first: OpId) {
        for input in self.inputs(&self.eval.frame(*frame), *node, key) {
            self.graph.order(input, first);
        }
    }

    pub fn order_provider(&mut self, node: NodeId, open: OpId) {
        if let Some(input) = self.read_whole(&self.eval.root(), node) {
            self.graph.order(input, open);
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

    fn is_narrow(&self, read: &Read) -> bool {
        self.narrows && !matches!(read.key, Key::All)
    }

    /// What one instance of a resource or a module call waits for.
    fn inputs(&mut self, frame: &Frame, node: NodeId, key: &InstanceKey) -> Vec<OpId> {
        let reads = &self.eval.outline()[node].reads;
        self.reads_of_instance(frame, node, reads, node, key)
    }

    /// `reads` belong to `reader`, and stand in `frame` where `each` and `count` are those of `owner`.
    fn reads_of_instance(
        &mut self,
        frame: &Frame,
        reader: NodeId,
        reads: &[Read],
        owner: NodeId,
        key: &InstanceKey,
    ) -> Vec<OpId> {
        let shared = self.ask(Question::Shared(frame.id, reader), |this| {
            let whole: Vec<_> = reads.iter().filter(|read| !this.is_narrow(read)).collect();
            let mut all: Vec<_> =
                whole.into_iter().filter_map(|read| this.read_whole(frame, read.node)).collect();
            all.extend(this.entrance(frame));
            all
        });
        let mut all = Vec::from_iter(shared);
        for read in reads {
            if self.is_narrow(read) && self.is_affected[read.node.index()] {
                all.extend(self.read_one(frame, read, owner, key));
            }
        }
        all
    }

    /// A key that is unknown or names no instance reads them all.
    fn read_one(&mut self, frame: &Frame, read: &Read, owner: NodeId, own: &InstanceKey) -> Option<OpId> {
        let key = match &read.key {
            Key::Computed(expr) => {
                let place = Place::new(self.eval, frame, Each::Instance(owner, own.clone()));
                nigari_lang::evaluate(expr, &place).ok().and_then(|index| place.key_for(read.node, &index))
            }
            Key::Own | Key::All => Some(own.clone()),
        };
        match (&self.eval.outline()[read.node].kind, key) {
            (Kind::Resource(_), Some(key)) if frame.has(read.node, &key) => {
                self.instance(frame, read.node, key)
            }
            (Kind::Complete(_), Some(key)) if let Some(child) = frame.child(read.node.expansion(), &key) => {
                self.module(child)
            }
            _ => self.read_whole(frame, read.node),
        }
    }

    fn instance(&mut self, frame: &Frame, node: NodeId, key: InstanceKey) -> Option<OpId> {
        let site = (frame.id, node, key.clone());
        match self.producers.get(&site) {
            Some(&last) => Some(last),
            None if self.eval.outline()[node].reads.iter().all(|read| !self.is_narrow(read)) => {
                self.inputs(frame, node, &key).pop()
            }
            None => self.ask(Question::Unchanged(site), |this| this.inputs(frame, node, &key)),
        }
    }

    fn entrance(&mut self, frame: &Frame) -> Option<OpId> {
        let (parent, call) = frame.parent.zip(self.eval.outline().call_of(frame.module))?;
        self.is_affected[call.index()].then_some(())?;
        self.ask(Question::Entrance(frame.id), |this| {
            this.inputs(&this.eval.frame(parent), call, frame.key())
        })
    }

    fn module(&mut self, frame: FrameId) -> Option<OpId> {
        self.ask(Question::Module(frame), |this| {
            let (frame, outline) = (this.eval.frame(frame), this.eval.outline());
            let mut all: Vec<_> =
                outline.nodes_of(frame.module).filter_map(|node| this.whole(&frame, node)).collect();
            all.extend(this.entrance(&frame));
            all
        })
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
            let (eval, outline) = (this.eval, this.eval.outline());
            let mut all: Vec<_> =
                outline[node].reads.iter().filter_map(|read| this.read_whole(frame, read.node)).collect();
            all.extend(this.entrance(frame));
            match (&outline[node].kind, frame.parent.zip(outline.call_of(frame.module))) {
                (Kind::Resource(_), _) => {
                    all.extend(
                        frame
                            .keys(node)
                            .into_iter()
                            .filter_map(|key| this.producers.get(&(frame.id, node, key))),
                    );
                }
                (Kind::Variable(_), Some((parent, call))) => {
                    all.extend(this.reads_of_instance(
                        &eval.frame(parent),
                        node,
                        &outline[node].argument_reads,
                        call,
                        frame.key(),
                    ));
                }
                (Kind::Complete(callee), _) => {
                    all.extend(this.whole(frame, node.expansion()));
                    all.extend(
                        frame.children(node.expansion()).into_iter().filter_map(|child| this.module(child)),
                    );
                    let arguments = outline
                        .nodes_of(callee.module)
                        .flat_map(|variable| &outline[variable].argument_reads);
                    all.extend(arguments.filter_map(|read| this.read_whole(frame, read.node)));
                }
                _ => {}
            }
            all
        })
    }
}
