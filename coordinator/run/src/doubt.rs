//! Tells a person what they need to settle a create that was never answered.

use std::fmt::Write;

use nigari_state::Doubt;
use nigari_value::Diagnostic;

const IN_DOUBT: &str = " is in doubt";

/// Who was asked to create what and when, and the two commands that settle it.
pub fn explain(doubt: &Doubt) -> String {
    let time = doubt.time.strftime("%F %T UTC");
    let Doubt { worker, run, .. } = doubt;
    let mut text = match doubt.is_presumed() {
        true => {
            format!("Run {run} was free to create it from {time} on, and no journal tells whether it did.")
        }
        false => {
            format!("Its create was sent to the worker {worker} at {time}, by run {run}, and never answered.")
        }
    };
    if !doubt.planned.is_empty() {
        text.push_str(" It was planned with:");
    }
    for (name, value) in &doubt.planned {
        write!(text, "\n  {name} = {value}").ok();
    }
    let addr = format!("'{}'", doubt.addr.to_string().replace('\'', r"'\''"));
    format!(
        "{text}\n\nLook for the object. If it exists, adopt it:\n  nigari resolve -import=ID {addr}\n\
         If it does not, let the next apply create it:\n  nigari resolve -retry {addr}"
    )
}

pub(crate) fn error(doubt: &Doubt) -> Diagnostic {
    Diagnostic::error(format!("{}{IN_DOUBT}", doubt.addr), explain(doubt))
}

/// The address in doubt, if this is an [`error`]. A provider's error has an address, and a configuration's a span.
pub(crate) fn subject(diagnostic: &Diagnostic) -> Option<&str> {
    diagnostic
        .summary
        .strip_suffix(IN_DOUBT)
        .filter(|_| diagnostic.address.is_none() && diagnostic.span.is_none())
}
