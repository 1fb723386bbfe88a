//! The leader's lease and its fencing token.
//!
//! The lease only says when another may take over. Safety comes from the token: each term's is higher, and every
//! write is refused once a higher one has been given out.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use nigari_graph::Fence;
use redis::{FromRedisValue, Script};

use super::RedisStore;
use crate::store::OwnRuns;
use crate::{Election, StoreError};

/// Tokens follow the server's clock too, so they keep rising even if it loses all its data.
static ACQUIRE: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local lease = redis.call('HMGET', KEYS[2], 'identity', 'holder')
         if lease[1] and lease[1] ~= ARGV[1] then return {'0', lease[2]} end
         redis.call('PERSIST', KEYS[1])
         local time = redis.call('TIME')
         local last = tonumber(redis.call('GET', KEYS[1]) or 0)
         local fence = string.format('%.0f', math.max(last + 1, time[1] * 1000 + math.floor(time[2] / 1000)))
         redis.call('SET', KEYS[1], fence)
         redis.call('HSET', KEYS[2], 'identity', ARGV[1], 'holder', ARGV[2])
         redis.call('PEXPIRE', KEYS[2], ARGV[3])
         return {fence, ARGV[2]}",
    )
});

static RENEW: LazyLock<Script> = LazyLock::new(|| {
    fenced(
        "redis.call('HSET', KEYS[2], 'identity', ARGV[2], 'holder', ARGV[3])
         return redis.call('PEXPIRE', KEYS[2], ARGV[4])",
    )
});

/// The token outlives the lease by a day, which leaves nothing behind of a namespace that falls out of use.
static RELEASE: LazyLock<Script> =
    LazyLock::new(|| fenced("redis.call('EXPIRE', KEYS[1], 86400) return redis.call('DEL', KEYS[2])"));

static COMMAND: LazyLock<Script> =
    LazyLock::new(|| fenced("return redis.call(ARGV[2], KEYS[2], unpack(ARGV, 3))"));

/// A script whose `body` runs only for the latest token. Storing the token again repairs one that a failover has
/// lost, and gives WAIT a write to wait for even when the body is a repeat that writes nothing.
///
/// A full Redis takes its writes, or the leader could neither stay one, nor finish a run, nor make room. For Redis
/// refuses a script no write after its first, and PERSIST needs no memory.
pub(super) fn fenced(body: &str) -> Script {
    fenced_after("redis.call('PERSIST', KEYS[1])", body)
}

/// Like [`fenced`], but a full Redis refuses it.
pub(super) fn fenced_within_limit(body: &str) -> Script {
    fenced_after("", body)
}

fn fenced_after(first: &str, body: &str) -> Script {
    Script::new(&format!(
        "if tonumber(redis.call('GET', KEYS[1]) or 0) > tonumber(ARGV[1]) then
           return redis.error_reply('FENCED a later leader has the lease')
         end
         {first}
         redis.call('SET', KEYS[1], ARGV[1])
         {body}"
    ))
}

/// The right to write, for one term.
#[derive(Clone)]
pub struct Lease {
    pub(super) store: RedisStore,
    pub(super) own: OwnRuns,
    fence: Fence,
    sealed_holder: Vec<u8>,
    millis: String,
}

impl RedisStore {
    /// Begins a new term, unless another process has a lease. `holder` is what the others are told.
    pub fn acquire(&self, holder: &str, ttl: Duration) -> Result<Election, StoreError> {
        Ok(self
            .bid(holder, ttl)?
            .map_or_else(|holder| Election::Held { holder }, |won| Election::Won(Arc::new(won))))
    }

    /// Only looks. A bid that wins ends the last holder's term for good.
    pub fn lease_holder(&self) -> Result<Option<String>, StoreError> {
        let (sealed,): (Option<Vec<u8>>,) =
            self.0.link.run(|redis| redis::cmd("HMGET").arg(self.key("lease")).arg("holder").query(redis))?;
        sealed.map(|sealed| self.open_holder(sealed)).transpose()
    }

    pub(super) fn bid(&self, holder: &str, ttl: Duration) -> Result<Result<Lease, String>, StoreError> {
        let (key, millis) = (self.key("lease"), ttl.as_millis().max(1).to_string());
        let sealed_holder = self.0.cipher.seal(&key, "holder", holder.as_bytes())?;
        let mut script = ACQUIRE.key(self.key("fence"));
        script.key(&key).arg(&self.0.identity).arg(&sealed_holder).arg(&millis);
        Ok(match self.0.link.write(|redis| script.invoke::<(u64, Vec<u8>)>(redis))? {
            (0, other) => Err(self.open_holder(other)?),
            (fence, _) => Ok(Lease {
                store: self.clone(),
                own: OwnRuns::default(),
                fence: Fence(fence),
                sealed_holder,
                millis,
            }),
        })
    }

    fn open_holder(&self, sealed: Vec<u8>) -> Result<String, StoreError> {
        String::from_utf8(self.0.cipher.open(&self.key("lease"), "holder", sealed)?)
            .map_err(StoreError::encoding)
    }
}

impl Lease {
    pub fn fence(&self) -> Fence {
        self.fence
    }

    /// Succeeds even after the lease has run out, as long as nobody else has taken it.
    pub fn renew(&self) -> Result<(), StoreError> {
        let arguments = [self.store.0.identity.as_bytes(), &self.sealed_holder, self.millis.as_bytes()];
        self.invoke(&RENEW, &[&self.store.key("lease")], &arguments)
    }

    /// Lets another take over at once.
    pub fn release(&self) -> Result<(), StoreError> {
        self.invoke(&RELEASE, &[&self.store.key("lease")], &[])
    }

    /// One fenced command on one key.
    pub(super) fn command(&self, name: &str, key: &str, arguments: &[&[u8]]) -> Result<(), StoreError> {
        self.invoke(&COMMAND, &[key], &[&[name.as_bytes()], arguments].concat())
    }

    /// Runs a [`fenced`] script, which finds the keys from `KEYS[2]` on and the arguments from `ARGV[2]` on.
    pub(super) fn invoke<T: FromRedisValue>(
        &self,
        script: &Script,
        keys: &[&str],
        arguments: &[&[u8]],
    ) -> Result<T, StoreError> {
        let mut script = script.key(self.store.key("fence"));
        script.key(keys).arg(self.fence.0);
        for argument in arguments {
            script.arg(*argument);
        }
        self.store.0.link.write(|redis| script.invoke(redis))
    }
}
