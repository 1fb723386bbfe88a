//! Test files: what they say, and the configuration that each of their runs plans.

mod decode;
mod model;
mod prepare;
mod stand_ins;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{fs, io};

use arcstr::ArcStr;
use nigari_value::addr::ProviderSource;
use nigari_value::{Diagnostic, Diagnostics};

pub use self::model::*;
pub use self::prepare::{Bindings, Preparation};
use crate::early::Surroundings;
use crate::overlay::Overlay;
use crate::report::Report;
use crate::{
    Config, Constraints, LoadOptions, Loaded, Locator, Manifest, ModuleRequest, Registry, Snapshot,
    clean_path, load, read_text,
};

/// Where test files are looked for, besides the root module's own folder.
pub const DEFAULT_TEST_DIRECTORY: &str = "tests";

/// A configuration with its test files, in order of name.
pub struct Suite {
    pub config: Config,
    pub files: Vec<TestFile>,
    /// The modules that runs name, each loaded as a root module, by [`Helper::key`].
    pub helpers: BTreeMap<String, Config>,
}

/// How much is asked of a suite when it is loaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rigour {
    /// Each configuration must be whole without what a test file adds.
    Validate,
    /// A configuration may count on the provider blocks of the test files.
    Test,
    /// Whether the parts fit together is left for the commands that follow.
    Install,
}

impl Suite {
    /// Loads with the modules that `init` installed.
    pub fn load(
        dir: &Path,
        data_dir: &Path,
        tests: &str,
        options: &LoadOptions,
        rigour: Rigour,
    ) -> Loaded<Self> {
        let mut report = Report::default();
        match report.ok(Manifest::read(&dir.join(data_dir))) {
            Some(mut manifest) => Self::locate(dir, &mut manifest, tests, options, rigour),
            None => report.finish(None),
        }
    }

    /// `locator` finds or installs each module.
    pub fn locate(
        dir: &Path,
        locator: &mut dyn Locator,
        tests: &str,
        options: &LoadOptions,
        rigour: Rigour,
    ) -> Loaded<Self> {
        let mut report = Report::default();
        let names = file_names(dir, tests, &mut report);
        let read = |name: &String| {
            let text = report.ok(read_text(&dir.join(name), name))?;
            decode::file(&name.into(), &text, options.registry, &mut report)
        };
        let files: Vec<_> = names.iter().filter_map(read).collect();
        let adds_aliases =
            files.iter().flat_map(|file| file.providers.keys()).any(|local| local.alias.is_some())
                || files.iter().flat_map(|file| &file.runs).any(|run| !run.providers.is_empty());
        let lenient = rigour == Rigour::Install || (rigour == Rigour::Test && adds_aliases);
        let mut load = |helper: Option<&Helper>| {
            let (config, found) = build(dir, locator, options, helper, Overlay::default());
            report.sources.extend(&found.sources);
            report.diagnostics.extend(found.diagnostics);
            report.mismatches.extend(found.mismatches.into_iter().filter(|_| !lenient));
            config
        };
        let config = load(None);
        let helpers = files.iter().flat_map(|file| &file.runs).filter_map(|run| run.helper.as_ref());
        let helpers = helpers.filter_map(|helper| Some((helper.key.clone(), load(Some(helper))?))).collect();
        let suite = config.map(|config| Self { config, files, helpers });
        if let Some(suite) = &suite {
            suite.files.iter().for_each(|file| drop(suite.provider_sources(file, &mut report.diagnostics)));
        }
        report.finish(suite)
    }

    /// What a run plans, as its files have it.
    pub fn config_of(&self, run: &Run) -> &Config {
        run.helper.as_ref().and_then(|helper| self.helpers.get(&helper.key)).unwrap_or(&self.config)
    }

    /// Every provider that the configuration, a test file or a helper module needs.
    pub fn providers(&self) -> BTreeMap<ProviderSource, Constraints> {
        let mut providers = self.config.providers();
        let of_files = self.files.iter().flat_map(|file| self.providers_of(file));
        for (source, allowed) in self.helpers.values().flat_map(Config::providers).chain(of_files) {
            providers.entry(source).or_default().add(&allowed);
        }
        providers
    }

    /// The providers that a file's own `provider` blocks need.
    pub fn providers_of(&self, file: &TestFile) -> BTreeMap<ProviderSource, Constraints> {
        let claimed = self.provider_sources(file, &mut Diagnostics::new());
        let real = file.providers.iter().filter(|(_, provider)| provider.mock.is_none());
        let source = |name| claimed.get(name).cloned().unwrap_or_else(|| source_in(&self.config, name));
        real.map(|(local, _)| (source(&local.name), Constraints::default())).collect()
    }

