//! A plugin process as a [`Provider`].

use std::sync::Arc;

use nigari_graph::{ProviderSetup, Traits};
use nigari_proto::plugin as pb;
use nigari_state::Object;
use nigari_value::addr::{Mode, ProviderSource};
use nigari_value::schema::ResourceSchema;
use nigari_value::{Diagnostic, Diagnostics, PathError, Value, json};

use super::answers::{Answers, Recent};
use super::catalog::{self, Catalog, Functions, SchemaError};
use super::method::{self, Method};
use super::process::{PluginError, Process};
use super::wire;
use crate::provider::{ApplyAnswer, Halt, Imported, PlanAnswer, Precision, Provider, Remote, Subject};

/// Providers enable features by the version of their client, so this is that of the OpenTofu that nigari follows.
const CLIENT_VERSION: &str = "1.11.5";

pub(crate) struct Client<'a> {
    pub process: &'a Process,
    pub catalog: &'a Catalog,
    pub setup: &'a ProviderSetup,
    pub answers: &'a Answers,
}

pub(super) fn invalid_schema(source: &ProviderSource, error: &SchemaError) -> Diagnostics {
    Diagnostic::error(
        "Invalid provider schema",
        format!("The schema of provider {source} cannot be read: {error}."),
    )
    .into()
}

