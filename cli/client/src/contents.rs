//! Decides which of the client's files a job's bundle holds.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use nigari_bundle::{Archive, Packing, normalize};
use nigari_coordinator::{Goal, Job};
use nigari_graph::{Plan, RunId};
use nigari_proto::cluster::Outline;
use nigari_state::Attributes;
use nigari_value::addr::Mode;
use nigari_value::{Diagnostic, Diagnostics, Value};

use super::home::Home;
use super::{Submission, hints};

/// What the tools themselves keep in a data directory. All else there is the configuration's.
const TOOLS_OWN: [&str; 8] = [
    "environment",
    "modules",
    "nigari",
    "plugin-cache",
    "plugin_path",
    "plugins",
    "providers",
    "terraform.tfstate",
];

pub(super) struct Contents {
    pub archive: Archive,
    /// The files and folders that were asked for, all absolute.
    pub bundled: Vec<PathBuf>,
    pub outline: Outline,
}

/// The files and folders that a job asks for, all absolute and in order.
pub(super) fn bundled(job: &Job, submission: &Submission) -> Vec<PathBuf> {
    let modules = job.inputs.snapshot.folders().map(|folder| normalize(&job.dir.join(folder)));
    // A saved plan has its modules in it, and their folders need not be here.
    let modules = modules.filter(|folder| !matches!(job.goal, Goal::ApplySaved(_)) || folder.exists());
    let included = submission.include.iter().map(|path| normalize(&job.dir.join(path)));
    Vec::from_iter(BTreeSet::from_iter(modules.chain(included).chain([job.dir.clone()])))
}

/// `real_cwd` is `path.cwd` without its links.
pub(super) fn pack(
    run: RunId,
    job: &Job,
    submission: &Submission,
    real_cwd: &Path,
) -> Result<Contents, Diagnostic> {
    let bundled = bundled(job, submission);
    let data_dir = normalize(&job.dir.join(&submission.data_dir));
    let mut omitted = Home::own_files(&job.state);
    omitted.extend(TOOLS_OWN.map(|name| data_dir.join(name)));

    let declared = &job.inputs.config.root().variables;
    let is_ephemeral = |name: &str| declared.get(name).is_some_and(|variable| variable.ephemeral);
    // Besides the modules' files, the configuration has those that `-var-file` names.
    let read = job.inputs.config.sources.iter().map(|(name, _)| name.as_str());
    let is_module =
        |name: &&str| [".tf", ".tofu"].iter().any(|kind| name.trim_end_matches(".json").ends_with(kind));
    let var_files: Vec<_> =
        read.filter(|name| !is_module(name)).map(|name| normalize(&job.dir.join(name))).collect();
    let is_secret = |path: &Path| {
        let name = path.as_os_str().as_encoded_bytes();
        let has_variables = name.ends_with(b".tfvars")
            || name.ends_with(b".tfvars.json")
            || var_files.iter().any(|it| it == path);
        has_variables && assigned_in(path).iter().any(|name| is_ephemeral(name))
    };

    let mut needed: Vec<_> =
        fs::read_dir(&data_dir).into_iter().flatten().flatten().map(|it| it.path()).collect();
    needed.retain(|path| data_dir != job.dir && !path.is_symlink());
    if let Goal::ApplySaved(plan) = &job.goal {
        needed.extend(made_while_planning(plan, &job.dir));
    }
    needed.retain(|path| {
        bundled.iter().any(|top| path.starts_with(top))
            && !omitted.iter().any(|omitted| path.starts_with(omitted))
            && !is_secret(path)
    });
    omitted.push(data_dir);
    let packing = Packing {
        dir: &job.dir,
        bundled: &bundled,
        omitted: &omitted,
        needed: &needed,
        is_secret: &is_secret,
    };
    let archive = packing.pack(run)?;

    let mut outermost = bundled.clone();
    outermost.dedup_by(|path, above| path.starts_with(above));
    let mut paths: Vec<_> = outermost.iter().map(|path| (path.clone(), path.clone())).collect();
    let cwd = Path::new(&job.inputs.cwd);
    if cwd != real_cwd && !outermost.iter().any(|top| cwd.starts_with(top)) {
        for top in &outermost {
            match top.strip_prefix(real_cwd) {
                Ok(below) => paths.push((normalize(&cwd.join(below)), top.clone())),
                Err(_) if real_cwd.starts_with(top) => paths.push((cwd.to_owned(), real_cwd.to_owned())),
                Err(_) => {}
            }
        }
    }
    let names_one = |text: &str| paths.iter().any(|(known, _)| text.contains(&*known.to_string_lossy()));
    let makes_one = |text: &str| ["path.cwd", "abspath", "pathexpand"].iter().any(|word| text.contains(word));
    // Another root's output may be a path in its folder.
    let may_be_told_one = submission.include.iter().any(|path| job.dir.join(path).is_dir())
        && job.inputs.snapshot.texts().any(|text| text.contains("terraform_remote_state"));
    let is_named = job.inputs.snapshot.texts().any(|text| makes_one(text) || names_one(text))
        || job.inputs.variables.values().any(|value| has_text(value, &names_one))
        || may_be_told_one
        || submission.env.values().any(|value| names_one(value));
    Ok(Contents { archive, bundled, outline: Outline { paths, is_named } })
}

pub(super) fn warn_of_links(archive: &Archive) -> Option<Diagnostic> {
    let links = archive.outward_links.iter();
    let lines = links.map(|(link, target)| format!("{}: -include={}", link.display(), target.display()));
    let detail = format!(
        "They lead out of the bundle's folders. Send what each leads to, or name the link in .terraformignore:{}",
        hints::listed(lines)
    );
    (!archive.outward_links.is_empty()).then(|| Diagnostic::warning("Some links are not sent", detail))
}

fn has_text(value: &Value, wanted: &dyn Fn(&str) -> bool) -> bool {
    value.as_str().is_some_and(wanted) || value.values().any(|inner| has_text(inner, wanted))
}

/// The names that a file of variables sets.
pub(super) fn assigned_in(path: &Path) -> Vec<String> {
    let name = path.to_string_lossy();
    let Ok(text) = nigari_config::read_text(path, &name) else { return Vec::new() };
    let parse =
        if text.trim_start().starts_with('{') { nigari_lang::parse_json } else { nigari_lang::parse_native };
    let body = parse(&name.as_ref().into(), &text).ok();
    let attributes = body.map(|body| body.attributes(&mut Diagnostics::new())).unwrap_or_default();
    attributes.iter().map(|attribute| attribute.name.to_string()).collect()
}

/// The files here that the plan's data sources name, such as an archive. The apply will not make them again.
fn made_while_planning(plan: &Plan, dir: &Path) -> Vec<PathBuf> {
    let sources = plan.prior_state.instances().filter(|(addr, _)| addr.resource.mode == Mode::Data);
    let mut values: Vec<serde_json::Value> = sources
        .filter_map(|(_, instance)| match &instance.current.as_ref()?.attributes {
            Attributes::Json(text) => serde_json::from_str(text).ok(),
            Attributes::Flat(_) => None,
        })
        .collect();
    let mut files = Vec::new();
    while let Some(value) = values.pop() {
        match value {
            serde_json::Value::String(text) => {
                files.extend(Some(normalize(&dir.join(text))).filter(|it| it.is_file()))
            }
            serde_json::Value::Array(items) => values.extend(items),
            serde_json::Value::Object(entries) => values.extend(entries.into_values()),
            _ => {}
        }
    }
    files
}
