//! A plan, as `show -json` prints it.

use std::collections::BTreeMap;

use nigari_config::Config;
use nigari_graph::{
    Action, Change, Coverage, DeferralReason, Deferred, OutputChange, Plan, PlanMode, Reason,
};
use nigari_state::Status;
use nigari_state::file::TERRAFORM_VERSION;
use nigari_value::Value;
use nigari_value::addr::{InstanceAddr, Mode, ProviderSource};
use nigari_value::schema::ResourceSchema;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::checks::{self, CheckJson};
use super::configuration::ConfigJson;
use super::state::{ModuleJson, OutputJson, ResourceJson, StateJson, Values, identify};
use super::value::{self, Known, Mask, Shown};
use crate::Error;
use crate::guide::Guide;
use crate::objects::type_of;

/// `config` is the one that the plan's snapshot loads.
pub fn plan(plan: &Plan, config: &Config) -> Result<Vec<u8>, Error> {
    let changes = plan.changes.iter().map(AsRef::as_ref).filter(|change| is_listed(change));
    let changes: Vec<_> =
        changes.map(|change| ResourceChange::new(plan, change)).collect::<Result<_, _>>()?;
    let variables = config.root().variables.iter().filter_map(|(name, declared)| {
        let value = plan.variables.get(name.as_str()).or(declared.default.as_ref())?;
        Some((name.as_str(), Variable { value: Known(value.clone()) }))
    });
    let mut relevant_attributes: Vec<_> = (plan.relevant_attributes.iter())
        .map(|(addr, path)| Relevant { resource: Shown(addr), attribute: value::path(path) })
        .collect();
    relevant_attributes.sort_by_cached_key(|relevant| relevant.resource.0.to_string());
    let json = PlanJson {
        format_version: "1.2",
        terraform_version: TERRAFORM_VERSION,
        variables: variables.collect(),
        planned_values: planned_values(&changes, &plan.outputs),
        resource_drift: drift(plan)
            .map(|change| ResourceChange::new(plan, change))
            .collect::<Result<_, _>>()?,
        resource_changes: changes,
        deferred_changes: plan
            .deferred
            .iter()
            .map(|deferred| DeferredJson::new(plan, deferred))
            .collect::<Result<_, _>>()?,
        output_changes: plan
            .outputs
            .iter()
            .map(|output| (output.name.as_str(), ChangeJson::of_output(output)))
            .collect(),
        prior_state: (!plan.prior_state.is_empty())
            .then(|| StateJson::new(&plan.prior_state, &plan.schemas, &[]))
            .transpose()?,
        configuration: ConfigJson::new(config, Some(&plan.schemas)),
        relevant_attributes,
        checks: checks::checks(&plan.checks),
        timestamp: &plan.timestamp,
        errored: plan.errored,
        minimal_refresh: plan.options.refresh.is_minimal().then(|| {
            let Coverage { read, unread, undated, oldest, .. } = plan.coverage;
            MinimalRefresh { read, unread, undated, oldest_reading_seconds: oldest.map(|age| age.as_secs()) }
        }),
    };
    Ok(serde_json::to_vec(&json)?)
}

/// Dropping a data source from the state is bookkeeping that no form of a plan mentions.
pub(crate) fn is_listed(change: &Change) -> bool {
    change.addr.resource.mode == Mode::Managed || change.action != Action::Delete
}

/// A mere move counts as drift only where there are no changes to show it in.
pub(super) fn drift(plan: &Plan) -> impl Iterator<Item = &Change> {
    plan.drift
        .iter()
        .filter(|change| change.action != Action::NoOp || plan.options.mode == PlanMode::RefreshOnly)
}

#[derive(Serialize)]
struct PlanJson<'a> {
    format_version: &'static str,
    terraform_version: &'static str,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    variables: BTreeMap<&'a str, Variable>,
    planned_values: Values<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resource_drift: Vec<ResourceChange<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resource_changes: Vec<ResourceChange<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    deferred_changes: Vec<DeferredJson<'a>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    output_changes: BTreeMap<&'a str, ChangeJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prior_state: Option<StateJson<'a>>,
    configuration: ConfigJson<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    relevant_attributes: Vec<Relevant<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    checks: Vec<CheckJson>,
    timestamp: &'a str,
    errored: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    minimal_refresh: Option<MinimalRefresh>,
}

