//! Values for the root module's variables, from the environment, files and flags.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use arcstr::ArcStr;
use nigari_lang::{BodySchema, evaluate_constant, parse_expression, parse_json, parse_native};
use nigari_value::{Diagnostic, Diagnostics, Sources, Value};
use serde::{Deserialize, Serialize};

use crate::files::read_source;
use crate::report::Report;
use crate::{Loaded, Module, Variable};

/// More warnings about undeclared variables than this are only counted.
const UNDECLARED_SHOWN: usize = 2;

#[derive(Clone)]
pub enum VariableFlag {
    /// `-var NAME=VALUE`.
    Var { name: String, value: String },
    /// `-var-file PATH`.
    File(PathBuf),
}

/// The last value given for each name. Text stays text until the variable's type says how to read it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Inputs {
    given: BTreeMap<ArcStr, Given>,
    pub(crate) sources: Sources,
}

#[derive(Clone, Serialize, Deserialize)]
enum Given {
    Environment(String),
    Flag(String),
    Answer(String),
    /// A value that fails to evaluate matters only if it is used.
    File {
        value: Result<Value, Diagnostics>,
        place: String,
    },
    Value(Value),
}

impl Inputs {
    /// Later sources win: `TF_VAR_*`, `terraform.tfvars`, its JSON twin, `*.auto.tfvars`, then the flags.
    pub fn collect(
        dir: &Path,
        env: impl IntoIterator<Item = (String, String)>,
        flags: &[VariableFlag],
    ) -> Loaded<Self> {
        let (mut inputs, mut report) = (Self::default(), Report::default());
        for (name, text) in env {
            if let Some(name) = name.strip_prefix("TF_VAR_") {
                inputs.given.insert(name.into(), Given::Environment(text));
            }
        }
        for name in automatic_files(dir) {
            inputs.add_file(dir, Path::new(&name), &mut report);
        }
        for flag in flags {
            match flag {
                VariableFlag::File(path) => drop(inputs.add_file(dir, path, &mut report)),
                VariableFlag::Var { name, value } => {
                    inputs.given.insert(name.into(), Given::Flag(value.clone()));
                }
            }
        }
        inputs.sources = report.sources.clone();
        report.finish(Some(inputs))
    }

    /// Values that are already evaluated, such as those of a saved plan.
    pub fn from_values(values: impl IntoIterator<Item = (ArcStr, Value)>) -> Self {
        let given = values.into_iter().map(|(name, value)| (name, Given::Value(value)));
        Self { given: given.collect(), sources: Sources::default() }
    }

    /// Adds the automatic files of a folder below `dir`, which win over all that is there.
    pub fn with_folder(mut self, dir: &Path, folder: &Path) -> Loaded<Self> {
        let mut report = Report::default();
        for name in automatic_files(&dir.join(folder)) {
            self.add_file(dir, &folder.join(name), &mut report);
        }
        self.sources.extend(&report.sources);
        report.finish(Some(self))
    }

    pub fn set(&mut self, name: ArcStr, value: Value) {
        self.given.insert(name, Given::Value(value));
    }

    /// Every value that was given. Text is a string where `root` does not declare the variable.
    pub fn all(&self, root: &Module) -> Result<Vec<(ArcStr, Value)>, Diagnostics> {
        let value = |(name, given): (&ArcStr, &Given)| {
            let declared = root.variables.get(name).and_then(|variable| self.value(variable));
            let value = declared.unwrap_or_else(|| match given {
                Given::Environment(text) | Given::Flag(text) | Given::Answer(text) => Ok(Value::string(text)),
                Given::File { value, .. } => value.clone(),
                Given::Value(value) => Ok(value.clone()),
            });
            Ok((name.clone(), value?))
        };
        self.given.iter().map(value).collect()
    }

    /// Adds what was typed at a prompt.
    pub fn answer(&mut self, name: impl Into<ArcStr>, text: impl Into<String>) {
        self.given.insert(name.into(), Given::Answer(text.into()));
    }

