//! Finds out whether a server is a primary, and whether a replica follows it.

use std::collections::HashMap;

use redis::{Connection, InfoDict, RedisResult, Value};

use super::settings::unless_refused;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Replica,
    Alone,
    /// A primary, with a replica whose confirmation can be awaited.
    Replicated,
}

/// How a server lets itself be asked.
pub(super) enum Replication {
    Info,
    /// Where an ACL forbids INFO. On a connection that has written nothing, WAIT counts all the replicas.
    Onlooker(Box<Connection>),
}

impl Replication {
    pub fn of(redis: &mut Connection, connect: impl Fn() -> RedisResult<Connection>) -> RedisResult<Self> {
        Ok(match unless_refused(info(redis))? {
            Some(_) => Self::Info,
            None => Self::Onlooker(Box::new(connect()?)),
        })
    }

    pub fn role(&mut self, redis: &mut Connection) -> RedisResult<Role> {
        // Some managed services lack WAIT, and replicate in their own way.
        let count =
            |redis: &mut Connection| unless_refused(redis::cmd("WAIT").arg(0).arg(1).query::<u32>(redis));
        let (role, has_replica) = match self {
            Self::Info => {
                let info = info(redis)?;
                let replicas = 0..info.get::<u32>("connected_slaves").unwrap_or(0);
                let mut replicas = replicas.filter_map(|index| info.get::<String>(&format!("slave{index}")));
                let is_online = replicas.any(|replica| replica.contains("state=online"));
                (info.get::<String>("role"), is_online && count(redis)?.is_some())
            }
            Self::Onlooker(onlooker) => {
                let hello = unless_refused(redis::cmd("HELLO").query::<HashMap<String, Value>>(redis))?;
                let role = hello.and_then(|mut hello| redis::from_redis_value(hello.remove("role")?).ok());
                (role, count(onlooker)?.is_some_and(|replicas| replicas > 0))
            }
        };
        Ok(match role.as_deref() {
            None | Some("master") if has_replica => Role::Replicated,
            None | Some("master") => Role::Alone,
            Some(_) => Role::Replica,
        })
    }
}

fn info(redis: &mut Connection) -> RedisResult<InfoDict> {
    redis::cmd("INFO").arg("replication").query(redis)
}
