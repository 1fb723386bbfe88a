//! `nigari providers lock` and `mirror`: providers' packages for any platform, without installing them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use nigari_config::{Config, Constraints, Registry};
use nigari_install::{Authority, CliConfig, Platform, ProviderLocker, ProviderMirrorer, Services};
use nigari_value::addr::ProviderSource;

use crate::configuration::{Directory, workdir};
use crate::context::Context;
use crate::downloads::Downloads;
use crate::error::{Error, OrFail, Result};
use crate::flags::VarArgs;

#[derive(clap::Args)]
struct Wanted {
    /// Take the packages for this platform; repeatable [default: this machine's]
    #[arg(long, value_name = "OS_ARCH")]
    platform: Vec<Platform>,
    #[command(flatten)]
    variables: VarArgs,
}

impl Wanted {
    fn platforms(&self) -> Vec<Platform> {
        if self.platform.is_empty() { vec![Platform::current()] } else { self.platform.clone() }
    }

    fn providers(&self, context: &Context) -> Result<(BTreeMap<ProviderSource, Constraints>, Registry)> {
        let options = Directory::open(context, &self.variables)?.options;
        let config = context.ui.loaded(Config::load(&context.dir, &context.data_dir, &options))?;
        Ok((config.providers(), options.registry))
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  nigari providers lock -platform=linux_amd64 -platform=darwin_arm64")]
pub struct LockArgs {
    /// Lock only these providers
    providers: Vec<String>,
    /// Take the packages from this filesystem mirror, and not from their registries
    #[arg(long, value_name = "DIR", conflicts_with = "net_mirror")]
    fs_mirror: Option<PathBuf>,
    /// Take the packages from this network mirror, and not from their registries
    #[arg(long, value_name = "URL")]
    net_mirror: Option<String>,
    #[command(flatten)]
    wanted: Wanted,
}

pub fn lock(args: LockArgs, context: &Context) -> Result {
    const INVALID: &str = "Invalid provider argument";
    let (mut needed, registry) = args.wanted.providers(context)?;
    if !args.providers.is_empty() {
        let named = |text: &String| {
            let source = registry.provider(text).or_fail(INVALID)?;
            let unneeded = || Error::new(INVALID, format!("The configuration does not need {source}."));
            needed.get(&source).cloned().ok_or_else(unneeded).map(|allowed| (source, allowed))
        };
        needed = args.providers.iter().map(named).collect::<Result<_>>()?;
    }
    let authority = match (args.fs_mirror, args.net_mirror) {
        (Some(folder), _) => Authority::FilesystemMirror(folder),
        (None, Some(url)) => Authority::NetworkMirror(url),
        (None, None) => Authority::Registry,
    };
    let (settings, downloads) = (CliConfig::load(&context.original_dir)?, Downloads::new(&context.ui));
    let (workdir, services) = (&workdir(context), &Services::new(&settings, &downloads));
    let locker =
        ProviderLocker { workdir, services, registry, authority, platforms: &args.wanted.platforms() };
    let outcome = match locker.lock(&needed)? {
        true => "The lock file is updated; commit it.",
        false => "The lock file already has these checksums.",
    };
    let palette = context.ui.palette();
    context.ui.line(format_args!("{}Success!{} {outcome}", palette.green, palette.reset));
    Ok(())
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  nigari providers mirror -platform=linux_amd64 /srv/providers")]
pub struct MirrorArgs {
    /// The mirror's folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    wanted: Wanted,
}

pub fn mirror(args: MirrorArgs, context: &Context) -> Result {
    let (needed, _) = args.wanted.providers(context)?;
    let (settings, downloads) = (CliConfig::load(&context.original_dir)?, Downloads::new(&context.ui));
    let (workdir, services) = (&workdir(context), &Services::new(&settings, &downloads));
    Ok(ProviderMirrorer { workdir, services, folder: &args.folder, platforms: &args.wanted.platforms() }
        .mirror(&needed)?)
}
