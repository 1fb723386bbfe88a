//! The built-in provider: `terraform_data`, and the schema of `terraform_remote_state`, which the planner reads.

use std::sync::{Arc, LazyLock};

use nigari_graph::{Call, Outcome, ProviderSetup, TraitTable, Traits};
use nigari_state::{Attributes, Object};
use nigari_value::addr::{Mode, ProviderSource};
use nigari_value::schema::{Attribute, Block, ProviderSchema, ResourceSchema};
use nigari_value::{Diagnostic, Path, Type, Value, json};

use crate::lifecycle::Report;
use crate::mock;
use crate::provider::{ApplyAnswer, Halt, Imported, PlanAnswer, Precision, Provider, Remote, Subject};

static SOURCE: LazyLock<ProviderSource> = LazyLock::new(ProviderSource::builtin);

static SCHEMA: LazyLock<Arc<ProviderSchema>> = LazyLock::new(|| {
    let only = |kind: &str, attributes: Vec<(&'static str, Attribute)>| {
        let schema = ResourceSchema { block: Arc::new(Block::new(attributes, [])), ..Default::default() };
        [(kind.into(), Arc::new(schema))].into()
    };
    let data = vec![
        ("id", Attribute::computed(Type::String)),
        ("input", Attribute::optional(Type::Dynamic)),
        ("output", Attribute::computed(Type::Dynamic)),
        ("triggers_replace", Attribute::optional(Type::Dynamic)),
    ];
    let remote_state = vec![
        ("backend", Attribute::required(Type::String)),
        ("config", Attribute::optional(Type::Dynamic)),
        ("defaults", Attribute::optional(Type::Dynamic)),
        ("outputs", Attribute::computed(Type::Dynamic)),
        ("workspace", Attribute::optional(Type::String)),
    ];
    Arc::new(ProviderSchema {
        resources: only("terraform_data", data),
        data_sources: only("terraform_remote_state", remote_state),
        ..Default::default()
    })
});

/// Answers a call without ever waiting.
pub(crate) async fn perform(
    setup: &ProviderSetup,
    call: &Call,
    report: &mut Report,
) -> Result<Outcome, Halt> {
    match call {
        Call::Schema(_) => Ok(Outcome::Schema(SCHEMA.clone())),
        Call::ValidateProvider { .. } => Ok(Outcome::Done),
        _ => mock::perform(&BuiltIn, setup, call, report).await,
    }
}

struct BuiltIn;

fn part(object: &Value, name: &str) -> Value {
    object.get_attr(name).cloned().unwrap_or(Value::NULL)
}

/// `object` with the attributes that the provider computes.
fn computed(object: &Value, id: Value, output: Value) -> Value {
    let (mut id, mut output) = (Some(id), Some(output));
    object.map_children(|step, kept| {
        let new = match step.name().map(|name| name.as_str()) {
            Some("id") => id.take(),
            Some("output") => output.take(),
            _ => None,
        };
        new.unwrap_or_else(|| kept.clone())
    })
}

fn decode(stored: &Object, ty: &Type) -> Result<Value, Halt> {
    let unreadable = |why: String| {
        Halt::error("Invalid object in the state", format!("Its attributes cannot be read: {why}."))
    };
    match &stored.attributes {
        Attributes::Json(text) => json::decode(text, ty).map_err(|error| unreadable(error.to_string())),
        Attributes::Flat(_) => Err(unreadable("they are in the flat format of Terraform 0.11".into())),
    }
}

impl Provider for BuiltIn {
    fn source(&self) -> &ProviderSource {
        &SOURCE
    }

    fn traits(&self) -> &Traits {
        TraitTable::built_in().of(&SOURCE)
    }

    fn schema(&self, mode: Mode, kind: &str) -> Result<Option<Arc<ResourceSchema>>, Halt> {
        Ok(SCHEMA.resource(mode, kind).cloned())
    }

