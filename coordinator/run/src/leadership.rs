//! Takes the leader's lease when it is free, and keeps it. A term ends when its lease could have run out, whether or
//! not the store can be asked.

use std::sync::Arc;
use std::time::Duration;

use nigari_graph::Fence;
use nigari_store::{Election, RunStore, StoreError};

const ASK_EVERY: Duration = Duration::from_millis(250);
const RENEWALS_PER_LEASE: u32 = 5;

/// Pairs an answer with its request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Ticket(u64);

pub enum LeaseEvent {
    Tick,
    Elected(Ticket, Result<Election, StoreError>),
    Renewed(Ticket, Result<(), StoreError>),
    /// This term's coordinator has stopped.
    Resigned(Fence),
}

pub enum LeaseCommand {
    Acquire(Ticket),
    Renew(Ticket, Arc<dyn RunStore>),
    /// No other coordinator can lead before `until`. It is a `failover` if another has led while this one stood by.
    Lead {
        store: Arc<dyn RunStore>,
        until: Duration,
        failover: bool,
    },
    Extend {
        until: Duration,
    },
    /// End the term, and release its lease, which otherwise runs out by itself.
    StepDown(Arc<dyn RunStore>),
    /// The store will never let this coordinator lead.
    Fail(StoreError),
}

pub struct Leadership {
    length: Duration,
    role: Role,
    requests: u64,
    /// The request that is out, and when it was made.
    asked: Option<(Ticket, Duration)>,
    next_request: Duration,
    said: String,
}

enum Role {
    Standby { hears_store: bool, has_seen_leader: bool },
    Leader { store: Arc<dyn RunStore>, until: Duration },
}

const STANDBY: Role = Role::Standby { hears_store: false, has_seen_leader: false };

impl Leadership {
    pub fn new(length: Duration) -> Self {
        let said = String::new();
        Self { length, role: STANDBY, requests: 0, asked: None, next_request: Duration::ZERO, said }
    }

    pub fn handle(&mut self, event: LeaseEvent, now: Duration) -> Vec<LeaseCommand> {
        let mut commands = Vec::new();
        // A term that has once run out stays over, whatever answer comes.
        if matches!(self.role, Role::Leader { until, .. } if until <= now) {
            commands.extend(self.step_down(now));
        }
        commands.extend(match event {
            LeaseEvent::Tick => None,
            LeaseEvent::Elected(ticket, outcome) => self.elected(ticket, outcome, now),
            LeaseEvent::Renewed(ticket, outcome) => self.renewed(ticket, outcome, now),
            LeaseEvent::Resigned(fence) => match &self.role {
                Role::Leader { store, .. } if store.fence() == fence => self.step_down(now),
                _ => None,
            },
        });
        if self.asked.is_none() && self.next_request <= now {
            self.requests += 1;
            let ticket = Ticket(self.requests);
            self.asked = Some((ticket, now));
            commands.push(match &self.role {
                Role::Standby { .. } => LeaseCommand::Acquire(ticket),
                Role::Leader { store, .. } => LeaseCommand::Renew(ticket, store.clone()),
            });
        }
        commands
    }

    /// When to send [`LeaseEvent::Tick`].
    pub fn deadline(&self) -> Option<Duration> {
        let end = if let Role::Leader { until, .. } = self.role { Some(until) } else { None };
        end.into_iter().chain(self.asked.is_none().then_some(self.next_request)).min()
    }

    /// Whether the store has answered the latest bid for the lease.
    pub fn hears_store(&self) -> bool {
        !matches!(self.role, Role::Standby { hears_store: false, .. })
    }

    /// When the lease that this request has won ends. It counts from the asking, since the answer may be old.
    fn answered(&mut self, ticket: Ticket) -> Option<Duration> {
        let (_, asked) = self.asked.take_if(|(awaited, _)| *awaited == ticket)?;
        Some(asked + self.length)
    }

    fn elected(
        &mut self,
        ticket: Ticket,
        outcome: Result<Election, StoreError>,
        now: Duration,
    ) -> Option<LeaseCommand> {
        let until = self.answered(ticket)?;
        let Role::Standby { hears_store, has_seen_leader } = &mut self.role else { return None };
        (*hears_store, self.next_request) = (outcome.is_ok(), now + ASK_EVERY);
        let news = match outcome {
            Ok(Election::Won(store)) => {
                tracing::info!(fence = store.fence().0, "leading");
                let failover = *has_seen_leader;
                self.role = Role::Leader { store: store.clone(), until };
                self.next_request = now + self.length / RENEWALS_PER_LEASE;
                return Some(LeaseCommand::Lead { store, until, failover });
            }
            Ok(Election::Held { holder }) => {
                *has_seen_leader = true;
                format!("standing by while {holder} leads")
            }
            Err(error) if error.may_pass() => format!("waiting: {error}"),
            Err(error) => return Some(LeaseCommand::Fail(error)),
        };
        if news != self.said {
            tracing::info!("{news}");
            self.said = news;
        }
        None
    }

    fn renewed(
        &mut self,
        ticket: Ticket,
        outcome: Result<(), StoreError>,
        now: Duration,
    ) -> Option<LeaseCommand> {
        let extended = self.answered(ticket)?;
        let Role::Leader { until, .. } = &mut self.role else { return None };
        self.next_request = now + self.length / RENEWALS_PER_LEASE;
        match outcome {
            Ok(()) => {
                *until = extended;
                Some(LeaseCommand::Extend { until: extended })
            }
            Err(error) if error.is_fenced() => self.step_down(now),
            Err(error) => {
                tracing::warn!(%error, "the lease was not renewed");
                None
            }
        }
    }

    fn step_down(&mut self, now: Duration) -> Option<LeaseCommand> {
        let Role::Leader { store, .. } = std::mem::replace(&mut self.role, STANDBY) else { return None };
        tracing::warn!("the lease is lost; standing by");
        (self.asked, self.next_request, self.said) = (None, now + ASK_EVERY, String::new());
        Some(LeaseCommand::StepDown(store))
    }
}
