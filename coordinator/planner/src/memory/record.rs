//! The stored form of what is remembered about one object.

use foldhash::HashMap;
use nigari_cache::Digest;
use serde::{Deserialize, Serialize};

/// Since 1970.
pub(super) type Millis = i64;
/// By the digest of an address.
pub(super) type Records = HashMap<Digest, Record>;

pub(super) type Seen = [Option<Digest>; 2];

const DAY: Millis = 24 * 60 * 60 * 1000;
/// An object that no plan has met for so long has left its state.
const LIFE: Millis = 90 * DAY;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Record {
    met_at: Millis,
    pub read_at: Option<Millis>,
    /// The object's content in the state at that time, or when it was first met, and as it was found.
    pub(super) seen: Seen,
    /// What that reading found.
    pub difference: Option<Box<Difference>>,
    pub(super) target: Option<Target>,
    /// A question whose answer was that nothing changes, and when.
    pub(super) no_op: Option<(Digest, Millis)>,
}

/// How an object differed from its stored form.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Difference {
    /// The content that it had, unless it was gone. Once the state has that, the difference is over.
    pub found: Option<Digest>,
    /// By their places in the schema.
    pub attributes: Vec<usize>,
    /// These also count a null in place of something empty, which only an expression can tell apart.
    pub unequal: Vec<usize>,
    /// Whether it bore on the configuration of that time.
    pub matters: bool,
}

/// What decides where a provider looks for its objects.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Target {
    /// Its checksum, and its configuration without the credentials.
    pub block: Digest,
    /// As far as the provider's traits name it.
    pub environment: Option<Digest>,
}

pub(super) enum News {
    Read(Target, Seen, Option<Box<Difference>>),
    /// With its stored content.
    Unread(Target, Option<Digest>),
    NoOp(Digest),
}

impl Record {
    pub(super) fn is_recent(&self, now: Millis) -> bool {
        now.saturating_sub(self.met_at) < DAY
    }
}

/// `now` is when the plan began. A plan that read nothing unusual does not hide what a later one has found.
pub(super) fn merge(records: &mut Records, news: Vec<(Digest, News)>, now: Millis) {
    for (key, news) in news {
        let record = records.entry(key).or_default();
        record.met_at = now;
        match news {
            News::Read(_, _, None) if record.difference.is_some() && record.read_at > Some(now) => {}
            News::Read(target, seen, difference) => {
                record.seen = seen;
                (record.read_at, record.target, record.difference) = (Some(now), Some(target), difference);
            }
            News::Unread(target, content) => {
                record.target = Some(target);
                record.seen[0] = record.seen[0].or(content);
            }
            News::NoOp(question) => record.no_op = Some((question, now)),
        }
    }
    records.retain(|_, record| now.saturating_sub(record.met_at) < LIFE);
}
