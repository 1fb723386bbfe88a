//! A state's lock: a key that a session has acquired, and a second key that describes the holder.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use super::agent::Agent;
use crate::bytes::admit;
use crate::{Error, LockInfo, Result};

/// Consul's clients refuse a lock's key without these flags.
const LOCK_FLAGS: u64 = 0x2ddc_cbc0_58a5_0c18;
const SESSION_SECONDS: u64 = 15;
const RENEW_EVERY: Duration = Duration::from_secs(SESSION_SECONDS / 3);
/// For so long after a holder's session has expired, Consul lets nobody acquire its key.
const DELAY_SECONDS: u64 = 5;

#[derive(Clone)]
pub(super) struct Lock {
    agent: Agent,
    state: String,
    key: String,
    description: String,
}

/// Keeps a lock's session alive until it is dropped.
pub(super) struct Held {
    pub id: String,
    stop: mpsc::Sender<()>,
    keeper: JoinHandle<()>,
}

impl Held {
    /// Returns once the lock can no longer be taken again behind the caller's back.
    pub fn stop(self) -> String {
        drop(self.stop);
        self.keeper.join().ok();
        self.id
    }
}

fn session_note(session: &str) -> String {
    format!("consul session: {session}")
}

impl Lock {
    pub fn new(agent: Agent, state: &str) -> Self {
        let folder = state.trim_end_matches('/');
        Self {
            agent,
            state: state.to_owned(),
            key: format!("{folder}/.lock"),
            description: format!("{folder}/.lockinfo"),
        }
    }

    pub fn hold(&self, info: &LockInfo) -> Result<Held> {
        let mut session = self.acquire(info)?;
        let (lock, own, (stop, stopped)) = (self.clone(), info.clone(), mpsc::channel());
        let keeper = std::thread::Builder::new().name("consul-session".into()).spawn(move || {
            while stopped.recv_timeout(RENEW_EVERY) == Err(RecvTimeoutError::Timeout) {
                // Changes may be under way, so the run goes on. A write over a newer state is refused anyway.
                if let Err(error) = lock.keep(&mut session, &own) {
                    tracing::warn!(%error, "the state's lock cannot be kept");
                }
            }
        });
        Ok(Held {
            id: info.id.clone(),
            stop,
            keeper: keeper.map_err(|error| Error::io("keep the lock", error))?,
        })
    }

    /// The holder and its session.
    pub fn holder(&self) -> Result<Option<(Box<LockInfo>, String)>> {
        let Some(session) = self.agent.get(&self.key)?.and_then(|entry| entry.session) else {
            return Ok(None);
        };
        let described =
            self.agent.get(&self.description)?.and_then(|entry| LockInfo::from_json(&entry.value));
        // A description outlives its session, and OpenTofu writes its own only after it has the lock.
        let current = described.filter(|holder| holder.info.ends_with(&session_note(&session)));
        let holder =
            current.unwrap_or_else(|| Box::new(LockInfo { id: session.clone(), ..LockInfo::default() }));
        Ok(Some((holder, session)))
    }

    /// The keys go first, since the end of a session that has one would start the delay.
    pub fn release(&self, session: &str) -> Result<()> {
        let operations = [
            json!({"Verb": "check-session", "Key": self.key, "Session": session}),
            json!({"Verb": "delete", "Key": self.description}),
            json!({"Verb": "delete", "Key": self.key}),
        ];
        let answer = self.agent.transact("unlock", &self.state, &operations, &|| true)?;
        if answer.status() != 409 || self.holder()?.is_some_and(|(_, current)| current == session) {
            answer.success()?;
        }
        self.end(session);
        Ok(())
    }

    /// The session that has the lock for `info`.
    fn acquire(&self, info: &LockInfo) -> Result<String> {
        let began = Instant::now();
        loop {
            if let Some((holder, session)) = self.holder()? {
                admit(Some(holder), info)?;
                // It may be about to expire.
                if self.renew(&session)? {
                    return Ok(session);
                }
            }
            let session = self.begin()?;
            let mut described = info.clone();
            described.annotate(&session_note(&session));
            let description = BASE64_STANDARD.encode(described.to_json(&self.state)?);
            let operations = [
                json!({"Verb": "lock", "Key": self.key, "Session": session, "Flags": LOCK_FLAGS}),
                json!({"Verb": "set", "Key": self.description, "Value": description}),
            ];
            let answer = self.agent.transact("lock", &self.state, &operations, &|| true)?;
            if answer.response.status.is_success() {
                return Ok(session);
            }
            self.end(&session);
            if answer.status() != 409 || began.elapsed() > Duration::from_secs(DELAY_SECONDS + 1) {
                return Err(answer.refusal());
            }
            std::thread::sleep(Duration::from_millis(250));
        }
    }

    fn keep(&self, session: &mut String, info: &LockInfo) -> Result<()> {
        if !self.renew(session)? {
            *session = self.acquire(info)?;
        }
        Ok(())
    }

    fn begin(&self) -> Result<String> {
        #[derive(Deserialize)]
        struct Session {
            #[serde(rename = "ID")]
            id: String,
        }
        let settings = json!({"Name": "nigari", "TTL": format!("{SESSION_SECONDS}s"), "LockDelay": format!("{DELAY_SECONDS}s")});
        Ok(self.agent.session(&self.state, &["create"], &settings)?.json::<Session>()?.id)
    }

    /// Whether the session still lives.
    fn renew(&self, session: &str) -> Result<bool> {
        let answer = self.agent.session(&self.state, &["renew", session], &Value::Null)?;
        if answer.status() == 404 { Ok(false) } else { answer.success().map(|_| true) }
    }

    /// If this fails, the session expires.
    fn end(&self, session: &str) {
        self.agent.session(&self.state, &["destroy", session], &Value::Null).ok();
    }
}
