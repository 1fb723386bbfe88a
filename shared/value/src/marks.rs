//! The marks that follow a value through every computation.

use std::ops::{BitOr, BitOrAssign};

use serde::{Deserialize, Serialize};

/// A set of marks; `|` is their union.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Marks(u8);

impl Marks {
    pub const NONE: Self = Self(0);
    /// Never shown.
    pub const SENSITIVE: Self = Self(1);
    /// Never stored.
    pub const EPHEMERAL: Self = Self(2);

    /// Never shown or never stored. The other marks are tracers.
    pub const SECRET: Self = Self(3);

    /// A mark that only tells what a value was derived from. It must be taken off before the value is kept. There
    /// are six, so numbers that are six apart give the same one.
    pub fn tracer(number: usize) -> Self {
        Self(4 << (number % 6))
    }

    pub fn is_secret(self) -> bool {
        self.0 & Self::SECRET.0 != 0
    }

    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    pub fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    pub fn is_sensitive(self) -> bool {
        self.contains(Self::SENSITIVE)
    }

    pub fn is_ephemeral(self) -> bool {
        self.contains(Self::EPHEMERAL)
    }

    #[must_use]
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl BitOr for Marks {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Marks {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl FromIterator<Marks> for Marks {
    fn from_iter<I: IntoIterator<Item = Marks>>(marks: I) -> Self {
        marks.into_iter().fold(Self::NONE, BitOr::bitor)
    }
}
