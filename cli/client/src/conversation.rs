//! What a client makes of a coordinator's messages about one run, over any number of connections.

use std::sync::Arc;

use foldhash::HashSet;
use nigari_coordinator::cluster::Secrets;
use nigari_coordinator::cluster::wire::{FromClient, NewRun, ToClient};
use nigari_coordinator::{Event, Goal, StateFile, Verdict, rescue};
use nigari_graph::RunId;
use nigari_value::{Diagnostic, Diagnostics};

use super::Handover;
use super::hints::{self, Sent};
use super::home::Home;
use super::submission::{Source, Upload};

/// What lasts from one connection to the next.
pub(super) struct Conversation {
    /// Until a coordinator has it.
    pub new: Option<Arc<NewRun>>,
    /// Whether a coordinator may have the run, so that giving up would abandon it.
    pub sent: bool,
    pub secrets: Secrets,
    pub blobs: Vec<Upload>,
    /// The files that this client has sent.
    pub files: Option<Sent>,
    pub home: Option<Home>,
    pub detach: bool,
    pub handover: Option<Handover>,
    /// Whether the last connection got as far as the run.
    pub joined: bool,
    heard_before: HashSet<Heard>,
    heard_now: HashSet<Heard>,
    /// Why the state file lacks the last snapshot, and what else went wrong here.
    refusal: Option<String>,
    failed: bool,
    /// Whether this client asked for a plan, and has not had it.
    awaits_plan: bool,
}

#[derive(PartialEq, Eq, Hash)]
enum Heard {
    Notice(String),
    Diagnostic(Diagnostic),
    Plan(u16),
}

impl Conversation {
    /// With a run that a coordinator has already.
    pub fn about(secrets: Secrets, blobs: Vec<Upload>, home: Option<Home>) -> Self {
        Self {
            new: None,
            sent: true,
            secrets,
            blobs,
            files: None,
            home,
            detach: false,
            handover: None,
            joined: false,
            heard_before: HashSet::default(),
            heard_now: HashSet::default(),
            refusal: None,
            failed: false,
            awaits_plan: false,
        }
    }

    /// What the next connection repeats is no news.
    pub fn hang_up(&mut self) {
        self.heard_before.extend(self.heard_now.drain());
    }

    /// Adds hints to the errors that have come from the coordinator at `url`.
    pub fn explain(&self, events: &mut [Event], url: impl Fn() -> String) {
        for event in events {
            let Event::Diagnostics(all) = event else { continue };
            for error in all.iter_mut().filter(|each| each.is_error()) {
                hints::name_the_coordinator(error, &url());
                self.files.iter().for_each(|sent| sent.explain(error));
            }
        }
    }

    /// Returns the last event, when it comes.
    pub fn hear(
        &mut self,
        run: RunId,
        message: ToClient,
        events: &mut Vec<Event>,
        replies: &mut Vec<FromClient>,
    ) -> Option<Event> {
        match message {
            ToClient::Joined if self.detach => return Some(Event::Detached(run)),
            ToClient::Joined => {
                self.awaits_plan |=
                    self.new.as_ref().is_some_and(|new| matches!(new.spec.goal, Goal::Plan(_)));
                (self.new, self.joined) = (None, true);
                self.handover.take().into_iter().for_each(tokio::task::block_in_place);
                // Redis has it now.
                self.blobs.retain(|blob| !matches!(blob.source, Source::Bundle(_)));
            }
            ToClient::Snapshot { version, base, state } => {
                let saved =
                    self.file().map(|file| tokio::task::block_in_place(|| file.save(run, base, state)));
                self.refusal =
                    saved.unwrap_or_else(|| Err("this client does not hold the file".into())).err();
                replies.push(FromClient::Saved { version, refusal: self.refusal.clone() });
            }
            ToClient::Parting { files, rescue: unsaved } => {
                let home = self.home.as_ref()?;
                let mut problems: Diagnostics =
                    unsaved.map(|state| rescue(&state, &home.state, &home.dir)).into_iter().collect();
                problems.extend(home.receive(&files, self.files.as_ref()));
                self.failed |= problems.has_errors();
                events.extend((!problems.is_empty()).then_some(Event::Diagnostics(problems)));
                replies.push(FromClient::Collected);
            }
            ToClient::Event(Event::Finished(mut report)) => {
                // A run that failed may have left a journal instead, which the next command looks for.
                if self.refusal.is_none() && report.verdict != Verdict::Failed {
                    self.refusal = self.file().and_then(|file| Some(file.take_back(run).err()?.to_string()));
                }
                if self.refusal.is_none() && report.applied.is_some() {
                    self.refusal = tokio::task::block_in_place(|| {
                        Some(self.file()?.refresh_encryption().err()?.to_string())
                    });
                }
                if let Some(why) = self.refusal.take().filter(|_| report.verdict == Verdict::Succeeded) {
                    let detail = format!("{why}.\n\nThe result of run {run} stays in the cluster's Redis.");
                    events.push(Event::Diagnostics(
                        Diagnostic::error("The state file was not written", detail).into(),
                    ));
                    self.failed = true;
                }
                if self.awaits_plan && report.verdict == Verdict::Succeeded {
                    let detail = "The run ended while this client was cut off, and its plan is larger than the \
                                  cluster keeps. Plan again.";
                    events.push(Event::Diagnostics(
                        Diagnostic::error("The plan did not arrive", detail).into(),
                    ));
                    self.failed = true;
                }
                if self.failed {
                    report.verdict = Verdict::Failed;
                }
                return Some(Event::Finished(report));
            }
            ToClient::Event(event) => events.extend(self.news_in(event)),
        }
        None
    }

    pub fn file(&mut self) -> Option<&mut StateFile> {
        self.home.as_mut()?.file.as_mut()
    }

    fn news_in(&mut self, mut event: Event) -> Option<Event> {
        let mut is_news = |heard: Heard| {
            let is_news = !self.heard_before.contains(&heard);
            self.heard_now.insert(heard);
            is_news
        };
        let keep = match &mut event {
            Event::Notice(text) => is_news(Heard::Notice(text.clone())),
            Event::Planned { round, .. } => {
                self.awaits_plan = false;
                is_news(Heard::Plan(*round))
            }
            Event::Diagnostics(all) => {
                all.retain(|diagnostic| is_news(Heard::Diagnostic(diagnostic.clone())));
                !all.is_empty()
            }
            _ => true,
        };
        keep.then_some(event)
    }
}