    async fn validate(&self, subject: &mut Subject<'_>, config: &Value) -> Result<(), Halt> {
        for (name, attribute) in &subject.schema.block.attributes {
            let Some(value) = config.get_attr(name).filter(|value| !value.is_null()) else { continue };
            let is_object = value.ty().is_mapping() || value.ty().is_dynamic();
            let problem = match name.as_str() {
                _ if attribute.computed => "is read-only: the provider computes it",
                "config" | "defaults" if !is_object => "must be an object or a map",
                _ => continue,
            };
            subject.diagnostics.push(
                Diagnostic::error("Invalid argument", format!("{name:?} {problem}."))
                    .with_path(Path::attr(name)),
            );
        }
        subject.proceed()
    }

    async fn upgrade(&self, subject: &mut Subject<'_>, stored: &Object) -> Result<Value, Halt> {
        decode(stored, subject.schema.block.implied_type())
    }

    async fn identity(&self, _: &mut Subject<'_>, _: &Object) -> Result<Option<Value>, Halt> {
        Ok(None)
    }

    async fn convert(
        &self,
        subject: &mut Subject<'_>,
        stored: &Object,
        _: &ProviderSource,
        kind: &str,
    ) -> Result<Remote, Halt> {
        if kind != "null_resource" {
            return Err(Halt::error(
                "Unsupported move",
                format!("A terraform_data can take over a null_resource, but not a {kind}."),
            ));
        }
        let old =
            decode(stored, &Type::object([("id", Type::String), ("triggers", Type::map(Type::String))]))?;
        let triggers = part(&old, "triggers")
            .as_entries()
            .map_or(Value::NULL, |entries| Value::object(entries.iter().cloned()));
        let value = subject
            .schema
            .block
            .empty_value()
            .with_attr("id", part(&old, "id"))
            .with_attr("triggers_replace", triggers);
        Ok(Remote { value, private: stored.private.clone(), identity: None })
    }

    async fn import(&self, subject: &mut Subject<'_>, id: &str) -> Result<Vec<Imported>, Halt> {
        let remote = Remote::plain(subject.schema.block.empty_value().with_attr("id", id.into()));
        Ok(vec![Imported { kind: subject.kind.to_owned(), remote }])
    }

    async fn read(&self, _: &mut Subject<'_>, prior: &Remote) -> Result<Remote, Halt> {
        Ok(prior.clone())
    }

    async fn plan(
        &self,
        _: &mut Subject<'_>,
        prior: &Remote,
        proposed: &Value,
        _: &Value,
    ) -> Result<PlanAnswer, Halt> {
        let changed = |name| prior.value.get_attr(name) != proposed.get_attr(name);
        let input = part(proposed, "input");
        let to_come = || Value::unknown(input.ty().clone());
        let mut requires_replace = Vec::new();
        let planned = if proposed.is_null() {
            proposed.clone()
        } else if changed("triggers_replace") {
            requires_replace.extend((!prior.value.is_null()).then(|| Path::attr("triggers_replace")));
            let output = if input.is_null() { input.clone() } else { to_come() };
            computed(proposed, Value::unknown(Type::String).refine_not_null(), output)
        } else if changed("input") {
            computed(proposed, part(proposed, "id"), to_come())
        } else {
            proposed.clone()
        };
        Ok(PlanAnswer { planned: Remote::plain(planned), requires_replace, precision: Precision::Exact })
    }

    async fn apply(
        &self,
        _: &mut Subject<'_>,
        _: &Value,
        planned: &Remote,
        _: &Value,
    ) -> Result<ApplyAnswer, Halt> {
        let planned = &planned.value;
        let (id, output) = (part(planned, "id"), part(planned, "output"));
        let id = if id.is_known() {
            id
        } else {
            uuid::Builder::from_random_bytes(rand::random()).into_uuid().to_string().into()
        };
        let output = if output.is_known() { output } else { part(planned, "input") };
        Ok(ApplyAnswer { applied: Remote::plain(computed(planned, id, output)), precision: Precision::Exact })
    }

    async fn read_data(&self, subject: &mut Subject<'_>, _: &Value) -> Result<Value, Halt> {
        Err(Halt::error(
            "Unsupported operation",
            format!("A worker cannot read {}: only a coordinator opens backends.", subject.kind),
        ))
    }
}
