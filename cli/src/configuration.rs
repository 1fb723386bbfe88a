//! Loads the working directory's configuration and variables, or those of a saved plan, for the planner.

use std::collections::BTreeMap;
use std::sync::Arc;

use nigari_backend::StateLocation;
use nigari_config::testing::{Rigour, Suite};
use nigari_config::{Config, Inputs, LoadOptions, Module, RootModule, Unset};
use nigari_graph::{Plan, Plugin};
use nigari_install::{CliConfig, Workdir};
use nigari_value::Value;

use crate::backend::{self, StateArgs};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::flags::{TestArgs, VarArgs};
use crate::ui::Echo;

/// The root module as far as it loads without its calls: enough to find the state.
pub struct Directory {
    pub options: LoadOptions,
    pub root: RootModule,
}

impl Directory {
    pub fn open(context: &Context, variables: &VarArgs) -> Result<Self> {
        Self::with_inputs(context, ".", collect(context, variables)?)
    }

    fn with_inputs(context: &Context, root: &str, inputs: Inputs) -> Result<Self> {
        let workspace = backend::workspace(context)?.into();
        let options = LoadOptions {
            inputs,
            workspace,
            registry: workdir(context).registry(),
            unset: Unset::Unknown,
            root: root.into(),
        };
        let root = context.ui.loaded(RootModule::load(&context.dir, &options))?;
        Ok(Self { options, root })
    }

    /// Opens it for a command that needs every variable, and asks for the missing ones if it may.
    pub fn open_to_plan(context: &Context, variables: &VarArgs, may_ask: bool) -> Result<Self> {
        Self::open_to_plan_in(context, ".", variables, may_ask)
    }

    /// With the root module in another folder. Variable files, providers and the state stay the working directory's.
    pub fn open_to_plan_in(
        context: &Context,
        root: &str,
        variables: &VarArgs,
        may_ask: bool,
    ) -> Result<Self> {
        let mut directory = Self::with_inputs(context, root, collect(context, variables)?)?;
        let missing = directory.options.inputs.missing(&directory.root.module);
        if may_ask && context.ui.shows_text() && !missing.is_empty() {
            let mut inputs = directory.options.inputs.clone();
            for variable in missing {
                let echo = if variable.sensitive || variable.ephemeral { Echo::Hidden } else { Echo::Shown };
                let question = format!("var.{}", variable.name);
                inputs.answer(
                    &variable.name,
                    context.ui.ask(&question, variable.description.as_deref().unwrap_or_default(), echo)?,
                );
            }
            directory = Self::with_inputs(context, root, inputs)?;
        }
        directory.options.unset = Unset::Error;
        Ok(directory)
    }

    /// Opens it with the variable files of the test directory too.
    pub fn open_to_test(context: &Context, variables: &VarArgs, tests: &TestArgs) -> Result<Self> {
        let inputs = collect(context, variables)?.with_folder(&context.dir, tests.test_directory.as_ref());
        Self::with_inputs(context, ".", context.ui.loaded(inputs)?)
    }

    /// Loads every module, with the test files and their helper modules.
    pub fn suite(&self, context: &Context, tests: &TestArgs, rigour: Rigour) -> Result<Suite> {
        context.ui.loaded(Suite::load(
            &context.dir,
            &context.data_dir,
            &tests.test_directory,
            &self.options,
            rigour,
        ))
    }

    pub fn locate(&self, context: &Context, state: &StateArgs) -> Result<StateLocation> {
        backend::locate(context, &self.root, state)
    }

    /// Loads every module, and finds the installed providers.
    pub fn load(&self, context: &Context) -> Result<nigari_planner::Inputs> {
        let config = context.ui.loaded(Config::load(&context.dir, &context.data_dir, &self.options))?;
        for_planner(context, config, &self.options.inputs)
    }
}

/// An empty directory would plan to destroy everything, and is more likely the wrong directory.
pub fn require_files(context: &Context) -> Result {
    if nigari_config::has_configuration(&context.dir) {
        return Ok(());
    }
    let detail = format!(
        "{} has no .tf or .tofu files. To destroy what its state holds, run `nigari destroy`.",
        context.dir.display()
    );
    Err(Error::new("No configuration files", detail))
}

/// The configuration inside a saved plan.
pub fn of_plan(context: &Context, plan: &Plan, inputs: &Inputs) -> Result<Config> {
    let mut loaded = Config::from_snapshot(&plan.config, inputs);
    // Its warnings were shown when the plan was made.
    loaded.diagnostics.retain(|diagnostic| diagnostic.is_error());
    context.ui.loaded(loaded)
}

/// What applying a saved plan needs: its configuration, and the variables that are given again.
pub fn load_saved(context: &Context, plan: &Plan, variables: &VarArgs) -> Result<nigari_planner::Inputs> {
    let inputs = collect(context, variables)?;
    for_planner(context, of_plan(context, plan, &inputs)?, &inputs)
}

pub fn workdir(context: &Context) -> Workdir {
    Workdir::new(&context.dir, &context.data_dir)
}

pub fn collect(context: &Context, variables: &VarArgs) -> Result<Inputs> {
    let environment = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    context.ui.loaded(Inputs::collect(&context.dir, environment, &variables.0))
}

/// What the planner needs but for the values of variables.
pub fn unassigned(context: &Context, config: Config) -> Result<nigari_planner::Inputs> {
    for_planner(context, config, &Inputs::default())
}

pub fn for_planner(context: &Context, config: Config, inputs: &Inputs) -> Result<nigari_planner::Inputs> {
    crate::environment::warn_of_unsupported(&context.ui);
    context.ui.choose_deprecations(&config);
    let variables = given(context, inputs, config.root())?;
    let settings = CliConfig::load(&context.original_dir)?;
    let overridden = settings.dev_overrides(config.snapshot.registry);
    if !overridden.is_empty() {
        let names: Vec<String> = overridden.keys().map(ToString::to_string).collect();
        let detail = format!("The CLI configuration replaces these with local builds: {}.", names.join(", "));
        context.ui.warn("Providers under development", detail);
    }
    let traits = crate::traits::load(context, config.snapshot.registry)?;
    let plugins = workdir(context).plugins(Some(&config), &settings)?.into_iter().map(|plugin| {
        let traits = plugin.traits.clone().or_else(|| Some(traits.of(&plugin.source).clone()));
        Arc::new(Plugin { traits, ..plugin })
    });
    Ok(nigari_planner::Inputs {
        snapshot: Arc::new(config.snapshot.clone()),
        workspace: config.snapshot.workspace.to_string(),
        cwd: context.original_dir.to_string_lossy().into_owned(),
        plugins: plugins.collect(),
        variables,
        config: Arc::new(config),
    })
}

fn given(context: &Context, inputs: &Inputs, root: &Module) -> Result<BTreeMap<String, Value>> {
    let mut diagnostics = inputs.undeclared(root);
    let values = root
        .variables
        .values()
        .filter_map(|variable| Some((variable.name.to_string(), diagnostics.take(inputs.value(variable)?)?)));
    let values = values.collect();
    context.ui.check(&diagnostics).map(|()| values)
}
