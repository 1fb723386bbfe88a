//! The messages of `plan -json`, `apply -json` and their kin: one JSON object a line.

use std::collections::BTreeMap;

use nigari_graph::{Action, Change, Plan, PlanMode, Reason};
use nigari_state::Output;
use nigari_state::file::TERRAFORM_VERSION;
use nigari_value::addr::InstanceAddr;
use nigari_value::{Diagnostic, Severity, Sources};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::json;

use super::diagnostic::DiagnosticJson;
use super::plan::{Importing, deferral_name, drift, is_listed, is_sensitive, reason_name};
use super::state::OutputJson;
use super::value::{Shown, key};
use crate::{Error, Tally};

/// What a `change_summary` message sums up.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    Plan,
    Apply,
    Destroy,
}

/// Collects lines that share a timestamp.
pub struct Stream {
    timestamp: String,
    /// Further fields of every line.
    pub labels: BTreeMap<&'static str, String>,
    lines: Vec<u8>,
}

impl Stream {
    pub fn at(timestamp: String) -> Self {
        Self { timestamp, labels: BTreeMap::new(), lines: Vec::new() }
    }

    pub fn into_lines(self) -> Vec<u8> {
        self.lines
    }

    pub fn version(&mut self, nigari: &str) -> Result<(), Error> {
        let fields = json!({ "tofu": TERRAFORM_VERSION, "nigari": nigari, "ui": "1.2" });
        self.write("info", "version", &format!("nigari {nigari}"), fields)
    }

    pub fn log(&mut self, message: &str) -> Result<(), Error> {
        self.write("info", "log", message, ())
    }

    /// A command's own message. `fields` is an object, or `()`.
    pub fn message(&mut self, kind: &str, message: &str, fields: impl Serialize) -> Result<(), Error> {
        self.write("info", kind, message, fields)
    }

    pub fn diagnostic(&mut self, diagnostic: &Diagnostic, sources: &Sources) -> Result<(), Error> {
        let (level, word) = match diagnostic.severity {
            Severity::Error => ("error", "Error"),
            Severity::Warning => ("warn", "Warning"),
        };
        let fields = Field("diagnostic", DiagnosticJson::new(diagnostic, sources));
        self.write(level, "diagnostic", &format!("{word}: {}", diagnostic.summary), fields)
    }

