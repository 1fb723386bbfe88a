//! Version constraints such as `>= 1.2, ~> 1.4`, for providers, modules and `required_version`.

use std::fmt;

use semver::{BuildMetadata, Prerelease, Version};

/// Conditions that a version must all meet. It displays in the normal form that lock files hold.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Constraints {
    /// Sorted, without repeats.
    terms: Vec<Term>,
}

/// What is constrained. The two read `~> 1` differently.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Constrained {
    /// `~> 1` stays below 2.
    Provider,
    /// `~> 1` has no upper bound. `required_version` is read this way too.
    Module,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a version constraint; write one such as \">= 1.2.0\" or \"~> 1.2\"")]
pub struct InvalidConstraint(String);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Term {
    bound: Version,
    operator: Operator,
}

/// In the order in which terms with one bound are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Operator {
    Above,
    AtLeast,
    Exactly,
    SamePatch,
    SameMinor,
    SameMajor,
    AtMost,
    Below,
    Except,
}

impl Constraints {
    pub fn parse(text: &str, of: Constrained) -> Result<Self, InvalidConstraint> {
        let terms: Option<Vec<Term>> = text.split(',').map(|term| Term::parse(term.trim(), of)).collect();
        let mut constraints = Self::default();
        constraints.add(&Self { terms: terms.ok_or_else(|| InvalidConstraint(text.to_owned()))? });
        Ok(constraints)
    }

    pub fn add(&mut self, other: &Self) {
        self.terms.extend_from_slice(&other.terms);
        self.terms.sort();
        self.terms.dedup();
    }

    pub fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }

    /// A pre-release is allowed only where it is asked for exactly.
    pub fn allows(&self, version: &Version) -> bool {
        let named = || self.terms.iter().any(|term| term.operator == Operator::Exactly);
        (version.pre.is_empty() || named()) && self.terms.iter().all(|term| term.allows(version))
    }

    pub(crate) fn names_prerelease(&self) -> bool {
        self.terms.iter().any(|term| !term.bound.pre.is_empty())
    }
}

impl Term {
    fn parse(text: &str, of: Constrained) -> Option<Self> {
        let (symbol, bound) = text.split_at(text.find(|c| !"<>=!~".contains(c))?);
        let bound = bound.trim_start();
        let (bound, numbers) = match of {
            Constrained::Module => parse_partial(bound)?,
            Constrained::Provider => {
                parse_partial(bound).filter(|(_, numbers)| *numbers <= 3 && !bound.starts_with('v'))?
            }
        };
        let operator = match (symbol, numbers) {
            ("" | "=", _) => Operator::Exactly,
            ("!=", _) => Operator::Except,
            (">", _) => Operator::Above,
            (">=", _) => Operator::AtLeast,
            ("<", _) => Operator::Below,
            ("<=", _) => Operator::AtMost,
            ("~>", 1) if of == Constrained::Module => Operator::AtLeast,
            ("~>", 3) => Operator::SameMinor,
            ("~>", 4..) => Operator::SamePatch,
            ("~>", _) => Operator::SameMajor,
            _ => return None,
        };
        Some(Self { bound, operator })
    }

    fn allows(&self, version: &Version) -> bool {
        let order =
            version.cmp_precedence(&self.bound).then_with(|| further(version).cmp(further(&self.bound)));
        let same_major = order.is_ge() && version.major == self.bound.major;
        match self.operator {
            Operator::Above => order.is_gt(),
            Operator::AtLeast => order.is_ge(),
            Operator::Exactly => order.is_eq(),
            Operator::SamePatch => order.is_ge() && version.cmp_precedence(&self.bound).is_eq(),
            Operator::SameMinor => same_major && version.minor == self.bound.minor,
            Operator::SameMajor => same_major,
            Operator::AtMost => order.is_le(),
            Operator::Below => order.is_lt(),
            Operator::Except => order.is_ne(),
        }
    }
}

/// Reads a version as registries write them: a leading `v` is dropped and missing numbers are zero.
pub fn parse_version(text: &str) -> Option<Version> {
    parse_partial(text).filter(|(_, numbers)| *numbers <= 3).map(|(version, _)| version)
}

