//! Warnings about the ways in which a module names and passes providers that work, but perhaps not as meant.

use std::collections::BTreeMap;

use crate::declarations::Declarations;
use crate::passing::is_configured;
use crate::report::Report;
use crate::{Module, ModuleCall};

pub(crate) fn warn(module: &Module, declared: &Declarations, call: Option<&ModuleCall>, report: &mut Report) {
    warn_of_second_names(module, declared, report);
    let defaults = module.calls.values().flat_map(|call| &call.providers).map(|passed| &passed.in_parent);
    for passed in defaults.filter(|passed| passed.local.alias.is_none()) {
        let local = &passed.local;
        if module.providers.get(local).is_some_and(is_configured) {
            continue;
        }
        if !module.required_providers.contains_key(&local.name) {
            let detail =
                format!("This module neither configures {local} nor lists it in its required_providers.");
            report.warning(&passed.span, "Undeclared provider passed to a module", detail);
        } else if let Some(call) =
            call.filter(|call| call.providers.iter().all(|given| given.in_child.local != *local))
        {
            let detail = format!("{} passes {local} on. Name it in this call's providers.", module.path);
            report.warning(&call.span, "Provider is only inherited", detail);
        }
    }
    for block in module.providers.values().filter(|block| call.is_some() && !is_configured(block)) {
        let detail = format!(
            "To be passed {}, a module lists it in required_providers, and an alias in its configuration_aliases.",
            block.local
        );
        report.warning(&block.span, "Redundant empty provider block", detail);
    }
}

/// One provider under two local names has two default configurations, of which either may be used.
fn warn_of_second_names(module: &Module, declared: &Declarations, report: &mut Report) {
    let listed = module.required_providers.iter().zip(declared.required_providers.values());
    let listed = listed.map(|((name, required), entry)| (name, &required.source, &entry.name_span));
    let blocks = module.providers.values().map(|block| (&block.local.name, &block.addr.source, &block.span));
    let users = module
        .resources
        .values()
        .map(|block| (&block.provider_ref.local.name, &block.provider.config.source, &block.span));
    let implied = blocks.chain(users).filter(|(name, ..)| !module.required_providers.contains_key(*name));
    let mut names = BTreeMap::new();
    for (name, source, span) in listed.chain(implied) {
        let first = *names.entry(source).or_insert(name);
        if first != name {
            let detail =
                format!("The provider {} is {name} here, and {first} in required_providers.", source.short());
            report.warning(span, "Duplicate required provider", detail);
        }
    }
}
