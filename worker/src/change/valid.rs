//! Whether a provider's plan respects the configuration.

use nigari_value::schema::{Attribute, Block, Nesting};
use nigari_value::{PathError, Value};

use super::{alike, fault, faults_within, name_of};

static ABSENT: Value = Value::NULL;

/// What is wrong with `planned`. All three are unmarked objects of `block`, or null.
pub fn invalidities(block: &Block, prior: &Value, config: &Value, planned: &Value) -> Vec<PathError> {
    if let Some(faults) = presence(config, planned) {
        return faults;
    }
    faults_within(planned, |step, planned| {
        let Some(config) = config.step(step) else { return Vec::new() };
        let prior = prior.step(step).unwrap_or(&ABSENT);
        let name = name_of(step);
        match (block.attributes.get(name), block.blocks.get(name)) {
            _ if alike(planned, config) => Vec::new(),
            (Some(attribute), _) => of_attribute(attribute, prior, config, planned),
            (None, Some(nested)) => of_blocks(nested.nesting, &nested.block, prior, config, planned),
            (None, None) => Vec::new(),
        }
    })
}

/// Settles the matter unless both sides are there to be compared.
fn presence(config: &Value, planned: &Value) -> Option<Vec<PathError>> {
    match (config.is_null(), planned.is_null()) {
        (true, true) => Some(Vec::new()),
        (false, true) => Some(fault("it is configured, but planned to be absent")),
        (true, false) => Some(fault("it is not configured, but planned to exist")),
        (false, false) if planned.is_unknown() && config.is_known() => {
            Some(fault("it is configured, but planned as unknown"))
        }
        (false, false) => None,
    }
}

fn of_attribute(attribute: &Attribute, prior: &Value, config: &Value, planned: &Value) -> Vec<PathError> {
    // Keeping the prior value is how a provider says that the configured one means the same.
    let equivalent = !prior.is_null() && !config.is_null() && alike(planned, prior);
    let providers_choice = attribute.computed && (!attribute.optional || config.is_null());
    if equivalent || providers_choice || attribute.write_only && planned.is_null() {
        return Vec::new();
    }
    if config.is_null() && !planned.is_null() {
        return fault("it is neither configured nor computed, but has a planned value");
    }
    let Some(nested) = &attribute.nested else { return fault("the planned value is not the configured one") };
    if nested.nesting.is_single() {
        return invalidities(&nested.block, prior, config, planned);
    }
    presence(config, planned).unwrap_or_else(|| match nested.nesting {
        Nesting::Set => {
            let ((least, most), (wanted_least, wanted_most)) =
                (planned.length_bounds(), config.length_bounds());
            let disjoint =
                most.is_some_and(|most| most < wanted_least) || wanted_most.is_some_and(|most| most < least);
            if disjoint { count_differs(config, planned) } else { Vec::new() }
        }
        _ => of_elements(&nested.block, prior, config, planned),
    })
}

fn of_blocks(
    nesting: Nesting,
    block: &Block,
    prior: &Value,
    config: &Value,
    planned: &Value,
) -> Vec<PathError> {
    if config.is_unknown() {
        return fault("the configured blocks are not known yet, but the planned ones are");
    }
    if planned.is_unknown() || !nesting.is_single() && planned.values().any(Value::is_unknown) {
        return fault("a whole block is planned as unknown, which only its attributes may be");
    }
    match nesting {
        Nesting::Single | Nesting::Group => invalidities(block, prior, config, planned),
        _ if planned.is_null() => {
            fault("the blocks are planned as null, where none would be an empty collection")
        }
        // Unknown attributes make it impossible to tell which elements of two sets belong together.
        Nesting::Set => Vec::new(),
        Nesting::List | Nesting::Map => of_elements(block, prior, config, planned),
    }
}

fn of_elements(block: &Block, prior: &Value, config: &Value, planned: &Value) -> Vec<PathError> {
    if config.is_known() != planned.is_known() || config.len() != planned.len() {
        return count_differs(config, planned);
    }
    faults_within(planned, |step, planned| match config.step(step) {
        Some(config) => invalidities(block, prior.step(step).unwrap_or(&ABSENT), config, planned),
        None => fault("it is planned, but not configured"),
    })
}

fn count_differs(config: &Value, planned: &Value) -> Vec<PathError> {
    fault(format!("{} elements are planned where {} are configured", planned.len(), config.len()))
}