impl Client<'_> {
    pub(super) async fn call<Q, A>(&self, method: Method, request: Q) -> Result<A, Halt>
    where
        Q: prost::Message + 'static,
        A: prost::Message + Default + 'static,
    {
        self.process.call(method, request).await.map_err(|error| {
            let diagnostics = error.diagnostic(self.source()).into();
            if matches!(error, PluginError::Lost(_)) {
                Halt::Lost(diagnostics)
            } else {
                Halt::Failed(diagnostics)
            }
        })
    }

    /// Makes the call unless an equal one was made a short while ago, and the provider's answer follows from it alone.
    async fn call_once<Q, A>(&self, recent: &Recent<A>, method: Method, request: Q) -> Result<A, Halt>
    where
        Q: prost::Message + 'static,
        A: prost::Message + Default + Clone + 'static,
    {
        if !self.traits().no_remote_objects {
            return self.call(method, request).await;
        }
        let slot = recent.slot(method.path(self.process.protocol), &request);
        slot.get_or_try_init(|| self.call(method, request)).await.cloned()
    }

    pub(super) fn features(&self) -> Option<pb::ClientFeatures> {
        Some(pb::ClientFeatures { deferral: self.setup.allow_deferral, write_only: true })
    }

    /// Asks only if no process of this run has been asked the same.
    pub(super) async fn validate_provider(
        &self,
        config: &Value,
        earlier: &Recent<pb::ValidateProviderReply>,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Halt> {
        let config = wire::encode(config, self.catalog.base.provider.implied_type())?;
        let (method, request) = (method::VALIDATE_PROVIDER, pb::ValidateProviderRequest { config });
        let slot = earlier.slot(method.path(self.process.protocol), &request);
        let reply = slot.get_or_try_init(|| self.call(method, request)).await?;
        self.heed(diagnostics, reply.problems.clone(), None)
    }

    pub(super) async fn configure(
        &self,
        config: &Value,
        validations: &Recent<pb::ValidateProviderReply>,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Halt> {
        self.validate_provider(config, validations, diagnostics).await?;
        let config = wire::encode(config, self.catalog.base.provider.implied_type())?;
        let request =
            pb::ConfigureRequest { client_version: CLIENT_VERSION.into(), config, features: self.features() };
        let reply: pb::Problems = self.call(method::CONFIGURE, request).await?;
        self.heed(diagnostics, reply.problems, None)
    }

    /// A configured provider may have functions that its schema lacks.
    pub async fn functions(&self) -> Result<&Functions, Halt> {
        let ask = || async {
            let reply =
                match self.process.call::<_, pb::FunctionsReply>(method::FUNCTIONS, pb::Empty {}).await {
                    Err(PluginError::Unimplemented(_)) => pb::FunctionsReply::default(),
                    other => other.map_err(|error| Halt::Failed(error.diagnostic(self.source()).into()))?,
                };
            let problems: Diagnostics = reply.problems.into_iter().map(wire::diagnostic).collect();
            if problems.has_errors() {
                return Err(Halt::Failed(problems));
            }
            catalog::functions(reply.functions)
                .map_err(|error| Halt::Failed(invalid_schema(self.source(), &error)))
        };
        self.answers.functions.get_or_try_init(ask).await
    }

    /// A failure that the provider blames on an argument has that argument's position as its path.
    pub async fn call_function(&self, name: &str, arguments: &[Value]) -> Result<Value, Halt> {
        let failed = |detail: String| Diagnostic::error("Function call failed", detail);
        let unknown = || {
            Halt::Failed(
                failed(format!("Provider {} has no function {name:?} with these parameters.", self.source()))
                    .into(),
            )
        };
        let signature = match self.catalog.base.functions.get(name) {
            Some(signature) => signature,
            None => self.functions().await?.get(name).ok_or_else(unknown)?,
        };
        let mut request = pb::CallRequest { name: name.to_owned(), arguments: Vec::new() };
        for (position, argument) in arguments.iter().enumerate() {
            let parameter =
                signature.parameters.get(position).or(signature.variadic.as_ref()).ok_or_else(unknown)?;
            request.arguments.extend(wire::encode(argument, &parameter.ty)?);
        }
        let reply: pb::CallReply = self.call(method::CALL_FUNCTION, request).await?;
        if let Some(failure) = reply.failure {
            let position = failure.argument.and_then(|position| position.try_into().ok());
            let path =
                position.map(|position| [nigari_value::PathStep::Index(position)].into_iter().collect());
            return Err(Halt::Failed(Diagnostic { path, ..failed(failure.text) }.into()));
        }
        wire::decode(reply.value, &signature.return_type)
            .map_err(|error| Halt::Failed(self.undecodable(&error)))
    }

    /// Takes in a reply's diagnostics, and ends the call on an error or a deferral.
    pub(super) fn heed(
        &self,
        diagnostics: &mut Diagnostics,
        problems: Vec<pb::Problem>,
        deferral: Option<pb::Deferral>,
    ) -> Result<(), Halt> {
        diagnostics.extend(problems.into_iter().map(wire::diagnostic));
        match deferral {
            _ if diagnostics.has_errors() => Err(Halt::Failed(Diagnostics::new())),
            None => Ok(()),
            Some(deferral) if self.setup.allow_deferral => {
                Err(Halt::Deferred(wire::deferral_reason(deferral)))
            }
            Some(_) => Err(Halt::error(
                "The provider cannot plan this yet",
                format!(
                    "Provider {} asks to defer this object. Use -allow-deferral, or apply what it depends on first.",
                    self.source()
                ),
            )),
        }
    }

    fn undecodable(&self, error: &PathError) -> Diagnostics {
        let detail =
            format!("Provider {} returned a value that does not fit its own schema: {error}.", self.source());
        Diagnostic::error("The provider returned an invalid object", detail).into()
    }

    pub(super) fn decode(
        &self,
        subject: &mut Subject<'_>,
        encoded: Option<pb::Encoded>,
    ) -> Result<Value, Halt> {
        let block = &subject.schema.block;
        let value = wire::decode(encoded, block.implied_type())
            .map_err(|error| Halt::Failed(self.undecodable(&error)))?;
        let mut leaked = block.write_only_paths(&value);
        leaked.retain(|path| value.lookup(path).is_some_and(|part| !part.is_null()));
        if leaked.is_empty() {
            return Ok(value);
        }
        for path in leaked {
            let detail = format!(
                "Provider {} returned a value for {path}, which must never be stored.",
                self.source()
            );
            subject
                .diagnostics
                .push(Diagnostic::error("The provider returned a write-only value", detail).with_path(path));
        }
        Ok(block.without_write_only(&value))
    }

    fn decode_identity(
        &self,
        subject: &Subject<'_>,
        identity: Option<pb::Identity>,
    ) -> Result<Option<Value>, Halt> {
        let (Some(identity), Some(schema)) = (identity, &subject.schema.identity) else { return Ok(None) };
        let value = wire::decode(identity.value, schema.block.implied_type())
            .map_err(|error| Halt::Failed(self.undecodable(&error)))?;
        Ok(Some(value).filter(|value| !value.is_null()))
    }

    async fn import_by(
        &self,
        subject: &mut Subject<'_>,
        id: &str,
        identity: Option<pb::Identity>,
    ) -> Result<Vec<Imported>, Halt> {
        let request = pb::ImportRequest {
            kind: subject.kind.into(),
            id: id.into(),
            features: self.features(),
            identity,
        };
        let reply: pb::ImportReply = self.call(method::IMPORT, request).await?;
        self.heed(subject.diagnostics, reply.problems, reply.deferral)?;
        let decode = |object: pb::Imported| {
            let mut subject = subject.of_kind(self, &object.kind)?;
            let remote = self.remote(&mut subject, object.value, object.private, object.identity)?;
            Ok(Imported { kind: object.kind, remote })
        };
        reply.objects.into_iter().map(decode).collect()
    }

    fn remote(
        &self,
        subject: &mut Subject<'_>,
        value: Option<pb::Encoded>,
        private: bytes::Bytes,
        identity: Option<pb::Identity>,
    ) -> Result<Remote, Halt> {
        let remote = Remote {
            value: self.decode(subject, value)?,
            private: private.to_vec(),
            identity: self.decode_identity(subject, identity)?,
        };
        subject.proceed().map(|()| remote)
    }

    /// A provider that has a `provider_meta` schema expects a value, if only a null.
    fn meta(&self, subject: &Subject<'_>) -> Result<Option<pb::Encoded>, Halt> {
        let Some(block) = &self.catalog.base.provider_meta else { return Ok(None) };
        wire::encode(subject.meta.unwrap_or(&Value::null(block.implied_type().clone())), block.implied_type())
    }

    pub(super) fn config_request(
        &self,
        subject: &Subject<'_>,
        config: &Value,
    ) -> Result<pb::ConfigRequest, Halt> {
        Ok(pb::ConfigRequest {
            kind: subject.kind.into(),
            config: encode(subject, config)?,
            features: self.features(),
        })
    }
}

fn encode(subject: &Subject<'_>, value: &Value) -> Result<Option<pb::Encoded>, Halt> {
    wire::encode(value, subject.schema.block.implied_type())
}

fn encode_identity(subject: &Subject<'_>, remote: &Remote) -> Result<Option<pb::Identity>, Halt> {
    let (Some(identity), Some(schema)) = (&remote.identity, &subject.schema.identity) else {
        return Ok(None);
    };
    Ok(Some(pb::Identity { value: wire::encode(identity, schema.block.implied_type())? }))
}

/// Without a readable answer to a change, something may exist now and there is no way to record what.
fn unanswered(halt: Halt) -> Halt {
    if let Halt::Failed(errors) = halt { Halt::Lost(errors) } else { halt }
}

fn precision(legacy: bool) -> Precision {
    if legacy { Precision::Legacy } else { Precision::Exact }
}

impl Provider for Client<'_> {
    fn source(&self) -> &ProviderSource {
        &self.setup.addr.config.source
    }

    fn traits(&self) -> &Traits {
        self.setup.traits()
    }

    fn schema(&self, mode: Mode, kind: &str) -> Result<Option<Arc<ResourceSchema>>, Halt> {
        self.catalog.resource(mode, kind).map_err(|error| Halt::Failed(invalid_schema(self.source(), &error)))
    }

    async fn validate(&self, subject: &mut Subject<'_>, config: &Value) -> Result<(), Halt> {
        let method = match subject.mode {
            Mode::Managed => method::VALIDATE_MANAGED,
            Mode::Data => method::VALIDATE_DATA,
            Mode::Ephemeral => method::VALIDATE_EPHEMERAL,
        };
        let request = self.config_request(subject, config)?;
        let reply = self.call_once(&self.answers.validations, method, request).await?;
        self.heed(subject.diagnostics, reply.problems, None)
    }

    async fn upgrade(&self, subject: &mut Subject<'_>, stored: &Object) -> Result<Value, Halt> {
        let (kind, version) = (subject.kind.into(), stored.schema_version.cast_signed());
        let reply: pb::UpgradeReply = self
            .call(
                method::UPGRADE,
                pb::UpgradeRequest { kind, version, stored: wire::stored(&stored.attributes) },
            )
            .await?;
        self.heed(subject.diagnostics, reply.problems, None)?;
        let value = self.decode(subject, reply.value)?;
        subject.proceed().map(|()| value)
    }

    async fn identity(&self, subject: &mut Subject<'_>, stored: &Object) -> Result<Option<Value>, Halt> {
        let (Some(identity), Some(schema)) = (&stored.identity, &subject.schema.identity) else {
            return Ok(None);
        };
        if identity.schema_version == schema.version
            && let Ok(value) = json::decode(&identity.json, schema.block.implied_type())
        {
            return Ok(Some(value));
        }
        let (kind, version) = (subject.kind.into(), identity.schema_version.cast_signed());
        let request = pb::UpgradeRequest { kind, version, stored: wire::stored_json(&identity.json) };
        let reply: pb::UpgradeIdentityReply = self.call(method::UPGRADE_IDENTITY, request).await?;
        self.heed(subject.diagnostics, reply.problems, None)?;
        self.decode_identity(subject, reply.identity)
    }

    async fn convert(
        &self,
        subject: &mut Subject<'_>,
        stored: &Object,
        source: &ProviderSource,
        kind: &str,
    ) -> Result<Remote, Halt> {
        if !self.catalog.base.capabilities.move_resource_state {
            let detail = format!("Provider {} cannot turn a {kind} into a {}.", self.source(), subject.kind);
            return Err(Halt::error("Unsupported move", detail));
        }
        let request = pb::MoveRequest {
            from_provider: source.to_string(),
            from_kind: kind.into(),
            from_version: stored.schema_version.cast_signed(),
            stored: wire::stored(&stored.attributes),
            kind: subject.kind.into(),
            private: stored.private.clone().into(),
            identity: stored.identity.as_ref().and_then(|identity| wire::stored_json(&identity.json)),
            identity_version: stored
                .identity
                .as_ref()
                .map_or(0, |identity| identity.schema_version.cast_signed()),
        };
        let reply: pb::MoveReply = self.call(method::MOVE, request).await?;
        self.heed(subject.diagnostics, reply.problems, None)?;
        self.remote(subject, reply.value, reply.private, reply.identity)
    }

    async fn import(&self, subject: &mut Subject<'_>, id: &str) -> Result<Vec<Imported>, Halt> {
        self.import_by(subject, id, None).await
    }

    async fn import_by_identity(
        &self,
        subject: &mut Subject<'_>,
        identity: &Value,
    ) -> Result<Vec<Imported>, Halt> {
        let named = Remote { identity: Some(identity.clone()), ..Remote::plain(Value::NULL) };
        let identity = encode_identity(subject, &named)?;
        self.import_by(subject, "", identity).await
    }

    async fn read(&self, subject: &mut Subject<'_>, prior: &Remote) -> Result<Remote, Halt> {
        let request = pb::ReadRequest {
            kind: subject.kind.into(),
            value: encode(subject, &prior.value)?,
            private: prior.private.clone().into(),
            meta: self.meta(subject)?,
            features: self.features(),
            identity: encode_identity(subject, prior)?,
        };
        let reply: pb::ReadReply = self.call(method::READ, request).await?;
        self.heed(subject.diagnostics, reply.problems, reply.deferral)?;
        self.remote(subject, reply.value, reply.private, reply.identity)
    }

    async fn plan(
        &self,
        subject: &mut Subject<'_>,
        prior: &Remote,
        proposed: &Value,
        config: &Value,
    ) -> Result<PlanAnswer, Halt> {
        if config.is_null() && !self.catalog.base.capabilities.plan_destroy {
            let planned = Remote { value: config.clone(), ..prior.clone() };
            return Ok(PlanAnswer { planned, requires_replace: Vec::new(), precision: Precision::Exact });
        }
        let request = pb::PlanRequest {
            kind: subject.kind.into(),
            prior: encode(subject, &prior.value)?,
            proposed: encode(subject, proposed)?,
            config: encode(subject, config)?,
            private: prior.private.clone().into(),
            meta: self.meta(subject)?,
            features: self.features(),
            identity: encode_identity(subject, prior)?,
        };
        let reply = if prior.value.is_null() {
            self.call_once(&self.answers.plans, method::PLAN, request).await?
        } else {
            self.call(method::PLAN, request).await?
        };
        self.heed(subject.diagnostics, reply.problems, reply.deferral)?;
        Ok(PlanAnswer {
            planned: self.remote(subject, reply.value, reply.private, reply.identity)?,
            requires_replace: reply.requires_replace.into_iter().map(wire::path).collect(),
            precision: precision(reply.legacy),
        })
    }

    async fn apply(
        &self,
        subject: &mut Subject<'_>,
        prior: &Value,
        planned: &Remote,
        config: &Value,
    ) -> Result<ApplyAnswer, Halt> {
        let request = pb::ApplyRequest {
            kind: subject.kind.into(),
            prior: encode(subject, prior)?,
            planned: encode(subject, &planned.value)?,
            config: encode(subject, config)?,
            private: planned.private.clone().into(),
            meta: self.meta(subject)?,
            identity: encode_identity(subject, planned)?,
        };
        let reply: pb::ApplyReply = self.call(method::APPLY, request).await.map_err(unanswered)?;
        subject.diagnostics.extend(reply.problems.into_iter().map(wire::diagnostic));
        let value = self.decode(subject, reply.value).map_err(unanswered)?;
        let identity = match self.decode_identity(subject, reply.identity) {
            Err(Halt::Failed(errors)) => {
                subject.diagnostics.extend(errors);
                None
            }
            other => other?,
        };
        Ok(ApplyAnswer {
            applied: Remote { value, private: reply.private.to_vec(), identity },
            precision: precision(reply.legacy),
        })
    }

    async fn read_data(&self, subject: &mut Subject<'_>, config: &Value) -> Result<Value, Halt> {
        let (kind, features) = (subject.kind.into(), self.features());
        let request = pb::ReadDataRequest {
            kind,
            config: encode(subject, config)?,
            meta: self.meta(subject)?,
            features,
        };
        let reply: pb::ReadDataReply = self.call(method::READ_DATA, request).await?;
        self.heed(subject.diagnostics, reply.problems, reply.deferral)?;
        self.decode(subject, reply.value)
    }
}
