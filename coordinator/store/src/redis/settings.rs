//! What a server's settings mean for the data in it.

use redis::{Connection, InfoDict, RedisResult};

pub(super) fn warnings(redis: &mut Connection) -> RedisResult<Vec<String>> {
    let Some(info) = unless_refused(redis::cmd("INFO").query::<InfoDict>(redis))? else {
        return Ok(vec![
            "Redis does not show its settings. Check that it has `appendonly yes`, `appendfsync always` and \
             `maxmemory-policy noeviction`."
                .to_owned(),
        ]);
    };
    let mut warnings = Vec::new();
    if info.get::<u8>("aof_enabled") != Some(1) {
        warnings.push(
            "Redis keeps no append-only file, so its restart would lose the journals of running applies. \
             Set `appendonly yes`."
                .to_owned(),
        );
    } else {
        match setting(redis, "appendfsync")? {
            Some(policy) if policy == "always" => {}
            Some(policy) => warnings.push(format!(
                "Redis has `appendfsync {policy}`, so a crash of its machine could lose its latest writes. \
                 Set `appendfsync always`."
            )),
            None => warnings
                .push("Redis does not show its settings. Check that it has `appendfsync always`.".to_owned()),
        }
    }
    if let Some(policy) = info.get::<String>("maxmemory_policy").filter(|policy| policy != "noeviction") {
        warnings.push(format!(
            "Redis has `maxmemory-policy {policy}`, so it may evict leases or journals when it is short of memory. \
             Set `maxmemory-policy noeviction`."
        ));
    }
    Ok(warnings)
}

/// Whether to follow each write with WAITAOF. Under any other policy than `always` that would take up to a
/// second, and Redis before 7.2 lacks the command.
pub(super) fn can_await_sync(redis: &mut Connection) -> RedisResult<bool> {
    Ok(setting(redis, "appendfsync")?.as_deref() == Some("always")
        && unless_refused(redis::cmd("WAITAOF").arg(1).arg(0).arg(1).exec(redis))?.is_some())
}

/// `None` where CONFIG is forbidden, as on managed services.
fn setting(redis: &mut Connection, name: &str) -> RedisResult<Option<String>> {
    let pair = unless_refused(redis::cmd("CONFIG").arg("GET").arg(name).query::<Vec<String>>(redis))?;
    Ok(pair.and_then(|mut pair| pair.pop()))
}

pub(super) fn unless_refused<T>(answer: RedisResult<T>) -> RedisResult<Option<T>> {
    match answer {
        Err(error) if error.code().is_some_and(|code| !["BUSY", "LOADING"].contains(&code)) => Ok(None),
        answer => answer.map(Some),
    }
}
