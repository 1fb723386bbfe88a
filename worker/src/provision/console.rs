//! A provisioner's output on its way to the user, withheld when its configuration has secrets.

use std::time::Instant;

use nigari_value::Marks;

use super::ration::Ration;
use crate::actor::Printer;
use crate::output::{Lines, Tail};

pub(super) struct Console {
    printer: Printer,
    /// `None` when the output is withheld.
    shown: Option<(Lines, Tail)>,
    /// Only on a cluster.
    ration: Option<Ration>,
    began: Instant,
}

impl Console {
    pub fn new(config_marks: Marks, printer: Printer) -> Self {
        let shown = config_marks.is_empty().then(Default::default);
        if shown.is_none() {
            let kind = if config_marks.is_ephemeral() { "an ephemeral" } else { "a sensitive" };
            printer.print(vec![format!("(output suppressed, because the configuration has {kind} value)")]);
        }
        Self { ration: printer.is_shared.then(Ration::default), printer, shown, began: Instant::now() }
    }

    /// A line of our own.
    pub fn say(&self, line: &str) {
        if self.shown.is_some() {
            self.printer.print(vec![line.to_owned()]);
        }
    }

    /// What the command printed. Returns when there is room for more.
    pub async fn write(&mut self, chunk: &[u8]) {
        let mut whole = Vec::new();
        if let Some((lines, tail)) = &mut self.shown {
            lines.push(chunk, |line| keep(&mut whole, tail, line));
        }
        if let Some(ration) = &mut self.ration {
            whole = ration.admit(whole, self.began.elapsed());
        }
        self.printer.print(whole);
        self.printer.ready().await;
    }

    pub fn flush(&mut self) {
        let mut rest = self.ration.as_mut().map(Ration::release).unwrap_or_default();
        if let Some((lines, tail)) = &mut self.shown {
            lines.flush(|line| keep(&mut rest, tail, line));
        }
        self.printer.print(rest);
    }

    /// The end of the output, to follow an error's text.
    pub fn ending(&self) -> String {
        let text = self.shown.as_ref().map(|(_, tail)| tail.text()).unwrap_or_default();
        if text.is_empty() { text } else { format!(" Its output ended with:\n\n{text}") }
    }
}

fn keep(lines: &mut Vec<String>, tail: &mut Tail, line: &str) {
    tail.push(line);
    lines.push(line.to_owned());
}
