//! What a command lays over the files of a configuration while it loads.

use std::collections::BTreeSet;
use std::rc::Rc;

use nigari_lang::Block;
use nigari_value::addr::ModulePath;

use crate::declarations::Declarations;
use crate::files::SourceFile;
use crate::{LocalProvider, Table};

#[derive(Default)]
pub(crate) struct Overlay {
    /// A further file of the root module.
    pub file: Option<SourceFile>,
    /// Blocks that join or replace those of the root module.
    pub providers: Table<LocalProvider, Block>,
    /// The modules of which only variables and outputs are left.
    pub hollow: BTreeSet<ModulePath>,
}

impl Overlay {
    pub fn adapt(&self, path: &ModulePath, mut declared: Rc<Declarations>) -> Rc<Declarations> {
        if path.is_root() && !self.providers.is_empty() {
            Rc::make_mut(&mut declared).providers.extend(self.providers.clone());
        }
        if !self.hollow.contains(path) {
            return declared;
        }
        Rc::new(Declarations {
            required_providers: declared.required_providers.clone(),
            variables: declared.variables.clone(),
            variable_overrides: declared.variable_overrides.clone(),
            outputs: declared.outputs.clone(),
            ..Declarations::default()
        })
    }
}
