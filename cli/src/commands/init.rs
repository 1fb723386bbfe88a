//! `nigari init`: sets up the backend, and installs modules and providers.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use clap::{ArgAction, ValueEnum};
use nigari_config::testing::Rigour;
use nigari_config::{Registry, has_configuration};
use nigari_install::{
    CliConfig, LockMode, ModuleInstaller, ProviderInstaller, Selection, Services, SharedPackages,
};
use nigari_value::addr::ProviderSource;

use crate::backend::{self, InitArgs, StateArgs};
use crate::configuration::{Directory, workdir};
use crate::context::Context;
use crate::downloads::Downloads;
use crate::engine;
use crate::error::{Error, Result};
use crate::flags::{AllArgs, InputArgs, LockArgs, TestArgs, VarArgs};
use crate::roots::{Estate, Root};

#[derive(clap::Args)]
pub struct Args {
    /// Take the newest providers and modules that the constraints allow
    #[arg(long)]
    upgrade: bool,
    /// Copy this module into the directory first, which must be empty
    #[arg(long, value_name = "SOURCE", conflicts_with = "all")]
    from_module: Option<String>,
    /// Install modules
    #[arg(long, action = ArgAction::Set, default_value_t = true, value_name = "BOOL")]
    get: bool,
    /// Check providers against the lock file, but never change it
    #[arg(long, value_name = "MODE")]
    lockfile: Option<LockFileMode>,
    /// Take providers from this mirror folder only; repeatable
    #[arg(long, value_name = "DIR")]
    plugin_dir: Vec<PathBuf>,
    #[command(flatten)]
    tests: TestArgs,
    #[command(flatten)]
    variables: VarArgs,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    lock: LockArgs,
    #[command(flatten)]
    backend: InitArgs,
    #[command(flatten)]
    roots: AllArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum LockFileMode {
    Readonly,
}

/// What `-all` gives each root in place of the flags' own values.
struct Given<'a> {
    variables: &'a VarArgs,
    backend: InitArgs,
    input: InputArgs,
    packages: Arc<SharedPackages>,
}

pub fn run(args: Args, context: &Context) -> Result {
    if args.roots.all {
        return all(&args, context);
    }
    let given = Given {
        variables: &args.variables,
        backend: args.backend.clone(),
        input: args.input,
        packages: Arc::default(),
    };
    install(&args, &given, context, context)?;
    let palette = context.ui.palette();
    let next = match (has_configuration(&context.dir), context.in_automation()) {
        (false, _) => Some("This directory has no .tf or .tofu files yet.".to_owned()),
        (true, false) => Some(format!("Run \"{} plan\" to see what would change.", crate::program::name())),
        (true, true) => None,
    };
    context
        .ui
        .line(format_args!("{}OpenTofu has been successfully initialized!{}", palette.green, palette.reset));
    next.into_iter().for_each(|next| context.ui.line(next));
    Ok(())
}

fn all(args: &Args, top: &Context) -> Result {
    let estate = Estate::find(top, &args.roots.choice, &args.variables)?;
    let packages = Arc::<SharedPackages>::default();
    let results = estate.each(&top.ui, |Root { context, variables, backend_config, .. }| {
        let backend = args.backend.for_root(backend_config, &top.dir);
        install(
            args,
            &Given {
                variables,
                backend: backend.clone(),
                input: InputArgs::default(),
                packages: packages.clone(),
            },
            top,
            context,
        )?;
        backend::note_settings(context, &backend, backend_config)?;
        // So that a command in that root alone, of any tool, finds the same state.
        context.workspace.as_ref().map_or(Ok(()), |name| backend::select(context, name))
    })?;
    estate.require_all(&results, "initialized")?;
    let nigari_render::Palette { green, reset, .. } = top.ui.palette();
    top.ui.line(format_args!(
        "{green}Every root has been successfully initialized, {} in all.{reset}",
        results.len()
    ));
    Ok(())
}

/// `top` is where the command was given.
fn install(args: &Args, given: &Given, top: &Context, context: &Context) -> Result {
    let lock_mode = args.lockfile.map_or(LockMode::Update, |LockFileMode::Readonly| LockMode::ReadOnly);
    if args.upgrade && lock_mode == LockMode::ReadOnly {
        let detail = "-upgrade changes the lock file, which -lockfile=readonly forbids.";
        return Err(Error::conflict(detail));
    }
    let selection = if args.upgrade { Selection::Upgrade } else { Selection::Keep };
    let mut settings = CliConfig::load(&context.original_dir)?;
    if !args.plugin_dir.is_empty() {
        settings.restrict_to(args.plugin_dir.iter().map(|dir| top.dir.join(dir)));
    }
    let downloads = Downloads::new(&context.ui);
    if let Some(source) = args.from_module.as_deref().filter(|source| !source.is_empty()) {
        let services = Services::new(&settings, &downloads);
        nigari_install::copy_module(&workdir(context), &services, source, Registry::default())?;
    }
    let mut directory = Directory::open(context, given.variables)?;
    backend::init(context, &directory.root, &given.backend, given.input, args.lock)?;
    if args.backend.is_enabled()
        && let Some((name, host)) = backend::current(context, &directory.root)?.host_alias()
    {
        settings.set_alias(name, host);
    }
    let in_state =
        if args.backend.is_enabled() { providers_in_state(context, &directory)? } else { BTreeSet::new() };

    let workdir = workdir(context);
    let registry = workdir.locked_registry().or_else(|| Registry::of(&in_state)).unwrap_or_default();
    directory.options.registry = registry;
    let services = Services::new(&settings, &downloads).sharing(given.packages.clone());
    let suite = if args.get {
        let installer = ModuleInstaller::new(&workdir, &services, selection);
        context.ui.loaded(installer.install(&directory.options, &args.tests.test_directory))?
    } else {
        directory.suite(context, &args.tests, Rigour::Test)?
    };

    let mut needed = suite.providers();
    for source in &in_state {
        needed.entry(suite.config.adopt(source)).or_default();
    }
    let start = &context.original_dir;
    let installer =
        ProviderInstaller { workdir: &workdir, services: &services, start, registry, selection, lock_mode };
    context.ui.check(&installer.install(needed))
}

/// They are needed to destroy objects that the configuration no longer has.
pub fn providers_in_state(context: &Context, directory: &Directory) -> Result<BTreeSet<ProviderSource>> {
    let state = engine::read_state(context, &directory.locate(context, &StateArgs::default())?)?;
    Ok(state.resources().map(|(_, resource)| resource.provider.source.clone()).collect())
}
