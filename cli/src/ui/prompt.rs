//! Questions for the person at the terminal.

use std::io;

use rustix::termios::{self, LocalModes, OptionalActions};

use super::Ui;
use crate::error::{Error, OrFail, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Echo {
    Shown,
    Hidden,
}

impl Ui {
    /// Asks a question and reads one line. The end of the input is an error, not an empty answer.
    pub fn ask(&self, question: &str, explanation: &str, echo: Echo) -> Result<String> {
        if !self.shows_text() {
            return Err(Error::new("No answer", format!("-json cannot ask this question: {question}")));
        }
        let nigari_render::Palette { bold, reset, .. } = self.palette;
        let explanation: String = explanation.lines().map(|line| format!("  {line}\n")).collect();
        let gap = if explanation.is_empty() { "" } else { "\n" };
        let silence = (echo == Echo::Hidden).then(Silence::begin);
        self.print(format!("\n{bold}{question}{reset}\n{explanation}{gap}  {bold}Enter a value:{reset} "));
        let mut answer = String::new();
        let read = io::stdin().read_line(&mut answer);
        drop(silence);
        self.print("\n");
        if read.or_fail("Cannot read the answer")? == 0 {
            return Err(Error::new("No answer", format!("The input ended at this question: {question}")));
        }
        Ok(answer.trim_end_matches(['\r', '\n']).to_owned())
    }

    /// Asks a question to which only `yes` means yes.
    pub fn confirm(&self, question: &str, explanation: &str) -> Result<bool> {
        let explanation = format!("{explanation}\nOnly 'yes' counts as approval.");
        Ok(self.ask(question, explanation.trim_start(), Echo::Shown)?.trim() == "yes")
    }
}

/// Keeps a terminal from echoing until dropped. Input that is no terminal has no echo to stop.
struct Silence(Option<termios::Termios>);

impl Silence {
    fn begin() -> Self {
        let original = termios::tcgetattr(io::stdin()).ok();
        if let Some(mut quiet) = original.clone() {
            quiet.local_modes.remove(LocalModes::ECHO);
            set_modes(&quiet);
        }
        Self(original)
    }
}

impl Drop for Silence {
    fn drop(&mut self) {
        self.0.iter().for_each(set_modes);
    }
}

fn set_modes(modes: &termios::Termios) {
    if let Err(error) = termios::tcsetattr(io::stdin(), OptionalActions::Now, modes) {
        tracing::warn!(%error, "cannot set the terminal's modes");
    }
}
