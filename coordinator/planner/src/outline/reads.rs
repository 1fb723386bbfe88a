//! Resolves the references in a block's expressions to nodes. They are checked here, once, so that neither
//! `try` nor a branch that is not taken can hide a misspelt name. Where OpenTofu looks at an expression only if
//! it comes to be evaluated, what is found is kept until then.

use std::cell::RefCell;

use foldhash::HashMap;
use nigari_config::{Condition, LocalProvider, Module, ModuleId, Reference, Repetition, Subject};
use nigari_lang::{Body, Expr, FunctionUse, Traversal};
use nigari_value::addr::{self, InstanceKey, Mode};
use nigari_value::schema::Block as Schema;
use nigari_value::{Diagnostic, Diagnostics, Span, did_you_mean};

use super::{Key, NodeId, Outline, Read, check_path};

/// The errors and warnings about references that count only once these are evaluated.
#[derive(Default)]
pub(crate) struct Latent(RefCell<HashMap<(ModuleId, Span), Diagnostic>>);

impl Latent {
    pub fn at(&self, module: ModuleId, reference: &Span) -> Option<Diagnostic> {
        let all = self.0.borrow();
        if all.is_empty() { None } else { all.get(&(module, reference.clone())).cloned() }
    }
}

/// Collects the reads of expressions that are written in one module.
pub(crate) struct Reader<'o, 'a> {
    outline: &'o Outline<'a>,
    module: &'a Module,
    /// The check block that the expressions stand in, which alone may read its data source.
    check: Option<&'a str>,
    /// The resource that `self` means.
    pub own: Option<NodeId>,
    is_latent: bool,
    pub reads: Vec<Read>,
    pub found: Diagnostics,
}

impl<'o, 'a> Reader<'o, 'a> {
    pub fn new(outline: &'o Outline<'a>, module: &'a Module, check: Option<&'a str>) -> Self {
        Self {
            outline,
            module,
            check,
            own: None,
            is_latent: false,
            reads: Vec::new(),
            found: Diagnostics::new(),
        }
    }

    /// Reads expressions that may never be evaluated.
    pub fn latently(&mut self, read: impl FnOnce(&mut Self)) {
        self.is_latent = true;
        read(self);
        self.is_latent = false;
    }

    pub fn expr(&mut self, expr: &Expr) {
        self.references(nigari_lang::references(expr));
        self.functions(nigari_lang::functions(expr));
    }

    pub fn body(&mut self, body: &Body, schema: &Schema) {
        self.references(nigari_lang::body_references(body, schema));
        self.functions(nigari_lang::body_functions(body));
    }

    pub fn conditions(&mut self, conditions: &[Condition]) {
        for rule in conditions {
            self.expr(&rule.condition);
            self.expr(&rule.error_message);
        }
    }

    pub fn depends_on(&mut self, entries: &[nigari_config::DependsOn]) {
        for entry in entries {
            let Some(traversal) =
                self.found.take(entry.expr.unquoted().as_ref().unwrap_or(&entry.expr).as_traversal())
            else {
                continue;
            };
            if matches!(&*traversal.root, "count" | "each" | "self") {
                let detail = format!(
                    "\"{}\" has no value in depends_on, which is the same for every instance.",
                    traversal.root
                );
                self.found.push(Diagnostic::error("Invalid depends_on", detail).at(&traversal.span));
            }
            self.references(vec![nigari_lang::Reference {
                traversal,
                bound_keys: Vec::new(),
                generated: false,
            }]);
        }
    }

    /// Reads a `count`, `for_each` or `enabled`. Returns the resource `a` if it is `for_each = a`.
    pub fn repetition(&mut self, repetition: &Repetition) -> Option<NodeId> {
        let expr = repetition.expr()?;
        match repetition {
            Repetition::Enabled(_) => self.latently(|reader| reader.expr(expr)),
            _ => self.expr(expr),
        }
        let (Repetition::ForEach(_), nigari_lang::ExprKind::Variable(traversal)) = (repetition, expr.kind())
        else {
            return None;
        };
        let Ok(Reference { subject: Subject::Resource(addr), steps }) = Reference::parse(traversal) else {
            return None;
        };
        let node = self.outline.resource(self.module.id, &addr).filter(|_| steps == traversal.steps.len())?;
        matches!(self.outline[node].repetition(), Repetition::ForEach(_)).then_some(())?;
        self.reads.last_mut()?.key = Key::Own;
        Some(node)
    }

