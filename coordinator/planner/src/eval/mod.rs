//! Evaluates a program. Each variable, local and output of each module instance is evaluated when it is
//! first read and then remembered, so the caller only has to ask in an order that the outline allows.

mod budget;
mod collections;
mod conditions;
mod configuration;
mod deprecation;
mod frame;
mod functions;
mod impure;
mod named;
mod place;
mod prefetch;
mod provider_functions;
mod provider_users;
mod repetition;
mod unknown_provider;
mod watch;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use nigari_config::ModuleId;
use nigari_graph::ProviderSetup;
use nigari_value::addr::{InstanceAddr, InstanceKey, ModuleInstance};
use nigari_value::{Diagnostic, Diagnostics, Severity, Value};

pub use self::deprecation::deprecated;
pub(crate) use self::frame::{Frame, FrameId, Instance};
pub use self::impure::Impure;
pub(crate) use self::place::{Each, Place};
pub(crate) use self::prefetch::Site;
pub(crate) use self::repetition::{entries_of, unknown_keys};
use crate::checks::Checks;
use crate::errors::{Attempt, Failed};
use crate::outline::{NodeId, Outline};
use crate::program::Program;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Every module has one instance, and every variable and resource is unknown.
    Validate,
    Plan,
    Apply,
    /// Reads the state and plans nothing, for the console.
    Inspect,
}

pub(crate) struct Settings {
    pub phase: Phase,
    pub variables: BTreeMap<String, Value>,
    /// What `plantimestamp()` returns.
    pub timestamp: Option<String>,
    /// What a failed condition of a resource is.
    pub conditions: Severity,
    /// What a failed precondition of an output is.
    pub output_conditions: Severity,
    pub allow_deferral: bool,
}

impl Settings {
    pub fn new(phase: Phase, variables: BTreeMap<String, Value>) -> Self {
        let (conditions, output_conditions) = (Severity::Error, Severity::Error);
        Self { phase, variables, timestamp: None, conditions, output_conditions, allow_deferral: false }
    }
}

pub(crate) struct Evaluator<'a> {
    pub program: Rc<Program<'a>>,
    pub settings: Settings,
    pub checks: RefCell<Checks>,
    frames: RefCell<Frames>,
    /// Indexed by provider id.
    setups: Vec<OnceCell<Attempt<Arc<ProviderSetup>>>>,
    /// Those that may be unable to log in until another root has been applied.
    pub early_providers: RefCell<Vec<nigari_value::addr::ProviderConfigAddr>>,
    provider_users: OnceCell<provider_users::ProviderUsers>,
    /// The values of splats without computed keys, by module instance and by the address of their steps.
    splats: RefCell<HashMap<(FrameId, usize), Value>>,
    calls: RefCell<functions::Memory>,
    found: RefCell<Diagnostics>,
    watch: watch::Watch,
    /// Under a budget, the bytes that copies of its values take on other threads.
    copied: Cell<usize>,
}

#[derive(Default)]
struct Frames {
    all: Vec<Rc<Frame>>,
    by_module: HashMap<ModuleId, Vec<Rc<Frame>>>,
    by_addr: HashMap<ModuleInstance, Rc<Frame>>,
}

impl<'a> Evaluator<'a> {
    pub fn new(program: Rc<Program<'a>>, settings: Settings) -> Self {
        let setups = program.providers.instances.iter().map(|_| OnceCell::new()).collect();
        let (checks, frames, provider_users, splats, calls, found, watch, copied) = Default::default();
        let evaluator = Self {
            program,
            settings,
            checks,
            frames,
            setups,
            early_providers: RefCell::default(),
            provider_users,
            splats,
            calls,
            found,
            watch,
            copied,
        };
        evaluator.add_frame(None, ModuleId::ROOT, ModuleInstance::root());
        evaluator
    }

