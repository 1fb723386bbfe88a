//! A command that uses the cluster: it asks questions, claims a state, and follows a run.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nigari_backend::{BackendConfig, BackendKind, LockInfo, StateStore};
use nigari_graph::{Origin, PlanOptions, RunId};
use nigari_proto::cluster::{Bundle, Closed, Digest};
use nigari_run::recovery::{Archive, Claim, Inspection, Locking, Notifier, Receipt, Standing};
use nigari_run::wire::{
    Answer, FromClient, NewRun, Places, Question, Role, RunSummary, Secrets, Spec, ToClient,
};
use nigari_run::{Approval, Caller, Event, Goal, Input, LinkId, Rounds, StateFile, Verdict};
use nigari_scheduler::LateResult;
use nigari_state::State;
use nigari_value::Diagnostic;

use crate::backend::Checkout;
use crate::estate::Job;
use crate::network::Peer;
use crate::world::{Sim, World};

struct Anybody;

impl Caller for Anybody {
    fn name(&self) -> &str {
        "anybody"
    }

    fn admit(&self, _: &str) -> Result<(), String> {
        Ok(())
    }
}

/// What the cluster has said of a state, for a claim that cannot wait for answers.
pub struct Consulted {
    pub inspection: Inspection,
    runs: Vec<RunSummary>,
    strays: BTreeMap<RunId, Vec<LateResult>>,
    receipts: Mutex<Vec<Receipt>>,
    notices: Mutex<Vec<String>>,
}

impl Archive for Consulted {
    fn inspect(&self) -> Result<Inspection, Diagnostic> {
        let mut inspection = self.inspection.clone();
        if let Inspection::Free(found) = &mut inspection {
            found.retain(|left| self.receipts.lock().unwrap().iter().all(|receipt| receipt.run != left.run));
        }
        Ok(inspection)
    }

    fn discard(&self, receipt: Receipt) -> Result<(), Diagnostic> {
        self.receipts.lock().unwrap().push(receipt);
        Ok(())
    }

    fn strays(&self, run: RunId) -> Result<Vec<LateResult>, Diagnostic> {
        Ok(self.strays.get(&run).cloned().unwrap_or_default())
    }

    fn standing(&self, run: RunId) -> Standing {
        self.runs.iter().find(|known| known.id == run).map_or(Standing::Unknown, RunSummary::standing)
    }

    fn place(&self) -> String {
        "the cluster".into()
    }
}

impl Notifier for Consulted {
    fn notice(&self, text: String) {
        self.notices.lock().unwrap().push(text);
    }

    fn warn(&self, _: Diagnostic) {}

    fn pause(&self, _: Duration) -> bool {
        false
    }
}

impl Job {
    pub fn goal(&self) -> Goal {
        let approval = if self.manner.answer.is_some() { Approval::Ask } else { Approval::Given };
        match self.manner.only_plans {
            true => Goal::Plan(PlanOptions::default()),
            false => Goal::Apply { options: PlanOptions::default(), approval, rounds: Rounds::One },
        }
    }

    pub fn locking(&self) -> Locking {
        Locking::Wait(Duration::from_secs(self.run.0 % 2 * 4))
    }

    fn new_run(&self, state: Option<State>) -> Arc<NewRun> {
        let remote = || {
            BackendConfig::new(BackendKind::Http, &BTreeMap::new(), "/".as_ref()).unwrap().locate("default")
        };
        let (dir, cwd, real_cwd, home, bundled) = Default::default();
        let spec = Spec {
            goal: self.goal(),
            config: Arc::default(),
            variables: BTreeMap::new(),
            plugins: Vec::new(),
            origin: Origin::default(),
            backend: state.is_none().then(remote),
            locking: self.locking(),
            rules: self.rules.clone(),
            max_providers: None,
            bundle: Bundle { digest: Digest([0; 32]), root: Default::default(), outline: Default::default() },
            places: Places { dir, cwd, real_cwd, home, bundled },
            is_encrypted: false,
        };
        let (state_key, lock) = (self.estate.to_string(), self.lock.clone());
        Arc::new(NewRun { spec, state_key, lock, state, source: Default::default() })
    }
}

