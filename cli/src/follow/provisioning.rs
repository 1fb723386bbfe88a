//! Makes provisioners a part of their create or delete, as the readers of a log expect: it starts before the
//! first of them, ends after the last, and fails with any.

use std::collections::HashMap;
use std::sync::Arc;

use nigari_coordinator::{Activity, Event, IdKey, Step};
use nigari_graph::{Half, Operation, Plan};
use nigari_value::addr::InstanceAddr;

#[derive(Default)]
pub struct Provisioning {
    /// How many provisioners each create has yet to run.
    remaining: HashMap<InstanceAddr, usize>,
    /// The ends of those creates.
    held: HashMap<InstanceAddr, Event>,
    /// The deletes that have provisioners, each with whether its start has been told.
    deletes: HashMap<InstanceAddr, (Arc<Step>, bool)>,
}

impl Provisioning {
    pub fn expect(&mut self, plan: &Plan) {
        *self = Self::default();
        for operation in plan.graph.operations() {
            let Operation::Provision(change, half, _) = *operation else { continue };
            let Some(change) = plan.change(change) else { continue };
            let addr = change.addr.clone();
            if half == Half::Put {
                *self.remaining.entry(addr).or_default() += 1;
                continue;
            }
            let id =
                change.before.get_attr("id").filter(|id| (id.marks() | change.before.marks()).is_empty());
            let id = id.and_then(|id| id.as_str()).map(str::to_owned);
            let step = Step {
                addr: addr.clone(),
                deposed: change.deposed,
                activity: Activity::Delete,
                id,
                id_key: IdKey::Id,
            };
            self.deletes.insert(addr, (Arc::new(step), false));
        }
    }

    /// The events in the order to tell them.
    pub fn reorder(&mut self, events: &[Event]) -> Vec<Event> {
        let mut told = Vec::with_capacity(events.len());
        for event in events {
            match event {
                Event::Ended { step, succeeded: true, .. }
                    if step.activity == Activity::Create && self.remaining.contains_key(&step.addr) =>
                {
                    self.held.insert(step.addr.clone(), event.clone());
                    continue;
                }
                Event::Began { step, .. }
                    if step.activity == Activity::Delete
                        && self.deletes.remove(&step.addr).is_some_and(|(_, is_told)| is_told) =>
                {
                    continue;
                }
                Event::Began { key, step, worker } if matches!(step.activity, Activity::Provision(_)) => {
                    if !self.held.contains_key(&step.addr)
                        && let Some((delete, is_told @ false)) = self.deletes.get_mut(&step.addr)
                    {
                        *is_told = true;
                        told.push(Event::Began { key: *key, step: delete.clone(), worker: worker.clone() });
                    }
                }
                // The objects exist, even if the run ended before their provisioners.
                Event::Finished(_) => told.extend(self.held.drain().map(|(_, created)| created)),
                Event::Planned { plan, .. } => self.expect(plan),
                _ => {}
            }
            told.push(event.clone());
            told.extend(self.released_by(event).or_else(|| self.failed_delete(event)));
        }
        told
    }

    fn failed_delete(&mut self, event: &Event) -> Option<Event> {
        let Event::Ended { key, step, succeeded: false, elapsed, .. } = event else { return None };
        let (step, _) = self.deletes.remove(&step.addr).filter(|(_, is_told)| *is_told)?;
        Some(Event::Ended {
            key: *key,
            step,
            succeeded: false,
            id: None,
            id_key: IdKey::Id,
            elapsed: *elapsed,
        })
    }

    fn released_by(&mut self, event: &Event) -> Option<Event> {
        let Event::Ended { step, succeeded: provisioned, elapsed: took, .. } = event else { return None };
        let created =
            self.held.get_mut(&step.addr).filter(|_| matches!(step.activity, Activity::Provision(_)))?;
        if let Event::Ended { succeeded, elapsed, .. } = created {
            (*succeeded, *elapsed) = (*provisioned, *elapsed + *took);
        }
        let remaining = self.remaining.get_mut(&step.addr)?;
        *remaining = remaining.saturating_sub(1);
        if *provisioned && *remaining > 0 { None } else { self.held.remove(&step.addr) }
    }
}
