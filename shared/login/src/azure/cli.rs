//! Asks the `az` program. The vendor's crate needs version 2.54 of it, and cannot tell its subscription.

use std::process::Command;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Settings, Token};
use crate::{Error, Result};

pub(super) fn token(resource: &str, settings: &Settings) -> Result<Token> {
    #[derive(Deserialize)]
    struct Answer {
        #[serde(rename = "accessToken")]
        secret: String,
        /// Older versions lack it, and are then asked each time.
        #[serde(default)]
        expires_on: i64,
    }
    // `az` refuses the two together.
    let account = [("--subscription", "subscription_id"), ("--tenant", "tenant_id")]
        .into_iter()
        .find_map(|(flag, name)| Some((flag, settings.text(name)?)));
    let mut arguments = vec!["get-access-token", "--resource", resource];
    arguments.extend(account.iter().flat_map(|(flag, id)| [*flag, id.as_str()]));
    let Answer { secret, expires_on } = ask(&arguments)?;
    Ok(Token { secret, expires: expires_on })
}

pub(super) fn subscription() -> Result<String> {
    #[derive(Deserialize)]
    struct Answer {
        id: String,
    }
    ask(&["show"]).map(|Answer { id }| id)
}

pub(super) fn is_installed() -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).any(|dir| dir.join("az").is_file())
}

fn ask<T: DeserializeOwned>(arguments: &[&str]) -> Result<T> {
    let failed = |cause: &dyn std::fmt::Display| Error::Denied(format!("the program az failed: {cause}"));
    let output = Command::new("az").arg("account").args(arguments).args(["-o", "json"]).output();
    let output = output.map_err(|error| failed(&error))?;
    if !output.status.success() {
        return Err(failed(&String::from_utf8_lossy(&output.stderr).trim()));
    }
    serde_json::from_slice(&output.stdout).map_err(|_| failed(&"its answer is not the expected JSON"))
}
