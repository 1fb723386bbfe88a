//! What a test puts in the place of providers, and the objects that are made up for them.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;

use arcstr::ArcStr;

use crate::addr::{ConfigResource, InstanceAddr, Mode, ProviderConfigAddr, ProviderSource};
use crate::schema::{Attribute, Block, NestedBlock, Nesting};
use crate::{Diagnostic, Diagnostics, Path, PathStep, Type, Value, convert, did_you_mean};

/// All values in here are objects of the attributes that the test gives.
#[derive(Debug, Default)]
pub struct Mocks {
    /// By provider and alias.
    pub providers: BTreeMap<(ProviderSource, Option<ArcStr>), MockProvider>,
    /// The blocks that no provider serves, be theirs a mock or not.
    pub overrides: BTreeMap<ConfigResource, Value>,
    /// What `uuid()` and its like gave while applying, by site and ordinal. Assertions evaluate locals again.
    pub drawn: Mutex<BTreeMap<(String, u32), Value>>,
}

#[derive(Clone, Debug, Default)]
pub struct MockProvider {
    pub defaults: BTreeMap<(Mode, ArcStr), Value>,
    pub overrides: BTreeMap<ConfigResource, Value>,
}

impl Mocks {
    pub fn provider(&self, addr: &ProviderConfigAddr) -> Option<&MockProvider> {
        self.providers.get(&(addr.source.clone(), addr.alias.clone()))
    }

    /// The attributes given for an instance, or `None` if its real provider serves it.
    pub fn given(&self, provider: &ProviderConfigAddr, addr: &InstanceAddr) -> Option<Value> {
        let (block, kind) = (addr.config(), (addr.resource.mode, addr.resource.kind.clone()));
        self.overrides.get(&block).cloned().or_else(|| {
            let mock = self.provider(provider)?;
            let given = mock.overrides.get(&block).or_else(|| mock.defaults.get(&kind));
            Some(given.cloned().unwrap_or_else(Value::empty_object))
        })
    }
}

/// The object of the type `kind` that has the unmarked `config`. What a provider would compute is taken from
/// `given`, or else made up: the same for every object of the type, so that a second plan is empty.
pub fn object(kind: &str, schema: &Block, config: &Value, given: &Value) -> Result<Value, Diagnostics> {
    let mut maker = Maker { path: Path::default(), errors: Diagnostics::new() };
    let object = maker.object(schema, config, given, derive(0, kind));
    if maker.errors.is_empty() { Ok(object) } else { Err(maker.errors) }
}

struct Maker {
    path: Path,
    errors: Diagnostics,
}

impl Maker {
    fn object(&mut self, schema: &Block, config: &Value, given: &Value, seed: u64) -> Value {
        let names = || schema.attributes.keys().chain(schema.blocks.keys());
        for (name, _) in given.as_entries().unwrap_or_default() {
            if !names().any(|known| known == name) {
                self.path.push(PathStep::Attr(name.clone()));
                self.refuse(&format!("the schema has no such attribute.{}", did_you_mean(name, names())));
                self.path.pop();
            }
        }
        config.map_children(|step, written| {
            let name = step.name().cloned().unwrap_or_default();
            let (given, seed) = (given.get_attr(&name), derive(seed, name.as_str()));
            self.path.push(step);
            let value = match (schema.attributes.get(&name), schema.blocks.get(&name)) {
                (Some(attribute), _) => self.attribute(attribute, written, given, seed),
                (_, Some(nested)) => self.blocks(nested, written, given, seed),
                _ => written.clone(),
            };
            self.path.pop();
            value
        })
    }

    fn attribute(
        &mut self,
        attribute: &Attribute,
        written: &Value,
        given: Option<&Value>,
        seed: u64,
    ) -> Value {
        // `ignore_changes = all` copies even what only a provider can set into the configuration.
        let is_configured = !written.is_null() && (attribute.required || attribute.optional);
        match given {
            Some(_) if !attribute.computed => self.refuse("only a computed attribute can be given a value."),
            Some(_) if is_configured => self.refuse("the configuration sets it already."),
            Some(given) => match convert(given, &attribute.ty) {
                Ok(value) => return value,
                Err(error) => self.refuse(&format!("{error}.")),
            },
            None if attribute.write_only => return Value::null(attribute.ty.clone()),
            None if attribute.computed && !is_configured => return made_up(&attribute.ty, seed),
            None => {}
        }
        written.clone()
    }

    /// One object gives the attributes of all the blocks of a type.
    fn blocks(&mut self, nested: &NestedBlock, written: &Value, given: Option<&Value>, seed: u64) -> Value {
        let is_absent =
            written.is_null() || written.is_unknown() || (!nested.nesting.is_single() && written.is_empty());
        match given {
            Some(given) if given.ty().as_object().is_none() => {
                self.refuse("blocks take one object for them all.")
            }
            Some(_) if is_absent => self.refuse("the configuration has no such block."),
            _ if is_absent => {}
            _ => {
                let given = given.unwrap_or(&Value::NULL).clone();
                if nested.nesting.is_single() {
                    return self.object(&nested.block, written, &given, seed);
                }
                return written.map_children(|step, block| {
                    // A set's elements have no place that stays the same once their values are known.
                    let seed = if nested.nesting == Nesting::Set { seed } else { derive(seed, step) };
                    self.object(&nested.block, block, &given, seed)
                });
            }
        }
        written.clone()
    }

    fn refuse(&mut self, cause: &str) {
        let name = self.path.to_string();
        let detail = format!("The test gives a value for {}, but {cause}", name.trim_start_matches('.'));
        self.errors.push(Diagnostic::error("Invalid mock value", detail));
    }
}

fn made_up(ty: &Type, seed: u64) -> Value {
    match ty {
        Type::Dynamic => Value::NULL,
        Type::Bool => Value::bool(false),
        Type::Number => Value::from(0_i64),
        Type::String => Value::string(word(seed)),
        Type::List(element) => Value::list(Type::clone(element), []),
        Type::Set(element) => Value::set(Type::clone(element), []),
        Type::Map(element) => Value::map::<ArcStr>(Type::clone(element), []),
        Type::Tuple(types) => Value::tuple(types.iter().map(|ty| made_up(ty, seed))),
        Type::Object(object) => {
            Value::object(object.iter().map(|(name, ty)| (name, made_up(ty, derive(seed, name.as_str())))))
        }
    }
}

/// Lower-case letters, which pass most providers' rules for names.
fn word(seed: u64) -> String {
    (0..10_u8).map(|index| char::from(b'a' + (derive(seed, index) % 26) as u8)).collect()
}

fn derive(seed: u64, step: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    (seed, step).hash(&mut hasher);
    hasher.finish()
}
