//! The description of a lock's holder that OpenTofu stores with every lock.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct LockInfo {
    #[serde(rename = "ID")]
    pub id: String,
    pub operation: String,
    pub info: String,
    /// `user@host`.
    pub who: String,
    pub version: String,
    pub created: Timestamp,
    pub path: String,
}

impl LockInfo {
    /// A new lock for this user on this host, with a random id.
    pub fn new(operation: &str) -> Self {
        Self {
            id: uuid::Uuid::new_v4().to_string(),
            operation: operation.to_owned(),
            info: String::new(),
            who: format!(
                "{}@{}",
                whoami::username().unwrap_or_default(),
                whoami::hostname().unwrap_or_default()
            ),
            version: concat!("nigari ", env!("CARGO_PKG_VERSION")).to_owned(),
            created: Timestamp::now(),
            path: String::new(),
        }
    }

    pub(crate) fn is_of_nigari(&self) -> bool {
        self.version.starts_with("nigari ")
    }

    /// Adds what the service knows the lock by.
    pub(crate) fn annotate(&mut self, note: &str) {
        self.info = if self.info.is_empty() { note.to_owned() } else { format!("{}; {note}", self.info) };
    }

    /// The JSON that is stored for a lock on `path`.
    pub(crate) fn to_json(&self, path: &str) -> crate::Result<String> {
        serde_json::to_string(&Self { path: path.to_owned(), ..self.clone() })
            .map_err(|error| crate::Error::rejected("describe the lock", error))
    }

    /// The holder that `json` describes, if it is readable.
    pub(crate) fn from_json(json: &[u8]) -> Option<Box<Self>> {
        serde_json::from_slice::<Box<Self>>(json).ok().filter(|holder| !holder.id.is_empty())
    }
}

impl fmt::Display for LockInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "  ID:        {}", self.id)?;
        // Not every service tells when a lock was taken.
        let created = Some(self.created).filter(|time| *time != Timestamp::UNIX_EPOCH);
        let created = created.map(|time| time.strftime("%F %T UTC").to_string()).unwrap_or_default();
        // Wrappers read all of these but the last, in this order.
        let fields = [
            ("Path:", &self.path),
            ("Operation:", &self.operation),
            ("Who:", &self.who),
            ("Version:", &self.version),
            ("Created:", &created),
        ];
        let info = Some(("Info:", &self.info)).filter(|(_, info)| !info.is_empty());
        fields.into_iter().chain(info).try_for_each(|(label, value)| write!(f, "\n  {label:<10} {value}"))
    }
}