#[derive(Serialize)]
struct MinimalRefresh {
    read: u64,
    unread: u64,
    undated: u64,
    oldest_reading_seconds: Option<u64>,
}

#[derive(Serialize)]
struct Variable {
    value: Known,
}

#[derive(Serialize)]
struct Relevant<'a> {
    resource: Shown<&'a InstanceAddr>,
    attribute: Known,
}

fn planned_values<'a>(changes: &[ResourceChange<'a>], outputs: &'a [OutputChange]) -> Values<'a> {
    let mut remaining: Vec<_> = changes
        .iter()
        .filter(|entry| entry.change.deposed.is_none() && entry.change.action != Action::Delete)
        .collect();
    remaining.sort_by_cached_key(|entry| entry.change.addr.to_string());
    let mut root_module = ModuleJson::default();
    for &ResourceChange { change, provider, schema, .. } in remaining {
        root_module.insert(ResourceJson {
            addr: change.addr.clone(),
            provider,
            schema,
            value: change.after.clone(),
            dependencies: &[],
            status: Status::Ready,
            deposed: None,
        });
    }
    let outputs = outputs.iter().filter(|output| output.action != Action::Delete);
    let outputs = outputs.map(|output| {
        // A null that stays null has the type that it had.
        let value = if output.action == Action::NoOp { &output.before } else { &output.after };
        (output.name.as_str(), OutputJson::new(value, is_sensitive(output)))
    });
    Values { outputs: outputs.collect(), root_module }
}

/// A change that shows either side would tell of the other.
pub(crate) fn is_sensitive(output: &OutputChange) -> bool {
    output.before_sensitive || output.after_sensitive
}

struct ResourceChange<'a> {
    change: &'a Change,
    provider: &'a ProviderSource,
    schema: &'a ResourceSchema,
    generated_config: Option<&'a str>,
}

impl<'a> ResourceChange<'a> {
    fn new(plan: &'a Plan, change: &'a Change) -> Result<Self, Error> {
        let generated_config = plan.config.generated_block(&change.addr);
        type_of(plan, change).map(|(provider, schema)| Self { change, provider, schema, generated_config })
    }
}

impl Serialize for ResourceChange<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let change = self.change;
        let mut map = serializer.serialize_map(None)?;
        identify(&mut map, &change.addr, self.provider)?;
        if let Some(previous) = &change.previous_addr {
            map.serialize_entry("previous_address", &Shown(previous))?;
        }
        if !change.addr.module.is_root() {
            map.serialize_entry("module_address", &Shown(&change.addr.module))?;
        }
        if let Some(deposed) = change.deposed {
            map.serialize_entry("deposed", &Shown(deposed))?;
        }
        let json = ChangeJson::of_resource(change, self.schema);
        map.serialize_entry("change", &ChangeJson { generated_config: self.generated_config, ..json })?;
        if let Some(reason) = change.reason {
            map.serialize_entry("action_reason", reason_name(reason))?;
        }
        map.end()
    }
}

#[derive(Serialize)]
struct ChangeJson<'a> {
    actions: &'static [&'static str],
    before: Known,
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<Known>,
    after_unknown: Mask<'a>,
    before_sensitive: Mask<'a>,
    after_sensitive: Mask<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    replace_paths: Vec<Known>,
    #[serde(skip_serializing_if = "Option::is_none")]
    importing: Option<Importing<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    generated_config: Option<&'a str>,
}

#[derive(Serialize)]
pub(super) struct Importing<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    identity: Option<Known>,
}

impl<'a> Importing<'a> {
    pub fn of(change: &'a Change) -> Option<Self> {
        let (id, identity) = (change.importing.as_deref()?, change.import_identity.clone().map(Known));
        Some(Self { id: identity.is_none().then_some(id), identity })
    }
}

