//! The `resource` blocks that `plan -generate-config-out` adds to the root module.

use std::collections::BTreeMap;
use std::path::Path;

use nigari_value::addr::{ConfigResource, InstanceAddr, Resource};
use nigari_value::{Diagnostic, Diagnostics};

use crate::early::Surroundings;
use crate::files::SourceFile;
use crate::report::Report;
use crate::{Config, Import, LoadOptions, Loaded, Manifest, Snapshot, load};

/// The text of each block, or `None` for a placeholder: an empty block whose object is only read.
pub type GeneratedBlocks = BTreeMap<Resource, Option<String>>;

impl Config {
    /// The imports whose targets have no block, in order of address.
    pub fn imports_to_generate(&self) -> Result<BTreeMap<&Resource, &Import>, Diagnostics> {
        let (mut found, mut errors) = (BTreeMap::new(), Diagnostics::new());
        for import in &self.root().imports {
            let module = self.module(&import.to.module.iter().map(|(name, _)| name.clone()).collect());
            let cause = match &import.to {
                to if module.is_some_and(|module| module.resources.contains_key(&to.resource)) => continue,
                to if !to.module.is_empty() => "Blocks are generated only in the root module.",
                to if to.key.is_some() => "A block with count or for_each is not generated.",
                to => {
                    found.insert(&to.resource, import);
                    continue;
                }
            };
            let detail = format!("{cause} Write one for {} first.", import.to.resource);
            errors.push(Diagnostic::error("Cannot generate this configuration", detail).at(&import.to.span));
        }
        if errors.is_empty() { Ok(found) } else { Err(errors) }
    }

    /// Loads as if the root module had one more file, whose name and text are `file` and which holds `blocks`.
    pub fn load_with_generated(
        dir: &Path,
        data_dir: &Path,
        options: &LoadOptions,
        (name, text): (&str, &str),
        blocks: GeneratedBlocks,
    ) -> Loaded<Self> {
        let mut report = Report::default();
        let Some(mut manifest) = report.ok(Manifest::read(&dir.join(data_dir))) else {
            return report.finish(None);
        };
        let mut surroundings = Surroundings::new(options, Some(dir));
        surroundings.overlay.file = Some(SourceFile { name: name.into(), text: text.into() });
        let (config, report) =
            load::build(&surroundings, &mut manifest, Snapshot { generated: blocks, ..Snapshot::default() });
        report.finish(config)
    }
}

impl Snapshot {
    pub fn generated_block(&self, addr: &InstanceAddr) -> Option<&str> {
        self.generated.get(&addr.resource).filter(|_| addr.module.is_root())?.as_deref()
    }

    pub fn is_placeholder(&self, addr: &ConfigResource) -> bool {
        addr.module.is_root() && self.generated.get(&addr.resource) == Some(&None)
    }
}