    fn add_file(&mut self, dir: &Path, path: &Path, report: &mut Report) -> Option<()> {
        let name = ArcStr::from(path.to_string_lossy());
        let text = report.ok(read_source(&dir.join(path), &name))?;
        report.sources.insert(name.clone(), text.clone());
        // A name such as /dev/fd/63 says nothing about the syntax, and native syntax cannot start with a brace.
        let json =
            name.ends_with(".json") || (!name.ends_with(".tfvars") && text.trim_start().starts_with('{'));
        let body = report.ok(if json { parse_json(&name, &text) } else { parse_native(&name, &text) })?;
        let declaration = BodySchema { blocks: &[("variable", &["name"])], ..BodySchema::EMPTY };
        if !json
            && let Some(block) = body.partial_content(&declaration, &mut Diagnostics::new()).0.blocks.first()
        {
            let detail = "Declare variables in .tf files. Here, give their values: NAME = VALUE.";
            report.error(&block.span, "Variable block in a file of values", detail);
            return None;
        }
        for attribute in body.attributes(&mut report.diagnostics) {
            let value = evaluate_constant(&attribute.expr);
            self.given.insert(attribute.name, Given::File { value, place: name.to_string() });
        }
        Some(())
    }

    /// The variables that have no default and no value.
    pub fn missing<'a>(&self, root: &'a Module) -> Vec<&'a Variable> {
        let missing =
            |variable: &&Variable| variable.default.is_none() && !self.given.contains_key(&variable.name);
        root.variables.values().filter(missing).collect()
    }

    /// The value given for a variable, if there is one. [`Variable::finalize`] is still to be applied.
    pub fn value(&self, variable: &Variable) -> Option<Result<Value, Diagnostics>> {
        Some(match self.given.get(&variable.name)? {
            Given::Environment(text) => parse_text(variable, text, "the environment"),
            Given::Flag(text) => parse_text(variable, text, "-var"),
            Given::Answer(text) => parse_text(variable, text, "the prompt"),
            Given::File { value: Err(_), place } if !variable.marks().is_empty() => {
                Err(unreadable(variable, place, "It must be a constant."))
            }
            Given::File { value, .. } => value.clone(),
            Given::Value(value) => Ok(value.clone()),
        })
    }

    /// Errors for flags, and warnings for files, that set a variable which the root module lacks.
    pub fn undeclared(&self, root: &Module) -> Diagnostics {
        const SUMMARY: &str = "Value for undeclared variable";
        let (mut errors, mut warnings) = (Vec::new(), Vec::new());
        for (name, given) in self.given.iter().filter(|(name, _)| !root.variables.contains_key(*name)) {
            let detail =
                |place| format!("{place} sets {name}, but the root module has no variable of that name.");
            match given {
                Given::Flag(_) => errors.push(Diagnostic::error(SUMMARY, detail("A -var flag"))),
                Given::File { place, .. } => warnings.push(Diagnostic::warning(SUMMARY, detail(place))),
                Given::Environment(_) | Given::Answer(_) | Given::Value(_) => {}
            }
        }
        if warnings.len() > UNDECLARED_SHOWN {
            let detail = format!("{} more such values are set in files.", warnings.len() - UNDECLARED_SHOWN);
            warnings.truncate(UNDECLARED_SHOWN);
            warnings.push(Diagnostic::warning("Values for undeclared variables", detail));
        }
        warnings.into_iter().chain(errors).collect()
    }
}

/// Text is a string for a variable without a type or with a primitive one, and otherwise an expression.
fn parse_text(variable: &Variable, text: &str, place: &str) -> Result<Value, Diagnostics> {
    if variable.constraint.as_ref().is_none_or(|constraint| constraint.ty.is_primitive()) {
        return Ok(Value::string(text));
    }
    let parsed = parse_expression(&variable.name, text).and_then(|expr| evaluate_constant(&expr));
    parsed.map_err(|errors| {
        let first = errors.first().filter(|_| variable.marks().is_empty());
        let cause = first.map(|error| format!(" {}: {}", error.summary, error.detail)).unwrap_or_default();
        unreadable(
            variable,
            place,
            &format!("For its type, write a constant expression with quoted strings.{cause}"),
        )
    })
}

fn unreadable(variable: &Variable, place: &str, advice: &str) -> Diagnostics {
    let detail = format!("The value of var.{} from {place} cannot be read. {advice}", variable.name);
    Diagnostic::error("Invalid value for a variable", detail).at(&variable.span).into()
}

fn automatic_files(dir: &Path) -> Vec<String> {
    let rank = |name: &str| match name.strip_suffix(".json").unwrap_or(name) {
        "terraform.tfvars" => Some(0),
        name => name.ends_with(".auto.tfvars").then_some(1),
    };
    let names = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let mut files: Vec<_> = names
        .filter_map(|name| name.into_string().ok())
        .filter_map(|name| Some((rank(&name)?, name)))
        .collect();
    files.sort();
    files.into_iter().map(|(_, name)| name).collect()
}

/// Names only, since the values may be secret.
impl fmt::Debug for Inputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.given.keys()).finish()
    }
}
