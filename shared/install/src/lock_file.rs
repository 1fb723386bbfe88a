//! `.terraform.lock.hcl`: the selected version of each provider, and the checksums that it may have.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use nigari_config::{Constrained, Constraints, Registry, parse_version, read_text};
use nigari_lang::{Block, BodySchema, Expr, evaluate_constant, parse_native};
use nigari_value::addr::ProviderSource;
use nigari_value::{Diagnostic, Diagnostics, Sources, quote};
use semver::Version;

pub(crate) const NAME: &str = ".terraform.lock.hcl";

const FILE: BodySchema =
    BodySchema { blocks: &[("provider", &["source"]), ("module", &["path"])], ..BodySchema::EMPTY };
const PROVIDER: BodySchema =
    BodySchema { required: &["version"], optional: &["constraints", "hashes"], blocks: &[] };

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct LockFile {
    /// The registry of the tool that the opening comment names.
    pub maker: Option<Registry>,
    pub providers: BTreeMap<ProviderSource, Lock>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Lock {
    pub version: Version,
    pub constraints: Constraints,
    pub hashes: BTreeSet<String>,
}

impl Lock {
    /// Whether it has any checksum of a kind that can be checked: `h1:` of the files, or `zh:` of the archive.
    pub fn has_checksums(&self) -> bool {
        self.hashes.iter().any(|hash| is_checkable(hash))
    }
}

pub(crate) fn is_checkable(hash: &str) -> bool {
    hash.starts_with("h1:") || hash.starts_with("zh:")
}

/// The opening comment is part of the format: another wording would show up in every diff when tools take turns.
fn first_line(maker: Registry) -> String {
    let tool = if maker == Registry::Terraform { "terraform" } else { "tofu" };
    format!("# This file is maintained automatically by \"{tool} init\".")
}

impl LockFile {
    /// A missing file is an empty one.
    pub fn read(root: &Path) -> Result<Self, Diagnostics> {
        let path = root.join(NAME);
        if path.exists() { Self::parse(&read_text(&path, NAME)?) } else { Ok(Self::default()) }
    }

    pub fn write(&self, root: &Path) -> Result<(), Diagnostic> {
        crate::staging::write_file(&root.join(NAME), self.to_string().as_bytes())
            .map_err(|error| Diagnostic::error("Cannot write the lock file", format!("{error}.")))
    }

    fn parse(text: &str) -> Result<Self, Diagnostics> {
        let maker = [Registry::OpenTofu, Registry::Terraform]
            .into_iter()
            .find(|maker| text.contains(&first_line(*maker)));
        let mut file = Self { maker, providers: BTreeMap::new() };
        let mut problems = Diagnostics::new();
        if let Some(body) = problems.take(parse_native(&NAME.into(), text)) {
            for block in body.content(&FILE, &mut problems).blocks_of("provider") {
                if let Some((source, lock)) = problems.take(entry(block))
                    && file.providers.insert(source.clone(), lock).is_some()
                {
                    problems.push(
                        Diagnostic::error("Duplicate provider", format!("{source} is locked twice."))
                            .at(&block.span),
                    );
                }
            }
        }
        // Callers have no text of this file to show, so each message carries its own place.
        let mut sources = Sources::new();
        sources.insert(NAME, text);
        let placed = |problem: &Diagnostic| {
            let place = problem.span.as_ref().map_or(NAME.to_owned(), |span| sources.locate(span));
            Diagnostic::error(
                "Invalid lock file",
                format!("{place}: {}. {}", problem.summary, problem.detail),
            )
        };
        if problems.has_errors() { Err(problems.errors().map(placed).collect()) } else { Ok(file) }
    }
}

fn entry(block: &Block) -> Result<(ProviderSource, Lock), Diagnostics> {
    let mut problems = Diagnostics::new();
    let content = block.body.content(&PROVIDER, &mut problems);
    let Some(version) = content.expr("version").filter(|_| !problems.has_errors()) else {
        return Err(problems);
    };
    let label = block.labels.first().map_or("", |label| &label.text);
    let source = label
        .parse::<ProviderSource>()
        .ok()
        .filter(|source| source.to_string() == label && !source.is_builtin());
    let source = source.ok_or_else(|| {
        Diagnostic::error("Invalid provider address", "Write HOST/NAMESPACE/TYPE in lower case.")
            .at(&block.span)
    })?;
    let constraints =
        |expr| read(expr, "version constraint", |text| Constraints::parse(text, Constrained::Provider).ok());
    let hash = |expr| read(expr, "checksum", |text| text.contains(':').then(|| text.to_owned()));
    let hashes = content.expr("hashes").map(Expr::as_list).transpose()?.unwrap_or_default();
    let lock = Lock {
        version: read(version, "version", parse_version)?,
        constraints: content.expr("constraints").map(constraints).transpose()?.unwrap_or_default(),
        hashes: hashes.iter().map(hash).collect::<Result<_, _>>()?,
    };
    Ok((source, lock))
}

fn read<T>(expr: &Expr, what: &str, parse: impl Fn(&str) -> Option<T>) -> Result<T, Diagnostics> {
    let invalid =
        || Diagnostic::error(format!("Invalid {what}"), "Restore the file, or delete it and run init.");
    evaluate_constant(expr)?.as_str().and_then(parse).ok_or_else(|| invalid().at(&expr.span).into())
}

impl fmt::Display for LockFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{}\n# Manual edits may be lost in future updates.",
            first_line(self.maker.unwrap_or_default())
        )?;
        for (source, Lock { version, constraints, hashes }) in &self.providers {
            writeln!(f, "\nprovider \"{source}\" {{")?;
            if constraints.is_empty() {
                writeln!(f, "  version = \"{version}\"")?;
            } else {
                writeln!(f, "  version     = \"{version}\"\n  constraints = \"{constraints}\"")?;
            }
            if !hashes.is_empty() {
                writeln!(f, "  hashes = [")?;
                hashes.iter().try_for_each(|hash| writeln!(f, "    {},", quote(hash)))?;
                writeln!(f, "  ]")?;
            }
            writeln!(f, "}}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_written_reads_back_also_with_crlf() {
        let lock = Lock {
            version: Version::new(3, 9, 0),
            constraints: Constraints::parse("~> 3.0", Constrained::Provider).unwrap(),
            hashes: ["h1:abc=".to_owned(), "later:${x}".to_owned()].into(),
        };
        let providers = [("registry.terraform.io/hashicorp/random".parse().unwrap(), lock)].into();
        let file = LockFile { maker: Some(Registry::Terraform), providers };
        assert_eq!(LockFile::parse(&file.to_string()).unwrap(), file);
        assert_eq!(LockFile::parse(&file.to_string().replace('\n', "\r\n")).unwrap(), file);
    }

    #[test]
    fn a_fault_names_its_line() {
        let errors = LockFile::parse("provider \"a.io/b/c\" {\n  version = \"x\"\n}").unwrap_err();
        assert!(errors[0].detail.starts_with(".terraform.lock.hcl:2:"), "{errors}");
    }
}
