//! Connections to whichever server is the primary now, and the wait that makes a write durable there.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use redis::{Connection, ConnectionAddr, ErrorKind, RedisError, RedisResult};

use super::address::Address;
use super::replication::{Replication, Role};
use super::{lock, settings};
use crate::StoreError;

const RESPONSE_TIMEOUT: Duration = Duration::from_secs(5);
const ACKNOWLEDGEMENT_MILLIS: u64 = 1000;
/// How long a connection is trusted to lead to the primary.
const RECHECK_AFTER: Duration = Duration::from_secs(1);
/// A primary that has just lost its replicas is probably being replaced by one of them, and what it takes now
/// will be dropped. Only after this long does it count as being alone.
const REPLICA_PATIENCE: Duration = Duration::from_secs(10);
const MOST_IDLE: usize = 8;
/// The codes of errors that end by themselves: with a restart, a failover, or the move of a slot.
const PASSING: [&str; 11] = [
    "ASK",
    "BUSY",
    "CLUSTERDOWN",
    "LOADING",
    "MASTERDOWN",
    "MISCONF",
    "MOVED",
    "NOREPLICAS",
    "READONLY",
    "TRYAGAIN",
    "UNBLOCKED",
];

pub(super) struct Link {
    address: Address,
    /// In a cluster, its slot is that of all the store's keys.
    slot_key: String,
    idle: Mutex<Vec<Session>>,
    /// The primary that was last seen with a replica, and when.
    replicated: Mutex<Option<(ConnectionAddr, Instant)>>,
}

struct Session {
    connection: Connection,
    addr: ConnectionAddr,
    checked: Instant,
    replication: Replication,
    has_replica: bool,
    syncs_always: bool,
}

impl Link {
    pub fn new(address: Address, slot_key: String) -> Self {
        Self { address, slot_key, idle: Mutex::default(), replicated: Mutex::default() }
    }

    /// Whether the server keeps a script to the keys of one slot. Proxies hide cluster mode, but not that.
    pub fn has_slots(&self) -> Result<bool, StoreError> {
        let keys = ["{a}", "{b}"].map(|tag| format!("nigari:{tag}"));
        let has_slots = self.run(|redis| {
            redis::cmd("EXISTS").arg(&self.slot_key).exec(redis)?;
            match redis::cmd("EVAL").arg("return 1").arg(2).arg(&keys).exec(redis) {
                Err(error) if error.code() == Some("CROSSSLOT") => Ok(true),
                answer => answer.map(|()| false),
            }
        })?;
        if self.address.is_cluster && !has_slots {
            let cause = "the URL says +cluster, and the server is not in cluster mode".into();
            return Err(StoreError::Refused { place: self.place().to_owned(), cause });
        }
        Ok(has_slots)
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
            Ok::<_, RedisError>(outcome)
        };
        let (mut pooled, mut turns) = (lock(&self.idle).pop(), self.address.most_turns());
        loop {
            let (was_pooled, asked) = (pooled.is_some(), self.address.node());
            let error = match attempt(pooled.take()) {
                Ok(outcome) => return Ok(outcome),
                Err(error) => error,
            };
            // The server may have restarted while the connection lay idle.
            if was_pooled && error.is_connection_dropped() && !error.is_timeout() {
                continue;
            }
            if turns == 0 || !self.address.turn_from(&asked, &error) {
                return Err(self.explain(&error));
            }
            turns -= 1;
            lock(&self.idle).clear();
        }
    }

    fn checked(&self, mut session: Option<Session>) -> RedisResult<Session> {
        if let Some(fresh) = session.take_if(|session| session.checked.elapsed() < RECHECK_AFTER) {
            return Ok(fresh);
        }
        let primary = self.address.primary()?;
        let connect = || self.address.connect(&primary, RESPONSE_TIMEOUT);
        let mut session = match session.filter(|session| session.addr == *primary.addr()) {
            Some(session) => session,
            None => {
                let mut connection = connect()?;
                Session {
                    syncs_always: settings::can_await_sync(&mut connection)?,
                    replication: Replication::of(&mut connection, connect)?,
                    connection,
                    addr: primary.addr().clone(),
                    checked: Instant::now(),
                    has_replica: false,
                }
            }
        };
        let role = session.replication.role(&mut session.connection)?;
        if role == Role::Replica {
            // In a cluster, the answer names the primary.
            redis::cmd("EXISTS").arg(&self.slot_key).exec(&mut session.connection)?;
            return Err(unavailable("it is a replica"));
        }
        let mut replicated = lock(&self.replicated);
        if role == Role::Replicated {
            *replicated = Some((session.addr.clone(), Instant::now()));
        }
        let has_replica = replicated
            .as_ref()
            .is_some_and(|(at, seen)| *at == session.addr && seen.elapsed() < REPLICA_PATIENCE);
        Ok(Session { checked: Instant::now(), has_replica, ..session })
    }

    fn explain(&self, error: &RedisError) -> StoreError {
        let (place, cause) = (self.place().to_owned(), error.to_string());
        match error.code() {
            Some("FENCED") => StoreError::Fenced,
            Some("WRONGTYPE") => StoreError::Encoding(cause),
            Some("OOM") => StoreError::Full { place },
            Some(code) if PASSING.contains(&code) => StoreError::Away { place, cause },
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
