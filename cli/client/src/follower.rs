//! Follows a run on a thread of its own. When the connection breaks it finds the leader again, says
//! again what it had to say, and drops what it has heard before.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nigari_backend::{Error, LockInfo};
use nigari_coordinator::cluster::RunSummary;
use nigari_coordinator::cluster::wire::{Answer, FromClient, Question, Role, ToClient};
use nigari_coordinator::recovery::Notifier;
use nigari_coordinator::{
    ClusterStatus, Event, Goal, Job, Report, Run, Signal, StateFile, Verdict, unusable,
};
use nigari_graph::RunId;
use nigari_proto::cluster::{DialError, Door, Link, SIZE_LIMIT};
use nigari_value::Diagnostic;
use tokio::sync::mpsc;

use super::conversation::Conversation;
use super::home::Home;
use super::keys;
use super::submission::{Prepared, Source, Upload, binaries, prepare};
use super::waiting::{QUIET, Waiting};
use super::{Attachment, Client, QUIET_BREAK, RETRY_EVERY, Submission, broken, unreachable};

const REMIND_EVERY: Duration = Duration::from_secs(60);
/// A few may fail as leaders change.
const MOST_SUBMISSIONS: u32 = 8;

pub(super) struct Follower {
    client: Client,
    run: RunId,
    events: crossbeam_channel::Sender<Vec<Event>>,
    signals: RefCell<mpsc::UnboundedReceiver<Signal>>,
    interrupts: Cell<u32>,
    answer: Cell<Option<(u16, bool)>>,
    /// How many connections have got as far as naming the run.
    submissions: Cell<u32>,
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
            submissions: Cell::new(0),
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

