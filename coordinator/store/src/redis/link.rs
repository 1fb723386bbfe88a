//! Connections to whichever server is the primary now, and the wait that makes a write durable there.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use redis::{Connection, ConnectionAddr, ErrorKind, InfoDict, RedisError, RedisResult};

use super::address::{Address, connect};
use super::settings;
use crate::StoreError;

const RESPONSE_TIMEOUT: Duration = Duration::from_secs(5);
const ACKNOWLEDGEMENT_MILLIS: u64 = 1000;
/// How long a connection is trusted to lead to the primary.
const RECHECK_AFTER: Duration = Duration::from_secs(1);
/// A primary that has just lost its replicas is probably being replaced by one of them, and what it takes now
/// will be dropped. Only after this long does it count as being alone.
const REPLICA_PATIENCE: Duration = Duration::from_secs(10);
const MOST_IDLE: usize = 8;

pub(super) struct Link {
    address: Address,
    idle: Mutex<Vec<Session>>,
    /// The primary that was last seen with a replica, and when.
    replicated: Mutex<Option<(ConnectionAddr, Instant)>>,
}

struct Session {
    connection: Connection,
    addr: ConnectionAddr,
    checked: Instant,
    has_replica: bool,
    syncs_always: bool,
}

impl Link {
    pub fn new(address: Address) -> Self {
        Self { address, idle: Mutex::default(), replicated: Mutex::default() }
    }

    pub fn place(&self) -> &str {
        &self.address.place
    }

    /// `work` has to be safe to repeat.
    pub fn run<T>(&self, work: impl Fn(&mut Connection) -> RedisResult<T>) -> Result<T, StoreError> {
        self.with_session(|session| work(&mut session.connection))
    }

    /// Like [`Self::run`], and returns once a replica has the writes, and the disk too where each is synced.
    pub fn write<T>(&self, work: impl Fn(&mut Connection) -> RedisResult<T>) -> Result<T, StoreError> {
        self.with_session(|session| {
            let outcome = work(&mut session.connection)?;
            session.await_durability().map(|()| outcome)
        })
    }

    fn with_session<T>(&self, work: impl Fn(&mut Session) -> RedisResult<T>) -> Result<T, StoreError> {
        let attempt = |session: Option<Session>| {
            let mut session = self.checked(session)?;
            let outcome = work(&mut session)?;
            let mut idle = lock(&self.idle);
            if idle.len() < MOST_IDLE {
                idle.push(session);
            }
            Ok(outcome)
        };
        let pooled = lock(&self.idle).pop();
        let was_pooled = pooled.is_some();
        attempt(pooled)
            .or_else(|error: RedisError| {
                // The server may have restarted while the connection lay idle.
                if was_pooled && error.is_connection_dropped() && !error.is_timeout() {
                    attempt(None)
                } else {
                    Err(error)
                }
            })
            .map_err(|error| self.explain(&error))
    }

    fn checked(&self, mut session: Option<Session>) -> RedisResult<Session> {
        if let Some(fresh) = session.take_if(|session| session.checked.elapsed() < RECHECK_AFTER) {
            return Ok(fresh);
        }
        let primary = self.address.primary()?;
        let addr = primary.addr().clone();
        let (mut connection, syncs_always) = match session.filter(|session| session.addr == addr) {
            Some(session) => (session.connection, session.syncs_always),
            None => {
                let mut connection = connect(&primary, RESPONSE_TIMEOUT)?;
                let syncs_always = settings::can_await_sync(&mut connection)?;
                (connection, syncs_always)
            }
        };
        let replication: InfoDict = redis::cmd("INFO").arg("replication").query(&mut connection)?;
        if replication.get::<String>("role").is_some_and(|role| role != "master") {
            return Err(unavailable("it is a replica"));
        }
        let replicas = 0..replication.get::<u32>("connected_slaves").unwrap_or(0);
        let mut replicas = replicas.filter_map(|index| replication.get::<String>(&format!("slave{index}")));
        let mut replicated = lock(&self.replicated);
        if replicas.any(|replica| replica.contains("state=online")) {
            *replicated = Some((addr.clone(), Instant::now()));
        }
        let has_replica =
            replicated.as_ref().is_some_and(|(at, seen)| *at == addr && seen.elapsed() < REPLICA_PATIENCE);
        Ok(Session { connection, addr, checked: Instant::now(), has_replica, syncs_always })
    }

    fn explain(&self, error: &RedisError) -> StoreError {
        let (place, cause) = (self.place().to_owned(), error.to_string());
        let passing =
            ["LOADING", "READONLY", "MASTERDOWN", "NOREPLICAS", "BUSY", "MISCONF", "OOM", "UNBLOCKED"];
        match error.code() {
            Some("FENCED") => StoreError::Fenced,
            Some(code) if passing.contains(&code) => StoreError::Away { place, cause },
            _ if matches!(error.kind(), ErrorKind::Io | ErrorKind::Parse) => {
                StoreError::Away { place, cause }
            }
            _ => StoreError::Refused { place, cause },
        }
    }
}

impl Session {
    fn await_durability(&mut self) -> RedisResult<()> {
        if self.has_replica {
            let replicas: u32 =
                redis::cmd("WAIT").arg(1).arg(ACKNOWLEDGEMENT_MILLIS).query(&mut self.connection)?;
            if replicas == 0 {
                return Err(unavailable("no replica has confirmed the write"));
            }
        }
        if self.syncs_always {
            let (local, _): (u32, u32) = redis::cmd("WAITAOF")
                .arg(1)
                .arg(0)
                .arg(ACKNOWLEDGEMENT_MILLIS)
                .query(&mut self.connection)?;
            if local == 0 {
                return Err(unavailable("the write has not reached its disk"));
            }
        }
        Ok(())
    }
}

fn unavailable(reason: &'static str) -> RedisError {
    std::io::Error::other(reason).into()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
