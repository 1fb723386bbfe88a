//! Warnings about a finished plan: what it leaves out, and what its apply will hold back.

use nigari_graph::{Plan, PlanMode};
use nigari_state::Doubt;
use nigari_value::addr::Mode;
use nigari_value::{Diagnostic, Severity};

pub(crate) fn warnings(plan: &Plan) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    let options = &plan.options;
    if !(options.targets.is_empty() && options.excludes.is_empty()) {
        let detail =
            "With -target or -exclude, the plan may leave out changes that the configuration asks for.";
        warnings.push(Diagnostic::warning("Resource targeting is in effect", detail));
    }
    for addr in options.replace.iter().filter(|addr| !plan.changes.iter().any(|change| change.addr == **addr))
    {
        let detail = format!(
            "The plan has no instance {addr}. If its block has count or for_each, add the key of an instance."
        );
        warnings.push(Diagnostic::warning("-replace matches nothing", detail));
    }
    let forgotten: String = plan
        .changes
        .iter()
        .filter(|change| change.action.forgets())
        .map(|change| format!("\n  {}", change.addr))
        .collect();
    if !forgotten.is_empty() {
        let detail =
            format!("These stay as they are and leave the state. To manage one again, import it.{forgotten}");
        warnings.push(Diagnostic::warning("Objects will no longer be managed", detail));
    }
    if options.mode != PlanMode::RefreshOnly {
        warnings
            .extend(plan.prior_state.notes.doubts.values().map(|doubt| in_doubt(Severity::Warning, doubt)));
    }
    warnings
}

pub(crate) fn in_doubt(severity: Severity, doubt: &Doubt) -> Diagnostic {
    let addr = &doubt.addr;
    let detail = format!(
        "No answer to a create of {addr} is on record, so it may exist. It is held back, with all that depends on it, until you \
         say which: `nigari doubts` shows what to look for, and the `nigari resolve` commands."
    );
    Diagnostic::new(severity, "Object is in doubt", detail).with_address(addr)
}

/// For a plan that has failed.
pub(crate) fn early_reads(plan: &Plan) -> Option<Diagnostic> {
    let first = plan.early_reads.iter().find(|addr| addr.resource.mode == Mode::Data)?;
    let detail = format!(
        "Data sources such as {first} were read before another root's changes. If the errors come from that, apply \
         that root first, with -only."
    );
    Some(Diagnostic::warning("Some data may be about to change", detail))
}
