//! Tells the user where a call has met the difference between a worker's machine and the client's.

use std::cell::{Cell, RefCell};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use foldhash::HashSet;
use nigari_graph::{Call, Outcome, Response};
use nigari_proto::cluster::{FileChange, FileContent};
use nigari_value::{Diagnostic, Value};

use crate::view::View;

/// A file's time comes from a coarser clock.
const CLOCK_GRAIN: Duration = Duration::from_millis(20);

/// What one run's calls have shown on this worker.
#[derive(Default)]
pub(crate) struct Distance {
    has_warned: Cell<bool>,
    /// Files that were written on this machine's own disk, and those of them that the leader has not been told of.
    outside: RefCell<HashSet<PathBuf>>,
    untold: RefCell<Vec<FileChange>>,
}

impl Distance {
    /// Looks at the absolute paths that a call was given, once it has ended.
    pub fn check_paths(&self, view: &View, call: &Call, began: SystemTime, response: &mut Response) {
        let mut paths = Vec::new();
        let is_command = matches!(call, Call::Provision(_));
        crate::redact::values(call).into_iter().for_each(|value| gather(value, is_command, &mut paths));
        for (path, is_sensitive) in paths {
            match (view.locate(path), view.mounts()) {
                (Some(_), Err(why)) if !self.has_warned.replace(true) => {
                    let shown = if is_sensitive { "(sensitive value)".as_ref() } else { path };
                    response.diagnostics.push(unreachable(shown, why));
                }
                (None, _)
                    if !is_sensitive
                        && is_written_since(path, began)
                        && self.outside.borrow_mut().insert(path.to_owned()) =>
                {
                    let path = path.strip_prefix("/").unwrap_or(path).to_owned();
                    self.untold.borrow_mut().push(FileChange { path, content: FileContent::Outside });
                }
                _ => {}
            }
        }
    }

    pub fn take_untold(&self) -> Vec<FileChange> {
        self.untold.take()
    }
}

/// Adds to an error that credentials may have caused which machine's they were.
pub(crate) fn name_the_machine(response: &mut Response) {
    let is_login = matches!(response.outcome, Outcome::ProviderFailed);
    for error in response.diagnostics.iter_mut().filter(|each| each.is_error()) {
        if is_login || nigari_proto::cluster::speaks_of_credentials(error) {
            error.detail += &format!(
                "\n\nThis ran on the worker {}, with the environment and credentials of that machine. \
                 -pass-env=GLOB sends the client's variables with a run.",
                crate::cluster::name()
            );
        }
    }
}

fn unreachable(path: &Path, why: &str) -> Diagnostic {
    let detail = format!(
        "On the worker {}, {} is a path on its own disk and not in the run's files, because {why}. What is \
         written there does not come back. Use a relative path, such as one that begins with path.module.",
        crate::cluster::name(),
        path.display()
    );
    Diagnostic::warning("An absolute path does not lead into the bundle", detail)
}

/// The strings that are absolute paths, or in a command the words that are, each with whether it is marked.
fn gather<'a>(value: &'a Value, is_command: bool, paths: &mut Vec<(&'a Path, bool)>) {
    let first = paths.len();
    if let Some(text) = value.as_str() {
        let words = text.split(|c: char| is_command && (c.is_whitespace() || "\"'`<>|;&()=".contains(c)));
        paths.extend(words.filter(|word| word.starts_with('/')).map(|word| (Path::new(word), false)));
    }
    value.values().for_each(|inner| gather(inner, is_command, paths));
    if value.marks().is_secret() {
        paths[first..].iter_mut().for_each(|(_, is_marked)| *is_marked = true);
    }
}

fn is_written_since(path: &Path, began: SystemTime) -> bool {
    let since = began.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().saturating_sub(CLOCK_GRAIN);
    let since = (since.as_secs().cast_signed(), i64::from(since.subsec_nanos()));
    !["/proc", "/sys", "/dev"].iter().any(|system| path.starts_with(system))
        && path.metadata().is_ok_and(|found| found.is_file() && (found.ctime(), found.ctime_nsec()) >= since)
}
