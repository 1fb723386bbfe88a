//! Runs test files: each `run` block as a plan or an apply on a state of the test's own, which is destroyed
//! at the end of the file.

mod engine;
mod expectations;
mod file;
mod interrupts;
mod scope;
mod view;

use nigari_config::LoadOptions;
use nigari_config::testing::{Suite, TestFile};

use self::file::FileRun;
use self::interrupts::Interrupts;
use self::view::View;
use crate::context::Context;
use crate::error::{Error, Result};

/// A file's status is the gravest of its runs'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Skip,
    Pass,
    /// An assertion is false. The file's other runs go on.
    Fail,
    /// The file's other runs are skipped.
    Error,
}

/// What all files share.
struct Session<'a> {
    context: &'a Context,
    suite: &'a Suite,
    /// With the values from the environment, the variable files and the flags.
    options: &'a LoadOptions,
    /// What the runs' inputs have in common: the plugins, the workspace and `path.cwd`.
    base: &'a nigari_planner::Inputs,
    interrupts: Interrupts,
    view: View,
}

/// With `verbose`, each run's plan or state is shown.
pub fn run(
    context: &Context,
    suite: &Suite,
    files: &[&TestFile],
    options: &LoadOptions,
    base: &nigari_planner::Inputs,
    verbose: bool,
) -> Result {
    let view = View::new(context.ui.clone(), verbose);
    view.suite(files);
    let interrupts = Interrupts::watch(view.clone())?;
    let session = Session { context, suite, options, base, interrupts, view };
    let (mut statuses, mut rescued) = (Vec::new(), 0);
    for file in files {
        let mut run = FileRun::new(&session, file);
        statuses.extend(run.execute());
        run.clean_up(&mut rescued);
        if session.interrupts.is_cancelled() {
            return Err(Error::REPORTED);
        }
    }
    session.view.summary(&statuses);
    if overall(&statuses) == Status::Pass { Ok(()) } else { Err(Error::REPORTED) }
}

fn overall(statuses: &[Status]) -> Status {
    statuses.iter().copied().fold(Status::Pass, Status::max)
}
