//! Drops stored attributes that a provider removed without raising its schema's version.

use std::collections::BTreeMap;

use nigari_value::Type;
use serde_json::value::{RawValue, to_raw_value};

/// The JSON without the attributes that `ty` lacks, or `None` if it has none. Numbers keep every digit.
pub fn without_removed_attributes(json: &str, ty: &Type) -> Option<Box<RawValue>> {
    match ty {
        Type::List(element) | Type::Set(element) if holds_objects(element) => {
            let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
            let pruned: Vec<_> =
                items.iter().map(|item| without_removed_attributes(item.get(), element)).collect();
            pruned.iter().any(Option::is_some).then_some(())?;
            let items: Vec<_> =
                items.iter().zip(&pruned).map(|(item, pruned)| pruned.as_deref().unwrap_or(item)).collect();
            to_raw_value(&items).ok()
        }
        Type::Map(_) | Type::Object(_) if holds_objects(ty) => {
            let entries: BTreeMap<String, &RawValue> = serde_json::from_str(json).ok()?;
            let kept: Vec<_> = entries
                .iter()
                .filter_map(|(name, entry)| {
                    let ty = ty.element().or_else(|| ty.attribute(name))?;
                    Some((name, *entry, without_removed_attributes(entry.get(), ty)))
                })
                .collect();
            (kept.len() < entries.len() || kept.iter().any(|(_, _, pruned)| pruned.is_some()))
                .then_some(())?;
            let kept: BTreeMap<_, _> =
                kept.iter().map(|(name, entry, pruned)| (name, pruned.as_deref().unwrap_or(entry))).collect();
            to_raw_value(&kept).ok()
        }
        _ => None,
    }
}

fn holds_objects(ty: &Type) -> bool {
    ty.as_object().is_some() || ty.element().is_some_and(holds_objects)
}
