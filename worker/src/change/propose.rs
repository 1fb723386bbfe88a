//! The proposed new state: the configuration, with prior values where the provider computes what it leaves out.

use nigari_value::Value;
use nigari_value::schema::{Attribute, Block, Nesting};

use super::{alike, name_of};

/// Both values are unmarked objects of `block`; `prior` may be null.
pub fn propose(block: &Block, prior: &Value, config: &Value) -> Value {
    if prior.is_empty() {
        return config.clone();
    }
    config.map_children(|step, wanted| {
        let Some(had) = prior.step(&step) else { return wanted.clone() };
        let name = name_of(&step);
        match (block.attributes.get(name), block.nested(name)) {
            (Some(attribute), _) if attribute.computed && wanted.is_null() => {
                if was_configured(attribute, had) { wanted.clone() } else { had.clone() }
            }
            (_, Some((nesting, inner))) => propose_nested(nesting, inner, had, wanted),
            (_, None) => wanted.clone(),
        }
    })
}

fn propose_nested(nesting: Nesting, block: &Block, prior: &Value, config: &Value) -> Value {
    match nesting {
        Nesting::Single | Nesting::Group => propose(block, prior, config),
        Nesting::List | Nesting::Map => config.map_children(|step, wanted| match prior.step(&step) {
            Some(had) => propose(block, had, wanted),
            None => wanted.clone(),
        }),
        // A set has no keys, so each element pairs with the first prior one that it could have produced.
        Nesting::Set => {
            let mut unpaired: Vec<_> = prior.values().collect();
            config.map_children(|_, wanted| {
                match unpaired.iter().position(|had| could_produce(block, wanted, had)) {
                    Some(position) => propose(block, unpaired.remove(position), wanted),
                    None => wanted.clone(),
                }
            })
        }
    }
}

/// Whether an optional nested attribute holds something that no provider can compute, and so was written by
/// the user, who has now removed it.
fn was_configured(attribute: &Attribute, value: &Value) -> bool {
    attribute.optional && holds_uncomputable(attribute, value)
}

fn holds_uncomputable(attribute: &Attribute, value: &Value) -> bool {
    let Some(nested) = &attribute.nested else { return false };
    let in_object = |object: &Value| {
        nested.block.attributes.iter().any(|(name, inner)| {
            object
                .get_attr(name)
                .is_some_and(|part| !part.is_null() && (!inner.computed || holds_uncomputable(inner, part)))
        })
    };
    if nested.nesting.is_single() { in_object(value) } else { value.values().any(in_object) }
}

/// Whether `prior` differs from `config` only by computed attributes that `config` leaves out.
fn could_produce(block: &Block, config: &Value, prior: &Value) -> bool {
    prior.children().all(|(step, had)| {
        let Some(wanted) = config.step(&step) else { return false };
        let name = name_of(&step);
        alike(wanted, had)
            || match block.nested(name) {
                _ if matches!(wanted.ty(), nigari_value::Type::Set(_)) => false,
                Some((nesting, inner)) if nesting.is_single() => could_produce(inner, wanted, had),
                Some((_, inner)) => had.children().all(|(step, had)| {
                    wanted.step(&step).is_some_and(|wanted| could_produce(inner, wanted, had))
                }),
                None => {
                    wanted.is_null() && block.attributes.get(name).is_some_and(|attribute| attribute.computed)
                }
            }
    })
}
