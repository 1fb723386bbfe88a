//! Follows a run on a thread of its own. When the connection breaks it finds the leader again, says
//! again what it had to say, and drops what it has heard before.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use nigari_backend::{Error, LockInfo};
use nigari_coordinator::cluster::Secrets;
use nigari_coordinator::cluster::wire::{Answer, FromClient, NewRun, Question, Role, ToClient};
use nigari_coordinator::recovery::Bystander;
use nigari_coordinator::{Event, Goal, Job, Report, Run, Signal, Verdict, unusable};
use nigari_graph::RunId;
use nigari_proto::cluster::{DialError, Digest, Door, Link};
use nigari_value::Diagnostic;
use tokio::sync::mpsc;

use super::home::Home;
use super::keys;
use super::submission::{Prepared, binaries, prepare};
use super::{Attachment, Client, RETRY_EVERY, Submission, broken, is_worth_retrying, unreachable};

/// A shorter break is not worth a word.
const QUIET_BREAK: Duration = Duration::from_secs(3);

pub(super) struct Follower {
    client: Client,
    run: RunId,
    events: crossbeam_channel::Sender<Vec<Event>>,
    signals: RefCell<mpsc::UnboundedReceiver<Signal>>,
    interrupts: Cell<u32>,
    answer: Cell<Option<(u16, bool)>>,
}

/// What lasts from one connection to the next.
struct Conversation {
    /// Until a coordinator has it.
    new: Option<Arc<NewRun>>,
    /// Whether a coordinator may have the run, so that giving up would abandon it.
    sent: bool,
    secrets: Secrets,
    blobs: Vec<(Digest, PathBuf)>,
    home: Option<Home>,
    detach: bool,
    /// Whether the last connection got as far as the run.
    joined: bool,
    heard_before: HashSet<Heard>,
    heard_now: HashSet<Heard>,
    /// Why the state file lacks the last snapshot, and what else went wrong here.
    refusal: Option<String>,
    failed: bool,
}

#[derive(PartialEq, Eq, Hash)]
enum Heard {
    Notice(String),
    Diagnostic(Diagnostic),
    Plan(u16),
}

impl Follower {
    pub fn launch(
        client: &Client,
        run: RunId,
        follow: impl FnOnce(&Self) -> Result<Event, Diagnostic> + Send + 'static,
    ) -> Result<Run, Diagnostic> {
        let ((sender, events), (signal, signals)) =
            (crossbeam_channel::unbounded(), mpsc::unbounded_channel());
        let (client, runtime) = (client.clone(), client.runtime.clone());
        let follower = Self {
            client,
            run,
            events: sender,
            signals: signals.into(),
            interrupts: Cell::new(0),
            answer: Cell::new(None),
        };
        let thread = std::thread::Builder::new().name("run".into()).stack_size(nigari_planner::STACK_SIZE);
        let thread = thread.spawn(move || {
            let following = tracing::info_span!("follow", %run);
            let last = follow(&follower).unwrap_or_else(|error| match follower.interrupts.get() {
                0 => {
                    follower.warn(error);
                    finished(Verdict::Failed)
                }
                _ => finished(Verdict::Interrupted),
            });
            // The command sends its spans as soon as it has the last event.
            drop(following);
            follower.tell(vec![last]);
        });
        thread.map_err(|cause| Diagnostic::error("The client cannot start", cause.to_string()))?;
        let control = Arc::new(move |said| signal.send(said).unwrap_or_default());
        Ok(Run::remote(events, control, runtime))
    }

    pub fn submit(&self, job: Job, submission: Submission) -> Result<Event, Diagnostic> {
        let detach = submission.detach;
        let Prepared { new, secrets, home, bundle } = prepare(&self.client, self.run, job, submission, self)?;
        let mut blobs = binaries(&new.spec.plugins)?;
        blobs.push((new.spec.bundle.digest, bundle.path().to_owned()));
        self.follow(Conversation {
            new: Some(Arc::new(new)),
            sent: false,
            detach,
            ..Conversation::about(secrets, blobs, Some(home))
        })
    }