    /// A test file has no `required_providers`: each name means what the first run that uses it takes it for.
    fn provider_sources(
        &self,
        file: &TestFile,
        errors: &mut Diagnostics,
    ) -> BTreeMap<ArcStr, ProviderSource> {
        let mut claimed = BTreeMap::new();
        for run in &file.runs {
            let config = self.config_of(run);
            for (inner, outer, provider) in
                file.providers_for(run).filter(|(.., provider)| provider.mock.is_none())
            {
                if run.providers.is_empty() && !config.root().provider_sources.contains_key(&inner.name) {
                    continue;
                }
                let source = source_in(config, &inner.name);
                let first = claimed.entry(outer.name.clone()).or_insert_with(|| source.clone());
                if *first != source {
                    let detail = format!(
                        "The run {:?} takes {outer} for a configuration of {source}, and an earlier one for {first}.",
                        run.name
                    );
                    errors.push(Diagnostic::error("Provider type mismatch", detail).at(&provider.block.span));
                }
            }
        }
        claimed
    }
}

/// The provider behind a local name of the root module.
fn source_in(config: &Config, name: &ArcStr) -> ProviderSource {
    let declared = config.root().provider_sources.get(name).cloned();
    declared.unwrap_or_else(|| config.snapshot.registry.implied_provider(name))
}

/// Loads the working directory's module, or a helper as if it were the root.
fn build(
    dir: &Path,
    locator: &mut dyn Locator,
    options: &LoadOptions,
    helper: Option<&Helper>,
    overlay: Overlay,
) -> (Option<Config>, Report) {
    let load = |options: &LoadOptions, locator: &mut dyn Locator| {
        let mut surroundings = Surroundings::new(options, Some(dir));
        surroundings.overlay = overlay;
        load::build(&surroundings, locator, Snapshot::default())
    };
    let Some(Helper { key, call }) = helper else { return load(options, locator) };
    let request = ModuleRequest { key: key.clone(), call, caller_dir: "." };
    let mut report = Report::default();
    let located = locator.locate(&[request], options.registry).pop();
    let Some(folder) = located.and_then(|found| report.ok(found.map_err(|error| error.or_at(&call.span))))
    else {
        return (None, report);
    };
    load(&LoadOptions { root: folder.into(), ..options.clone() }, &mut Beneath { key, locator })
}

/// Keeps a helper's own calls under its key in the manifest.
struct Beneath<'a> {
    key: &'a str,
    locator: &'a mut dyn Locator,
}

impl Locator for Beneath<'_> {
    fn locate(
        &mut self,
        requests: &[ModuleRequest<'_>],
        registry: Registry,
    ) -> Vec<Result<String, Diagnostic>> {
        let requests = requests
            .iter()
            .map(|inner| ModuleRequest { key: format!("{}.{}", self.key, inner.key), ..*inner });
        self.locator.locate(&requests.collect::<Vec<_>>(), registry)
    }
}

/// The test files of the root module's folder and of `tests`. A `.tofutest` file hides its `.tftest` twin.
fn file_names(dir: &Path, tests: &str, report: &mut Report) -> BTreeSet<String> {
    const ENDINGS: [(&str, &str); 2] = [(".tftest.hcl", ".tofutest.hcl"), (".tftest.json", ".tofutest.json")];
    let mut names = BTreeSet::new();
    for folder in [".", tests].into_iter().filter(|_| !tests.is_empty()) {
        match fs::read_dir(dir.join(folder)).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
            Ok(entries) => {
                let files = entries.iter().filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_dir()));
                let found =
                    files.map(|entry| entry.file_name().to_string_lossy().into_owned()).filter(|name| {
                        !name.starts_with('.')
                            && ENDINGS.iter().any(|(tf, tofu)| name.ends_with(tf) || name.ends_with(tofu))
                    });
                names.extend(found.map(|name| clean_path(&format!("{folder}/{name}"))));
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                let error =
                    Diagnostic::error("Cannot read the test directory", format!("{folder}: {error}."));
                report.diagnostics.push(error);
            }
            Err(_) if folder == DEFAULT_TEST_DIRECTORY => {}
            Err(_) => {
                let detail = format!("There is no {folder} to look for test files in.");
                report.diagnostics.push(Diagnostic::warning("Test directory does not exist", detail));
            }
        }
    }
    let twin =
        |name: &str| ENDINGS.iter().find_map(|(tf, tofu)| Some(format!("{}{tofu}", name.strip_suffix(tf)?)));
    names.iter().filter(|name| twin(name).is_none_or(|twin| !names.contains(&twin))).cloned().collect()
}
