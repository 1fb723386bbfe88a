//! What a client is told of a run that has ended. The store keeps it within a bound, which a large plan or many
//! diagnostics exceed; the leader then remembers the whole for a while.

use std::collections::VecDeque;
use std::time::Duration;

use nigari_graph::RunId;
use nigari_graph::stored::Writing;
use nigari_store::StoreError;

use super::{Leader, parts};
use crate::live::Driven;
use crate::relay::Receipt;
use crate::{Applied, Event, Report, stored};

/// In bytes. With the record and the dashboard's excerpt of the plan, an ended run stays under 100 KB.
const MOST_STORED: usize = 40 << 10;
const MOST_REMEMBERED: usize = 16;
const REMEMBERED_FOR: Duration = Duration::from_secs(3600);
/// How long a run's end waits for its client to confirm what only this leader could tell it again.
const RECEIPT_TAKES: Duration = Duration::from_secs(10);

/// The oldest first, each with the time of its run's end.
#[derive(Default)]
pub(super) struct Unabridged(VecDeque<(RunId, Duration, Vec<Event>)>);

impl Unabridged {
    pub fn expire(&mut self, now: Duration) {
        self.0.retain(|(_, ended, _)| now.saturating_sub(*ended) < REMEMBERED_FOR);
    }
}

impl Leader {
    pub(super) async fn keep_transcript(
        &self,
        Driven { cx, live }: &Driven,
        report: &Report,
    ) -> Result<(), StoreError> {
        live.feed.borrow_mut().close_approval();
        let mut whole = live.feed.borrow().transcript.clone();
        // A plan that has been applied is of little interest.
        whole.retain(|event| report.applied.is_none() || !matches!(event, Event::Planned { .. }));
        whole.push(Event::Finished(Box::new(report.clone())));
        let (abridged, whole) = cx.call(move || (abridge(&whole), whole)).await;
        let Some(abridged) = abridged else { return self.put(live.id, parts::transcript(), whole).await };
        live.relay.borrow_mut().receipt = Receipt::Wanted;
        let is_heard = || live.relay.borrow().receipt == Receipt::Given;
        cx.within(RECEIPT_TAKES, || is_heard() || live.relay.borrow().keepers == 0).await;
        if !is_heard() {
            let remembered = &mut self.unabridged.borrow_mut().0;
            remembered.drain(..remembered.len().saturating_sub(MOST_REMEMBERED - 1));
            remembered.push_back((live.id, cx.now().elapsed, whole));
        }
        self.put(live.id, parts::transcript(), abridged).await
    }

    pub(super) async fn transcript(&self, run: RunId) -> Result<Vec<Event>, StoreError> {
        let whole =
            self.unabridged.borrow().0.iter().find(|(id, ..)| *id == run).map(|(.., whole)| whole.clone());
        match whole {
            Some(whole) => Ok(whole),
            None => self.require(run, parts::transcript()).await,
        }
    }
}

/// `None` if it fits as it is. The last event, and then the errors, have the first claim to the room.
fn abridge(whole: &[Event]) -> Option<Vec<Event>> {
    let mut room = vec![0; MOST_STORED];
    let all: Vec<_> = whole.iter().map(Writing::<stored::parts::Event>).collect();
    if rmp_serde::encode::write_named(&mut room.as_mut_slice(), &all).is_ok() {
        return None;
    }
    let mut left = MOST_STORED;
    let mut fits = |event: &Event| {
        let (mut rest, event) = (&mut room[..left], Writing::<stored::parts::Event>(event));
        rmp_serde::encode::write_named(&mut rest, &event).is_ok().then(|| left = rest.len()).is_some()
    };
    let (last, earlier) = whole.split_last()?;
    let last = match last {
        Event::Finished(report) if !fits(last) => {
            let applied = report.applied.as_ref().map(Applied::counts);
            Event::Finished(Box::new(Report { verdict: report.verdict, applied }))
        }
        last => last.clone(),
    };
    let singly = earlier.iter().flat_map(|event| match event {
        Event::Diagnostics(all) => all.iter().map(|one| Event::Diagnostics(one.clone().into())).collect(),
        event => vec![event.clone()],
    });
    let mut events: Vec<_> = singly.enumerate().collect();
    events.sort_by_key(|(_, event)| !matches!(event, Event::Diagnostics(one) if one.has_errors()));
    events.retain(|(_, event)| fits(event));
    events.sort_by_key(|(place, _)| *place);
    let notice = Event::Notice(
        "This run said more than the cluster keeps, so its plan or some messages are left out.".into(),
    );
    Some(events.into_iter().map(|(_, event)| event).chain([notice, last]).collect())
}

#[cfg(test)]
mod tests {
    use nigari_value::Diagnostic;

    use super::*;
    use crate::Verdict;

    #[test]
    fn an_abridged_transcript_keeps_its_errors_and_its_end() {
        let end = Event::Finished(Box::new(Report { verdict: Verdict::Failed, applied: None }));
        assert!(abridge(std::slice::from_ref(&end)).is_none());
        let warnings = (0..5000).map(|index| Diagnostic::warning(format!("w{index}"), "x".repeat(100)));
        let all = warnings.chain([Diagnostic::error("the cause", "")]).collect();
        let abridged = abridge(&[Event::Diagnostics(all), end]).unwrap();
        assert!(stored::encode::<Vec<stored::parts::Event>>(&abridged).unwrap().len() < MOST_STORED + 200);
        let [.., Event::Diagnostics(error), Event::Notice(_), Event::Finished(_)] = &abridged[..] else {
            panic!()
        };
        assert!(error.has_errors());
    }
}