/// As [`parse_version`], but a module's version may have any number of parts.
pub fn parse_module_version(text: &str) -> Option<Version> {
    parse_partial(text).map(|(version, _)| version)
}

/// The numbers after the third are kept as build metadata that begins like this.
const FURTHER: &str = "parts.";

fn further(version: &Version) -> impl Iterator<Item = Option<u64>> {
    version
        .build
        .strip_prefix(FURTHER)
        .into_iter()
        .flat_map(|parts| parts.split('.'))
        .map(|part| part.parse().ok())
}

/// The version, and how many numbers were written.
fn parse_partial(text: &str) -> Option<(Version, usize)> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (text, build) = text.split_once('+').unwrap_or((text, ""));
    let (text, pre) = text.split_once('-').unwrap_or((text, ""));
    let numbers: Vec<u64> = text.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    let number = |position: usize| numbers.get(position).copied().unwrap_or(0);
    let significant = numbers.iter().rposition(|number| *number > 0).map_or(0, |last| last + 1);
    let further: Vec<_> = numbers.iter().take(significant).skip(3).map(u64::to_string).collect();
    let build = if further.is_empty() { build.to_owned() } else { format!("{FURTHER}{}", further.join(".")) };
    let version = Version {
        major: number(0),
        minor: number(1),
        patch: number(2),
        pre: Prerelease::new(pre).ok()?,
        build: BuildMetadata::new(&build).ok()?,
    };
    Some((version, numbers.len()))
}

impl fmt::Display for Constraints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, Term { bound, operator }) in self.terms.iter().enumerate() {
            f.write_str(if position == 0 { "" } else { ", " })?;
            match operator {
                Operator::Above => write!(f, "> {bound}"),
                Operator::AtLeast => write!(f, ">= {bound}"),
                Operator::Exactly => write!(f, "{bound}"),
                Operator::SamePatch | Operator::SameMinor => write!(f, "~> {bound}"),
                Operator::SameMajor => {
                    let dash = if bound.pre.is_empty() { "" } else { "-" };
                    write!(f, "~> {}.{}{dash}{}", bound.major, bound.minor, bound.pre)
                }
                Operator::AtMost => write!(f, "<= {bound}"),
                Operator::Below => write!(f, "< {bound}"),
                Operator::Except => write!(f, "!= {bound}"),
            }?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operators_select_versions() {
        use Constrained::{Module, Provider};
        for (text, of, version, expected) in [
            ("~> 1.2", Provider, "1.9.0", true),
            ("~> 1.2", Provider, "2.0.0", false),
            ("~> 1.2.3", Provider, "1.2.9", true),
            ("~> 1.2.3", Provider, "1.3.0", false),
            ("~> 1", Provider, "2.0.0", false),
            ("~> 1", Module, "2.0.0", true),
            (">=1,<2, != 1.5", Provider, "1.5.0", false),
            ("1.2", Module, "v1.2.0", true),
            ("1.2.3.0", Module, "1.2.3", true),
            (">= 1.2.3.10", Module, "1.2.3.9", false),
            ("~> 1.2.3.4", Module, "1.2.3.10", true),
            ("~> 1.2.3.4", Module, "1.2.4", false),
            (">= 1.0", Provider, "2.0.0-beta1", false),
            ("= 2.0.0-beta1", Provider, "2.0.0-beta1", true),
        ] {
            let allowed =
                Constraints::parse(text, of).unwrap().allows(&parse_module_version(version).unwrap());
            assert_eq!(allowed, expected, "{text} with {version}");
        }
    }

    #[test]
    fn the_normal_form_is_sorted_and_complete() {
        let constraints = Constraints::parse("~> 3, >= 2, != 3.0.1, >=2.0", Constrained::Provider).unwrap();
        assert_eq!(constraints.to_string(), ">= 2.0.0, ~> 3.0, != 3.0.1");
    }

    #[test]
    fn malformed_constraints_are_refused() {
        for text in ["", ">=", "1.2,", "=> 1", "^1.2", "1.x", ">= 1 < 2", "é", "v1.2", "1.2.3.4"] {
            assert!(Constraints::parse(text, Constrained::Provider).is_err(), "{text}");
        }
    }
}
