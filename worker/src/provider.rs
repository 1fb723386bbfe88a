//! What the lifecycle needs of a provider, be it a plugin or the built-in one.

use std::sync::Arc;

use nigari_graph::{DeferralReason, Traits};
use nigari_state::Object;
use nigari_value::addr::{Mode, ProviderSource};
use nigari_value::schema::ResourceSchema;
use nigari_value::{Diagnostic, Diagnostics, Path, Value};

/// Why a call ends early.
pub(crate) enum Halt {
    /// With the errors that are not in the subject's diagnostics yet.
    Failed(Diagnostics),
    /// The provider would not start or take its configuration.
    Unusable(Diagnostics),
    /// The provider was asked and gave no usable answer.
    Lost(Diagnostics),
    Deferred(DeferralReason),
    /// This worker's disk kept it from beginning.
    Declined(Diagnostics),
}

impl Halt {
    pub fn error(summary: &str, detail: impl Into<String>) -> Self {
        Self::Failed(Diagnostic::error(summary, detail).into())
    }
}

/// The resource type that a call is about, and what the provider has said of it so far.
pub(crate) struct Subject<'a> {
    pub mode: Mode,
    pub kind: &'a str,
    pub schema: Arc<ResourceSchema>,
    pub meta: Option<&'a Value>,
    pub diagnostics: &'a mut Diagnostics,
}

impl<'a> Subject<'a> {
    pub fn new(
        provider: &impl Provider,
        mode: Mode,
        kind: &'a str,
        meta: Option<&'a Value>,
        diagnostics: &'a mut Diagnostics,
    ) -> Result<Self, Halt> {
        let lacking = || {
            Halt::error(
                "Unknown resource type",
                format!("Provider {} has no {mode} resource type {kind:?}.", provider.source()),
            )
        };
        Ok(Self { mode, kind, schema: provider.schema(mode, kind)?.ok_or_else(lacking)?, meta, diagnostics })
    }

    /// The same call, about another resource type.
    pub fn of_kind<'b>(&'b mut self, provider: &impl Provider, kind: &'b str) -> Result<Subject<'b>, Halt> {
        Subject::new(provider, self.mode, kind, self.meta, self.diagnostics)
    }

    pub fn null(&self) -> Value {
        Value::null(self.schema.block.implied_type().clone())
    }

    /// Ends the call if an error has been reported.
    pub fn proceed(&self) -> Result<(), Halt> {
        if self.diagnostics.has_errors() { Err(Halt::Failed(Diagnostics::new())) } else { Ok(()) }
    }
}

/// An object as a provider sees it: without marks, and with the provider's own data.
#[derive(Clone)]
pub(crate) struct Remote {
    pub value: Value,
    pub private: Vec<u8>,
    pub identity: Option<Value>,
}

impl Remote {
    pub fn plain(value: Value) -> Self {
        Self { value, private: Vec::new(), identity: None }
    }
}

/// One of the objects that an import finds, which may be of other types than the one asked for.
pub(crate) struct Imported {
    pub kind: String,
    pub remote: Remote,
}

/// How closely a provider keeps to its configuration and its plans.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Precision {
    Exact,
    /// The legacy SDK cannot, and says so.
    Legacy,
}

pub(crate) struct PlanAnswer {
    pub planned: Remote,
    pub requires_replace: Vec<Path>,
    pub precision: Precision,
}

pub(crate) struct ApplyAnswer {
    pub applied: Remote,
    pub precision: Precision,
}

/// All values are unmarked, and those returned conform to the subject's schema.
pub(crate) trait Provider {
    fn source(&self) -> &ProviderSource;

    fn traits(&self) -> &Traits;

    fn schema(&self, mode: Mode, kind: &str) -> Result<Option<Arc<ResourceSchema>>, Halt>;

    async fn validate(&self, subject: &mut Subject<'_>, config: &Value) -> Result<(), Halt>;

    async fn upgrade(&self, subject: &mut Subject<'_>, stored: &Object) -> Result<Value, Halt>;

    /// A stored object's identity in the provider's current schema, if both have one.
    async fn identity(&self, subject: &mut Subject<'_>, stored: &Object) -> Result<Option<Value>, Halt>;

    /// Takes over an object that is stored under another resource type.
    async fn convert(
        &self,
        subject: &mut Subject<'_>,
        stored: &Object,
        source: &ProviderSource,
        kind: &str,
    ) -> Result<Remote, Halt>;

    async fn import(&self, subject: &mut Subject<'_>, id: &str) -> Result<Vec<Imported>, Halt>;

    /// Only for a type that has an identity schema.
    async fn import_by_identity(&self, subject: &mut Subject<'_>, _: &Value) -> Result<Vec<Imported>, Halt> {
        Err(Halt::error("Cannot import the object", format!("A {} is imported by its id.", subject.kind)))
    }

    async fn read(&self, subject: &mut Subject<'_>, prior: &Remote) -> Result<Remote, Halt>;

    /// A null `config` plans a delete.
    async fn plan(
        &self,
        subject: &mut Subject<'_>,
        prior: &Remote,
        proposed: &Value,
        config: &Value,
    ) -> Result<PlanAnswer, Halt>;

    /// The provider's errors do not end the call, because an object may come with them.
    async fn apply(
        &self,
        subject: &mut Subject<'_>,
        prior: &Value,
        planned: &Remote,
        config: &Value,
    ) -> Result<ApplyAnswer, Halt>;

    async fn read_data(&self, subject: &mut Subject<'_>, config: &Value) -> Result<Value, Halt>;
}
