//! Bodies: the arguments and blocks of a file or a block, in either syntax.

mod content;
mod json;
mod locate;
mod rewrite;

use std::borrow::Cow;
use std::sync::Arc;

use arcstr::ArcStr;
use nigari_value::{Diagnostic, Diagnostics, Span};

pub use self::content::{BodySchema, Content};
pub(crate) use self::content::{check_labels, missing_argument, unsupported_argument, unsupported_block};
use self::json::Property;
use crate::ast::Expr;

/// The type of the block that generates other blocks.
pub(crate) const DYNAMIC: &str = "dynamic";

#[derive(Clone, Debug)]
pub struct Attribute {
    pub name: ArcStr,
    pub expr: Expr,
    pub name_span: Span,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Block {
    pub kind: ArcStr,
    pub labels: Vec<Label>,
    pub body: Body,
    pub kind_span: Span,
    /// The header: the type and the labels.
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Label {
    pub text: ArcStr,
    pub span: Span,
}

/// JSON does not say what is an argument and what is a block, so a body is always read with a schema.
#[derive(Clone, Debug)]
pub struct Body {
    source: Arc<Source>,
    span: Span,
}

#[derive(Debug)]
enum Source {
    Native(Content),
    Json(Vec<Property>),
    /// Later layers are merged into earlier ones.
    Layers(Merge, Vec<Body>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Merge {
    Override,
    Join,
}

/// Gives the number of labels if a name is a type of block.
pub(crate) type BlockTypes<'a> = &'a dyn Fn(&str) -> Option<usize>;

impl Block {
    /// The block's own type or, for a dynamic block, the type that it generates.
    pub(crate) fn generated_kind(&self) -> &ArcStr {
        match self.labels.first() {
            Some(label) if self.kind == DYNAMIC => &label.text,
            _ => &self.kind,
        }
    }
}

impl Body {
    pub fn new(attributes: Vec<Attribute>, blocks: Vec<Block>, span: Span) -> Self {
        Self { source: Arc::new(Source::Native(Content { attributes, blocks })), span }
    }

    /// Where to report something that the body lacks: the header of its block.
    pub fn span(&self) -> &Span {
        &self.span
    }

    pub fn is_json(&self) -> bool {
        match &*self.source {
            Source::Native(_) => false,
            Source::Json(_) => true,
            Source::Layers(_, layers) => layers.iter().any(Self::is_json),
        }
    }

    pub fn is_empty(&self) -> bool {
        match &*self.source {
            Source::Native(content) => content.attributes.is_empty() && content.blocks.is_empty(),
            Source::Json(properties) => properties.is_empty(),
            Source::Layers(_, layers) => layers.iter().all(Self::is_empty),
        }
    }

    /// Whether an override has been applied to it. OpenTofu then passes over the items that the schema lacks.
    pub fn is_overridden(&self) -> bool {
        match &*self.source {
            Source::Layers(merge, layers) => {
                *merge == Merge::Override || layers.iter().any(Self::is_overridden)
            }
            Source::Native(_) | Source::Json(_) => false,
        }
    }

    /// The body as it was before any override. OpenTofu looks only here for the arguments that are required.
    pub fn base(&self) -> Self {
        match &*self.source {
            Source::Layers(Merge::Override, layers) => {
                layers.first().map_or_else(|| self.clone(), Self::base)
            }
            Source::Layers(Merge::Join, layers) => {
                self.with_source(Source::Layers(Merge::Join, layers.iter().map(Self::base).collect()))
            }
            Source::Native(_) | Source::Json(_) => self.clone(),
        }
    }

    /// Applies an override file's body: an argument replaces the one of its name, and blocks replace all
    /// those of their type.
    pub fn overridden_by(&self, other: &Self) -> Self {
        self.merged(Merge::Override, other)
    }

    /// Everything in both bodies. An argument that both set is an error when the body is read.
    pub fn joined_with(&self, other: &Self) -> Self {
        self.merged(Merge::Join, other)
    }

    fn merged(&self, merge: Merge, other: &Self) -> Self {
        let mut layers = match &*self.source {
            Source::Layers(earlier, layers) if *earlier == merge => layers.clone(),
            _ => vec![self.clone()],
        };
        layers.push(other.clone());
        self.with_source(Source::Layers(merge, layers))
    }

    fn with_source(&self, source: Source) -> Self {
        Self { source: Arc::new(source), span: self.span.clone() }
    }

    /// Every item, unchecked. Only JSON consults `block_types`; native syntax is borrowed as it is.
    pub(crate) fn read(
        &self,
        block_types: BlockTypes<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Cow<'_, Content> {
        match &*self.source {
            Source::Native(content) => Cow::Borrowed(content),
            Source::Json(properties) => Cow::Owned(json::read(properties, block_types, diagnostics)),
            Source::Layers(merge, layers) => {
                let mut merged = Content::default();
                for layer in layers {
                    let layer = layer.read(block_types, diagnostics).into_owned();
                    merge.apply(&mut merged, layer, diagnostics);
                }
                Cow::Owned(merged)
            }
        }
    }

    /// A body of the items that `schema` names, and a body of the others.
    fn partition(&self, schema: &BodySchema<'_>) -> (Self, Self) {
        let (named, others) = match &*self.source {
            Source::Native(content) => {
                let attributes =
                    content.attributes.iter().cloned().partition(|a| schema.has_attribute(&a.name));
                let blocks = content.blocks.iter().cloned().partition(|b| schema.labels(&b.kind).is_some());
                (
                    Source::Native(Content { attributes: attributes.0, blocks: blocks.0 }),
                    Source::Native(Content { attributes: attributes.1, blocks: blocks.1 }),
                )
            }
            Source::Json(properties) => {
                let is_named =
                    |p: &Property| schema.has_attribute(&p.name) || schema.labels(&p.name).is_some();
                let (named, others) = properties.iter().cloned().partition(is_named);
                (Source::Json(named), Source::Json(others))
            }
            Source::Layers(merge, layers) => {
                let (named, others) = layers.iter().map(|layer| layer.partition(schema)).unzip();
                (Source::Layers(*merge, named), Source::Layers(*merge, others))
            }
        };
        (self.with_source(named), self.with_source(others))
    }
}

impl Merge {
    fn apply(self, base: &mut Content, layer: Content, diagnostics: &mut Diagnostics) {
        if self == Self::Override {
            base.blocks
                .retain(|old| layer.blocks.iter().all(|new| new.generated_kind() != old.generated_kind()));
        }
        base.blocks.extend(layer.blocks);
        let inherited = base.attributes.len();
        for attribute in layer.attributes {
            match (base.attributes.iter_mut().take(inherited).find(|old| old.name == attribute.name), self) {
                (Some(old), Self::Override) => *old = attribute,
                (Some(_), Self::Join) => diagnostics.push(repeated_argument(&attribute)),
                (None, _) => base.attributes.push(attribute),
            }
        }
    }
}

pub(crate) fn repeated_argument(attribute: &Attribute) -> Diagnostic {
    let detail = format!("The argument {:?} is already set here, and can be set only once.", attribute.name);
    Diagnostic::error("Duplicate argument", detail).at(&attribute.name_span)
}
