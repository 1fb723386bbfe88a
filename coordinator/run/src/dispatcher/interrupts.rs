//! What a user says to a run, and failures that end one.

use nigari_graph::RunId;
use nigari_proto::cluster::ToWorker;
use nigari_scheduler::Event as Input;
use nigari_value::Diagnostic;

use super::Dispatcher;
use crate::evaluation::{Inbound, Interruption};
use crate::{Event, Signal};

impl Dispatcher {
    pub fn signal(&mut self, id: RunId, signal: Signal) {
        match (signal, self.runs.get(&id)) {
            (Signal::Interrupt, _) => self.interrupt(id),
            // Only the first answer about a plan counts.
            (Signal::Answer { round, approved }, Some(run))
                if run.live.answer.get().is_none_or(|(answered, _)| answered != round) =>
            {
                run.live.answer.set(Some((round, approved)));
            }
            (Signal::Answer { .. }, _) => {}
        }
    }

    fn interrupt(&mut self, id: RunId) {
        let Some(run) = self.runs.get_mut(&id) else { return };
        run.interrupts += 1;
        let notice = |text: &str| run.announce(Event::Notice(text.into()), self.now);
        match run.interrupts {
            1 => {
                notice("Interrupted: nothing new starts, and what is running will be saved.");
                self.cancel(id, Interruption::ByUser);
            }
            2 => {
                notice("Stopping the providers. What they answer will be saved.");
                run.live.journal.borrow_mut().ledger.iter_mut().for_each(|ledger| ledger.expect_kill());
                self.peers.values_mut().for_each(|peer| peer.tell(ToWorker::Stop(id)));
                self.feed(Input::Hurry { run: id });
            }
            _ => {
                notice("Killing the providers. Their creates will be in doubt.");
                run.live.killed.set(run.live.killed.get().or(Some(self.now.elapsed)));
                self.peers.values_mut().for_each(|peer| peer.tell(ToWorker::Kill(id)));
            }
        }
    }

    pub fn fail(&mut self, id: RunId, error: Diagnostic) {
        if let Some(run) = self.runs.get(&id) {
            run.announce(Event::Diagnostics(error.into()), self.now);
            self.cancel(id, Interruption::ByFailure);
        }
    }

    fn cancel(&mut self, id: RunId, why: Interruption) {
        let Some(run) = self.runs.get_mut(&id) else { return };
        run.live.interruption.set(run.live.interruption.get().or(Some(why)));
        run.pass(Inbound::Interrupted);
        self.feed(Input::Cancel { run: id });
    }
}
