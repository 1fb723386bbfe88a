//! Shows what `init` and `get` install: a line for each step, and on a terminal a bar for each download.

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use nigari_install::{Meter, Progress};

use crate::ui::Ui;

pub struct Downloads<'a> {
    ui: &'a Ui,
    bars: MultiProgress,
}

impl<'a> Downloads<'a> {
    pub fn new(ui: &'a Ui) -> Self {
        // The bars of several roots would draw over each other.
        let target =
            if ui.prefix().is_empty() { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
        Self { ui, bars: MultiProgress::with_draw_target(target) }
    }
}

impl Progress for Downloads<'_> {
    fn step(&self, text: &str) {
        self.bars.suspend(|| self.ui.line(format_args!("- {text}")));
    }

    fn download(&self, name: &str, total_bytes: Option<u64>) -> Box<dyn Meter + '_> {
        let (bar, template) = match total_bytes {
            Some(total) => {
                (ProgressBar::new(total), "  {msg} [{bar:30}] {bytes}/{total_bytes} {bytes_per_sec}")
            }
            None => (ProgressBar::no_length(), "  {msg} {bytes} {bytes_per_sec}"),
        };
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = bar.with_style(style.progress_chars("=> ")).with_finish(ProgressFinish::AndClear);
        Box::new(Bar(self.bars.add(bar.with_message(name.to_owned()))))
    }
}

struct Bar(ProgressBar);

impl Meter for Bar {
    fn advance(&mut self, bytes: u64) {
        self.0.inc(bytes);
    }
}
