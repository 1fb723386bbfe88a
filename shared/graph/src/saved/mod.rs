//! The file format of a saved plan: a marker, a version, the SHA-256 of the rest, and the plan in its
//! [stored form](crate::stored).

mod changes;
mod plan;
#[cfg(test)]
mod tests;

use sha2::{Digest, Sha256};

use crate::{Plan, stored};

const MARKER: &[u8] = b"nigari plan\n";
/// Version 2 added fields and operations, and changed none.
const VERSION: u8 = 2;
/// OpenTofu's and Terraform's plans are ZIP archives.
const ZIP_MARKER: &[u8] = b"PK\x03\x04";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "this plan was saved by OpenTofu or Terraform: apply it with the tool that made it, or make a new one \
         with `nigari plan -out=FILE`"
    )]
    Foreign,
    #[error("this is not a saved plan")]
    NotAPlan,
    #[error("this plan has format version {0}, and this nigari reads up to {VERSION}: use a newer nigari")]
    Version(u8),
    #[error("this plan is damaged or incomplete: make a new one")]
    Damaged,
    #[error("this plan cannot be read: {0}")]
    Decode(#[from] rmp_serde::decode::Error),
    #[error("the plan cannot be saved: {0}")]
    Encode(#[from] rmp_serde::encode::Error),
}

pub fn encode(plan: &Plan) -> Result<Vec<u8>, Error> {
    let mut body = Vec::new();
    stored::write::<plan::Plan>(plan, &mut body)?;
    Ok([MARKER, &[VERSION], &Sha256::digest(&body), &body].concat())
}

/// Whether it begins as a plan does, of any tool.
pub fn is_plan(bytes: &[u8]) -> bool {
    bytes.starts_with(MARKER) || bytes.starts_with(ZIP_MARKER)
}

pub fn decode(bytes: &[u8]) -> Result<Plan, Error> {
    if bytes.starts_with(ZIP_MARKER) {
        return Err(Error::Foreign);
    }
    let (&version, rest) =
        bytes.strip_prefix(MARKER).ok_or(Error::NotAPlan)?.split_first().ok_or(Error::Damaged)?;
    if !(1..=VERSION).contains(&version) {
        return Err(Error::Version(version));
    }
    let (digest, body) = rest.split_at_checked(Sha256::output_size()).ok_or(Error::Damaged)?;
    if digest != Sha256::digest(body).as_slice() {
        return Err(Error::Damaged);
    }
    let plan = stored::read::<plan::Plan>(body)?;
    if plan.graph.is_well_formed() { Ok(plan) } else { Err(Error::Damaged) }
}
