//! The results of impure functions, and their stored form in a journal.

use nigari_graph::stored;
use nigari_value::Value;

/// What one call of `uuid()`, `timestamp()`, `bcrypt()` or a named value's `file()` returned. A coordinator that
/// takes a run over has to see the same, or two readers of one local would disagree.
#[derive(Clone, Debug)]
pub struct Impure {
    pub(super) site: String,
    /// How many calls the site had made before, as in a `for` expression.
    pub(super) ordinal: u32,
    pub(super) value: Value,
}

stored! {
    struct StoredImpure for Impure { site: String, ordinal: u32, value: Value }
}

/// Some results, after their round.
type Batch = (u16, Vec<StoredImpure>);

impl Impure {
    pub fn encode(round: u16, results: Vec<Self>) -> Result<Vec<u8>, stored::WriteError> {
        let mut bytes = Vec::new();
        stored::write::<Batch>(&(round, results), &mut bytes).map(|()| bytes)
    }

    pub fn decode(bytes: &[u8]) -> Result<(u16, Vec<Self>), stored::ReadError> {
        stored::read::<Batch>(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its samples have every kind of value and type.
    #[test]
    fn results_keep_their_form() {
        nigari_golden::check("impure", |stored| {
            let (round, results) = Impure::decode(stored).unwrap();
            Impure::encode(round, results).unwrap()
        });
    }
}
