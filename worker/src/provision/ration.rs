//! How much of one provisioner's output a cluster carries. Of a flood it passes on the start and the end.

use std::collections::VecDeque;
use std::time::Duration;

/// In bytes: at the start, and for each second after it.
const AT_ONCE: usize = 8 << 20;
const PER_SECOND: usize = 64 << 10;
/// How much of the end of a flood is kept.
const ENDING: usize = 32 << 10;

#[derive(Default)]
pub(super) struct Ration {
    spent: usize,
    held: VecDeque<String>,
    held_cost: usize,
    left_out: u64,
}

/// Even an empty line is a message.
fn cost(line: &str) -> usize {
    line.len() + 32
}

impl Ration {
    /// Returns what to pass on, when the provisioner has run for `elapsed`.
    pub fn admit(&mut self, lines: Vec<String>, elapsed: Duration) -> Vec<String> {
        let granted = AT_ONCE + PER_SECOND * elapsed.as_secs() as usize;
        let mut passed = if self.spent < granted { self.release() } else { Vec::new() };
        for line in lines {
            if self.spent < granted {
                self.spent += cost(&line);
                passed.push(line);
                continue;
            }
            self.held_cost += cost(&line);
            self.held.push_back(line);
            while self.held_cost > ENDING && self.held.len() > 1 {
                self.held_cost -= self.held.pop_front().as_deref().map_or(0, cost);
                self.left_out += 1;
            }
        }
        passed
    }

    /// The lines that were held back, after a count of those that were not kept.
    pub fn release(&mut self) -> Vec<String> {
        self.spent += std::mem::take(&mut self.held_cost);
        let left_out = Some(std::mem::take(&mut self.left_out)).filter(|count| *count > 0);
        left_out
            .map(|count| format!("({count} lines left out)"))
            .into_iter()
            .chain(self.held.drain(..))
            .collect()
    }
}
