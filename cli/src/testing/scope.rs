//! The names of a test file: `var`, and `run` for the outputs of earlier runs.

use std::collections::BTreeMap;

use nigari_config::testing::{Bindings, Run, TestFile};
use nigari_config::{Inputs, Module};
use nigari_functions::{Context, Disk, Impure};
use nigari_lang::{CallError, Error, Expr, Keys, Resolved, Scope, Traversal};
use nigari_value::{ArcStr, Diagnostic, Diagnostics, Span, Value};

pub(super) struct TestScope {
    pub variables: BTreeMap<ArcStr, Value>,
    runs: BTreeMap<ArcStr, Value>,
    disk: Disk,
}

impl TestScope {
    /// `var` has what was given from outside the test file, and the module's defaults.
    pub fn new(
        root: &Module,
        outside: &Inputs,
        runs: BTreeMap<ArcStr, Value>,
        disk: Disk,
    ) -> Result<Self, Diagnostics> {
        let defaults =
            root.variables.values().filter_map(|variable| Some((&variable.name, variable.default.as_ref()?)));
        let variables = defaults.map(|(name, value)| (name.clone(), value.clone())).collect();
        let mut scope = Self { variables, runs, disk };
        scope.set(root, outside.all(root)?);
        Ok(scope)
    }

    /// Evaluates the `variables` blocks of a run and its file. No value sees another of these.
    pub fn assigned(&self, file: &TestFile, run: &Run) -> BTreeMap<ArcStr, Result<Value, Diagnostics>> {
        let written: BTreeMap<_, _> =
            file.variables.iter().chain(&run.variables).map(|one| (&one.name, &one.expr)).collect();
        written.into_iter().map(|(name, expr)| (name.clone(), self.evaluate(expr))).collect()
    }

    /// As in OpenTofu, a value gets its type's optional attributes and is not converted.
    pub fn set(&mut self, root: &Module, values: impl IntoIterator<Item = (ArcStr, Value)>) {
        for (name, mut value) in values {
            if let Some(constraint) =
                root.variables.get(&name).and_then(|variable| variable.constraint.as_ref())
            {
                value = constraint.apply_defaults(&value);
            }
            self.variables.insert(name, value);
        }
    }

    /// The variables with the marks that the module declares, as assertions read them.
    pub fn into_marked(mut self, root: &Module) -> BTreeMap<ArcStr, Value> {
        for variable in root.variables.values() {
            let entry = self.variables.entry(variable.name.clone());
            entry.and_modify(|value| *value = value.clone().with_marks(variable.marks()));
        }
        self.variables
    }
}

impl Bindings for TestScope {
    fn has_runs(&self) -> bool {
        !self.runs.is_empty()
    }

    fn evaluate(&self, expr: &Expr) -> Result<Value, Diagnostics> {
        Ok(nigari_lang::evaluate(expr, self)?)
    }
}

impl Scope for TestScope {
    fn resolve(&self, traversal: &Traversal, _: &dyn Keys) -> Result<Resolved, Error> {
        let refuse = |detail: String| {
            Error::from(Diagnostic::error("Unavailable in a test file", detail).at(&traversal.span))
        };
        let (table, rule) = match traversal.root.as_str() {
            "var" => (
                &self.variables,
                "A variables block reads only defaults, and values from outside the test file",
            ),
            "run" => (&self.runs, "Only the latest run that applied a module has that module's outputs"),
            other => return Err(refuse(format!("Only var and run can be read here, and not {other}."))),
        };
        match traversal.steps.first().and_then(|step| step.name()) {
            None => Ok(Resolved { value: Value::object(table.clone()), consumed: 0 }),
            Some(name) => match table.get(name) {
                Some(value) => Ok(Resolved { value: value.clone(), consumed: 1 }),
                None => Err(refuse(format!("There is no {}.{name} here. {rule}.", traversal.root))),
            },
        }
    }

    fn call(&self, name: &str, arguments: &[Value], span: &Span) -> Result<Value, CallError> {
        let context =
            Context { files: &self.disk, impure: Impure::Evaluate, plan_timestamp: None, scope: self };
        nigari_functions::call(name, arguments, span, &context)
    }
}