impl<'a> ChangeJson<'a> {
    fn of_resource(change: &'a Change, schema: &'a ResourceSchema) -> Self {
        let guide = Guide::Object(&schema.block);
        Self {
            before_sensitive: Mask::Sensitive(&change.before, guide),
            after_sensitive: Mask::Sensitive(&change.after, guide),
            replace_paths: change.replace_paths.iter().map(value::path).collect(),
            importing: Importing::of(change),
            generated_config: None,
            ..Self::new(change.action, &change.before, &change.after, Mask::Empty)
        }
    }

    fn of_output(output: &'a OutputChange) -> Self {
        Self {
            before_sensitive: Mask::Constant(is_sensitive(output)),
            after_sensitive: Mask::Constant(is_sensitive(output)),
            ..Self::new(output.action, &output.before, &output.after, Mask::Constant(false))
        }
    }

    /// `nothing_unknown` is the mask for a wholly known value, which the format spells in two ways.
    fn new(action: Action, before: &Value, after: &'a Value, nothing_unknown: Mask<'a>) -> Self {
        Self {
            actions: action_names(action),
            before: Known(before.clone()),
            after: after.is_known().then(|| Known(after.clone())),
            after_unknown: if after.is_wholly_known() { nothing_unknown } else { Mask::Unknown(after) },
            before_sensitive: Mask::Constant(false),
            after_sensitive: Mask::Constant(false),
            replace_paths: Vec::new(),
            importing: None,
            generated_config: None,
        }
    }
}

#[derive(Serialize)]
struct DeferredJson<'a> {
    address: &'a str,
    reason: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    resource_change: Option<ResourceChange<'a>>,
}

impl<'a> DeferredJson<'a> {
    fn new(plan: &'a Plan, deferred: &'a Deferred) -> Result<Self, Error> {
        let resource_change =
            deferred.change.as_ref().map(|change| ResourceChange::new(plan, change)).transpose()?;
        Ok(Self { address: &deferred.address, reason: deferral_name(deferred.reason), resource_change })
    }
}

pub(super) fn deferral_name(reason: DeferralReason) -> &'static str {
    match reason {
        DeferralReason::InstanceCountUnknown => "instance_count_unknown",
        DeferralReason::ResourceConfigUnknown => "resource_config_unknown",
        DeferralReason::ProviderConfigUnknown => "provider_config_unknown",
        DeferralReason::AbsentPrerequisite => "absent_prereq",
        DeferralReason::DeferredPrerequisite => "deferred_prereq",
    }
}

fn action_names(action: Action) -> &'static [&'static str] {
    match action {
        Action::NoOp => &["no-op"],
        Action::Create => &["create"],
        Action::Read => &["read"],
        Action::Update => &["update"],
        Action::DeleteThenCreate => &["delete", "create"],
        Action::CreateThenDelete => &["create", "delete"],
        Action::Delete => &["delete"],
        Action::Forget => &["forget"],
        Action::ForgetThenCreate => &["forget", "create"],
    }
}

pub(super) fn reason_name(reason: Reason) -> &'static str {
    match reason {
        Reason::ReplaceBecauseTainted => "replace_because_tainted",
        Reason::ReplaceBecauseCannotUpdate => "replace_because_cannot_update",
        Reason::ReplaceByRequest => "replace_by_request",
        Reason::ReplaceByTriggers => "replace_by_triggers",
        Reason::DeleteBecauseNoResourceConfig => "delete_because_no_resource_config",
        Reason::DeleteBecauseWrongRepetition => "delete_because_wrong_repetition",
        Reason::DeleteBecauseCountIndex => "delete_because_count_index",
        Reason::DeleteBecauseEachKey => "delete_because_each_key",
        Reason::DeleteBecauseEnabledFalse => "delete_because_enabled_false",
        Reason::DeleteBecauseNoModule => "delete_because_no_module",
        Reason::DeleteBecauseNoMoveTarget => "delete_because_no_move_target",
        Reason::ForgetBecauseOfConfig => "forgot_because_lifecycle_destroy_in_config",
        Reason::ForgetBecauseOfState => "forgot_because_lifecycle_destroy_in_state",
        Reason::ReadBecauseConfigUnknown => "read_because_config_unknown",
        Reason::ReadBecauseDependencyPending => "read_because_dependency_pending",
        Reason::ReadBecauseCheckNested => "read_because_check_nested",
    }
}