    pub fn trigger(&mut self, trigger: &nigari_config::ReplaceTrigger) {
        // One that is not declared is an error only in a block that has instances.
        let Some(node) = self.outline.resource(self.module.id, &trigger.resource) else { return };
        let key = match trigger.steps.first() {
            Some(nigari_config::AddressStep::Index(key)) => self.key(node, key),
            _ => Key::All,
        };
        self.reads.push(Read { node, key, traversal: None });
    }

    /// A provider's function runs in that provider's configuration, if the module has one.
    fn functions(&mut self, uses: Vec<FunctionUse>) {
        for FunctionUse { name, span, .. } in &uses {
            if let Some((local, _)) = provider_function(name)
                && !self.module.required_providers.contains_key(&local.name)
            {
                let detail =
                    format!("To call {name}, list \"{}\" in this module's required_providers.", local.name);
                self.found.push(Diagnostic::error("Unknown provider function", detail).at(span));
            }
        }
        let providers = uses.iter().filter_map(|each| provider_function(&each.name));
        let configs = providers.filter_map(|(local, _)| self.module.bindings.get(&local));
        let written = configs.filter(|binding| self.outline.config.provider_block(&binding.config).is_some());
        self.reads
            .extend(written.filter_map(|binding| self.outline.provider(&binding.config)).map(Read::whole));
    }

    pub fn references(&mut self, references: Vec<nigari_lang::Reference>) {
        for reference in references {
            let span = &reference.traversal.span;
            let Some(found) = self.resolve(&reference).unwrap_or_else(Some) else { continue };
            if self.is_latent || reference.generated {
                self.outline.latent.0.borrow_mut().insert((self.module.id, span.clone()), found.or_at(span));
            } else {
                self.found.push(found.or_at(span));
            }
        }
    }

    /// Notes the read, and gives a warning if there is one.
    fn resolve(&mut self, reference: &nigari_lang::Reference) -> Result<Option<Diagnostic>, Diagnostic> {
        let (outline, module, traversal) = (self.outline, self.module, &reference.traversal);
        let Reference { subject, steps } = Reference::parse(traversal)?;
        let node = match &subject {
            Subject::Variable(name) => outline
                .variable(module.id, name)
                .ok_or_else(|| self.undeclared("input variable", name, module.variables.keys()))?,
            Subject::Local(name) => outline
                .local(module.id, name)
                .ok_or_else(|| self.undeclared("local value", name, module.locals.keys()))?,
            Subject::Resource(addr) => self.declared_resource(addr)?,
            Subject::SelfObject => {
                let Some(block) = self.own.and_then(|own| outline[own].block()) else { return Ok(None) };
                return check_path(&block.schema.block, &traversal.to_path()[1..]);
            }
            Subject::Call(name) => {
                let call = outline.call(module.id, name);
                self.part_of_call(
                    call.ok_or_else(|| self.undeclared("module", name, module.calls.keys()))?,
                    traversal,
                )
            }
            _ => return Ok(None),
        };
        let key = traversal.steps.get(steps).and_then(|step| step.key());
        let key = key.filter(|_| !reference.key_is_bound(steps)).map_or(Key::All, |key| self.key(node, key));
        self.reads.push(Read { node, key, traversal: Some(traversal.clone()) });
        self.check_attributes(node, traversal, steps)
    }

