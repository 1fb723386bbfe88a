//! Block schemas, the types that they imply, and the parts of a value that they single out.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};

use super::Description;
use crate::{Path, PathStep, Type, Value};

/// Do not change a block once it is in use: it remembers its type.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Block {
    pub attributes: BTreeMap<ArcStr, Attribute>,
    pub blocks: BTreeMap<ArcStr, NestedBlock>,
    pub description: Description,
    pub deprecated: bool,
    #[serde(skip)]
    implied: OnceLock<Type>,
    #[serde(skip)]
    constraint: OnceLock<Type>,
}

impl PartialEq for Block {
    fn eq(&self, other: &Self) -> bool {
        (&self.attributes, &self.blocks, &self.description, self.deprecated)
            == (&other.attributes, &other.blocks, &other.description, other.deprecated)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attribute {
    /// The type of its values; for a nested attribute, the one that `nested` implies.
    pub ty: Type,
    pub nested: Option<NestedType>,
    pub required: bool,
    pub optional: bool,
    pub computed: bool,
    pub sensitive: bool,
    pub write_only: bool,
    pub deprecated: bool,
    pub description: Description,
}

/// The objects inside a nested attribute. Its block has only attributes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NestedType {
    pub nesting: Nesting,
    pub block: Arc<Block>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NestedBlock {
    pub nesting: Nesting,
    pub block: Arc<Block>,
    pub min_items: u64,
    /// 0 is no limit.
    pub max_items: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Nesting {
    /// At most one; null when absent.
    Single,
    /// At most one; an empty value when absent.
    Group,
    List,
    Set,
    Map,
}

impl Nesting {
    fn wrap(self, object: Type) -> Type {
        match self {
            Self::Single | Self::Group => object,
            Self::List => Type::list(object),
            Self::Set => Type::set(object),
            Self::Map => Type::map(object),
        }
    }

    /// Whether the value is the object itself rather than a collection of objects.
    pub fn is_single(self) -> bool {
        matches!(self, Self::Single | Self::Group)
    }
}

impl Attribute {
    /// With every flag off.
    pub fn new(ty: Type) -> Self {
        Self {
            ty,
            nested: None,
            required: false,
            optional: false,
            computed: false,
            sensitive: false,
            write_only: false,
            deprecated: false,
            description: Description::default(),
        }
    }

    pub fn required(ty: Type) -> Self {
        Self { required: true, ..Self::new(ty) }
    }

    pub fn optional(ty: Type) -> Self {
        Self { optional: true, ..Self::new(ty) }
    }

    pub fn computed(ty: Type) -> Self {
        Self { computed: true, ..Self::new(ty) }
    }

    /// A nested attribute with every flag off.
    pub fn nested(nesting: Nesting, block: Block) -> Self {
        let ty = nesting.wrap(block.implied_type().clone());
        Self { nested: Some(NestedType { nesting, block: Arc::new(block) }), ..Self::new(ty) }
    }

    /// What to convert a configured value to: `ty`, with optional attributes where they may be left out.
    pub fn constraint(&self) -> Type {
        let Some(NestedType { nesting, block }) = &self.nested else { return self.ty.clone() };
        nesting.wrap(block.constraint().clone())
    }
}

impl NestedBlock {
    /// With no limits on the number of blocks.
    pub fn new(nesting: Nesting, block: Block) -> Self {
        Self { nesting, block: Arc::new(block), min_items: 0, max_items: 0 }
    }

    /// Blocks with an attribute of any type may differ in type, so their list is a tuple and their map an object.
    fn is_structural(&self) -> bool {
        matches!(self.nesting, Nesting::List | Nesting::Map) && self.block.implied_type().has_dynamic()
    }

    pub fn implied_type(&self) -> Type {
        if self.is_structural() {
            Type::Dynamic
        } else {
            self.nesting.wrap(self.block.implied_type().clone())
        }
    }

    /// The value of these blocks, each with its label; only a map's labels matter.
    pub fn collect(&self, blocks: impl IntoIterator<Item = (ArcStr, Value)>) -> Value {
        let element = self.block.implied_type().clone();
        let mut blocks = blocks.into_iter();
        match (self.nesting, self.is_structural()) {
            (Nesting::Single, _) => blocks.next().map_or_else(|| Value::null(element), |(_, block)| block),
            (Nesting::Group, _) => blocks.next().map_or_else(|| self.block.empty_value(), |(_, block)| block),
            (Nesting::List, false) => Value::list(element, blocks.map(|(_, block)| block)),
            (Nesting::List, true) => Value::tuple(blocks.map(|(_, block)| block)),
            (Nesting::Set, _) => Value::set(element, blocks.map(|(_, block)| block)),
            (Nesting::Map, false) => Value::map(element, blocks),
            (Nesting::Map, true) => Value::object(blocks),
        }
    }

    /// The value when no such block is written.
    pub fn empty_value(&self) -> Value {
        self.collect([])
    }
}

impl Block {
    pub fn new<K: Into<ArcStr>>(
        attributes: impl IntoIterator<Item = (K, Attribute)>,
        blocks: impl IntoIterator<Item = (K, NestedBlock)>,
    ) -> Self {
        Self {
            attributes: attributes.into_iter().map(|(name, attribute)| (name.into(), attribute)).collect(),
            blocks: blocks.into_iter().map(|(name, block)| (name.into(), block)).collect(),
            ..Self::default()
        }
    }

    /// The object type of its values.
    pub fn implied_type(&self) -> &Type {
        self.implied.get_or_init(|| {
            let attributes = self.attributes.iter().map(|(name, attribute)| (name, attribute.ty.clone()));
            Type::object(
                attributes.chain(self.blocks.iter().map(|(name, block)| (name, block.implied_type()))),
            )
        })
    }

    /// The type of a nested attribute's objects, with optional attributes.
    fn constraint(&self) -> &Type {
        self.constraint.get_or_init(|| {
            let optional = self.attributes.iter().filter(|(_, attribute)| !attribute.required);
            Type::object_with_optional(
                self.attributes.iter().map(|(name, attribute)| (name, attribute.constraint())),
                optional.map(|(name, _)| name.clone()),
            )
        })
    }

    /// The value of a block with nothing in it.
    pub fn empty_value(&self) -> Value {
        let attributes =
            self.attributes.iter().map(|(name, attribute)| (name, Value::null(attribute.ty.clone())));
        Value::object(attributes.chain(self.blocks.iter().map(|(name, block)| (name, block.empty_value()))))
    }

    /// The schema of the objects under a name, be it a nested block or a nested attribute.
    pub fn nested(&self, name: &str) -> Option<(Nesting, &Block)> {
        match self.attributes.get(name) {
            Some(attribute) => attribute.nested.as_ref().map(|nested| (nested.nesting, &*nested.block)),
            None => self.blocks.get(name).map(|nested| (nested.nesting, &*nested.block)),
        }
    }

    /// The innermost attribute that the path leads to or into.
    pub fn attribute_at(&self, path: &[PathStep]) -> Option<&Attribute> {
        let (step, rest) = path.split_first()?;
        let name = step.name()?;
        let inner = self.nested(name).and_then(|(nesting, block)| {
            block.attribute_at(if nesting.is_single() { rest } else { rest.get(1..)? })
        });
        inner.or_else(|| self.attributes.get(name))
    }

    /// Whether some attribute at any depth passes the test.
    pub fn any_attribute(&self, test: fn(&Attribute) -> bool) -> bool {
        let inside =
            |attribute: &Attribute| attribute.nested.iter().any(|nested| nested.block.any_attribute(test));
        self.attributes.values().any(|attribute| test(attribute) || inside(attribute))
            || self.blocks.values().any(|nested| nested.block.any_attribute(test))
    }

    /// Where the value has attributes that the schema calls sensitive, null ones included.
    pub fn sensitive_paths(&self, value: &Value) -> Vec<Path> {
        self.paths_where(value, |attribute| attribute.sensitive)
    }

    /// Where the value has write-only attributes, null ones included.
    pub fn write_only_paths(&self, value: &Value) -> Vec<Path> {
        self.paths_where(value, |attribute| attribute.write_only)
    }

    /// The value with the schema's sensitive attributes marked.
    pub fn mark_sensitive(&self, value: &Value) -> Value {
        value.mark_sensitive(&self.sensitive_paths(value))
    }

    /// The value with its write-only attributes null, as it may be stored.
    pub fn without_write_only(&self, value: &Value) -> Value {
        if !self.any_attribute(|attribute| attribute.write_only) {
            return value.clone();
        }
        value.map_children(|step, child| {
            let name = step.name().map_or("", ArcStr::as_str);
            match (self.attributes.get(name), self.nested(name)) {
                (Some(attribute), _) if attribute.write_only => Value::null(attribute.ty.clone()),
                (_, Some((nesting, block))) if nesting.is_single() => block.without_write_only(child),
                (_, Some((_, block))) => child.map_children(|_, object| block.without_write_only(object)),
                (_, None) => child.clone(),
            }
        })
    }

    fn paths_where(&self, value: &Value, test: fn(&Attribute) -> bool) -> Vec<Path> {
        let mut found = Vec::new();
        self.find_paths(value, test, &mut Path::root(), &mut found);
        found
    }

    fn find_paths(
        &self,
        value: &Value,
        test: fn(&Attribute) -> bool,
        path: &mut Path,
        found: &mut Vec<Path>,
    ) {
        for (name, child) in value.as_entries().unwrap_or_default() {
            if self.attributes.get(name).is_some_and(test) {
                found.push(path.child(PathStep::Attr(name.clone())));
            } else if let Some((nesting, block)) = self.nested(name) {
                path.push(PathStep::Attr(name.clone()));
                if nesting.is_single() {
                    block.find_paths(child, test, path, found);
                } else {
                    for (step, object) in child.children() {
                        path.push(step);
                        block.find_paths(object, test, path, found);
                        path.pop();
                    }
                }
                path.pop();
            }
        }
    }
}
