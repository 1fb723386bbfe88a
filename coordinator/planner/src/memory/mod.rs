//! What plans of one state remember in the cache: when each object was read, and which plans were no-ops.
//!
//! It holds times and keyed digests, and no address or value. The key comes from the cache's own and the state's
//! lineage, so the cache alone is not enough to test a guess at a secret.

mod probes;
mod record;
mod settings;

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use nigari_cache::{Digest, Entry};
use nigari_graph::ProviderId;
use nigari_state::{Object, State};
use nigari_value::addr::{InstanceAddr, ProviderSource};
use serde::Serialize;

use self::probes::Probes;
pub(crate) use self::record::{Difference, Record};
use self::record::{Millis, News, Records};
use self::settings::Settings;
use crate::Host;
use crate::eval::Evaluator;

/// Another layout of [`Records`] takes another name.
const FORMAT: &str = "plans 3";
const NO_OP_LIFE: Duration = Duration::from_secs(24 * 60 * 60);

/// The default remembers nothing.
#[derive(Default)]
pub(crate) struct Memory {
    entry: Option<Entry>,
    now: Millis,
    /// A cache that cannot be written has missed what was found since.
    is_stale: bool,
    /// As they were before this plan.
    records: OnceCell<Records>,
    /// Whether any of them has a difference.
    has_differences: OnceCell<bool>,
    news: RefCell<Vec<(Digest, News)>>,
    environments: HashMap<ProviderSource, Digest>,
    settings: RefCell<HashMap<ProviderId, Settings>>,
    pub probes: Probes,
}

impl Memory {
    pub fn open(host: &Host, state: &State) -> Self {
        let cache = host.workers.cache().filter(|_| !state.lineage.is_empty());
        let entry = cache.and_then(|cache| cache.entry(&(FORMAT, &state.lineage)));
        let is_stale = entry.as_ref().is_some_and(|entry| !entry.is_writable());
        Self { entry, is_stale, now: jiff::Timestamp::now().as_millisecond(), ..Self::default() }
    }

    pub fn is_on(&self) -> bool {
        self.entry.is_some()
    }

    /// Merges what this plan has learnt with what others have meanwhile.
    pub fn save(self) {
        let news = self.news.into_inner();
        if let Some(entry) = self.entry.filter(|_| !news.is_empty()) {
            drop(self.records);
            entry.update(|records| record::merge(records, news, self.now));
        }
    }

    /// The latest record at an object's address or its `previous` one. One that was found to have drifted and then
    /// moved by hand has a record under its own content.
    pub fn recall(
        &self,
        addr: &InstanceAddr,
        previous: Option<&InstanceAddr>,
        object: &Object,
    ) -> Option<&Record> {
        if self.is_stale {
            return None;
        }
        let records = previous.into_iter().chain([addr]).filter_map(|addr| self.record(addr));
        let own = records.max_by_key(|record| record.read_at);
        let has_differences = || self.records().values().any(|record| record.difference.is_some());
        if own.is_some_and(|own| own.read_at.is_some()) || !self.has_differences.get_or_init(has_differences)
        {
            return own;
        }
        self.records().get(&self.content(object)?).or(own)
    }

    /// Whether the record is of another object or form, since something else has written the state.
    pub fn is_of_another(&self, record: &Record, object: &Object) -> bool {
        record.seen[0].is_some() && !record.seen.contains(&self.content(object))
    }

    /// `None` for a time that is still to come, as by another machine's clock.
    pub fn age(&self, then: Millis) -> Option<Duration> {
        self.now.checked_sub(then)?.try_into().ok().map(Duration::from_millis)
    }

    pub fn content(&self, object: &Object) -> Option<Digest> {
        self.digest(&object.attributes)
    }

    /// A digest of all that the answer to a request follows from. `None` unless the type's plans are pure.
    pub fn question(
        &self,
        eval: &Evaluator,
        provider: ProviderId,
        addr: &InstanceAddr,
        request: &impl Serialize,
    ) -> Option<Digest> {
        let (kind, source) = (&addr.resource.kind, &eval.setup(provider).ok()?.addr.config.source.clone());
        let whole = self
            .settings(eval, provider)?
            .whole
            .filter(|_| !eval.program.inputs.traits(source).is_impure(kind));
        self.digest(&(whole?, addr.resource.mode, kind, request))
    }