    pub fn submit(&self, job: Job, mut submission: Submission) -> Result<Event, Diagnostic> {
        let (detach, handover) = (submission.detach, submission.handover.take());
        let Prepared { new, secrets, home, bundle, sent } =
            prepare(&self.client, self.run, job, submission, self)?;
        let mut blobs = binaries(&new.spec.plugins)?;
        blobs.push(bundle);
        let leaves_file = detach && !matches!(new.spec.goal, Goal::Plan(_));
        let mut conversation = Conversation::about(secrets, blobs, Some(home));
        (conversation.new, conversation.files) = (Some(Arc::new(new)), Some(sent));
        (conversation.sent, conversation.detach, conversation.handover) = (false, detach, handover);
        // The file has to say so before the run can create anything.
        if let Some(file) = conversation.file().filter(|_| leaves_file) {
            file.detach(self.run, jiff::Timestamp::now()).map_err(unusable)?;
        }
        let last = self.follow(&mut conversation);
        if let Some(file) =
            conversation.file().filter(|_| leaves_file && !matches!(last, Ok(Event::Detached(_))))
        {
            file.take_back(self.run).map_err(unusable)?;
        }
        last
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
                    here.file = Some(StateFile::new(store, state));
                }
                Err(Error::Locked(_)) => {
                    self.notice("Another command holds the state file, so this one only watches.".into());
                    home = None;
                }
                Err(cause) => return Err(unusable(cause)),
            }
        }
        self.follow(&mut Conversation::about(secrets, binaries(&plugins)?, home))
    }

    /// Returns the last event.
    fn follow(&self, conversation: &mut Conversation) -> Result<Event, Diagnostic> {
        let (mut since, mut said) = (None, None);
        loop {
            let error = match self.client.runtime.block_on(self.converse(conversation)) {
                Ok(last) => return Ok(last),
                Err(error) => error,
            };
            conversation.hang_up();
            if std::mem::take(&mut conversation.joined) {
                (since, said) = (None, None);
            }
            let since = *since.get_or_insert_with(Instant::now);
            let interrupted = !self.pause(RETRY_EVERY);
            match error {
                _ if error.is_transient() && conversation.sent => self.check_not_futile(conversation)?,
                _ if !interrupted && self.client.is_worth_retrying(&error, since) => {}
                _ => return Err(unreachable(error)),
            }
            if since.elapsed() > QUIET_BREAK && said.is_none_or(|said: Instant| said.elapsed() > REMIND_EVERY)
            {
                said = Some(Instant::now());
                self.notice(format!("Waiting for a coordinator to lead run {}: {error}.", self.run));
            }
        }
    }

    /// Fails if the submission has been cut off again and again, while the leader is there and knows no such run.
    fn check_not_futile(&self, conversation: &Conversation) -> Result<(), Diagnostic> {
        if conversation.new.is_none() || self.submissions.get() < MOST_SUBMISSIONS {
            return Ok(());
        }
        match self.client.runs() {
            Ok(runs) if runs.iter().all(|known| known.id != self.run) => {
                let detail = format!("The connection broke each time that the run was sent: {SIZE_LIMIT}.");
                Err(Diagnostic::error("The run cannot be sent", detail))
            }
            _ => Ok(()),
        }
    }

    async fn converse(&self, conversation: &mut Conversation) -> Result<Event, DialError> {
        tokio::select! {
            uploaded = self.upload(&conversation.blobs) => uploaded?,
            () = self.interruption(), if !conversation.sent => return Ok(finished(Verdict::Interrupted)),
        }
        let mut link: Link<FromClient, ToClient> = self.client.coordinators.open(Door::Follow).await?;
        let role =
            if conversation.home.is_some() && !conversation.detach { Role::Keeper } else { Role::Onlooker };
        let (new, secrets) = (conversation.new.clone(), conversation.secrets.clone());
        link.sender.send(vec![FromClient::Join { run: self.run, new, secrets, role }]);
        conversation.sent = true;
        self.submissions.update(|count| count.saturating_add(1));
        link.sender.send(self.standing_orders());
        let (mut waiting, mut silence) = (Waiting::default(), Box::pin(self.ask_after_silence(false)));
        let mut said_unjoined = false;
        loop {
            tokio::select! {
                batch = link.receiver.recv() => {
                    let (mut events, mut replies) = (Vec::new(), Vec::new());
                    let last = batch.map_err(broken)?.into_iter().find_map(|message| {
                        conversation.hear(self.run, message, &mut events, &mut replies)
                    });
                    link.sender.send(replies);
                    if events.iter().filter(|event| waiting.observe(event)).count() > 0 {
                        silence.set(self.ask_after_silence(waiting.has_steps()));
                    }
                    conversation.explain(&mut events, || self.client.coordinators.leader());
                    self.tell(events);
                    if let Some(last) = last {
                        return Ok(last);
                    }
                }
                () = self.next_signal() => link.sender.send(self.standing_orders()),
                answer = &mut silence => {
                    if conversation.joined {
                        let news = answer.and_then(|(run, status)| waiting.news(run.as_ref(), &status));
                        news.into_iter().for_each(|sentence| self.notice(sentence));
                    } else if !std::mem::replace(&mut said_unjoined, true) {
                        self.notice("Waiting for the coordinator to receive the run and store it in Redis.".into());
                    }
                    silence.set(self.ask_after_silence(waiting.has_steps()));
                }
            }
        }
    }

    /// `None` if the leader does not tell. The list of runs is long, and not needed while steps are under way.
    async fn ask_after_silence(&self, has_steps: bool) -> Option<(Option<RunSummary>, ClusterStatus)> {
        tokio::time::sleep(QUIET).await;
        let ask = |question| self.client.ask_once(Arc::new(question));
        let Ok(Answer::ClusterStatus(status)) = ask(Question::ClusterStatus).await else { return None };
        if has_steps {
            return Some((None, status));
        }
        let Ok(Answer::Runs(runs)) = ask(Question::Runs).await else { return None };
        Some((runs.into_iter().find(|known| known.id == self.run), status))
    }

    async fn upload(&self, blobs: &[Upload]) -> Result<(), DialError> {
        let question = Question::Missing(blobs.iter().map(|blob| blob.digest).collect());
        let Answer::Missing(missing) = self.client.ask_once(Arc::new(question)).await? else { return Ok(()) };
        for Upload { digest, what, source } in blobs.iter().filter(|blob| missing.contains(&blob.digest)) {
            let file = match source {
                Source::Provider(path) => File::open(path),
                Source::Bundle(file) => file.try_clone(),
            };
            let file = file.map_err(|cause| DialError::Disk(format!("cannot read {what}: {cause}")))?;
            let size = file.metadata().map_or(0, |found| found.len()) as f64 / 1e6;
            let mut storing = pin!(self.client.coordinators.store(*digest, &file));
            let stored = match tokio::time::timeout(QUIET, &mut storing).await {
                Ok(stored) => stored,
                Err(_) => {
                    self.notice(format!("Sending {what} to the coordinator: {size:.1} MB."));
                    storing.await
                }
            };
            stored.map_err(|error| match error {
                DialError::Unavailable(why) if size > 1.0 => {
                    DialError::Unavailable(format!("sending {what} failed ({why}); {SIZE_LIMIT}"))
                }
                other => other,
            })?;
        }
        Ok(())
    }

    async fn interruption(&self) {
        while self.interrupts.get() == 0 {
            self.next_signal().await;
        }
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

impl Notifier for Follower {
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

fn finished(verdict: Verdict) -> Event {
    Event::Finished(Box::new(Report { verdict, applied: None }))
}