impl World {
    pub fn checkout(&self, estate: usize, index: usize, process: &str) -> Checkout {
        Checkout {
            disk: self.estates[estate].checkouts[index].clone(),
            process: process.into(),
            held: Mutex::default(),
        }
    }

    pub fn hear(&mut self, run: RunId, event: &Event) {
        match event {
            Event::Notice(text) => self.notice(text),
            Event::Diagnostics(all) => {
                all.iter().for_each(|it| self.trace(|| format!("run {run}: {}", it.summary)))
            }
            Event::Finished(report) => self.trace(|| format!("run {run} ends: {:?}", report.verdict)),
            _ => {}
        }
    }

    fn notice(&mut self, text: &str) {
        self.trace(|| text.to_owned());
        match text.split(' ').next() {
            Some("Recovered") => self.checker.saw("a journal that was folded"),
            Some("Collected") => self.checker.saw("a result collected later"),
            Some("Recorded") => self.checker.saw("a doubt settled after its run"),
            _ => {}
        }
    }
}

/// Breaks its link when it is dropped, as a process that is killed does.
struct Connection<'a>(&'a Sim, usize);

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let link = self.1;
            self.0.world().after(5, move |world| world.break_link(link));
        }
    }
}

impl Connection<'_> {
    fn send(&self, message: FromClient) {
        self.0.world().send_up(self.1, Input::Client(LinkId(self.1 as u64), vec![message]));
    }

    /// `None` at `deadline`.
    async fn next(&self, deadline: u64) -> Option<Result<ToClient, Closed>> {
        let look = |world: &mut World| {
            let Peer::Client { inbox, closed } = &mut world.links[self.1].peer else { unreachable!() };
            let next = inbox.pop_front().map(Ok).or(closed.clone().map(Err));
            (next.is_some() || world.now >= deadline).then_some(next)
        };
        self.0.until(look).await
    }
}

impl Sim {
    async fn dial(&self, peer: Peer, arrival: impl FnOnce(LinkId) -> Input) -> usize {
        let node = self.until(|world| world.serving_node()).await;
        self.world().connect(node, peer, arrival)
    }

    pub async fn ask(&self, question: impl Fn() -> Question) -> Answer {
        loop {
            let link = self
                .dial(Peer::Question(None), |id| Input::Question(id, question(), Arc::new(Anybody)))
                .await;
            let answered = |world: &mut World| match &mut world.links[link].peer {
                Peer::Question(answer) => answer.take(),
                _ => unreachable!(),
            };
            match self.until(answered).await {
                Ok(answer) => return answer,
                Err(nigari_run::Refusal::NoSuchRun(_)) => return Answer::Done,
                Err(_) => self.sleep(100).await,
            }
        }
    }

    pub async fn runs(&self) -> Vec<RunSummary> {
        let Answer::Runs(runs) = self.ask(|| Question::Runs).await else { unreachable!() };
        runs
    }

    pub async fn consult(&self, estate: usize) -> Consulted {
        let (mut runs, mut strays) = (self.runs().await, BTreeMap::new());
        let own: Vec<_> =
            self.world().jobs.values().filter(|job| job.estate == estate).map(|job| job.run).collect();
        for run in own {
            let Answer::Strays(results) = self.ask(|| Question::Strays(run)).await else { unreachable!() };
            strays.insert(run, results);
        }
        let Answer::Inspection(inspection) =
            self.ask(|| Question::Inspect { state_key: estate.to_string() }).await
        else {
            unreachable!()
        };
        let still_known = self.runs().await;
        runs.retain(|run| still_known.iter().any(|known| known.id == run.id));
        runs.iter_mut().for_each(|run| {
            run.is_incomplete |= still_known.iter().any(|it| it.id == run.id && it.is_incomplete)
        });
        Consulted { inspection, runs, strays, receipts: Mutex::default(), notices: Mutex::default() }
    }

    pub async fn send_receipts(&self, cluster: Consulted) {
        cluster.notices.into_inner().unwrap().iter().for_each(|text| self.world().notice(text));
        for Receipt { run, late } in cluster.receipts.into_inner().unwrap() {
            self.ask(|| Question::Discard(Receipt { run, late: late.clone() })).await;
        }
    }

