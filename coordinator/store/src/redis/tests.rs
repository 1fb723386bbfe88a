//! Against a real `valkey-server`, which has to be on the PATH.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nigari_scheduler::Record;

use super::*;
use crate::{Election, Limit, Sink};

const RUN: RunId = RunId(7);
const LONG: Duration = Duration::from_secs(600);

/// On a socket in a folder of its own, so that tests cannot race for a port.
struct Server {
    folder: tempfile::TempDir,
    process: Child,
}

impl Server {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { process: Self::spawn(folder.path().into()), folder }
    }

    fn spawn(folder: PathBuf) -> Child {
        let settings = "--port 0 --unixsocket socket --appendonly yes --appendfsync always".split(' ');
        let mut command = Command::new("valkey-server");
        command
            .args(settings)
            .current_dir(folder)
            .stdout(Stdio::null())
            .spawn()
            .expect("valkey-server on the PATH")
    }

    fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    fn store(&self, secret: &str) -> RedisStore {
        self.store_with(secret, None, "")
    }

    fn store_with(&self, secret: &str, fallback: Option<&str>, query: &str) -> RedisStore {
        let url = format!("redis+unix://{}/socket?{query}", self.folder.path().display());
        let key = RedisKey { current: secret.into(), fallback: fallback.map(Into::into) };
        eventually(|| {
            RedisStore::connect(&url, &key, "test").and_then(|store| is_leased(&store).map(|_| store)).ok()
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

fn eventually<T>(mut get: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = get() {
            return value;
        }
        assert!(began.elapsed() < Duration::from_secs(60), "gave up waiting");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn is_leased(store: &RedisStore) -> Result<bool, StoreError> {
    store.0.link.run(|redis| redis::cmd("EXISTS").arg(store.key("lease")).query(redis))
}

fn lead(store: &RedisStore, ttl: Duration) -> Lease {
    eventually(|| store.bid("leader", ttl).unwrap().ok())
}

fn query<T: redis::FromRedisValue>(store: &RedisStore, words: &[&str]) -> T {
    store.0.link.run(|redis| redis::cmd(words[0]).arg(&words[1..]).query(redis)).unwrap()
}

fn commit(journal: &mut Box<dyn Sink>, byte: u8) -> Result<(), StoreError> {
    journal.commit(&[Record::Impure(vec![byte])])
}

fn bytes(records: Vec<Record>) -> Vec<u8> {
    let byte = |record| match record {
        Record::Impure(bytes) => bytes,
        other => panic!("{other:?}"),
    };
    records.into_iter().flat_map(byte).collect()
}

#[test]
fn a_later_leader_reads_the_journal_and_fences_out_the_earlier() {
    let server = Server::start();
    let (first, second) = (server.store("s"), server.store("s"));
    let old = lead(&first, Duration::from_millis(1));
    eventually(|| (!is_leased(&first).unwrap()).then_some(()));
    old.renew().unwrap();
    let (_, mut old_journal) = old.journal(RUN).unwrap();
    commit(&mut old_journal, 1).unwrap();

    let new = lead(&second, LONG);
    assert!(new.fence() > old.fence());
    assert!(matches!(first.acquire("x", LONG), Ok(Election::Held { holder }) if holder == "leader"));
    let writes =
        [commit(&mut old_journal, 9), old.renew(), old.release(), old.put_run(RUN, b""), old.remove_run(RUN)];
    assert!(writes.iter().all(|write| write.as_ref().is_err_and(StoreError::is_fenced)), "{writes:?}");

    let (records, mut journal) = new.journal(RUN).unwrap();
    assert_eq!(bytes(records), [1]);
    commit(&mut journal, 2).unwrap();
    assert_eq!(bytes(first.records(RUN).unwrap()), [1, 2]);
    new.release().unwrap();
    assert!(matches!(first.acquire("x", LONG), Ok(Election::Won(_))));
}

#[test]
fn a_journal_rides_out_an_outage_and_writes_again_what_was_lost() {
    let mut server = Server::start();
    let store = server.store("s");
    let (_, mut journal) = lead(&store, LONG).journal(RUN).unwrap();
    commit(&mut journal, 1).unwrap();
    server.kill();
    assert!(commit(&mut journal, 2).unwrap_err().is_away());
    assert!(store.runs().unwrap_err().is_away());
    server.process = Server::spawn(server.folder.path().into());
    eventually(|| journal.commit(&[]).ok());

    query::<()>(&store, &["FLUSHALL"]);
    commit(&mut journal, 3).unwrap();
    assert_eq!(bytes(store.records(RUN).unwrap()), [1, 2, 3]);
}

#[test]
fn runs_and_blobs_are_kept_encrypted_and_removed_whole() {
    let server = Server::start();
    let store = server.store("s");
    let lease = lead(&store, LONG);
    let large = b"hunter2".repeat(200_000);
    lease.put_run(RUN, b"hunter2").unwrap();
    for content in [&large[..], b"", b"hunter2"] {
        lease.put_blob(RUN, "hunter2", content, Limit::Holds).unwrap();
        assert_eq!(store.get_blob(RUN, "hunter2").unwrap().unwrap(), content);
    }
    assert_eq!(query::<u32>(&store, &["HLEN", &store.run_key("blobs", RUN)]), 2);
    assert_eq!(store.runs().unwrap(), [(RUN, b"hunter2".to_vec())]);
    for file in std::fs::read_dir(server.folder.path().join("appendonlydir")).unwrap() {
        assert!(!String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()).contains("hunter2"));
    }
    lease.remove_blob(RUN, "hunter2").unwrap();
    assert_eq!(store.get_blob(RUN, "hunter2").unwrap(), None);

    lease.put_blob(RUN, "plan", b"x", Limit::Holds).unwrap();
    commit(&mut lease.journal(RUN).unwrap().1, 1).unwrap();
    lease.release().unwrap();
    assert!(matches!(server.store("other").runs(), Err(StoreError::Secret)));
    lease.remove_run(RUN).unwrap();
    assert_eq!(query::<Vec<String>>(&store, &["KEYS", "*"]), [store.key("fence")]);
}

#[test]
fn names_each_setting_that_could_lose_data() {
    let server = Server::start();
    let store = server.store("s");
    assert_eq!(store.warnings().unwrap(), [""; 0]);
    for (name, value) in
        [("appendfsync", "everysec"), ("maxmemory-policy", "allkeys-lru"), ("appendonly", "no")]
    {
        query::<()>(&store, &["CONFIG", "SET", name, value]);
        assert!(
            store.warnings().unwrap().iter().any(|warning| warning.contains(&format!("Set `{name} "))),
            "{name}"
        );
    }
}

#[test]
fn a_full_redis_refuses_new_blobs_and_takes_all_that_ends_a_run() {
    let server = Server::start();
    let store = server.store("s");
    query::<()>(&store, &["CONFIG", "SET", "maxmemory", "8mb"]);
    let refusal = lead(&store, LONG).put_blob(RUN, "bundle", &vec![0; 12 << 20], Limit::Holds).unwrap_err();
    assert!(refusal.is_full() && !refusal.is_away(), "{refusal}");
    assert_eq!(query::<u32>(&store, &["HLEN", &store.run_key("blobs", RUN)]), 0);

    query::<()>(&store, &["CONFIG", "SET", "maxmemory", "1"]);
    let lease = lead(&store, LONG);
    assert!(lease.put_blob(RUN, "plan", b"x", Limit::Holds).unwrap_err().is_full());
    lease.renew().unwrap();
    lease.sort_runs().unwrap();
    lease.put_run(RUN, b"record").unwrap();
    commit(&mut lease.journal(RUN).unwrap().1, 1).unwrap();
    lease.put_blob(RUN, "state", b"x", Limit::Yields).unwrap();
    assert_eq!(store.get_blob(RUN, "state").unwrap().unwrap(), b"x");
    lease.remove_run(RUN).unwrap();
    assert!(store.runs().unwrap().is_empty());
}

#[test]
fn a_new_leader_removes_the_blobs_of_a_run_that_was_never_recorded() {
    let server = Server::start();
    let store = server.store("s");
    let (lease, orphan) = (lead(&store, LONG), RunId(8));
    for run in [RUN, orphan] {
        lease.put_blob(run, "bundle", b"x", Limit::Holds).unwrap();
    }
    lease.put_run(RUN, b"record").unwrap();
    lead(&store, LONG).sort_runs().unwrap();
    assert_eq!([RUN, orphan].map(|run| store.get_blob(run, "bundle").unwrap().is_some()), [true, false]);
}

#[test]
fn after_a_leader_with_a_fallback_only_the_new_key_opens_anything() {
    let server = Server::start();
    let lease = lead(&server.store("old"), LONG);
    lease.sort_runs().unwrap();
    lease.put_run(RUN, b"record").unwrap();
    lease.put_blob(RUN, "plan", &vec![7; 3 << 19], Limit::Holds).unwrap();
    let (_, mut journal) = lease.journal(RUN).unwrap();
    (1..=3).try_for_each(|byte| commit(&mut journal, byte)).unwrap();
    lease.release().unwrap();

    for (fallback, is_right) in [("wrong", false), ("old", true), ("old", true)] {
        let lease = lead(&server.store_with("new", Some(fallback), ""), LONG);
        assert_eq!(lease.sort_runs().is_ok(), is_right);
        lease.release().unwrap();
    }
    let (old, new) = (server.store("old"), server.store("new"));
    assert!(old.runs().is_err() && old.get_blob(RUN, "plan").is_err() && old.records(RUN).is_err());
    assert_eq!(new.runs().unwrap(), [(RUN, b"record".to_vec())]);
    assert_eq!(new.get_blob(RUN, "plan").unwrap().unwrap(), vec![7; 3 << 19]);
    commit(&mut lead(&new, LONG).journal(RUN).unwrap().1, 4).unwrap();
    assert_eq!(bytes(new.records(RUN).unwrap()), [1, 2, 3, 4]);
}

#[test]
fn a_user_without_info_is_warned_and_still_tells_a_replica() {
    let server = Server::start();
    let admin = server.store("s");
    query::<()>(&admin, &["ACL", "SETUSER", "app", "on", ">fake", "~nigari:*", "+@all", "-@dangerous"]);
    let store = server.store_with("s", None, "user=app&pass=fake");
    assert!(store.warnings().unwrap()[0].contains("does not show its settings"));
    lead(&store, LONG).put_run(RUN, b"record").unwrap();
    // Port 0 leads nowhere.
    query::<()>(&admin, &["REPLICAOF", "127.0.0.1", "0"]);
    assert!(eventually(|| store.runs().err()).to_string().contains("it is a replica"));
}

#[test]
fn every_store_keeps_and_removes_a_run_alike() {
    use crate::{DiskStore, MemoryStore, RunStore};

    let (server, folder) = (Server::start(), tempfile::tempdir().unwrap());
    let Ok(Election::Won(memory)) = MemoryStore::default().acquire("leader", LONG) else { panic!() };
    let disk = DiskStore::new(folder.path().join("runs"), Default::default());
    for store in [&lead(&server.store("s"), LONG) as &dyn RunStore, &*memory, &disk] {
        store.put_run(RUN, b"record").unwrap();
        store.put_blob(RUN, "plan", b"{}", Limit::Holds).unwrap();
        commit(&mut store.open_journal(RUN).unwrap().1, 1).unwrap();
        store.release().unwrap();
        assert!(matches!(&store.runs().unwrap()[..], [run] if run.record.as_deref() == Some(b"record")));
        assert_eq!(store.get_blob(RUN, "plan").unwrap().unwrap(), b"{}");
        assert_eq!(bytes(store.records(RUN).unwrap()), [1]);
        store.remove_run(RUN).unwrap();
        assert!(store.runs().unwrap().is_empty() && store.records(RUN).unwrap().is_empty());
        assert_eq!(store.get_blob(RUN, "plan").unwrap(), None);
    }
}
