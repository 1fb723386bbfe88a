//! Reads and writes saved plans.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nigari_encryption::{Encryption, Label, is_encrypted};
use nigari_graph::{Plan, saved};

use crate::context::Context;
use crate::encryption;
use crate::error::{Error, OrFail, Result};
use crate::flags::VarArgs;

/// The plan, and the encryption that the working directory has.
pub fn read(context: &Context, path: &Path, variables: &VarArgs) -> Result<(Plan, Encryption)> {
    let summary = format!("Cannot read the plan {}", path.display());
    decode(context, &fs::read(path).or_fail(&summary)?, variables, &summary)
}

/// [`read`], for a file that has been read already. `summary` is that of any error.
pub fn decode(
    context: &Context,
    bytes: &[u8],
    variables: &VarArgs,
    summary: &str,
) -> Result<(Plan, Encryption)> {
    if bytes.starts_with(crate::roots::saved::MARKER) {
        return Err(Error::new(
            summary,
            "It is a plan for many roots, which only `show` and `apply` take, from a file.",
        ));
    }
    let encryption = match is_encrypted(bytes) {
        true => encryption::load(context, variables)?,
        false => encryption::load_if_asked(context, variables)?,
    };
    let plan = saved::decode(&encryption.plan.decrypt(bytes).or_fail(summary)?.plain).or_fail(summary)?;
    Ok((plan, encryption))
}

/// A new file is for its owner alone, since a plan holds sensitive values.
pub fn write(context: &Context, path: &Path, plan: &Plan, variables: &VarArgs) -> Result {
    let summary = format!("Cannot save the plan as {}", path.display());
    let bytes = saved::encode(plan).or_fail(&summary)?;
    let bytes =
        encryption::load(context, variables)?.plan.encrypt(bytes, Label::default()).or_fail(&summary)?;
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path);
    file.and_then(|mut file| file.write_all(&bytes)).or_fail(&summary)
}
