//! Tells the validation of `moved` blocks which instances a plan found declared.

use nigari_value::addr::{InstanceAddr, ModuleInstance, ModulePath};

use crate::eval::Evaluator;
use crate::moved::Declared;

impl Declared for Evaluator<'_> {
    fn module_instances(&self, module: &ModulePath) -> Vec<ModuleInstance> {
        let frames = self.program.config.module(module).map(|module| self.frames_of(module.id));
        frames.into_iter().flatten().map(|frame| frame.addr.clone()).collect()
    }

    fn has_module_instance(&self, module: &ModuleInstance) -> bool {
        self.frame_at(module).is_some()
    }

    fn has_instance(&self, addr: &InstanceAddr) -> bool {
        self.site(addr).is_some_and(|(frame, node)| frame.declares(node, &addr.key))
    }
}
