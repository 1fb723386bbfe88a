//! The blocks of every module as they are written, for a JSON plan and for `show -config` and `-module`.

use std::collections::BTreeMap;

use nigari_config::{
    Config, DependsOn, Module, ModuleCall, Output, Provisioner, Repetition, Resource, Subject, Variable,
};
use nigari_graph::Schemas;
use nigari_value::addr::Mode;
use nigari_value::{ArcStr, Diagnostics, PathStep};
use serde::Serialize;

use super::expression::{self, BodyJson, ExpressionJson};
use super::provider_keys::{self, ProviderJson};
use super::value::{Known, TypeJson, is_default};
use crate::Error;
use crate::objects::schema_of;

/// Without schemas, no expression is shown.
pub fn configuration(config: &Config, schemas: Option<&Schemas>) -> Result<Vec<u8>, Error> {
    Ok(serde_json::to_vec(&ConfigJson::new(config, schemas))?)
}

#[derive(Serialize)]
pub(super) struct ConfigJson<'a> {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    provider_config: BTreeMap<String, ProviderJson>,
    root_module: ModuleJson<'a>,
}

impl<'a> ConfigJson<'a> {
    pub fn new(config: &'a Config, schemas: Option<&Schemas>) -> Self {
        let root_module = ModuleJson::new(config, config.root(), schemas);
        Self {
            provider_config: provider_keys::table(config, schemas.unwrap_or(&Schemas::new())),
            root_module,
        }
    }
}

#[derive(Serialize)]
struct ModuleJson<'a> {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    outputs: BTreeMap<&'a ArcStr, OutputJson<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resources: Vec<ResourceJson<'a>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    module_calls: BTreeMap<&'a ArcStr, CallJson<'a>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    variables: BTreeMap<&'a ArcStr, VariableJson<'a>>,
}

