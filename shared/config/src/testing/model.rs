//! What a test file declares, as plain data.

use arcstr::ArcStr;
use nigari_lang::{Attribute, Block, Expr};
use nigari_value::addr::{ConfigResource, ModulePath};
use nigari_value::mock::MockProvider;
use nigari_value::{Diagnostics, Span, Value};

use crate::{Condition, LocalProvider, ModuleCall, PassedProvider, Table};

pub struct TestFile {
    /// The path from the root module's folder.
    pub name: ArcStr,
    pub variables: Vec<Attribute>,
    pub providers: Table<LocalProvider, TestProvider>,
    pub overrides: Overrides,
    pub runs: Vec<Run>,
    /// Errors that fail the file's runs, and leave other files alone.
    pub faults: Diagnostics,
}

impl TestFile {
    /// The provider blocks that a run hands to its module: their names there and here, and the blocks.
    pub fn providers_for<'a>(
        &'a self,
        run: &'a Run,
    ) -> impl Iterator<Item = (&'a LocalProvider, &'a LocalProvider, &'a TestProvider)> {
        let all = self.providers.keys().filter(|_| run.providers.is_empty()).map(|local| (local, local));
        let passed = run.providers.iter().map(|passed| (&passed.in_child.local, &passed.in_parent.local));
        all.chain(passed).filter_map(|(inner, outer)| Some((inner, outer, self.providers.get(outer)?)))
    }
}

/// A `provider` or a `mock_provider` block. Of a mock's body, only `for_each` is left.
pub struct TestProvider {
    pub block: Block,
    pub mock: Option<MockProvider>,
}

/// Objects of the attributes or the outputs that stand in for the real ones, and where each target is written.
#[derive(Clone, Default)]
pub struct Overrides {
    pub resources: Table<ConfigResource, (Value, Span)>,
    pub modules: Table<ModulePath, (Value, Span)>,
}

pub struct Run {
    pub name: ArcStr,
    pub command: Command,
    pub options: RunOptions,
    pub variables: Vec<Attribute>,
    /// Empty hands over all of the file's.
    pub providers: Vec<PassedProvider>,
    pub helper: Option<Helper>,
    pub overrides: Overrides,
    pub asserts: Vec<Condition>,
    /// Addresses in the root module, such as `var.size` or `aws_instance.a[0]`.
    pub expected_failures: Table<String, Span>,
    /// Errors that fail this run, and leave other files alone.
    pub faults: Diagnostics,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Plan,
    Apply,
}

/// The `plan_options` block.
#[derive(Default)]
pub struct RunOptions {
    pub refresh_only: bool,
    pub skip_refresh: bool,
    pub replace: Vec<Expr>,
    pub targets: Vec<Expr>,
}

/// The module that a run plans instead of the one under test.
pub struct Helper {
    /// Its key in the manifest of installed modules.
    pub key: String,
    pub call: ModuleCall,
}