    /// Something that happens to one instance. `details` is an object that goes beside its address.
    pub fn hook(
        &mut self,
        kind: &str,
        message: &str,
        addr: &InstanceAddr,
        details: impl Serialize,
    ) -> Result<(), Error> {
        #[derive(Serialize)]
        struct Hook<'a, T> {
            resource: Address<'a>,
            #[serde(flatten)]
            details: T,
        }
        self.write("info", kind, message, Field("hook", Hook { resource: Address(addr), details }))
    }

    pub fn plan(&mut self, plan: &Plan) -> Result<(), Error> {
        for change in drift(plan) {
            let json = ChangeJson::new(change);
            let message = format!("{}: Drift detected ({})", change.addr, json.action);
            self.write("info", "resource_drift", &message, Field("change", json))?;
        }
        plan.changes.iter().try_for_each(|change| self.planned_change(plan, change))?;
        let opened = plan.ephemerals.iter().filter(|_| plan.options.mode != PlanMode::Destroy);
        for addr in opened.map(|ephemeral| &ephemeral.addr) {
            let fields = Field("change", json!({ "resource": Address(addr), "action": "open" }));
            self.write("info", "planned_change", &format!("{addr}: Plan to open"), fields)?;
        }
        for deferred in &plan.deferred {
            let fields = json!({ "address": deferred.address, "reason": deferral_name(deferred.reason) });
            let message = format!("{}: Deferred", deferred.address);
            self.write("info", "deferred_change", &message, Field("deferred", fields))?;
        }
        crate::text::coverage::unread(plan).map_or(Ok(()), |sentence| self.log(&sentence))?;
        let tally = Tally::of(plan);
        self.summary(Operation::Plan, &format!("Plan: {}", tally.planned()), tally)?;
        if plan.outputs.is_empty() {
            return Ok(());
        }
        let outputs = plan.outputs.iter().map(|output| {
            (&output.name, json!({ "sensitive": is_sensitive(output), "action": action_name(output.action) }))
        });
        self.output_table(outputs.collect())
    }

    /// What the apply of a saved plan repeats of it.
    pub fn saved_plan(&mut self, plan: &Plan) -> Result<(), Error> {
        let mut changes = plan.changes.iter().filter(|change| change.action != Action::NoOp);
        changes.try_for_each(|change| self.planned_change(plan, change))
    }

    fn planned_change(&mut self, plan: &Plan, change: &Change) -> Result<(), Error> {
        let generated_config = plan.config.generated_block(&change.addr);
        let json = ChangeJson { generated_config, ..ChangeJson::new(change) };
        if !is_listed(change) || json.action == "noop" {
            return Ok(());
        }
        let message = format!("{}: Plan to {}", change.addr, json.action);
        self.write("info", "planned_change", &message, Field("change", json))
    }

    pub fn summary(&mut self, operation: Operation, message: &str, tally: Tally) -> Result<(), Error> {
        #[derive(Serialize)]
        struct Summary {
            #[serde(flatten)]
            tally: Tally,
            operation: Operation,
        }
        self.write("info", "change_summary", message, Field("changes", Summary { tally, operation }))
    }

    pub fn outputs(&mut self, outputs: &BTreeMap<String, Output>) -> Result<(), Error> {
        let outputs = outputs.iter().map(|(name, output)| {
            let mut json = OutputJson::from(output);
            json.value.take_if(|_| output.sensitive);
            (name, json)
        });
        self.output_table(outputs.collect())
    }

    fn output_table(&mut self, outputs: BTreeMap<&String, impl Serialize>) -> Result<(), Error> {
        self.write("info", "outputs", &format!("Outputs: {}", outputs.len()), Field("outputs", outputs))
    }

    pub fn write(
        &mut self,
        level: &str,
        kind: &str,
        message: &str,
        fields: impl Serialize,
    ) -> Result<(), Error> {
        #[derive(Serialize)]
        struct Line<'a, T> {
            #[serde(rename = "@level")]
            level: &'a str,
            #[serde(rename = "@message")]
            message: &'a str,
            #[serde(rename = "@module")]
            module: &'a str,
            #[serde(flatten)]
            labels: &'a BTreeMap<&'static str, String>,
            #[serde(rename = "@timestamp")]
            timestamp: &'a str,
            #[serde(flatten)]
            fields: T,
            #[serde(rename = "type")]
            kind: &'a str,
        }
        let line = Line {
            level,
            message,
            module: "tofu.ui",
            labels: &self.labels,
            timestamp: &self.timestamp,
            fields,
            kind,
        };
        serde_json::to_writer(&mut self.lines, &line)?;
        self.lines.push(b'\n');
        Ok(())
    }
}

/// An object with one entry.
struct Field<T>(&'static str, T);

impl<T: Serialize> Serialize for Field<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([(self.0, &self.1)])
    }
}

struct Address<'a>(&'a InstanceAddr);

impl Serialize for Address<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let InstanceAddr { module, resource, key: instance_key } = self.0;
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("addr", &Shown(self.0))?;
        map.serialize_entry("module", &Shown(module))?;
        map.serialize_entry("resource", &Shown(format_args!("{resource}{instance_key}")))?;
        map.serialize_entry("implied_provider", resource.implied_provider())?;
        map.serialize_entry("resource_type", &resource.kind)?;
        map.serialize_entry("resource_name", &resource.name)?;
        map.serialize_entry("resource_key", &key(instance_key))?;
        map.end()
    }
}

#[derive(Serialize)]
struct ChangeJson<'a> {
    resource: Address<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    previous_resource: Option<Address<'a>>,
    action: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    importing: Option<Importing<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    generated_config: Option<&'a str>,
}

impl<'a> ChangeJson<'a> {
    fn new(change: &'a Change) -> Self {
        let action = match change.action {
            Action::NoOp if change.importing.is_some() => "import",
            Action::NoOp if change.previous_addr.is_some() => "move",
            action => action_name(action),
        };
        let reason = change.reason.map(|reason| match reason {
            Reason::ReplaceBecauseTainted => "tainted",
            Reason::ReplaceBecauseCannotUpdate => "cannot_update",
            Reason::ReplaceByRequest => "requested",
            Reason::ReplaceByTriggers => "replace_triggered_by",
            other => reason_name(other),
        });
        Self {
            resource: Address(&change.addr),
            previous_resource: change.previous_addr.as_ref().map(Address),
            action,
            reason,
            importing: Importing::of(change),
            generated_config: None,
        }
    }
}

fn action_name(action: Action) -> &'static str {
    match action {
        Action::NoOp => "noop",
        Action::Create => "create",
        Action::Read => "read",
        Action::Update => "update",
        Action::DeleteThenCreate | Action::CreateThenDelete | Action::ForgetThenCreate => "replace",
        Action::Delete => "delete",
        Action::Forget => "remove",
    }
}
