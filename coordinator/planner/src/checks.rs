//! Collects the results of conditions, validations and `check` blocks, for the plan and the state.

use std::collections::BTreeMap;

use nigari_state::{CheckKind, CheckObject, CheckResult, CheckStatus};

use crate::outline::{Kind, Node, NodeId, Outline};

/// An object's rules run in two rounds at the most: before and after it changes, or for a `check` block its
/// data source and then its assertions.
#[derive(Clone, Copy)]
pub(crate) enum Round {
    First,
    Second,
}

#[derive(Clone)]
pub(crate) struct Verdict {
    pub status: CheckStatus,
    pub messages: Vec<String>,
}

impl Verdict {
    pub const fn new(status: CheckStatus) -> Self {
        Self { status, messages: Vec::new() }
    }

    pub fn and(mut self, other: Self) -> Self {
        self.status = worst([self.status, other.status].into_iter());
        self.messages.extend(other.messages);
        self
    }
}

fn worst(statuses: impl Iterator<Item = CheckStatus>) -> CheckStatus {
    let gravity = |status: &CheckStatus| match status {
        CheckStatus::Pass => 0,
        CheckStatus::Unknown => 1,
        CheckStatus::Fail => 2,
        CheckStatus::Error => 3,
    };
    statuses.max_by_key(gravity).unwrap_or(CheckStatus::Pass)
}

/// The kind of a node that has rules, and whether each round has any.
fn rules_of(node: &Node) -> Option<(CheckKind, [bool; 2])> {
    let (kind, rounds) = match &node.kind {
        Kind::Variable(variable) => (CheckKind::Variable, [!variable.validations.is_empty(), false]),
        Kind::Output(output) => (CheckKind::Output, [!output.preconditions.is_empty(), false]),
        Kind::Resource(block) => (
            CheckKind::Resource,
            [!block.config.preconditions.is_empty(), !block.config.postconditions.is_empty()],
        ),
        Kind::Check(check) => (CheckKind::Check, [check.data.is_some(), true]),
        _ => return None,
    };
    rounds.contains(&true).then_some((kind, rounds))
}

pub(crate) fn has_rules(node: &Node) -> bool {
    rules_of(node).is_some()
}

#[derive(Default)]
pub(crate) struct Checks(BTreeMap<NodeId, BTreeMap<String, [Option<Verdict>; 2]>>);

impl Checks {
    /// The objects that a plan found, with nothing known about them yet.
    pub fn expecting(outline: &Outline, planned: &[CheckResult]) -> Self {
        let by_name: BTreeMap<_, _> =
            planned.iter().map(|result| (result.config_addr.as_str(), result)).collect();
        let mut checks = Self::default();
        for id in outline.ids().filter(|&id| has_rules(&outline[id])) {
            let result = by_name.get(outline.name(id).as_str());
            if let Some(result) =
                result.filter(|result| !result.objects.is_empty() || result.status != CheckStatus::Unknown)
            {
                checks.expect(id, result.objects.iter().map(|object| object.addr.clone()));
            }
        }
        checks
    }

    /// Notes that a node has been expanded, and into which objects.
    pub fn expect(&mut self, node: NodeId, objects: impl Iterator<Item = String>) {
        let known = self.0.entry(node).or_default();
        for object in objects {
            known.entry(object).or_default();
        }
    }

    pub fn record(&mut self, node: NodeId, object: String, round: Round, verdict: Verdict) {
        self.0.entry(node).or_default().entry(object).or_default()[round as usize] = Some(verdict);
    }

    pub fn has_failed(&self, node: NodeId, object: &str) -> bool {
        let rounds = self.0.get(&node).and_then(|objects| objects.get(object));
        rounds.into_iter().flatten().flatten().any(|verdict| verdict.status == CheckStatus::Fail)
    }

    pub fn results(&self, outline: &Outline) -> Vec<CheckResult> {
        let result = |id: NodeId| {
            let (kind, expected) = rules_of(&outline[id])?;
            let object = |(addr, rounds): (&String, &[Option<Verdict>; 2])| {
                let due = rounds.iter().zip(expected).filter(|(_, expected)| *expected);
                let verdicts =
                    due.map(|(verdict, _)| verdict.clone().unwrap_or(Verdict::new(CheckStatus::Unknown)));
                let Verdict { status, messages } =
                    verdicts.fold(Verdict::new(CheckStatus::Pass), Verdict::and);
                CheckObject { addr: addr.clone(), status, failure_messages: messages }
            };
            let objects: Option<Vec<_>> = self.0.get(&id).map(|objects| objects.iter().map(object).collect());
            let status = objects
                .as_ref()
                .map_or(CheckStatus::Unknown, |all| worst(all.iter().map(|object| object.status)));
            Some(CheckResult {
                kind,
                config_addr: outline.name(id),
                status,
                objects: objects.unwrap_or_default(),
            })
        };
        outline.ids().filter_map(result).collect()
    }
}
