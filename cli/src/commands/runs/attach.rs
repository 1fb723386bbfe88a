//! `nigari runs attach`: becomes a run's client.

use nigari_client::Attachment;
use nigari_coordinator::cluster::{Phase, Secrets, state_key};

use super::Selection;
use crate::configuration::Directory;
use crate::context::Context;
use crate::engine;
use crate::error::Result;
use crate::flags::{InputArgs, PassEnvArgs, SecretArgs};
use crate::follow::{Presentation, Purpose, follow};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    pass_env: PassEnvArgs,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    secrets: SecretArgs,
}

pub fn run(args: Args, context: &Context) -> Result {
    let (client, run) = args.selection.find(context)?;
    let secrets = Secrets { env: args.pass_env.variables()?, ..Secrets::default() };
    let mut attachment = Attachment { home: None, secrets, plugins: Vec::new() };
    // Anywhere but in the run's own directory, the command only watches.
    let location = args.selection.locate(context).ok().filter(|here| {
        state_key(here).is_ok_and(|key| nigari_backend::StateLocation::is_same_name(&run.state, &key))
    });
    attachment.home = location.clone().map(|location| (location, context.dir.clone()));
    // After a takeover the run may need its ephemeral variables and its provider binaries again.
    if location.is_some()
        && !matches!(run.phase, Phase::Ended { .. })
        && nigari_config::has_configuration(&context.dir)
    {
        let inputs = Directory::open(context, &args.selection.variables)?.load(context)?;
        attachment.secrets.variables = Secrets::split(&inputs).0;
        attachment.plugins = inputs.plugins;
    }
    let attached = client.attach(run.id, attachment)?;
    engine::catch_interrupts(&attached);
    let presentation = Presentation::new(context, Purpose::Apply, args.secrets, args.input);
    let result = follow(context, attached, presentation).result;
    if let Some(location) = location.filter(|_| run.uncollected) {
        engine::read_state_in(context, &location, &args.selection.cluster.into())?;
    }
    result
}
