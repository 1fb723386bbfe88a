//! A provisioner's output on its way to the user, withheld when its configuration has secrets.

use nigari_value::Marks;

use crate::output::{Lines, Tail};

pub(super) struct Console {
    print: Box<dyn Fn(String)>,
    /// `None` when the output is withheld.
    shown: Option<(Lines, Tail)>,
}

impl Console {
    pub fn new(config_marks: Marks, print: Box<dyn Fn(String)>) -> Self {
        if config_marks.is_empty() {
            return Self { print, shown: Some(Default::default()) };
        }
        let kind = if config_marks.is_ephemeral() { "an ephemeral" } else { "a sensitive" };
        print(format!("(output suppressed, because the configuration has {kind} value)"));
        Self { print, shown: None }
    }

    /// A line of our own.
    pub fn say(&self, line: &str) {
        if self.shown.is_some() {
            (self.print)(line.to_owned());
        }
    }

    /// What the command printed.
    pub fn write(&mut self, chunk: &[u8]) {
        if let Some((lines, tail)) = &mut self.shown {
            lines.push(chunk, |line| show(&self.print, tail, line));
        }
    }

    pub fn flush(&mut self) {
        if let Some((lines, tail)) = &mut self.shown {
            lines.flush(|line| show(&self.print, tail, line));
        }
    }

    /// The end of the output, to follow an error's text.
    pub fn ending(&self) -> String {
        let text = self.shown.as_ref().map(|(_, tail)| tail.text()).unwrap_or_default();
        if text.is_empty() { text } else { format!(" Its output ended with:\n\n{text}") }
    }
}

fn show(print: &dyn Fn(String), tail: &mut Tail, line: &str) {
    tail.push(line);
    print(line.to_owned());
}
