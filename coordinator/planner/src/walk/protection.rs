//! What keeps an object from being deleted: it is forgotten instead, or the plan is refused.

use nigari_graph::{PlanMode, Reason};
use nigari_value::addr::InstanceAddr;
use nigari_value::{Diagnostic, Value};

use super::{Task, Walk};
use crate::errors::Attempt;
use crate::eval::{Each, Place};
use crate::outline::Block;
use crate::removed;

impl Walk<'_, '_> {
    /// Whether an object that is not to be kept in the state stays in the world. A `removed` block has the last word.
    pub(super) fn is_forgotten(&self, task: &Task) -> bool {
        let is_spared = || self.spared(task).is_some();
        match self.brief.options.mode {
            PlanMode::Normal => {
                removed::forgets(self.eval.program.config, &task.addr).unwrap_or_else(is_spared)
            }
            PlanMode::Destroy => is_spared(),
            PlanMode::RefreshOnly => false,
        }
    }

    /// Where `destroy = false` is said of an object, if it is.
    pub(super) fn spared(&self, task: &Task) -> Option<Reason> {
        if self.eval.outline()[task.node].block().is_some_and(|block| block.config.lifecycle.skip_destroy) {
            return Some(Reason::ForgetBecauseOfConfig);
        }
        let object = self.brief.stored.object(&task.addr, task.deposed().as_ref())?;
        object.skips_destroy().then_some(Reason::ForgetBecauseOfState)
    }

    /// Fails if `prevent_destroy` is true, or cannot be told.
    pub(super) fn allow_delete(&self, block: &Block, addr: &InstanceAddr) -> Attempt<()> {
        let Some(expr) = &block.config.lifecycle.prevent_destroy else { return Ok(()) };
        let value = match (expr.as_literal(), self.eval.frame_at(&addr.module)) {
            (Some(constant), _) => constant.clone(),
            (None, Some(frame)) => {
                self.eval.prevents_destroy(&Place::new(self.eval, &frame, Each::None), expr)?
            }
            // The module instance is gone, and its variables with it.
            (None, None) => Value::DYNAMIC,
        };
        let detail = match value.as_bool() {
            Some(false) => return Ok(()),
            Some(true) => "its block sets prevent_destroy",
            None => "its prevent_destroy is null or not known",
        };
        let detail = format!(
            "The plan would destroy {addr}, and {detail}. Undo what causes that, leave it out with -exclude, or take \
             prevent_destroy off."
        );
        Err(self.eval.fail(Diagnostic::error("Object must not be destroyed", detail).at(&block.config.span)))
    }
}
