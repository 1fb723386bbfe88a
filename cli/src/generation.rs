//! `plan -generate-config-out`: reads the objects of imports that have no block, and plans with blocks made from them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use nigari_config::{Config, GeneratedBlocks, Import};
use nigari_coordinator::Goal;
use nigari_graph::{Plan, PlanMode, PlanOptions};
use nigari_render::generated;
use nigari_value::addr::{AbsResource, InstanceKey, ModuleInstance, Resource, Target};
use nigari_value::{Diagnostic, Diagnostics};

use crate::configuration::{self, Directory};
use crate::context::Context;
use crate::engine::{self, Job, Run};
use crate::error::{Error, OrFail, Result};
use crate::flags::RunArgs;
use crate::follow::{Presentation, follow};

/// Writes the blocks to `out`, if there are any, and starts the plan.
pub fn start(
    context: &Context,
    args: &RunArgs,
    may_ask: bool,
    options: PlanOptions,
    out: &Path,
) -> Result<Run> {
    if options.mode != PlanMode::Normal || args.execution.detach {
        return Err(Error::conflict(
            "-generate-config-out does not go with -destroy, -refresh-only or -detach.",
        ));
    }
    if out.symlink_metadata().is_ok() {
        let detail =
            format!("Configuration is generated only into a new file, and {} exists.", out.display());
        return Err(Error::new("Target generated file already exists", detail));
    }
    configuration::require_files(context)?;
    context.ui.postpone_warnings();
    let directory = Directory::open_to_plan(context, &args.variables, may_ask)?;
    let (state, written) = (directory.locate(context, &args.state)?, directory.load(context)?);
    let start = |inputs, options| {
        engine::start(
            context,
            Job { inputs, goal: Goal::Plan(options), state: state.clone(), lock: args.lock },
            &args.execution,
        )
    };
    let imports = written.config.imports_to_generate()?;
    if imports.is_empty() {
        return start(written.clone(), options);
    }
    let with_file = |text: &str, blocks: GeneratedBlocks| {
        let file = (&*out.to_string_lossy(), text);
        let mut loaded =
            Config::load_with_generated(&context.dir, &context.data_dir, &directory.options, file, blocks);
        loaded.diagnostics.retain(Diagnostic::is_error);
        context.ui.loaded(loaded).map(|config| written.with_config(config))
    };

    let placeholders =
        imports.iter().map(|(addr, import)| generated::resource(addr, import.provider.as_ref(), None));
    let placeholders = placeholders.collect::<std::result::Result<Vec<_>, _>>()?.join("\n");
    let inputs =
        with_file(&placeholders, imports.keys().map(|addr| (Resource::clone(addr), None)).collect())?;
    let targets = imports.keys().map(|addr| Target::Resource(in_root(addr))).collect();
    let reading =
        start(inputs, PlanOptions { targets, skip_refresh: options.skip_refresh, ..PlanOptions::default() })?;
    let mut read = None;
    // The plan that follows repeats the warnings.
    let (diagnostics, _) = context.ui.holding(|| {
        read = Some(follow(context, reading, Presentation::silent()).into_plan()?);
        Ok(())
    });
    context.ui.check(&diagnostics.errors().cloned().collect::<Diagnostics>())?;
    let blocks = blocks(&imports, &*read.ok_or(Error::REPORTED)?)?;
    if blocks.is_empty() {
        return start(written.clone(), options);
    }

    let text = generated::file(blocks.values().map(|(id, block)| (id.as_str(), block.as_str())));
    // Loaded first, since afterwards the file may be among the module's own.
    let inputs = with_file(&text, blocks.into_iter().map(|(addr, (_, block))| (addr, Some(block))).collect());
    let saved = File::create_new(out).and_then(|mut file| file.write_all(text.as_bytes()));
    saved.or_fail(format_args!("Cannot write {}", out.display()))?;
    let detail = format!(
        "It is in {}. Review it before you apply: a provider may not accept all of it.",
        out.display()
    );
    context.ui.warn("Configuration was generated", detail);
    start(inputs?, options)
}

fn in_root(addr: &Resource) -> AbsResource {
    AbsResource { module: ModuleInstance::root(), resource: addr.clone() }
}

/// Each import's id and block, from the plan that read its object.
fn blocks(
    imports: &BTreeMap<&Resource, &Import>,
    read: &Plan,
) -> Result<BTreeMap<Resource, (String, String)>> {
    let mut blocks = BTreeMap::new();
    for change in read
        .changes
        .iter()
        .filter(|change| change.addr.module.is_root() && change.addr.key == InstanceKey::None)
    {
        let addr = &change.addr.resource;
        let schema =
            read.provider(change.provider).and_then(|provider| read.schemas.get(&provider.config.source));
        let schema = schema.and_then(|schema| schema.resource(addr.mode, &addr.kind));
        if let Some((import, schema)) = imports.get(addr).zip(schema) {
            let block =
                generated::resource(addr, import.provider.as_ref(), Some((&*schema.block, &change.before)))?;
            blocks.insert(addr.clone(), (change.importing.clone().unwrap_or_default(), block));
        }
    }
    Ok(blocks)
}
