//! The configurations that go to providers: a provider instance's own, and a resource instance's.

use std::sync::Arc;

use nigari_config::{KeySite, ProviderBinding};
use nigari_graph::{Desired, Outcome, ProviderId, ProviderSetup, Response};
use nigari_lang::Body;
use nigari_value::addr::{InstanceKey, Mode, ProviderConfigAddr, ProviderInstanceAddr};
use nigari_value::{Diagnostic, Span, Type, Value};

use super::provider_users::ProviderUsers;
use super::{Each, Evaluator, Phase, Place};
use crate::errors::{Attempt, Failed};
use crate::outline::{Block, NodeId};

impl Evaluator<'_> {
    pub fn setup(&self, id: ProviderId) -> Attempt<Arc<ProviderSetup>> {
        let (cell, addr) = self
            .setups
            .get(id.index())
            .zip(self.program.providers.instances.get(id.index()))
            .ok_or(Failed)?;
        if let Some(known) = cell.get() {
            return known.clone();
        }
        let setup = self.about(addr, || self.open(id, addr));
        cell.get_or_init(|| setup).clone()
    }

    /// Has a provider block's instances log in, as soon as their configurations are known. A fault in one is left for
    /// its first user to report.
    pub fn open_early(&self, config: &ProviderConfigAddr) {
        for id in self.program.providers.instances_of(config) {
            let Some(addr) = self.program.providers.instances.get(id.index()) else { continue };
            let needs_login = !self.program.inputs.traits(&config.source).no_remote_objects;
            if needs_login && self.quietly(|| self.provider_config(addr)).is_ok() {
                let _ = self.setup(id);
            }
        }
    }

    fn open(&self, id: ProviderId, addr: &ProviderInstanceAddr) -> Attempt<Arc<ProviderSetup>> {
        let users = self.provider_users.get_or_init(|| ProviderUsers::of(self.outline()));
        let mocks = self.program.config.mocks.clone();
        let is_mock = mocks.as_ref().is_some_and(|mocks| mocks.provider(&addr.config).is_some());
        let setup = Arc::new(ProviderSetup {
            id,
            addr: addr.clone(),
            plugin: self.accept(self.program.providers.bare(&addr.config.source))?.plugin.clone(),
            config: if is_mock { None } else { Some(self.provider_config(addr)?) },
            mocks,
            allow_deferral: self.settings.allow_deferral,
            meets_ephemerals: users.with_ephemerals.contains(&addr.config),
            has_late_users: users.with_late_users.contains(&addr.config),
        });
        if self.settings.phase != Phase::Validate {
            self.program.host.workers.open(&setup);
        }
        Ok(setup)
    }

    /// Whether the provider instance's configuration has been evaluated, so that it may have been called.
    pub fn has_setup(&self, id: ProviderId) -> bool {
        self.setups.get(id.index()).and_then(std::cell::OnceCell::get).is_some_and(Result::is_ok)
    }

    pub fn provider_config(&self, addr: &ProviderInstanceAddr) -> Attempt<Value> {
        let schema = &self
            .program
            .schemas
            .get(&addr.config.source)
            .ok_or_else(|| self.fail(missing_provider(addr)))?
            .provider;
        let Some(block) = self.program.config.provider_block(&addr.config) else {
            let needed = schema.attributes.iter().find(|(_, attribute)| attribute.required);
            return needed.map_or_else(
                || Ok(schema.empty_value()),
                |(name, _)| {
                    let detail = format!(
                        "The provider {} needs a provider block that sets \"{name}\".",
                        addr.config.source.short()
                    );
                    Err(self.fail(Diagnostic::error("Provider is not configured", detail)))
                },
            );
        };
        let each = match block.for_each.as_ref().map(|each| (&each.instances, &addr.key)) {
            None => Each::None,
            Some((Some(entries), InstanceKey::Str(key))) => {
                let value = entries.iter().find(|(name, _)| name == key).ok_or(Failed)?.1.clone();
                Each::Entry(key.into(), value)
            }
            Some(_) => Each::Entry(Value::unknown(Type::String), Value::DYNAMIC),
        };
        let frame =
            self.frame_at(&addr.config.module.unkeyed()).ok_or_else(|| self.fail(missing_provider(addr)))?;
        Place::new(self, &frame, each).decode(&block.body, schema)
    }

    /// The provider instance that a binding picks at this place.
    pub fn provider_for(&self, place: &Place, binding: &ProviderBinding) -> Attempt<ProviderId> {
        let Some(key) = &binding.key else {
            return self.provider_id(&binding.config.instance(InstanceKey::None));
        };
        let value = match key.site {
            KeySite::Block => self.typed(place, &key.expr, Type::String, "Invalid provider key")?,
            KeySite::CallOf(module) => {
                let mut called = self.frame(place.frame.id);
                while called.module != module {
                    called = self.frame(called.parent.ok_or(Failed)?);
                }
                let caller = self.frame(called.parent.ok_or(Failed)?);
                self.typed(
                    &Place::new(self, &caller, self.each_of(&called)),
                    &key.expr,
                    Type::String,
                    "Invalid provider key",
                )?
            }
        };
        let detail = match InstanceKey::from_value(&value).filter(|_| value.marks().is_empty()) {
            Some(picked) => match self.program.providers.id(&binding.config.instance(picked.clone())) {
                Some(id) => return Ok(id),
                None => format!("The for_each of {} has no key {picked}.", binding.config),
            },
            None => "It must be known while planning, and be neither sensitive nor ephemeral.".to_owned(),
        };
        Err(self.fail(Diagnostic::error("Invalid provider key", detail).at(&key.expr.span)))
    }

    pub fn provider_id(&self, addr: &ProviderInstanceAddr) -> Attempt<ProviderId> {
        self.program.providers.id(addr).ok_or_else(|| self.fail(missing_provider(addr)))
    }

    /// The arguments of a resource instance. An ephemeral value is refused wherever it would be stored.
    pub fn arguments(&self, place: &Place, block: &Block) -> Attempt<Value> {
        if let Some(error) = block.self_reference.get().filter(|_| self.settings.phase != Phase::Validate) {
            return Err(self.fail(error.clone()));
        }
        let (body, schema) = (&block.config.body, &block.schema.block);
        let config = place.decode(body, schema)?;
        if block.addr.resource.mode == Mode::Ephemeral || !config.deep_marks().is_ephemeral() {
            return Ok(config);
        }
        let write_only = schema.write_only_paths(&config);
        let mut ephemeral = config.marked_paths().into_iter().filter(|(_, marks)| marks.is_ephemeral());
        match ephemeral.find(|(path, _)| !write_only.iter().any(|allowed| path.starts_with(allowed))) {
            None => Ok(config),
            Some((path, _)) => {
                let detail = format!(
                    "{}{path} is stored in the state. Only a write-only argument takes an ephemeral value.",
                    block.addr.resource
                );
                let span = body.span_of(&path).unwrap_or_else(|| block.config.span.clone());
                Err(self.fail(Diagnostic::error("Ephemeral value in a stored argument", detail).at(&span)))
            }
        }
    }

    pub fn desired(&self, place: &Place, block: &Block) -> Attempt<Desired> {
        Ok(Desired { config: self.arguments(place, block)?, ignore_changes: block.ignore_changes.clone() })
    }

    /// What a block's module says in `provider_meta` for the block's provider.
    pub fn provider_meta(&self, node: NodeId) -> Attempt<Option<Value>> {
        let node = &self.outline()[node];
        let Some(source) = node.block().map(|block| &block.config.provider.config.source) else {
            return Ok(None);
        };
        let Some(meta) = self.program.config[node.module].provider_meta(source) else { return Ok(None) };
        match self.program.schemas.get(source).and_then(|schema| schema.provider_meta.as_ref()) {
            Some(schema) => Place::new(self, &self.root(), Each::None).decode(&meta.body, schema).map(Some),
            None if self.settings.phase == Phase::Validate => Ok(None),
            None => {
                let detail = format!("The provider {} takes no provider_meta block.", source.short());
                Err(self.fail(Diagnostic::error("Unexpected provider_meta", detail).at(&meta.span)))
            }
        }
    }

    /// Reports a worker's diagnostics at the arguments that they blame: those of the provider if it would not
    /// start, and else those of `subject`.
    pub fn receive(
        &self,
        response: Response,
        provider: Option<ProviderId>,
        subject: Option<(&Body, &Span)>,
    ) -> Attempt<Outcome> {
        let response = self.excuse(response, provider);
        let succeeded = response.succeeded();
        let instance = provider.and_then(|id| self.program.providers.instances.get(id.index()));
        let blamed = instance.filter(|_| matches!(response.outcome, Outcome::ProviderFailed));
        let subject = match blamed {
            Some(addr) => {
                self.program.config.provider_block(&addr.config).map(|block| (&block.body, &block.span))
            }
            None => subject,
        };
        for mut diagnostic in response.diagnostics {
            if let Some((body, span)) = subject {
                let argument = diagnostic
                    .path
                    .as_ref()
                    .filter(|path| !path.is_empty())
                    .and_then(|path| body.span_of(path));
                diagnostic = diagnostic.or_at(argument.as_ref().unwrap_or(span));
            }
            diagnostic.address = blamed.map(ToString::to_string).or(diagnostic.address);
            self.report(diagnostic);
        }
        if succeeded { Ok(response.outcome) } else { Err(Failed) }
    }
}

fn missing_provider(addr: &ProviderInstanceAddr) -> Diagnostic {
    let detail = format!(
        "The configuration no longer has {addr}, but the state has objects that only it can refresh or destroy. \
         Put it back until they are gone."
    );
    Diagnostic::error("Provider configuration is missing", detail)
}

impl<'a> Block<'a> {
    /// Where a provider's diagnostics about it belong.
    pub fn source(&self) -> (&'a Body, &'a Span) {
        (&self.config.body, &self.config.span)
    }
}
