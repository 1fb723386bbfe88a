//! Objects, doubts and routes for tests.

use std::sync::Arc;

use nigari_graph::Attempt;
use nigari_state::{Doubt, Object};
use nigari_value::addr::{
    InstanceAddr, InstanceKey, ProviderConfigAddr, ProviderInstanceAddr, ProviderSource,
};

use crate::{Policy, Route};

pub fn object(id: &str) -> Object {
    Object::from_json(format!(r#"{{"id":"{id}"}}"#).into(), 0)
}

pub fn doubt(addr: &InstanceAddr, provider_name: &str, attempt: Attempt) -> Box<Doubt> {
    Box::new(Doubt {
        addr: addr.clone(),
        provider: provider(provider_name),
        attempt: attempt.to_string(),
        run: attempt.run.to_string(),
        worker: String::new(),
        time: Default::default(),
        planned: Default::default(),
        depose: None,
        dependencies: Arc::default(),
        create_before_destroy: false,
    })
}

pub fn route(policy: &Policy, name: &str) -> Route {
    let addr = provider(name);
    policy.route(Some((&addr, nigari_graph::TraitTable::built_in().of(&addr.config.source))), None)
}

pub fn provider(name: &str) -> ProviderInstanceAddr {
    ProviderConfigAddr::root_default(ProviderSource::implied(name)).instance(InstanceKey::None)
}
