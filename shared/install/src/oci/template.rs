//! The `repository_template` of an `oci_mirror`: which repository has which provider.

use std::collections::BTreeSet;

use nigari_lang::{
    CallError, Error, Expr, Keys, Resolved, Scope, Traversal, evaluate, parse_template, references,
};
use nigari_value::addr::ProviderSource;
use nigari_value::{Diagnostic, Span, Value};

use super::Address;

const NAME: &str = "repository_template";
/// From the end of a provider's address to its beginning.
const SYMBOLS: [&str; 3] = ["type", "namespace", "hostname"];

#[derive(Clone)]
pub(crate) struct RepositoryTemplate(Expr);

impl RepositoryTemplate {
    /// It must tell apart all the providers that the patterns in `include` let through.
    pub fn parse(text: &str, include: &[String]) -> Result<Self, String> {
        let template =
            parse_template(&NAME.into(), text).map_err(|errors| format!("{NAME} is invalid: {errors}"))?;
        let used = references(&template);
        for (position, symbol) in SYMBOLS.into_iter().enumerate() {
            let parts = include.iter().map(|pattern| pattern.rsplit('/').nth(position));
            let is_fixed = parts.filter(|part| *part != Some("*")).collect::<BTreeSet<_>>().len() == 1;
            if !is_fixed && !used.iter().any(|reference| reference.traversal.root == symbol) {
                return Err(format!("{NAME} must use ${{{symbol}}}, unless include names exactly one"));
            }
        }
        let template = Self(template);
        template.fill(["name", "namespace", "example.com"]).map(|_| template)
    }

    pub fn address(&self, source: &ProviderSource) -> Result<Address, String> {
        self.fill([&source.name, &source.namespace, &source.host])
    }

    fn fill(&self, values: [&str; 3]) -> Result<Address, String> {
        let value =
            evaluate(&self.0, &Symbols(values)).map_err(|error| format!("{NAME}: {}", error.diagnostics))?;
        Address::parse(value.as_str().ok_or_else(|| format!("{NAME} must give a string"))?)
    }
}

struct Symbols<'a>([&'a str; 3]);

impl Scope for Symbols<'_> {
    fn resolve(&self, traversal: &Traversal, _: &dyn Keys) -> Result<Resolved, Error> {
        let found = SYMBOLS.into_iter().zip(self.0).find(|(symbol, _)| traversal.root == *symbol);
        let unknown = || Diagnostic::error("Unknown symbol", "There are only hostname, namespace and type");
        let (_, value) = found.ok_or_else(|| Error::fatal(unknown()))?;
        Ok(Resolved { value: Value::string(value), consumed: 0 })
    }

    fn call(&self, _: &str, _: &[Value], _: &Span) -> Result<Value, CallError> {
        Err(CallError::Failed("no function can be called here".to_owned()))
    }
}
