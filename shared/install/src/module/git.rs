//! Clones a module package with the user's own git, so that their credentials and settings apply.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Command;
use std::{env, ffi::OsString};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use url::Url;

use super::fetch::take_parameter;
use crate::error::{AtPath, Error, Result};
use crate::services::run;
use crate::staging::Staging;

/// The URL's parameters `ref`, `depth` and `sshkey` say how.
pub(super) fn clone(mut url: Url, target: &Path) -> Result<()> {
    let invalid = |name: &str| Error::Unavailable(format!("the {name} parameter of its address is invalid"));
    let reference = take_parameter(&mut url, "ref").filter(|reference| !reference.is_empty());
    if reference.as_ref().is_some_and(|reference| reference.starts_with('-')) {
        return Err(invalid("ref"));
    }
    let depth = take_parameter(&mut url, "depth")
        .map(|depth| depth.parse::<u32>())
        .transpose()
        .map_err(|_| invalid("depth"))?;
    let depth = depth.filter(|depth| *depth > 0).map(|depth| format!("--depth={depth}"));

    let staging = Staging::beside(target)?;
    let mut environment: Vec<(&str, OsString)> = Vec::new();
    if let Some(key) = take_parameter(&mut url, "sshkey") {
        // A query turns an unescaped plus sign into a space.
        let key = STANDARD.decode(key.replace(' ', "+")).map_err(|_| invalid("sshkey"))?;
        let path = staging.scratch("key");
        let file = File::options().write(true).create_new(true).mode(0o600).open(&path);
        file.and_then(|mut file| file.write_all(&key)).at(&path)?;
        let ssh = env::var("GIT_SSH_COMMAND").unwrap_or_else(|_| "ssh".to_owned());
        environment.push(("GIT_SSH_COMMAND", format!("{ssh} -i \"$NIGARI_GIT_KEY\"").into()));
        environment.push(("NIGARI_GIT_KEY", path.into()));
    }
    let git = |dir: &Path, arguments: &[&str]| {
        let mut command = Command::new("git");
        // Inside a git hook these would point every step at the user's own repository.
        command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
        run(command.current_dir(dir).envs(environment.iter().cloned()).args(arguments), "git")
    };

    let mut arguments = vec!["clone", "--quiet"];
    arguments.extend(depth.as_deref());
    if let (Some(reference), Some(_)) = (&reference, &depth) {
        arguments.extend(["--branch", reference]);
    }
    arguments.extend(["--", url.as_str(), "content"]);
    git(&staging.scratch(""), &arguments)?;
    if let (Some(reference), None) = (&reference, &depth) {
        git(&staging.content(), &["checkout", "--quiet", reference, "--"])?;
    }
    if staging.content().join(".gitmodules").exists() {
        git(&staging.content(), &["submodule", "update", "--quiet", "--init", "--recursive"])?;
    }
    staging.commit()
}
