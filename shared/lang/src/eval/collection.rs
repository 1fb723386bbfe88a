//! Builds tuples and objects, written out or by `for`.

use std::collections::BTreeMap;

use arcstr::ArcStr;
use foldhash::HashSet;
use nigari_value::{Marks, Type, Value, convert};

use super::{Bindings, Evaluator, describe};
use crate::ast::{Expr, ExprKind, For, ForResult, ObjectItem};

/// What the keys and conditions have shown so far about the collection being built.
#[derive(Default)]
struct Outline {
    marks: Marks,
    /// A key or a condition was unknown or failed, so not even the result's type is known.
    unknown: bool,
    /// In a `for`, OpenTofu refuses no key or condition of an element after one that was unknown.
    lenient: bool,
}

impl Evaluator<'_> {
    pub(super) fn tuple(&mut self, elements: &[Expr], bindings: Bindings<'_>) -> Value {
        let mut values = Vec::with_capacity(elements.len());
        for element in elements {
            values.push(self.eval(element, bindings));
        }
        Value::tuple(values)
    }

    pub(super) fn object(&mut self, items: &[ObjectItem], bindings: Bindings<'_>) -> Value {
        let (mut entries, mut outline) = (Vec::with_capacity(items.len()), Outline::default());
        for ObjectItem { key, value } in items {
            let name = match key.kind() {
                ExprKind::Variable(traversal) if traversal.is_static() => {
                    let detail = "To use this reference's value as the key, put it in parentheses. \
                                  To use its text, put it in quotes.";
                    self.fail(&key.span, "Ambiguous key", detail);
                    outline.unknown = true;
                    None
                }
                _ => self.key(key, &mut outline, bindings),
            };
            entries.extend(name.zip(Some(self.eval(value, bindings))));
        }
        if outline.unknown { Value::DYNAMIC } else { Value::object(entries).with_marks(outline.marks) }
    }

    /// Unlike native syntax, JSON syntax refuses a repeated key.
    pub(super) fn json_object(&mut self, items: &[ObjectItem], bindings: Bindings<'_>) -> Value {
        let (mut entries, mut outline) = (BTreeMap::new(), Outline::default());
        for ObjectItem { key, value } in items {
            let (name, value) = (self.key(key, &mut outline, bindings), self.eval(value, bindings));
            if name.is_some_and(|name| entries.insert(name, value).is_some()) {
                self.fail(
                    &key.span,
                    "Duplicate object key",
                    "This object already has a property of that name.",
                );
            }
        }
        if outline.unknown { Value::DYNAMIC } else { Value::object(entries).with_marks(outline.marks) }
    }

    fn key(&mut self, key: &Expr, outline: &mut Outline, bindings: Bindings<'_>) -> Option<ArcStr> {
        self.deciding(key, &Type::String, "object key", outline, bindings)?.as_arcstr().cloned()
    }

    /// Evaluates a key or a condition, which decides the result's outline. `None` if it is not known.
    fn deciding(
        &mut self,
        expr: &Expr,
        ty: &Type,
        role: &str,
        outline: &mut Outline,
        bindings: Bindings<'_>,
    ) -> Option<Value> {
        let value = self.eval_cleanly(expr, bindings).and_then(|value| match outline.lenient {
            true => convert(&value, ty).ok().filter(|value| !value.is_null()),
            false => self.require(&value, ty, role, &expr.span),
        });
        outline.marks |= value.as_ref().map_or(Marks::NONE, Value::marks);
        let known = value.filter(Value::is_known);
        outline.unknown |= known.is_none();
        known
    }

    pub(super) fn for_expr(&mut self, each: &For, bindings: Bindings<'_>) -> Value {
        let collection = self.eval(&each.collection, bindings);
        if collection.is_unknown() && collection.ty().is_dynamic() {
            return Value::DYNAMIC;
        }
        if !is_iterable(&collection) {
            return self.not_iterable(&collection, &each.collection);
        }
        let Some(condition_marks) = self.check_condition(each, bindings) else { return Value::DYNAMIC };
        if collection.is_unknown() {
            return Value::DYNAMIC.with_marks(collection.marks() | condition_marks);
        }
        if !self.affords(&each.collection.span, || 3 * collection.len() * size_of::<Value>()) {
            return Value::DYNAMIC;
        }
        let mut outline = Outline { marks: collection.marks(), ..Outline::default() };
        let (mut keys, mut values) = (Vec::new(), Vec::new());
        let veil = self.veil;
        self.veil |= collection.marks();
        for (key, value) in collection.iter() {
            outline.lenient = outline.unknown;
            let kept =
                bind(each, &key, value, bindings, |bindings| self.iteration(each, &mut outline, bindings));
            if let Some((key, value)) = kept {
                keys.extend(key);
                values.push(value);
            }
        }
        self.veil = veil;
        let result = self.gather(&each.result, keys, values, outline.marks);
        if outline.unknown { Value::DYNAMIC } else { result }.with_marks(outline.marks)
    }

    pub(crate) fn not_iterable(&mut self, value: &Value, source: &Expr) -> Value {
        let detail =
            format!("This is {}, but only a list, set, tuple, map or object has elements.", describe(value));
        self.fail(&source.span, "Cannot iterate over this value", detail)
    }

    /// A condition that could never be a bool is an error even when there are no elements.
    fn check_condition(&mut self, each: &For, bindings: Bindings<'_>) -> Option<Marks> {
        let Some(condition) = &each.condition else { return Some(Marks::NONE) };
        let any = Value::DYNAMIC;
        let value = bind(each, &any, &any, bindings, |bindings| self.eval_cleanly(condition, bindings))?;
        self.require(&value, &Type::Bool, "condition", &condition.span).map(|value| value.marks())
    }

    /// The key and the value that one element contributes, if it does.
    fn iteration(
        &mut self,
        each: &For,
        outline: &mut Outline,
        bindings: Bindings<'_>,
    ) -> Option<(Option<ArcStr>, Value)> {
        if let Some(condition) = &each.condition {
            self.deciding(condition, &Type::Bool, "condition", outline, bindings)?
                .as_bool()
                .filter(|kept| *kept)?;
        }
        let key = match each.key() {
            Some(key) => Some(self.key(key, outline, bindings)?),
            None => None,
        };
        Some((key, self.eval(&each.value, bindings)))
    }

    fn gather(&mut self, result: &ForResult, keys: Vec<ArcStr>, values: Vec<Value>, marks: Marks) -> Value {
        match result {
            ForResult::Tuple => Value::tuple(values),
            ForResult::Groups { .. } => {
                let mut groups = BTreeMap::<_, Vec<_>>::new();
                for (key, value) in keys.into_iter().zip(values) {
                    groups.entry(key).or_default().push(value);
                }
                Value::object(groups.into_iter().map(|(key, group)| (key, Value::tuple(group))))
            }
            ForResult::Object { key } => {
                let object = Value::object(keys.iter().zip(values));
                let mut seen = HashSet::default();
                if object.len() < keys.len()
                    && let Some(repeated) = keys.iter().find(|key| !seen.insert(*key))
                {
                    let detail = format!(
                        "Two elements give the key {}. To group their values, write ... after the value.",
                        Value::string(repeated).with_marks(marks | self.veil)
                    );
                    self.fail(&key.span, "Duplicate object key", detail);
                }
                object
            }
        }
    }
}

pub(crate) fn is_iterable(value: &Value) -> bool {
    !value.is_null() && !value.ty().is_primitive()
}

fn bind<T>(
    each: &For,
    key: &Value,
    value: &Value,
    outer: Bindings<'_>,
    inside: impl FnOnce(Bindings<'_>) -> T,
) -> T {
    outer.with(each.key_name.as_deref(), key, |bindings| bindings.with(Some(&each.value_name), value, inside))
}