    pub fn outline(&self) -> &Outline<'a> {
        &self.program.outline
    }

    fn add_frame(&self, parent: Option<FrameId>, module: ModuleId, addr: ModuleInstance) -> FrameId {
        let frames = &mut *self.frames.borrow_mut();
        let id = FrameId(frames.all.len() as u32);
        let frame = Rc::new(Frame::new(id, parent, module, addr.clone(), self.outline().range_of(module)));
        frames.by_module.entry(module).or_default().push(frame.clone());
        frames.by_addr.insert(addr, frame.clone());
        frames.all.push(frame);
        id
    }

    /// Makes an instance of the module that `call` calls.
    pub fn add_child(&self, parent: &Frame, call: NodeId, key: InstanceKey) {
        let Some(callee) = self.outline()[call].callee() else { return };
        let child =
            self.add_frame(Some(parent.id), callee.module, parent.addr.child(&callee.call.name, key.clone()));
        parent.slot(call).members.borrow_mut().children.insert(key, child);
    }

    /// A module instance that is not declared, for the provisioners of what is deleted from it.
    pub fn detached_frame(&self, module: ModuleId, addr: ModuleInstance) -> Frame {
        Frame::new(FrameId(u32::MAX), None, module, addr, self.outline().range_of(module))
    }

    pub fn frame(&self, id: FrameId) -> Rc<Frame> {
        self.frames.borrow().all[id.0 as usize].clone()
    }

    pub fn root(&self) -> Rc<Frame> {
        self.frame(FrameId(0))
    }

    pub fn frame_at(&self, addr: &ModuleInstance) -> Option<Rc<Frame>> {
        self.frames.borrow().by_addr.get(addr).cloned()
    }

    /// The module instance and the block that an address names, if both are declared.
    pub fn site(&self, addr: &InstanceAddr) -> Option<(Rc<Frame>, NodeId)> {
        let frame = self.frame_at(&addr.module)?;
        let node = self.outline().resource(frame.module, &addr.resource)?;
        Some((frame, node))
    }

    pub fn frames_of(&self, module: ModuleId) -> Vec<Rc<Frame>> {
        self.frames.borrow().by_module.get(&module).cloned().unwrap_or_default()
    }

    /// Every module instance but the root, parents first.
    pub fn module_instances(&self) -> Vec<ModuleInstance> {
        self.frames.borrow().all.iter().skip(1).map(|frame| frame.addr.clone()).collect()
    }

    pub fn report(&self, diagnostics: impl Into<Diagnostics>) {
        self.found.borrow_mut().extend(diagnostics.into());
    }

    pub fn fail(&self, diagnostics: impl Into<Diagnostics>) -> Failed {
        self.report(diagnostics);
        Failed
    }

    /// The value, or a failure once its error is reported.
    pub fn accept<T>(&self, result: Result<T, impl Into<Diagnostics>>) -> Attempt<T> {
        result.map_err(|error| self.fail(error))
    }

    /// Says which object the diagnostics that `work` reports are about.
    pub fn about<T>(&self, object: &dyn std::fmt::Display, work: impl FnOnce() -> T) -> T {
        let start = self.found.borrow().len();
        let result = work();
        let mut found = self.found.borrow_mut();
        let unnamed = found.iter_mut().skip(start).filter(|diagnostic| diagnostic.address.is_none());
        unnamed.for_each(|diagnostic: &mut Diagnostic| diagnostic.address = Some(object.to_string()));
        result
    }

    /// As [`Self::about`], for a block or a named value. In the root module its source range says it all.
    pub fn about_node<T>(&self, frame: &Frame, node: NodeId, work: impl FnOnce() -> T) -> T {
        if frame.addr.is_root() {
            return work();
        }
        self.about(&std::fmt::from_fn(|f| f.write_str(&self.object_name(frame, node))), work)
    }

    /// Drops the diagnostics that `work` reports.
    pub fn quietly<T>(&self, work: impl FnOnce() -> T) -> T {
        let earlier = self.found.take();
        let result = work();
        self.found.replace(earlier);
        result
    }

    pub fn take_diagnostics(&self) -> Diagnostics {
        self.found.take()
    }
}

/// Runs one more level of a recursion whose depth is the length of a chain of references.
pub(crate) fn deeper<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(crate::STACK_SIZE / 2, crate::STACK_SIZE, work)
}
