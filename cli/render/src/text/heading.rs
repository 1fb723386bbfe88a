//! The comment above a change, which says what happens to the object and why.

use std::fmt::Write;

use nigari_graph::{Action, Change, DeferralReason, Reason};
use nigari_value::addr::InstanceKey;

use super::value::quoted;
use crate::Palette;

/// Whether a change is still to be made, or was found to have happened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tense {
    Planned,
    Found,
}

pub(super) fn heading(text: &mut String, change: &Change, tense: Tense, palette: Palette) {
    let Palette { bold, red, yellow, reset, .. } = palette;
    let deposed = change.deposed.map(|key| format!(" (deposed object {key})")).unwrap_or_default();
    let addr = &change.addr;
    let mut moved_from = change.previous_addr.as_ref();
    let mut import_id = change.importing.as_ref();
    if let Some(previous) = moved_from.take_if(|_| change.action == Action::NoOp) {
        let _ = writeln!(text, "  {bold}# {previous}{reset} has moved to {bold}{addr}{deposed}{reset}");
    } else {
        import_id.take_if(|_| change.action == Action::NoOp);
        let (before, alarming, after) = outcome(change, tense);
        let _ = write!(text, "  {bold}# {addr}{deposed}{reset} {before}");
        if !alarming.is_empty() {
            text.extend([bold, red, alarming, reset, after]);
        }
        text.push('\n');
    }
    let remarks = [
        change.reason.and_then(|reason| explanation(reason, change)),
        change.deposed.map(|_| "an earlier replacement left it behind".to_owned()),
        moved_from.map(|previous| format!("moved from {previous}")),
        import_id.map(|id| match &change.import_identity {
            Some(identity) => format!("imported by the identity {identity}"),
            None => format!("imported from {}", quoted(id)),
        }),
        (change.action == Action::ForgetThenCreate)
            .then(|| "the old object is forgotten, and goes on existing".to_owned()),
    ];
    for remark in remarks.into_iter().flatten() {
        let _ = writeln!(text, "  # ({remark})");
    }
    if change.importing.is_some() && change.action.deletes() {
        let _ = writeln!(text, "  # {yellow}Warning: the imported object is destroyed too{reset}");
    }
}

/// The words after the address, split around those that are printed in red.
fn outcome(change: &Change, tense: Tense) -> (&'static str, &'static str, &'static str) {
    match (change.action, tense) {
        (Action::Delete, Tense::Found) => ("has been deleted", "", ""),
        (_, Tense::Found) => ("has changed", "", ""),
        (Action::NoOp, _) => ("will be imported", "", ""),
        (Action::Create, _) => ("will be created", "", ""),
        (Action::Read, _) => ("will be read during apply", "", ""),
        (Action::Update, _) => ("will be updated in-place", "", ""),
        (Action::Delete, _) => ("will be ", "destroyed", ""),
        (Action::Forget, _) => ("will be removed from the OpenTofu state ", "but will not be destroyed", ""),
        (Action::DeleteThenCreate | Action::CreateThenDelete | Action::ForgetThenCreate, _) => {
            match change.reason {
                Some(Reason::ReplaceBecauseTainted) => ("is tainted, so it must be ", "replaced", ""),
                Some(Reason::ReplaceByRequest) => ("will be ", "replaced", ", as requested"),
                Some(Reason::ReplaceByTriggers) => {
                    ("will be ", "replaced", " due to changes in replace_triggered_by")
                }
                _ => ("must be ", "replaced", ""),
            }
        }
    }
}

fn explanation(reason: Reason, change: &Change) -> Option<String> {
    let addr = &change.addr;
    Some(match reason {
        Reason::ReplaceBecauseTainted
        | Reason::ReplaceBecauseCannotUpdate
        | Reason::ReplaceByRequest
        | Reason::ReplaceByTriggers => return None,
        Reason::DeleteBecauseNoResourceConfig => format!("the configuration has no {}", addr.resource),
        Reason::DeleteBecauseNoModule => format!("the configuration has no {}", addr.module),
        Reason::DeleteBecauseNoMoveTarget => {
            "the configuration has nothing at the address that it moved to".to_owned()
        }
        Reason::DeleteBecauseWrongRepetition => match addr.key {
            InstanceKey::None => "its block now has count or for_each".to_owned(),
            InstanceKey::Int(_) => "its block no longer has count".to_owned(),
            InstanceKey::Str(_) => "its block no longer has for_each".to_owned(),
        },
        Reason::DeleteBecauseCountIndex => format!("count no longer reaches {}", addr.key),
        Reason::DeleteBecauseEachKey => format!("for_each no longer has {}", addr.key),
        Reason::DeleteBecauseEnabledFalse => "its block is not enabled".to_owned(),
        Reason::ForgetBecauseOfConfig => "its block has destroy = false".to_owned(),
        Reason::ForgetBecauseOfState => "its block had destroy = false when it was last applied".to_owned(),
        Reason::ReadBecauseConfigUnknown => "its arguments are not all known yet".to_owned(),
        Reason::ReadBecauseDependencyPending => "something that it depends on changes first".to_owned(),
        Reason::ReadBecauseCheckNested => "its check block needs a fresh reading".to_owned(),
    })
}

pub(super) fn deferral(reason: DeferralReason) -> &'static str {
    match reason {
        DeferralReason::InstanceCountUnknown => "its count or for_each is not known yet",
        DeferralReason::ResourceConfigUnknown => "its provider cannot plan it until its arguments are known",
        DeferralReason::ProviderConfigUnknown => "its provider's configuration is not known yet",
        DeferralReason::AbsentPrerequisite => "its provider needs something that does not exist yet",
        DeferralReason::DeferredPrerequisite => "it depends on something that is deferred",
    }
}

/// An action's three-column symbol.
pub(super) fn symbol(action: Action, palette: Palette) -> [&'static str; 7] {
    let Palette { red, green, yellow, cyan, reset, .. } = palette;
    match action {
        Action::NoOp => ["   ", "", "", "", "", "", ""],
        Action::Create => ["  ", green, "+", reset, "", "", ""],
        Action::Read => [" ", cyan, "<=", reset, "", "", ""],
        Action::Update => ["  ", yellow, "~", reset, "", "", ""],
        Action::Delete => ["  ", red, "-", reset, "", "", ""],
        Action::Forget => ["  ", red, ".", reset, "", "", ""],
        Action::ForgetThenCreate => [red, ".", reset, "/", green, "+", reset],
        Action::DeleteThenCreate => [red, "-", reset, "/", green, "+", reset],
        Action::CreateThenDelete => [green, "+", reset, "/", red, "-", reset],
    }
}
