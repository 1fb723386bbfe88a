//! Adds to a run's errors what only the client can tell: that a file is here and was not sent.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use nigari_bundle::normalize;
use nigari_proto::cluster::speaks_of_credentials;
use nigari_value::Diagnostic;

/// How programs say that a path leads nowhere.
const MISSING: [&str; 5] = ["no such file", "not found", "does not exist", "missing", "cannot open"];
/// Every machine has these.
const SYSTEM: [&str; 7] = ["/bin", "/dev", "/lib", "/proc", "/sbin", "/sys", "/usr"];

/// What a run was sent.
pub(super) struct Sent {
    pub dir: PathBuf,
    pub paths: BTreeSet<PathBuf>,
}

impl Sent {
    pub fn explain(&self, error: &mut Diagnostic) {
        let text = format!("{}\n{}", error.summary, error.detail);
        if text.contains("-include") {
            return;
        }
        let set_once = "`include` in nigari.toml or NIGARI_INCLUDE does so for every run";
        if let Some(path) = text.lines().find_map(|line| self.left_behind(line)) {
            error.detail += &format!(
                "\n\n{path} is on this machine, but not among the files that the cluster was sent. \
                 -include={path} sends it; {set_once}."
            );
        } else if text.to_lowercase().contains(MISSING[0]) {
            error.detail += &format!(
                "\n\nA cluster has only the files that it is sent: the folders of the modules, without what \
                 .terraformignore names. -include=PATH sends more; {set_once}."
            );
        }
    }

    /// A word of the line that is a path to something here that was not sent.
    fn left_behind<'a>(&self, line: &'a str) -> Option<&'a str> {
        let lower = line.to_lowercase();
        let says_missing = MISSING.iter().any(|words| lower.contains(words));
        let words = line.split(|c: char| c.is_whitespace() || "\"'`‘’:,;()[]<>=".contains(c));
        words.map(|word| word.strip_suffix('.').filter(|rest| !rest.ends_with('.')).unwrap_or(word)).find(
            |word| {
                let path = normalize(&self.dir.join(word));
                (says_missing || word.trim_start_matches("./").starts_with("../"))
                    && !SYSTEM.iter().any(|system| path.starts_with(system) && Path::new(word).is_absolute())
                    && self.paths.range(path.clone()..).next().is_none_or(|next| !next.starts_with(&path))
                    && path.exists()
            },
        )
    }
}

/// One to a line, for the end of a sentence.
pub(super) fn listed(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| format!("\n  {line}")).collect()
}

/// A worker names itself, so any other error about credentials is the coordinator's.
pub(super) fn name_the_coordinator(error: &mut Diagnostic, url: &str) {
    let is_about_a_state =
        ["state", "backend"].iter().any(|word| error.summary.to_lowercase().contains(word));
    if is_about_a_state && speaks_of_credentials(error) && !error.detail.contains("-pass-env") {
        error.detail += &format!(
            "\n\nThe coordinator at {url} opens states, with the environment and credentials of its own machine. \
             -pass-env=GLOB sends the client's variables with a run."
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_gets_the_flag_for_a_path_that_is_here_and_was_not_sent() {
        let scratch = tempfile::tempdir().unwrap();
        let dir = scratch.path().join("live");
        for folder in ["live/sent", "live/ignored", "src"] {
            std::fs::create_dir_all(scratch.path().join(folder)).unwrap();
        }
        let sent = Sent { paths: [dir.clone(), dir.join("sent")].into(), dir };
        let hint = |detail: &str| {
            let mut error = Diagnostic::error("Failed", detail);
            sent.explain(&mut error);
            error.detail.split_once("-include=").map(|(_, rest)| rest.split(' ').next().unwrap().to_owned())
        };
        assert_eq!(hint("could not archive missing directory: ./../src").unwrap(), "./../src");
        assert_eq!(hint("/bin/sh: 1: cd: can't cd to ../src.").unwrap(), "../src");
        assert_eq!(hint("open 'ignored': not found").unwrap(), "ignored");
        assert_eq!(hint("No such file or directory").unwrap(), "PATH");
        for unrelated in
            ["/bin/sh: 1: make: not found", "the change was ignored", "sent is missing a key", ".. not found"]
        {
            assert_eq!(hint(unrelated), None, "{unrelated}");
        }
    }
}
