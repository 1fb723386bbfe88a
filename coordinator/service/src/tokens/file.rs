//! The file of named tokens: in TOML, a table for each, with a checksum in the token's place.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use nigari_proto::cluster::Digest;
use serde::Deserialize;
use toml::Spanned;

use super::{Grant, Grants, Role, SHARED};

const LARGEST: usize = 4 << 20;
const LONGEST_NAME: usize = 64;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a role and a sha256")]
struct Table {
    role: Role,
    sha256: Spanned<String>,
    pools: Option<Spanned<BTreeSet<String>>>,
}

pub struct TokenFile {
    pub(super) grants: Grants,
}

impl TokenFile {
    /// The error names the file and the line.
    pub fn parse(path: &Path, content: &[u8]) -> Result<Self, String> {
        if content.len() > LARGEST {
            return Err(format!("{} is larger than the limit of {} MiB", path.display(), LARGEST >> 20));
        }
        let fault = |span: Range<usize>, cause: &str| {
            let line = 1 + content.iter().take(span.start).filter(|&&byte| byte == b'\n').count();
            format!("{}, line {line}: {cause}", path.display())
        };
        let text =
            str::from_utf8(content).map_err(|error| fault(error.valid_up_to()..0, "this is not UTF-8"))?;
        let tables: BTreeMap<Spanned<String>, Table> =
            toml::from_str(text).map_err(|error| fault(error.span().unwrap_or_default(), error.message()))?;
        let mut grants = Grants::new();
        for (name, Table { role, sha256, pools }) in tables {
            check_name(name.get_ref()).map_err(|cause| fault(name.span(), &cause))?;
            let mut digest = Digest([0; 32]);
            hex::decode_to_slice(sha256.get_ref(), &mut digest.0).map_err(|_| {
                fault(sha256.span(), "sha256 is the token's checksum, in 64 hexadecimal digits")
            })?;
            if let Some(none) = pools.as_ref().filter(|pools| pools.get_ref().is_empty()) {
                return Err(fault(none.span(), "pools is empty; leave it out to allow all pools"));
            }
            let grant = Grant {
                name: name.into_inner(),
                roles: [role].into(),
                pools: pools.map(Spanned::into_inner),
            };
            if let Some(other) = grants.insert(digest, Arc::new(grant)) {
                return Err(fault(sha256.span(), &format!("{:?} has the same token", other.name)));
            }
        }
        Ok(Self { grants })
    }

    pub fn has(&self, name: &str) -> bool {
        self.grants.values().any(|grant| grant.name == name)
    }

    /// The text that gives a token its name, its role and its pools; all pools if none is given.
    pub fn table(name: &str, role: Role, pools: &[String], token: &str) -> Result<String, String> {
        check_name(name)?;
        let (role, digest) = (role.word(), Digest::of(token.as_bytes()));
        let limit = match pools {
            [] => String::new(),
            pools => format!("pools = {}\n", serde_json::Value::from(pools)),
        };
        Ok(format!("[\"{name}\"]\nrole = \"{role}\"\n{limit}sha256 = \"{digest}\"\n"))
    }
}

fn check_name(name: &str) -> Result<(), String> {
    let is_allowed = |letter: char| letter.is_alphanumeric() || "._-@".contains(letter);
    if !(1..=LONGEST_NAME).contains(&name.chars().count()) || !name.chars().all(is_allowed) {
        Err(format!("a token's name has 1 to {LONGEST_NAME} letters, digits, and any of . _ - @"))
    } else if name == SHARED || [Role::Viewer, Role::Submitter, Role::Worker].map(Role::word).contains(&name)
    {
        Err(format!("the name {name:?} is kept for a token of the coordinator's environment"))
    } else {
        Ok(())
    }
}