    /// Whether the answer to this question was that nothing changes, less than a day ago.
    pub fn is_no_op(&self, addr: &InstanceAddr, question: Digest) -> bool {
        let no_op = self.record(addr).and_then(|record| record.no_op);
        no_op.is_some_and(|(asked, then)| {
            asked == question && self.age(then).is_some_and(|age| age < NO_OP_LIFE)
        })
    }

    pub fn note_no_op(&self, addr: &InstanceAddr, question: Digest) {
        self.note(addr, News::NoOp(question));
    }

    /// Notes that a provider has just shown an object. `forms` are the stored one and what was found.
    pub fn note_reading(
        &self,
        eval: &Evaluator,
        provider: ProviderId,
        addr: &InstanceAddr,
        forms: [Option<&Arc<Object>>; 2],
        difference: Option<Difference>,
    ) {
        let Some(Settings { target, .. }) = self.settings(eval, provider) else { return };
        let (seen, difference) = (forms.map(|form| self.content(form?)), difference.map(Box::new));
        if let Some(stored) = forms[0].filter(|_| difference.as_ref().is_some_and(|found| found.matters)) {
            self.note(&stored.attributes, News::Read(target, seen, difference.clone()));
        }
        self.note(addr, News::Read(target, seen, difference));
    }

    /// Whether the provider's settings are not those under which the object was last seen, so that it may be looked
    /// for in another place.
    pub fn has_other_target(&self, eval: &Evaluator, provider: ProviderId, record: &Record) -> bool {
        let now = self.settings(eval, provider).map(|settings| settings.target);
        record.target.zip(now).is_some_and(|(then, now)| then != now)
    }

    /// Notes the provider's settings for an object that is not read, so that a change to them shows.
    pub fn note_unread(&self, eval: &Evaluator, provider: ProviderId, addr: &InstanceAddr, object: &Object) {
        let Some(Settings { target, .. }) = self.settings(eval, provider) else { return };
        if !self
            .record(addr)
            .is_some_and(|record| record.target == Some(target) && record.is_recent(self.now))
        {
            self.note(addr, News::Unread(target, self.content(object)));
        }
    }

    fn digest(&self, subject: &impl Serialize) -> Option<Digest> {
        Some(self.entry.as_ref()?.digest(subject))
    }

    fn records(&self) -> &Records {
        self.records.get_or_init(|| self.entry.as_ref().and_then(Entry::read).unwrap_or_default())
    }

    fn record(&self, addr: &InstanceAddr) -> Option<&Record> {
        self.records().get(&self.digest(addr)?)
    }

    fn note(&self, subject: &impl Serialize, news: News) {
        self.news.borrow_mut().extend(self.digest(subject).map(|key| (key, news)));
    }
}

#[cfg(test)]
mod tests {
    use nigari_cache::Cache;

    use super::*;

    #[test]
    fn a_no_op_holds_for_a_day_and_outlives_a_concurrent_plan() {
        let folder = tempfile::tempdir().unwrap();
        let at = |hours: i64| {
            let entry = Cache::new(folder.path().into(), None).entry(&FORMAT);
            Memory { entry, now: hours * 3_600_000, ..Memory::default() }
        };
        let addrs: [InstanceAddr; 2] = ["a.one", "a.two"].map(|addr| addr.parse().unwrap());
        let (plans, question) = ([at(1), at(1)], at(0).digest(&"question").unwrap());
        for (plan, addr) in plans.iter().zip(&addrs) {
            assert!(!plan.is_no_op(addr, question));
            plan.note_no_op(addr, question);
        }
        plans.into_iter().for_each(Memory::save);
        for addr in &addrs {
            assert_eq!(
                [0, 1, 24, 25].map(|hours| at(hours).is_no_op(addr, question)),
                [false, true, true, false]
            );
            assert!(!at(1).is_no_op(addr, at(0).digest(&"another").unwrap()));
        }
    }
}
