//! What the first steps of a traversal refer to.

use std::fmt;

use arcstr::ArcStr;
use nigari_lang::Traversal;
use nigari_value::Diagnostic;
use nigari_value::addr::{Mode, Resource};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Subject {
    Variable(ArcStr),
    Local(ArcStr),
    EachKey,
    EachValue,
    CountIndex,
    SelfObject,
    PathModule,
    PathRoot,
    PathCwd,
    /// `terraform.workspace` or `tofu.workspace`.
    Workspace,
    /// `terraform.applying` or `tofu.applying`.
    Applying,
    Resource(Resource),
    Call(ArcStr),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reference {
    pub subject: Subject,
    /// How many steps after the root name it takes to name the subject.
    pub steps: usize,
}

impl Reference {
    pub fn parse(traversal: &Traversal) -> Result<Self, Diagnostic> {
        let root = traversal.root.as_str();
        let invalid = |detail: String| Diagnostic::error("Invalid reference", detail).at(&traversal.span);
        let name = |step: usize, form: &str| {
            let found = traversal.steps.get(step).and_then(|step| step.name()).cloned();
            found.ok_or_else(|| invalid(format!("{root} cannot be used by itself; write {root}.{form}.")))
        };
        let attribute = |choices: &[(&str, Subject)]| {
            let written = traversal.steps.first().and_then(|step| step.name()).map(ArcStr::as_str);
            let found = choices.iter().find(|(name, _)| Some(*name) == written);
            found.map(|(_, subject)| subject.clone()).ok_or_else(|| {
                let names: Vec<_> = choices.iter().map(|(name, _)| format!("{root}.{name}")).collect();
                invalid(format!("There is no {traversal}; write {}.", names.join(" or ")))
            })
        };
        let prefixed = |mode| -> Result<_, Diagnostic> {
            Ok(Subject::Resource(Resource { mode, kind: name(0, "TYPE.NAME")?, name: name(1, "TYPE.NAME")? }))
        };
        let (subject, steps) = match root {
            "var" => (Subject::Variable(name(0, "NAME")?), 1),
            "local" => (Subject::Local(name(0, "NAME")?), 1),
            "module" => (Subject::Call(name(0, "NAME")?), 1),
            "self" => (Subject::SelfObject, 0),
            "each" => (attribute(&[("key", Subject::EachKey), ("value", Subject::EachValue)])?, 1),
            "count" => (attribute(&[("index", Subject::CountIndex)])?, 1),
            "path" => {
                let paths =
                    [("module", Subject::PathModule), ("root", Subject::PathRoot), ("cwd", Subject::PathCwd)];
                (attribute(&paths)?, 1)
            }
            "terraform" | "tofu" => {
                (attribute(&[("workspace", Subject::Workspace), ("applying", Subject::Applying)])?, 1)
            }
            "data" => (prefixed(Mode::Data)?, 2),
            "ephemeral" => (prefixed(Mode::Ephemeral)?, 2),
            "resource" => (prefixed(Mode::Managed)?, 2),
            "template" | "lazy" | "arg" => {
                return Err(invalid(format!(
                    "The name {root} is reserved. For a resource of that type, write resource.{traversal}."
                )));
            }
            _ => {
                let name = name(0, "NAME for a resource of that type, or put a string in quotes")?;
                (Subject::Resource(Resource { mode: Mode::Managed, kind: traversal.root.clone(), name }), 1)
            }
        };
        Ok(Self { subject, steps })
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Variable(name) => write!(f, "var.{name}"),
            Self::Local(name) => write!(f, "local.{name}"),
            Self::EachKey => f.write_str("each.key"),
            Self::EachValue => f.write_str("each.value"),
            Self::CountIndex => f.write_str("count.index"),
            Self::SelfObject => f.write_str("self"),
            Self::PathModule => f.write_str("path.module"),
            Self::PathRoot => f.write_str("path.root"),
            Self::PathCwd => f.write_str("path.cwd"),
            Self::Workspace => f.write_str("terraform.workspace"),
            Self::Applying => f.write_str("terraform.applying"),
            Self::Resource(resource) => write!(f, "{resource}"),
            Self::Call(name) => write!(f, "module.{name}"),
        }
    }
}
