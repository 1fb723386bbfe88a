//! Early evaluation: variables and locals in module sources, backend blocks and a provider's `for_each`,
//! which are needed before anything can be planned.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use arcstr::ArcStr;
use nigari_functions::{Context, Disk, FileError, FileKind, Files, Impure};
use nigari_lang::{CallError, Error, Expr, Keys, Resolved, Scope, Traversal, evaluate, references};
use nigari_value::{Diagnostic, Diagnostics, Span, Value};

use crate::overlay::Overlay;
use crate::{Argument, LoadOptions, Local, Reference, Subject, Table, Unset, Variable};

/// What early evaluation shares across the modules of one load.
pub(crate) struct Surroundings<'a> {
    pub options: &'a LoadOptions,
    /// The root module's folder. There is none when a snapshot is loaded.
    pub root: Option<&'a Path>,
    /// See [`crate::Snapshot`].
    pub evaluated: RefCell<BTreeMap<String, Value>>,
    pub overlay: Overlay,
    /// The root variables that were needed and had no value.
    unset: RefCell<BTreeSet<String>>,
}

impl<'a> Surroundings<'a> {
    pub fn new(options: &'a LoadOptions, root: Option<&'a Path>) -> Self {
        Self {
            options,
            root,
            evaluated: RefCell::default(),
            overlay: Overlay::default(),
            unset: RefCell::default(),
        }
    }
}

/// One module's scope. Each variable and local is evaluated when it is first needed.
pub(crate) struct Early<'a> {
    pub surroundings: &'a Surroundings<'a>,
    /// The module's key in the manifest.
    pub key: &'a str,
    pub dir: &'a str,
    pub variables: &'a Table<ArcStr, Variable>,
    pub locals: &'a Table<ArcStr, Local>,
    pub caller: Option<(&'a Early<'a>, &'a Table<ArcStr, Argument>)>,
    pub values: RefCell<HashMap<Subject, Result<Value, Error>>>,
}