    /// Which instances of `node` an index names.
    fn key(&self, node: NodeId, index: &Expr) -> Key {
        let node = &self.outline[node];
        match index.as_literal().and_then(InstanceKey::from_value) {
            _ if !node.is_keyed() => Key::All,
            Some(key) if node.block().is_some() => Key::Literal(key),
            _ if uses_own_instance(index) => Key::Computed(index.clone()),
            _ => Key::All,
        }
    }

    fn undeclared(&self, what: &str, name: &str, known: impl Iterator<Item = impl AsRef<str>>) -> Diagnostic {
        let path = &self.module.path;
        let place = if path.is_root() { "The root module".to_owned() } else { path.to_string() };
        let detail = format!("{place} declares no {what} \"{name}\".{}", did_you_mean(name, known));
        Diagnostic::error(format!("Reference to undeclared {what}"), detail)
    }

    fn declared_resource(&self, addr: &addr::Resource) -> Result<NodeId, Diagnostic> {
        let Some(node) = self.outline.resource(self.module.id, addr) else {
            let what = if addr.mode == Mode::Data { "data source" } else { "resource" };
            return Err(self.undeclared(
                what,
                &addr.to_string(),
                self.module.resources.keys().map(ToString::to_string),
            ));
        };
        match self.outline[node].block().and_then(|block| block.config.check.as_deref()) {
            Some(check) if self.check != Some(check) => Err(Diagnostic::error(
                "Reference to a check's own data source",
                format!("{addr} belongs to the check \"{check}\", and cannot be read outside it."),
            )),
            _ => Ok(node),
        }
    }

    /// Follows the literal steps of a reference through the resource's schema.
    fn check_attributes(
        &self,
        node: NodeId,
        traversal: &Traversal,
        skip: usize,
    ) -> Result<Option<Diagnostic>, Diagnostic> {
        let Some(block) = self.outline[node].block() else { return Ok(None) };
        let (addr, keyed) = (&block.addr.resource, self.outline[node].is_keyed());
        let mut skip = skip;
        match traversal.steps.get(skip) {
            Some(step) if keyed && step.name().is_some() => {
                let argument = if matches!(block.config.repetition, Repetition::Count(_)) {
                    "count"
                } else {
                    "for_each"
                };
                let detail = format!(
                    "{addr} has \"{argument}\", so name one of its instances first, as in {addr}[KEY]."
                );
                return Err(Diagnostic::error("Missing instance key", detail));
            }
            Some(step) if step.literal_key().is_some() => {
                if !keyed {
                    let detail =
                        format!("{addr} has neither \"count\" nor \"for_each\", so it takes no key.");
                    return Err(Diagnostic::error("Unexpected instance key", detail));
                }
                skip += 1;
            }
            _ => {}
        }
        check_path(&block.schema.block, traversal.to_path().get(1 + skip..).unwrap_or_default())
    }

    /// One output where the reference spells it out, which lets two modules read each other; else the whole.
    fn part_of_call(&self, call: NodeId, traversal: &Traversal) -> NodeId {
        let mut steps = traversal.steps.iter().skip(1);
        let has_key =
            !self.outline[call].is_keyed() || steps.next().is_some_and(|step| step.literal_key().is_some());
        let name = steps.next().and_then(|step| step.name()).filter(|_| has_key);
        let output = name.and_then(|name| self.outline.output(self.outline[call].callee()?.module, name));
        output.unwrap_or(call.completion())
    }
}

fn uses_own_instance(key: &Expr) -> bool {
    nigari_lang::references(key)
        .iter()
        .any(|reference| matches!(&*reference.traversal.root, "each" | "count"))
}

/// Splits `provider::NAME::FUNCTION` and `provider::NAME::ALIAS::FUNCTION`.
pub(crate) fn provider_function(name: &str) -> Option<(LocalProvider, &str)> {
    let (provider, function) = name.strip_prefix("provider::")?.rsplit_once("::")?;
    let local = match provider.split_once("::") {
        Some((name, alias)) => LocalProvider { name: name.into(), alias: Some(alias.into()) },
        None => LocalProvider { name: provider.into(), alias: None },
    };
    Some((local, function))
}
