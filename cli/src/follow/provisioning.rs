//! Holds back the end of a create until its provisioners have run, since a stream's readers take it for the
//! object's last word.

use std::collections::HashMap;

use nigari_coordinator::{Activity, Event};
use nigari_graph::{Half, Operation, Plan};
use nigari_value::addr::InstanceAddr;

#[derive(Default)]
pub struct Provisioning {
    /// How many provisioners each create has yet to run.
    remaining: HashMap<InstanceAddr, usize>,
    held: HashMap<InstanceAddr, Event>,
}

impl Provisioning {
    pub fn expect(&mut self, plan: &Plan) {
        self.remaining.clear();
        let provisions = plan
            .graph
            .operations()
            .iter()
            .filter(|each| matches!(each, Operation::Provision(_, Half::Put, _)));
        for addr in provisions.filter_map(|provision| plan.address_of(*provision)) {
            *self.remaining.entry(addr.clone()).or_default() += 1;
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
                // The objects exist, even if the run ended before their provisioners.
                Event::Finished(_) => told.extend(self.held.drain().map(|(_, created)| created)),
                Event::Planned { plan, .. } => self.expect(plan),
                _ => {}
            }
            told.push(event.clone());
            told.extend(self.released_by(event));
        }
        told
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
