//! What a cluster's run offers the clients in its directory, and what they have confirmed. Only they can write a
//! state file.

use nigari_state::State;

#[derive(Default)]
pub(crate) struct Relay {
    /// How many are connected.
    pub keepers: usize,
    /// Whether one has come that writes any snapshot, even over a later one.
    pub has_trusting_keeper: bool,
    /// The latest snapshot, and its number among those of this leader.
    pub offered: Option<(u64, State)>,
    /// The latest that a keeper has answered, with the reason if it was not written.
    pub answered: (u64, Option<String>),
    pub receipt: Receipt,
    /// The highest serial that a worker knows the file to have had under an earlier leader.
    pub witnessed: u64,
    offers: u64,
}

/// A keeper's word that it has heard all that the run has said.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Receipt {
    #[default]
    Needless,
    Wanted,
    Given,
}

impl Relay {
    pub fn offer(&mut self, state: State) -> u64 {
        self.offers += 1;
        self.offered = Some((self.offers, state));
        self.offers
    }

    /// For a snapshot that the file does not need.
    pub fn withdraw(&mut self) {
        self.offered = None;
    }

    /// Whether only the store has the latest snapshot, so that workers have to keep their results.
    pub fn is_behind(&self) -> bool {
        let (answered, refusal) = &self.answered;
        self.offered.as_ref().is_some_and(|(version, _)| answered < version || refusal.is_some())
    }
}
