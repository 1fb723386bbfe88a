//! The versions of the protocol that a coordinator speaks.

/// The header that names a call's [`Version`].
pub const VERSION_HEADER: &str = "nigari-protocol";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    Current,
    /// That of the release before this one. It has no heartbeats and no compression, so only HTTP/2's pings find a dead
    /// peer. It is sent fields by name, and passes over those that it does not know.
    Previous,
}

impl Version {
    /// Any change to a message raises the current one, since MessagePack encodes fields by position.
    pub const fn number(self) -> &'static str {
        match self {
            Self::Current => "4",
            Self::Previous => "1",
        }
    }

    pub fn of(number: &str) -> Option<Self> {
        [Self::Current, Self::Previous].into_iter().find(|version| version.number() == number)
    }
}
