//! `nigari cluster token`: makes a named token.

use std::fs::File;
use std::io::{Read, Write};
use std::path::PathBuf;

use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use nigari_service::{Role, TokenFile};

use super::credentials::random_secret;
use crate::context::Context;
use crate::error::{Error, OrFail, Result};

const EXAMPLES: &str = "Example:
  nigari cluster token -file=tokens.toml -role=submitter -pools=web web-ci

The file gets only the token's checksum. To revoke a token, delete its table there.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// What runs call whoever uses the token
    name: String,
    /// The coordinators' -tokens file; it is made if need be
    #[arg(long, value_name = "FILE")]
    file: PathBuf,
    /// What the token may do
    #[arg(long, value_name = "ROLE", value_parser = PossibleValuesParser::new(Role::ALL.map(Role::word)).try_map(role))]
    role: Role,
    /// The pools that it is limited to [default: all]
    #[arg(long, value_name = "NAME[,NAME]", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    pools: Vec<String>,
}

fn role(word: String) -> std::result::Result<Role, &'static str> {
    Role::ALL.into_iter().find(|role| role.word() == word).ok_or("no such role")
}

pub fn run(Args { name, file: path, role, pools }: Args, context: &Context) -> Result {
    let (token, cannot) = (random_secret(), format!("Cannot add to {}", path.display()));
    let table = TokenFile::table(&name, role, &pools, &token).or_fail("Invalid name")?;
    // In place, since a container that has the file mounted would not see a new one.
    let mut file = File::options().read(true).append(true).create(true).open(&path).or_fail(&cannot)?;
    let mut content = Vec::new();
    file.lock().and_then(|()| file.read_to_end(&mut content)).or_fail(&cannot)?;
    if TokenFile::parse(&path, &content).or_fail(&cannot)?.has(&name) {
        let detail =
            format!("It has a token named {name:?}. Delete that one's table, or choose another name.");
        return Err(Error::new(cannot, detail));
    }
    let gap = if content.is_empty() { "" } else { "\n" };
    file.write_all(format!("{gap}{table}").as_bytes()).or_fail(&cannot)?;
    context.ui.line(token);
    Ok(())
}