impl<'a> ModuleJson<'a> {
    fn new(config: &'a Config, module: &'a Module, schemas: Option<&Schemas>) -> Self {
        let mut resources: Vec<_> = module.resources.values().collect();
        resources.sort_by_cached_key(|resource| {
            (
                resource.addr.mode != Mode::Managed,
                resource.addr.mode == Mode::Ephemeral,
                resource.addr.to_string(),
            )
        });
        let detail = if schemas.is_some() { Detail::Expressions } else { Detail::Declarations };
        let calls = module.calls.iter().map(|(name, call)| {
            let child = module.children.get(name).map(|child| Self::new(config, &config[*child], schemas));
            (name, CallJson::new(call, child, detail))
        });
        Self {
            outputs: module
                .outputs
                .iter()
                .map(|(name, output)| (name, OutputJson::new(output, detail)))
                .collect(),
            resources: resources
                .into_iter()
                .map(|resource| ResourceJson::new(config, module, resource, schemas, detail))
                .collect(),
            module_calls: calls.collect(),
            variables: module.variables.iter().map(|(name, variable)| (name, variable.into())).collect(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Detail {
    Declarations,
    Expressions,
}

impl Detail {
    fn keep<T>(self, expression: T) -> Option<T> {
        (self == Self::Expressions).then_some(expression)
    }
}

/// The arguments that resources and module calls share.
#[derive(Serialize)]
struct MetaArguments {
    #[serde(skip_serializing_if = "Option::is_none")]
    count_expression: Option<ExpressionJson>,
    #[serde(skip_serializing_if = "Option::is_none")]
    for_each_expression: Option<ExpressionJson>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    depends_on: Vec<String>,
}

impl MetaArguments {
    fn new(repetition: &Repetition, depends_on: &[DependsOn], detail: Detail) -> Self {
        let expression = repetition
            .expr()
            .and_then(|expr| detail.keep(expr))
            .map(ExpressionJson::new)
            .filter(|json| !json.is_empty());
        let (count_expression, for_each_expression) = match repetition {
            Repetition::Count(_) => (expression, None),
            Repetition::ForEach(_) => (None, expression),
            Repetition::Single | Repetition::Enabled(_) => (None, None),
        };
        Self { count_expression, for_each_expression, depends_on: dependencies(depends_on) }
    }
}

/// Each entry up to the instance, or the module's output, that it names.
fn dependencies(depends_on: &[DependsOn]) -> Vec<String> {
    let entry = |dependency: &DependsOn| {
        let path = dependency.expr.as_traversal().ok()?.to_path();
        let (names, outputs) = match &dependency.subject {
            Subject::Resource(resource) if resource.mode != Mode::Managed => (3, 0),
            Subject::Call(_) => (2, 1),
            _ => (2, 0),
        };
        let keys = usize::from(path.get(names).is_some_and(|step| !matches!(step, PathStep::Attr(_))));
        Some(expression::written(&path, names + keys + outputs))
    };
    depends_on.iter().filter_map(entry).collect()
}

#[derive(Serialize)]
struct ResourceJson<'a> {
    address: String,
    mode: &'static str,
    #[serde(rename = "type")]
    kind: &'a str,
    name: &'a str,
    provider_config_key: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    provisioners: Vec<ProvisionerJson<'a>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    expressions: BodyJson,
    #[serde(skip_serializing_if = "Option::is_none")]
    schema_version: Option<u64>,
    #[serde(flatten)]
    meta: MetaArguments,
}

impl<'a> ResourceJson<'a> {
    fn new(
        config: &Config,
        module: &Module,
        resource: &'a Resource,
        schemas: Option<&Schemas>,
        detail: Detail,
    ) -> Self {
        // A plan that failed early may lack the schema.
        let schema = schemas
            .and_then(|schemas| schema_of(schemas, &resource.provider.config.source, &resource.addr).ok());
        Self {
            address: resource.addr.to_string(),
            mode: resource.addr.mode.as_str(),
            kind: &resource.addr.kind,
            name: &resource.addr.name,
            provider_config_key: provider_keys::key(config, module, &resource.provider_ref.local),
            provisioners: resource
                .provisioners
                .iter()
                .map(|provisioner| ProvisionerJson::new(provisioner, detail))
                .collect(),
            expressions: schema
                .map(|schema| expression::body(&resource.body, &schema.block))
                .unwrap_or_default(),
            schema_version: schema.map(|schema| schema.version),
            meta: MetaArguments::new(&resource.repetition, &resource.depends_on, detail),
        }
    }
}

#[derive(Serialize)]
struct ProvisionerJson<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    expressions: BodyJson,
}

impl<'a> ProvisionerJson<'a> {
    fn new(provisioner: &'a Provisioner, detail: Detail) -> Self {
        let attributes = provisioner.body.attributes(&mut Diagnostics::new());
        let arguments =
            attributes.iter().filter_map(|attribute| detail.keep((&attribute.name, &attribute.expr)));
        Self { kind: &provisioner.kind, expressions: expression::arguments(arguments) }
    }
}

#[derive(Serialize)]
struct CallJson<'a> {
    source: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    expressions: BodyJson,
    #[serde(skip_serializing_if = "Option::is_none")]
    module: Option<ModuleJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version_constraint: Option<String>,
    #[serde(flatten)]
    meta: MetaArguments,
}

impl<'a> CallJson<'a> {
    fn new(call: &ModuleCall, module: Option<ModuleJson<'a>>, detail: Detail) -> Self {
        Self {
            source: call.source_text.to_string(),
            expressions: expression::arguments(
                call.arguments.iter().filter_map(|(name, argument)| detail.keep((name, &argument.expr))),
            ),
            module,
            version_constraint: call.version_text.as_ref().map(ToString::to_string),
            meta: MetaArguments::new(&call.repetition, &call.depends_on, detail),
        }
    }
}

/// What variables and outputs both say about themselves.
#[derive(Serialize)]
struct Declaration<'a> {
    #[serde(skip_serializing_if = "is_default")]
    description: &'a str,
    #[serde(skip_serializing_if = "is_default")]
    sensitive: bool,
    #[serde(skip_serializing_if = "is_default")]
    ephemeral: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    deprecated: Option<&'a str>,
}

#[derive(Serialize)]
struct OutputJson<'a> {
    #[serde(flatten)]
    declaration: Declaration<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expression: Option<ExpressionJson>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    depends_on: Vec<String>,
}

impl<'a> OutputJson<'a> {
    fn new(output: &'a Output, detail: Detail) -> Self {
        let declaration = Declaration {
            description: output.description.as_deref().unwrap_or_default(),
            sensitive: output.sensitive,
            ephemeral: output.ephemeral,
            deprecated: output.deprecated.as_deref(),
        };
        Self {
            declaration,
            expression: detail.keep(&output.expr).map(ExpressionJson::new),
            depends_on: dependencies(&output.depends_on),
        }
    }
}

#[derive(Serialize)]
struct VariableJson<'a> {
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    ty: Option<TypeJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    default: Option<Known>,
    #[serde(skip_serializing_if = "is_default")]
    required: bool,
    #[serde(flatten)]
    declaration: Declaration<'a>,
}

impl<'a> From<&'a Variable> for VariableJson<'a> {
    fn from(variable: &'a Variable) -> Self {
        let ty = variable.constraint.as_ref().map(|constraint| &constraint.ty);
        Self {
            ty: ty.filter(|ty| !ty.is_dynamic()).map(TypeJson),
            default: variable.default.clone().map(Known),
            required: variable.default.is_none(),
            declaration: Declaration {
                description: variable.description.as_deref().unwrap_or_default(),
                sensitive: variable.sensitive,
                ephemeral: variable.ephemeral,
                deprecated: variable.deprecated.as_deref(),
            },
        }
    }
}
