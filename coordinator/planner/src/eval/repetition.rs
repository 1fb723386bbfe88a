//! `count`, `for_each` and `enabled`: which instances a resource or a module call has.

use arcstr::ArcStr;
use nigari_config::Repetition;
use nigari_lang::Expr;
use nigari_value::addr::InstanceKey;
use nigari_value::{Diagnostic, Kind, Marks, Type, Value, convert};

use super::frame::remember;
use super::{Each, Evaluator, Frame, Place};
use crate::errors::{Attempt, Failed};
use crate::outline::NodeId;

/// The most instances that one `count` may ask for.
pub(super) const MAX_INSTANCES: i64 = 10_000_000;

impl Evaluator<'_> {
    /// The keys in order, or `None` if they are not known yet.
    pub fn expand(&self, frame: &Frame, node: NodeId) -> Attempt<Option<Vec<InstanceKey>>> {
        self.about_node(frame, node, || self.keys(frame, node))
    }

    fn keys(&self, frame: &Frame, node: NodeId) -> Attempt<Option<Vec<InstanceKey>>> {
        let repetition = self.outline()[node].repetition();
        let Some(expr) = repetition.expr() else { return Ok(Some(vec![InstanceKey::None])) };
        let value = self.collection(frame, node, expr)?;
        self.afford(|| match repetition {
            Repetition::Count(_) => {
                count(&value).ok().flatten().unwrap_or(0) as usize * size_of::<InstanceKey>()
            }
            _ => value.len() * (2 * size_of::<Value>() + size_of::<InstanceKey>()),
        })?;
        let keys = match repetition {
            Repetition::Count(_) => {
                count(&value).map(|count| count.map(|count| (0..count).map(InstanceKey::Int).collect()))
            }
            Repetition::ForEach(_) => entries_of(&value, false).map(|entries| {
                Some(entries?.into_iter().filter_map(|(key, _)| InstanceKey::from_value(&key)).collect())
            }),
            _ => {
                enabled(&value).map(|enabled| enabled.map(|enabled| vec![InstanceKey::None; enabled.into()]))
            }
        };
        keys.map_err(|detail| {
            let error = Diagnostic::error(format!("Invalid {}", argument(repetition)), detail);
            Place::new(self, frame, Each::None).refuse(expr, error)
        })
    }

    fn collection(&self, frame: &Frame, node: NodeId, expr: &Expr) -> Attempt<Value> {
        remember(&frame.slot(node).collection, || {
            Place::new(self, frame, Each::None).evaluate_openly(expr, Value::is_sensitive)
        })
    }

    pub(super) fn each_value(&self, frame: &Frame, node: NodeId, key: &ArcStr) -> Attempt<Value> {
        let expr = self.outline()[node].repetition().expr().ok_or(Failed)?;
        let value = match self.outline()[node].mirrors {
            Some(source) => self.instance(frame, source, &InstanceKey::Str(key.clone()))?,
            None => match self.collection(frame, node, expr)? {
                set if matches!(set.kind(), Kind::Set(_)) => {
                    let keys = set.as_items().unwrap_or_default();
                    let found = keys.binary_search_by(|other| other.as_str().cmp(&Some(key.as_str())));
                    (found.is_ok() || !set.is_wholly_known()).then(|| key.into())
                }
                unknown if unknown.is_unknown() => Some(Value::DYNAMIC),
                map => map.get_attr(key).cloned(),
            },
        };
        value.ok_or_else(|| {
            let detail = format!("It no longer has the key {key:?} that was planned. Make a new plan.");
            self.fail(Diagnostic::error("for_each has changed", detail).at(&expr.span))
        })
    }
}

fn argument(repetition: &Repetition) -> &'static str {
    match repetition {
        Repetition::Count(_) => "count",
        Repetition::ForEach(_) => "for_each",
        Repetition::Single | Repetition::Enabled(_) => "enabled",
    }
}

/// The error for instances that cannot be planned because their keys are not known.
pub(crate) fn unknown_keys(repetition: &Repetition, address: &str) -> Diagnostic {
    let argument = argument(repetition);
    let detail = format!(
        "The \"{argument}\" of {address} depends on values that only applying will tell, so its instances cannot be \
         planned yet.\n\nUse -allow-deferral to leave it for a later round (`nigari apply -converge` runs them all), \
         or apply what it depends on first, with -exclude='{address}' or -target."
    );
    let span = repetition.expr().map(|expr| expr.span.clone());
    Diagnostic { span, ..Diagnostic::error(format!("Unknown {argument}"), detail) }
}

/// Instance keys are shown and stored, so they cannot come from a marked value.
fn refuse_marks(marks: Marks) -> Result<(), String> {
    match marks {
        Marks::NONE => Ok(()),
        _ if marks.is_ephemeral() => {
            Err("An ephemeral value cannot decide instances, because they are stored.".to_owned())
        }
        _ => Err("A sensitive value cannot decide instances, because their addresses are shown.".to_owned()),
    }
}

fn count(value: &Value) -> Result<Option<i64>, String> {
    let number =
        convert(value, &Type::Number).map_err(|error| format!("It must be a whole number: {error}."))?;
    match number.as_i64() {
        _ if number.is_unknown() => Ok(None),
        Some(count @ 0..=MAX_INSTANCES) => Ok(Some(count)),
        _ => Err(format!("It must be a whole number from 0 to {MAX_INSTANCES}, and not null.")),
    }
}

fn enabled(value: &Value) -> Result<Option<bool>, String> {
    refuse_marks(value.marks())?;
    let switch =
        convert(value, &Type::Bool).map_err(|error| format!("It must be true or false: {error}."))?;
    if switch.is_null() {
        Err("It must be true or false, and not null.".to_owned())
    } else {
        Ok(switch.as_bool())
    }
}

/// The keys and values of a `for_each`, or `None` if the keys are not known yet. Only an import takes a tuple.
pub(crate) fn entries_of(value: &Value, takes_tuple: bool) -> Result<Option<Vec<(Value, Value)>>, String> {
    refuse_marks(value.marks())?;
    match value.ty() {
        _ if value.is_null() => return Err("It must be a map or a set of strings, and not null.".to_owned()),
        Type::Dynamic | Type::Map(_) | Type::Object(_) => {}
        Type::Tuple(_) if takes_tuple => {}
        Type::Set(element) if matches!(**element, Type::String | Type::Dynamic) => {
            if !value.is_wholly_known() {
                return Ok(None);
            }
            if value.values().any(Value::is_null) {
                return Err("The set must not hold null.".to_owned());
            }
        }
        other => {
            return Err(format!(
                "It must be a map or a set of strings, and this is a {}.",
                other.friendly_name()
            ));
        }
    }
    Ok(value.is_known().then(|| value.iter().map(|(key, value)| (key, value.clone())).collect()))
}
