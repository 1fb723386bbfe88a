//! The stream of JSON messages, which replaces the text or goes to a file beside it.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use nigari_render::json::stream::Stream;

use super::Ui;

#[derive(Clone)]
pub enum Sink {
    Stdout,
    File(Arc<File>),
}

impl Ui {
    /// All later lines and diagnostics join the stream.
    pub fn begin_stream(&self, sink: Sink) {
        self.shared().sink = Some(sink);
        self.messages(|stream| stream.version(env!("CARGO_PKG_VERSION")));
    }

    pub fn has_stream(&self) -> bool {
        self.shared().sink.is_some()
    }

    /// False if standard output belongs to the stream.
    pub fn shows_text(&self) -> bool {
        !matches!(self.shared().sink, Some(Sink::Stdout))
    }

    /// Sends the messages that `write` makes, if there is a stream.
    pub fn messages(&self, write: impl FnOnce(&mut Stream) -> Result<(), nigari_render::Error>) {
        if !self.has_stream() {
            return;
        }
        let mut stream = Stream::at(format!("{:.6}", jiff::Timestamp::now()));
        stream.labels.clone_from(&self.shared().labels);
        let sent =
            write(&mut stream).map_err(io::Error::other).and_then(|()| self.send(&stream.into_lines()));
        if let Err(error) = sent {
            self.shared().write_error.get_or_insert(error);
        }
    }

    /// Adds these fields to each message that `work` sends.
    pub fn labelled(&self, labels: &[(&'static str, &str)], work: impl FnOnce()) {
        self.shared().labels = labels.iter().map(|(name, text)| (*name, (*text).to_owned())).collect();
        work();
        self.shared().labels.clear();
    }

    fn send(&self, lines: &[u8]) -> io::Result<()> {
        if let Some(Sink::File(file)) = &mut self.shared().sink {
            return file.write_all(lines);
        }
        self.print(lines);
        Ok(())
    }
}