    /// The state, locked and recovered with the cluster's help.
    pub async fn claim(
        &self,
        estate: usize,
        checkout: usize,
        info: &LockInfo,
    ) -> Result<(Box<dyn StateStore>, State), Diagnostic> {
        let mut store = self.world().estates[estate].backend.open();
        // A claim asks the cluster once it has the lock.
        let has_lock = store.try_lock(info).is_ok();
        if !has_lock && self.world().estates[estate].is_file() {
            return Err(nigari_run::recovery::locked(None));
        }
        let cluster = self.consult(estate).await;
        let claimed = {
            let disk = self.world().checkout(estate, checkout, &info.id);
            let locking = Locking::Wait(Duration::ZERO);
            Claim { info, locking, archives: &[&disk, &cluster], notifier: &cluster }.take(&mut *store)
        };
        self.send_receipts(cluster).await;
        claimed
            .inspect_err(|error| self.world().trace(|| format!("a claim fails: {error}")))
            .map(|state| (store, state))
    }

    /// `None` if it does not see the run's end.
    pub async fn submit(&self, job: &Job) -> Option<Verdict> {
        let (run, manner) = (job.run, &job.manner);
        let mut file = None;
        if self.world().estates[job.estate].is_file() {
            let (store, state) = self.claim(job.estate, job.checkout, &job.lock).await.ok()?;
            file = Some(StateFile::new(store, state));
        }
        let mut base = Some(file.as_ref().map(|file| file.state().clone()));
        if let Some(file) = file.as_mut().filter(|_| manner.detaches && !manner.only_plans) {
            let now = self.world().wall();
            file.detach(run, now).ok()?;
        }
        let env = BTreeMap::from_iter(manner.has_secrets.then(|| ("KEY".to_owned(), String::new())));
        let (secrets, role) = (
            Secrets { env, ..Secrets::default() },
            if manner.detaches { Role::Onlooker } else { Role::Keeper },
        );
        let interrupted = self.world().now + manner.interrupts.1;
        self.world().at(interrupted, |_| ());
        let mut is_saved = true;
        loop {
            let peer = Peer::Client { inbox: Default::default(), closed: None };
            let link =
                Connection(self, self.dial(peer, |id| Input::ClientConnected(id, Arc::new(Anybody))).await);
            let new = base.clone().map(|state| job.new_run(state));
            link.send(FromClient::Join { run, new, secrets: secrets.clone(), role });
            let mut deadline = if manner.interrupts.0 > 0 { interrupted } else { u64::MAX };
            loop {
                match link.next(deadline).await {
                    None => {
                        link.send(FromClient::Interrupts(manner.interrupts.0));
                        deadline = u64::MAX;
                    }
                    Some(Err(Closed::Lost)) => break,
                    Some(Err(Closed::Refused(why))) => {
                        self.world().trace(|| format!("the client of run {run} is refused: {why}"));
                        return None;
                    }
                    Some(Ok(ToClient::Joined)) if manner.detaches => return None,
                    Some(Ok(ToClient::Joined)) => base = None,
                    Some(Ok(ToClient::Snapshot { version, base, state })) => {
                        let refusal = file.as_mut().unwrap().save(run, base, state).err();
                        self.world().trace(|| {
                            format!("the client of run {run} answers snapshot {version}: {refusal:?}")
                        });
                        is_saved = refusal.is_none();
                        link.send(FromClient::Saved { version, refusal });
                    }
                    Some(Ok(ToClient::Parting { .. })) => link.send(FromClient::Collected),
                    Some(Ok(ToClient::Event(event))) => {
                        self.world().hear(run, &event);
                        match (event, manner.answer) {
                            (Event::Finished(report), _) => return is_saved.then_some(report.verdict),
                            (Event::Planned { round, awaits_approval: true, .. }, Some(approved)) => {
                                link.send(FromClient::Answer { round, approved });
                            }
                            _ => {}
                        }
                    }
                }
            }
            self.sleep(100).await;
        }
    }
}