impl Early<'_> {
    pub fn evaluate(&self, expr: &Expr) -> Result<Value, Diagnostics> {
        let place = format!("{}:{}:{}", self.key, expr.span.file, expr.span.start);
        if let Some(value) = self.surroundings.evaluated.borrow().get(&place) {
            return Ok(value.clone());
        }
        let value = self.evaluate_after_locals(expr).map_err(|error| {
            let elsewhere = |found: &Diagnostic| {
                found.span.as_ref().is_none_or(|at| {
                    at.file != expr.span.file || !expr.span.range().contains(&at.range().start)
                })
            };
            let mut diagnostics = error.diagnostics;
            if diagnostics.iter().all(elsewhere) {
                let detail = "It is needed before planning begins, and what it depends on has an error.";
                diagnostics.push(Diagnostic::error("Cannot evaluate this expression", detail).at(&expr.span));
            }
            diagnostics
        })?;
        if !value.deep_marks().is_ephemeral() {
            self.surroundings.evaluated.borrow_mut().insert(place, value.clone());
        }
        Ok(value)
    }

    /// The errors of the variables that are declared `const`, whether or not anything needs them yet.
    pub fn check_constants(&self) -> Diagnostics {
        // What a snapshot holds has passed, and may have read files to do so.
        let constants = self
            .variables
            .values()
            .filter(|variable| variable.constant == Some(true) && self.surroundings.root.is_some());
        let failure = |variable: &Variable| {
            let mut diagnostics = self.variable(variable).err()?.diagnostics;
            let detail = format!(
                "var.{} is declared const, so its value must be known before planning.",
                variable.name
            );
            diagnostics.push(Diagnostic::error("Variable is not constant", detail).at(&variable.span));
            Some(diagnostics)
        };
        constants.filter_map(failure).flatten().collect()
    }

    /// Names the variables that made a value unknown.
    pub fn unset_variables(&self) -> String {
        Vec::from_iter(self.surroundings.unset.borrow().iter().cloned()).join(", ")
    }

    fn evaluate_after_locals(&self, expr: &Expr) -> Result<Value, Error> {
        self.evaluate_in(expr, self)
    }

    /// Evaluates the locals that `expr` needs first, without recursion, so that a long chain costs no stack.
    /// `scope` is this one, or one that adds to it.
    pub fn evaluate_in(&self, expr: &Expr, scope: &dyn Scope) -> Result<Value, Error> {
        let mut entered = HashSet::new();
        let mut pending = self.locals_in(expr);
        while let Some(local) = pending.pop() {
            let subject = Subject::Local(local.name.clone());
            if self.values.borrow().contains_key(&subject) {
                continue;
            }
            if entered.insert(&local.name) {
                pending.push(local);
                pending.extend(
                    self.locals_in(&local.expr).into_iter().filter(|next| !entered.contains(&next.name)),
                );
            } else {
                let value = evaluate(&local.expr, self);
                self.values.borrow_mut().insert(subject, value);
            }
        }
        evaluate(expr, scope)
    }

    fn locals_in(&self, expr: &Expr) -> Vec<&Local> {
        let local = |found: &nigari_lang::Reference| match Reference::parse(&found.traversal).ok()?.subject {
            Subject::Local(name) => self.locals.get(&name),
            _ => None,
        };
        references(expr).iter().filter_map(local).collect()
    }

    fn variable(&self, variable: &Variable) -> Result<Value, Error> {
        let Surroundings { options, unset, .. } = self.surroundings;
        if let Some((caller, arguments)) = self.caller {
            let expr = arguments.get(&variable.name).map(|argument| &argument.expr);
            let given = expr.map(|expr| caller.evaluate_after_locals(expr)).transpose()?;
            return Ok(variable.finalize(given, expr.map(|expr| &expr.span))?);
        }
        let given = options.inputs.value(variable).transpose()?;
        if given.is_none() && variable.default.is_none() && options.unset == Unset::Unknown {
            unset.borrow_mut().insert(format!("var.{}", variable.name));
            return Ok(Value::unknown(variable.ty()));
        }
        Ok(variable.finalize(given, None)?)
    }

    fn lookup(&self, subject: &Subject, span: &Span) -> Result<Value, Error> {
        // `try` must not hide these, or the value would differ from the one that planning gives.
        let refuse = |summary: &str, cause: &str| {
            Error::fatal(Diagnostic::error(summary, format!("{subject} {cause}.")).at(span))
        };
        let undeclared = || refuse("Undeclared reference", "is not declared in this module");
        match (subject, self.surroundings.root) {
            (Subject::Variable(name), _) => {
                let variable = self.variables.get(name).ok_or_else(undeclared)?;
                if variable.constant == Some(false) {
                    return Err(refuse(
                        "Value not available yet",
                        "has const = false, and is needed before planning",
                    ));
                }
                let value = self.variable(variable);
                self.values.borrow_mut().insert(subject.clone(), value.clone());
                value
            }
            (Subject::Local(name), _) if self.locals.contains_key(name) => {
                Err(refuse("Cycle among local values", "depends on itself"))
            }
            (Subject::Local(_), _) => Err(undeclared()),
            (Subject::PathModule, _) => Ok(Value::string(self.dir)),
            (Subject::PathRoot, _) => Ok(Value::string(self.surroundings.options.root.clone())),
            (Subject::PathCwd, Some(root)) => Ok(Value::string(root.to_string_lossy())),
            (Subject::Workspace, _) => Ok(Value::string(self.surroundings.options.workspace.clone())),
            _ => Err(refuse(
                "Value not available yet",
                "cannot be used in a module's source or version, a backend or encryption block, a provider's \
                 for_each or a const variable. These are evaluated before planning, from variables and locals",
            )),
        }
    }
}

impl Scope for Early<'_> {
    fn resolve(&self, traversal: &Traversal, _: &dyn Keys) -> Result<Resolved, Error> {
        let Reference { subject, steps } = Reference::parse(traversal).map_err(Error::fatal)?;
        let known = self.values.borrow().get(&subject).cloned();
        let value = known.unwrap_or_else(|| self.lookup(&subject, &traversal.span));
        Ok(Resolved { value: value.map_err(Error::fatal)?, consumed: steps })
    }

    fn call(&self, name: &str, arguments: &[Value], span: &Span) -> Result<Value, CallError> {
        if name.starts_with("provider::") {
            return Err(CallError::Failed("no provider runs yet when this value is needed".to_owned()));
        }
        let disk = self.surroundings.root.map(Disk::new);
        let files = disk.as_ref().map_or(&NoFiles as &dyn Files, |disk| disk);
        let context = Context { files, impure: Impure::Evaluate, plan_timestamp: None, scope: self };
        nigari_functions::call(name, arguments, span, &context)
    }
}

/// What a snapshot has for a disk.
struct NoFiles;

impl NoFiles {
    fn refuse<T>() -> Result<T, FileError> {
        Err(FileError::Io(io::Error::other(
            "an ephemeral value that is needed early cannot depend on a file",
        )))
    }
}

impl Files for NoFiles {
    fn read(&self, _: &Path) -> Result<Vec<u8>, FileError> {
        Self::refuse()
    }

    fn kind(&self, _: &Path) -> Result<FileKind, FileError> {
        Self::refuse()
    }

    fn list(&self, _: &Path, _: usize) -> Result<Vec<PathBuf>, FileError> {
        Self::refuse()
    }

    fn cwd(&self) -> &Path {
        Path::new("/")
    }

    fn home(&self) -> Option<&Path> {
        None
    }
}