    pub fn attach(&self, Attachment { home, mut secrets, plugins }: Attachment) -> Result<Event, Diagnostic> {
        secrets.encryption =
            home.as_ref().map(|(state, _)| keys::for_coordinator(state)).transpose()?.flatten();
        let mut home = home.map(|(state, dir)| Home::new(dir, state));
        if let Some(here) = home.as_mut().filter(|home| home.state.is_local()) {
            let mut store = here.state.open().map_err(unusable)?;
            match store.try_lock(&LockInfo { info: format!("run {}", self.run), ..LockInfo::new("attach") }) {
                Ok(()) => {
                    let state = store.read().map_err(unusable)?.unwrap_or_default();
                    here.file = Some((store, state));
                }
                Err(Error::Locked(_)) => {
                    self.notice("Another command holds the state file, so this one only watches.".into());
                    home = None;
                }
                Err(cause) => return Err(unusable(cause)),
            }
        }
        self.follow(Conversation::about(secrets, binaries(&plugins)?, home))
    }

    /// Returns the last event, once the state file has been let go.
    fn follow(&self, mut conversation: Conversation) -> Result<Event, Diagnostic> {
        let (mut since, mut said) = (Instant::now(), false);
        loop {
            let error = match self.client.runtime.block_on(self.converse(&mut conversation)) {
                Ok(last) => return Ok(last),
                Err(error) => error,
            };
            conversation.heard_before.extend(conversation.heard_now.drain());
            if std::mem::take(&mut conversation.joined) {
                (since, said) = (Instant::now(), false);
            }
            let interrupted = !self.pause(RETRY_EVERY);
            match error {
                DialError::Unavailable(_) if conversation.sent => {}
                _ if !interrupted && is_worth_retrying(&error, since) => {}
                _ => return Err(unreachable(error)),
            }
            if since.elapsed() > QUIET_BREAK && !std::mem::replace(&mut said, true) {
                self.notice(format!("Waiting for a coordinator to lead run {}: {error}.", self.run));
            }
        }
    }

    async fn converse(&self, conversation: &mut Conversation) -> Result<Event, DialError> {
        self.upload(&conversation.blobs).await?;
        let mut link: Link<FromClient, ToClient> = self.client.coordinators.open(Door::Follow).await?;
        let role =
            if conversation.home.is_some() && !conversation.detach { Role::Keeper } else { Role::Onlooker };
        let (new, secrets) = (conversation.new.clone(), conversation.secrets.clone());
        link.sender.send(vec![FromClient::Join { run: self.run, new, secrets, role }]);
        conversation.sent = true;
        link.sender.send(self.standing_orders());
        loop {
            tokio::select! {
                batch = link.receiver.recv() => {
                    let (mut events, mut replies) = (Vec::new(), Vec::new());
                    let last = batch.map_err(broken)?.into_iter().find_map(|message| {
                        conversation.hear(self.run, message, &mut events, &mut replies)
                    });
                    link.sender.send(replies);
                    self.tell(events);
                    if let Some(last) = last {
                        return Ok(last);
                    }
                }
                () = self.next_signal() => link.sender.send(self.standing_orders()),
            }
        }
    }

    async fn upload(&self, blobs: &[(Digest, PathBuf)]) -> Result<(), DialError> {
        let question = Question::Missing(blobs.iter().map(|(digest, _)| *digest).collect());
        if let Answer::Missing(missing) = self.client.ask_once(Arc::new(question)).await? {
            for (digest, path) in blobs.iter().filter(|(digest, _)| missing.contains(digest)) {
                self.client.coordinators.store(*digest, path).await?;
            }
        }
        Ok(())
    }

    /// All that the user has said, in a form that may be repeated.
    fn standing_orders(&self) -> Vec<FromClient> {
        let answer = self.answer.get().map(|(round, approved)| FromClient::Answer { round, approved });
        let interrupts = Some(self.interrupts.get()).filter(|count| *count > 0).map(FromClient::Interrupts);
        answer.into_iter().chain(interrupts).collect()
    }

    async fn next_signal(&self) {
        match std::future::poll_fn(|waker| self.signals.borrow_mut().poll_recv(waker)).await {
            Some(Signal::Interrupt) => self.interrupts.set(self.interrupts.get() + 1),
            Some(Signal::Answer { round, approved }) => self.answer.set(Some((round, approved))),
            None => std::future::pending().await,
        }
    }

