//! Reads and writes saved plans.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nigari_graph::{Plan, saved};

use crate::error::{OrFail, Result};

pub fn read(path: &Path) -> Result<Plan> {
    let summary = format!("Cannot read the plan {}", path.display());
    saved::decode(&fs::read(path).or_fail(&summary)?).or_fail(&summary)
}

/// A new file is for its owner alone, since a plan holds sensitive values in the clear.
pub fn write(path: &Path, plan: &Plan) -> Result {
    let summary = format!("Cannot save the plan as {}", path.display());
    let bytes = saved::encode(plan).or_fail(&summary)?;
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path);
    file.and_then(|mut file| file.write_all(&bytes)).or_fail(&summary)
}