    fn tell(&self, events: Vec<Event>) {
        if !events.is_empty() {
            self.events.send(events).ok();
        }
    }
}

impl Bystander for Follower {
    fn notice(&self, text: String) {
        self.tell(vec![Event::Notice(text)]);
    }

    fn warn(&self, warning: Diagnostic) {
        self.tell(vec![Event::Diagnostics(warning.into())]);
    }

    fn pause(&self, length: Duration) -> bool {
        self.client.runtime.block_on(async { tokio::time::timeout(length, self.next_signal()).await.ok() });
        self.interrupts.get() == 0
    }
}

impl Conversation {
    /// With a run that a coordinator has already.
    fn about(secrets: Secrets, blobs: Vec<(Digest, PathBuf)>, home: Option<Home>) -> Self {
        Self {
            new: None,
            sent: true,
            secrets,
            blobs,
            home,
            detach: false,
            joined: false,
            heard_before: HashSet::default(),
            heard_now: HashSet::default(),
            refusal: None,
            failed: false,
        }
    }

    /// Returns the last event, when it comes.
    fn hear(
        &mut self,
        run: RunId,
        message: ToClient,
        events: &mut Vec<Event>,
        replies: &mut Vec<FromClient>,
    ) -> Option<Event> {
        match message {
            ToClient::Joined if self.detach => {
                let applies = self.new.as_ref().is_some_and(|new| !matches!(new.spec.goal, Goal::Plan(_)));
                if let Some(Err(cause)) = self.home.as_mut().filter(|_| applies).map(|home| home.detach(run))
                {
                    let warning =
                        Diagnostic::warning("The state file does not show the run", cause.to_string());
                    events.push(Event::Diagnostics(warning.into()));
                }
                return Some(Event::Detached(run));
            }
            ToClient::Joined => (self.new, self.joined) = (None, true),
            ToClient::Snapshot { version, base, state } => {
                self.refusal =
                    tokio::task::block_in_place(|| self.home.as_mut()?.save(run, base, state).err());
                replies.push(FromClient::Saved { version, refusal: self.refusal.clone() });
            }
            ToClient::Parting { files, bundled, rescue } => {
                let problems = self.home.as_ref()?.receive(&files, &bundled, rescue.as_ref());
                self.failed |= problems.has_errors();
                events.extend((!problems.is_empty()).then_some(Event::Diagnostics(problems)));
                replies.push(FromClient::Collected);
            }
            ToClient::Event(Event::Finished(mut report)) => {
                // A run that failed may have left a journal instead, which the next command looks for.
                if self.refusal.is_none() && report.verdict != Verdict::Failed {
                    self.refusal =
                        self.home.as_mut().and_then(|home| Some(home.take_back(run).err()?.to_string()));
                }
                if self.refusal.is_none() && report.applied.is_some() {
                    self.refusal =
                        tokio::task::block_in_place(|| self.home.as_mut()?.refresh_encryption().err());
                }
                if let Some(why) = self.refusal.take().filter(|_| report.verdict == Verdict::Succeeded) {
                    let detail = format!("{why}.\n\nThe result of run {run} stays in the cluster's Redis.");
                    events.push(Event::Diagnostics(
                        Diagnostic::error("The state file was not written", detail).into(),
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

    fn news_in(&mut self, mut event: Event) -> Option<Event> {
        let mut is_news = |heard: Heard| {
            let is_news = !self.heard_before.contains(&heard);
            self.heard_now.insert(heard);
            is_news
        };
        let keep = match &mut event {
            Event::Notice(text) => is_news(Heard::Notice(text.clone())),
            Event::Planned { round, .. } => is_news(Heard::Plan(*round)),
            Event::Diagnostics(all) => {
                all.retain(|diagnostic| is_news(Heard::Diagnostic(diagnostic.clone())));
                !all.is_empty()
            }
            _ => true,
        };
        keep.then_some(event)
    }
}

fn finished(verdict: Verdict) -> Event {
    Event::Finished(Box::new(Report { verdict, applied: None }))
}
