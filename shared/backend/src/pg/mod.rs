//! The `pg` backend: a row for each workspace, locked with PostgreSQL's advisory locks.

mod connection;
mod password;

use std::error::Error as _;
use std::io;
use std::time::Duration;

use nigari_value::Type;
use postgres::Client;

use self::connection::Connector;
use crate::arguments::{Arguments, object_type};
use crate::bytes::{Backend, ByteStore, Expected, Payload, expect_holder};
use crate::{DEFAULT_WORKSPACE, Error, LockInfo, Result};

/// An advisory lock carries no data, so its holder's session is named with this and the lock's id.
const SESSION_PREFIX: &str = "nigari ";

const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) const PLACE_VARIABLES: &[(&str, &str)] =
    &[("schema_name", "PG_SCHEMA_NAME"), ("table_name", "PG_TABLE_NAME"), ("index_name", "PG_INDEX_NAME")];

pub(crate) fn schema() -> Type {
    object_type(&[
        (Type::String, "conn_str schema_name table_name index_name"),
        (Type::Bool, "skip_schema_creation skip_table_creation skip_index_creation"),
    ])
}

pub(crate) struct Pg {
    connector: Connector,
    client: Option<Client>,
    /// Quoted, with its schema.
    table: String,
    /// Statements that create what is missing, each with a query that tells whether it exists.
    setup: Vec<(&'static str, String, String)>,
    /// The key that stands in for the id of a row that does not exist yet.
    creation_key: i64,
    workspace: String,
    expected: Expected,
    /// The id of the lock that this store holds, or must take again after losing its connection.
    held: Option<String>,
    /// The server process and lock id of the session in which this store last took the lock.
    session: Option<(i32, String)>,
    /// Whether the lock is the creation lock, for want of a row.
    lacks_row: bool,
}

fn quote(identifier: &str) -> String {
    format!("\"{}\"", identifier.replace('"', "\"\""))
}

fn fnv1(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| hash.wrapping_mul(0x0100_0193) ^ u32::from(byte))
}

impl From<postgres::Error> for Error {
    fn from(error: postgres::Error) -> Self {
        failure("use the state's database", &error)
    }
}

/// Sorts an error by its SQLSTATE, or by whether the network caused it.
fn failure(action: &str, error: &postgres::Error) -> Error {
    let cause = error.source().map_or_else(|| error.to_string(), |source| format!("{error}: {source}"));
    let is_network = error.source().is_none_or(|source| {
        source.downcast_ref::<io::Error>().is_some_and(|error| error.kind() != io::ErrorKind::InvalidData)
    });
    match error.code().map(|state| state.code()) {
        Some("28000" | "28P01" | "42501") => Error::denied(action, cause),
        Some("3D000" | "3F000" | "42P01") => Error::missing(action, cause),
        // Connections, rollbacks, resources, shutdowns, and a primary that has become a replica.
        Some(code) if ["08", "40", "53", "57", "25006"].iter().any(|class| code.starts_with(class)) => {
            Error::failed(action, cause)
        }
        None if is_network => Error::failed(action, cause),
        _ => Error::rejected(action, cause),
    }
}

impl Pg {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let variable = |name: &str| format!("PG_{}", name.to_uppercase());
        let name =
            |name, default: &str| arguments.text(name, &[&variable(name)]).unwrap_or(default.to_owned());
        let creates = |name| arguments.flag(name, &[&variable(name)]).map(|skip| !skip);
        let schema_name = name("schema_name", "terraform_remote_state");
        let table_name = name("table_name", "states");
        let schema = quote(&schema_name);
        let table = format!("{schema}.{}", quote(&table_name));
        let index = quote(&name("index_name", "states_by_name"));

        const RELATION_EXISTS: &str = "SELECT to_regclass($1) IS NOT NULL";
        let mut setup = Vec::new();
        if creates("skip_schema_creation")? {
            let create = format!("CREATE SCHEMA IF NOT EXISTS {schema}");
            setup.push(("SELECT to_regnamespace($1) IS NOT NULL", schema.clone(), create));
        }
        if creates("skip_table_creation")? {
            let create = format!(
                "CREATE SEQUENCE IF NOT EXISTS public.global_states_id_seq AS bigint;
                 CREATE TABLE IF NOT EXISTS {table} (
                     id bigint NOT NULL DEFAULT nextval('public.global_states_id_seq') PRIMARY KEY,
                     name text UNIQUE,
                     data text
                 )"
            );
            setup.push((RELATION_EXISTS, table.clone(), create));
        }
        if creates("skip_index_creation")? {
            let create = format!("CREATE UNIQUE INDEX IF NOT EXISTS {index} ON {table} (name)");
            setup.push((RELATION_EXISTS, format!("{schema}.{index}"), create));
        }
        Ok(Self {
            connector: Connector::new(arguments)?,
            client: None,
            creation_key: -i64::from(fnv1(&format!("{schema_name}\0{table_name}"))),
            table,
            setup,
            workspace: DEFAULT_WORKSPACE.to_owned(),
            expected: Expected::default(),
            held: None,
            session: None,
            lacks_row: false,
        })
    }

    /// Runs `work` on the connection. If that was lost meanwhile, it is made again, and with it the lock.
    fn with_client<T>(&mut self, work: impl Fn(&Self, &mut Client) -> Result<T>) -> Result<T> {
        loop {
            let is_old = self.client.is_some();
            let mut client = self.client.take().map_or_else(|| self.connect(), Ok)?;
            match work(self, &mut client) {
                Err(error @ Error::Failed { .. }) if is_old => tracing::debug!(%error, "connecting again"),
                outcome @ Err(Error::Failed { .. }) => return outcome,
                outcome => {
                    self.client = Some(client);
                    return outcome;
                }
            }
        }
    }

    fn connect(&mut self) -> Result<Client> {
        let mut client = self.connector.connect()?;
        // The server may not have noticed that the last connection is gone. A successor in the same run has the
        // same name, so the process must match too.
        if let Some((pid, id)) = &self.session {
            let query = "SELECT 1 FROM pg_stat_activity WHERE pid = $1 AND application_name = $2 AND pid <> pg_backend_pid()";
            if client.query_opt(query, &[pid, &format!("{SESSION_PREFIX}{id}")])?.is_some() {
                end_session(&mut client, *pid)?;
            }
        }
        for (exists, name, create) in &self.setup {
            let is_there = |client: &mut Client| client.query_one(*exists, &[name])?.try_get::<_, bool>(0);
            // Roots that are initialised together race to create it, and the losers get an error.
            if !is_there(&mut client)? && client.batch_execute(create).is_err() && !is_there(&mut client)? {
                client.batch_execute(create)?;
            }
        }
        if let Some(id) = self.held.clone() {
            self.session = Some((own_process(&mut client)?, id.clone()));
            if !self.acquire(&mut client, &id)? {
                return Err(Error::Conflict(format!("the lock of {}", self.key(&self.workspace))));
            }
        }
        Ok(client)
    }

    fn row_id(&self, client: &mut Client) -> Result<Option<i64>> {
        let query = format!("SELECT id::bigint FROM {} WHERE name = $1", self.table);
        Ok(client.query_opt(&query, &[&self.workspace])?.map(|row| row.try_get(0)).transpose()?)
    }

    /// Takes the row's lock, or the creation lock while there is no row. Returns whether that worked.
    fn acquire(&self, client: &mut Client, id: &str) -> Result<bool> {
        let try_key = |client: &mut Client, key: i64| -> Result<bool> {
            Ok(client.query_one("SELECT pg_try_advisory_lock($1)", &[&key])?.try_get(0)?)
        };
        client.execute(
            "SELECT set_config('application_name', $1, false)",
            &[&format!("{SESSION_PREFIX}{id}")],
        )?;
        // Whoever holds the creation lock may have inserted this row since, so it is needed in either case.
        // Others take it for an instant while they lock other workspaces, which is no reason to give up.
        let mut attempts = 1..5;
        while !try_key(client, self.creation_key)? {
            if attempts.next().is_none() {
                return Ok(false);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        let Some(row) = self.row_id(client)? else { return Ok(true) };
        let taken = try_key(client, row)?;
        client.execute("SELECT pg_advisory_unlock($1)", &[&self.creation_key])?;
        Ok(taken)
    }

    /// The server process of the other session that holds the lock, and what can be told about it.
    fn holder(&self, client: &mut Client) -> Result<Option<(i32, Box<LockInfo>)>> {
        let key = self.row_id(client)?.unwrap_or(self.creation_key);
        let query = "
            SELECT pid, coalesce(application_name, ''), concat(usename, '@', host(client_addr)),
                   coalesce(extract(epoch FROM backend_start), 0)::bigint
            FROM pg_locks JOIN pg_stat_activity USING (pid)
            WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND datname = current_database()
              AND pid <> pg_backend_pid() AND (classid::bigint << 32 | objid::bigint) IN ($1, $2)
            ORDER BY classid LIMIT 1";
        let Some(row) = client.query_opt(query, &[&key, &self.creation_key])? else { return Ok(None) };
        let (pid, session): (i32, &str) = (row.try_get(0)?, row.try_get(1)?);
        let info = LockInfo {
            id: session.strip_prefix(SESSION_PREFIX).map_or_else(|| format!("session-{pid}"), str::to_owned),
            who: row.try_get(2)?,
            created: jiff::Timestamp::from_second(row.try_get(3)?).unwrap_or_default(),
            path: self.key(&self.workspace),
            ..LockInfo::default()
        };
        Ok(Some((pid, Box::new(info))))
    }
}

fn own_process(client: &mut Client) -> Result<i32> {
    Ok(client.query_one("SELECT pg_backend_pid()", &[])?.try_get(0)?)
}

/// Ends a session, and so its locks, and waits until it is gone.
fn end_session(client: &mut Client, pid: i32) -> Result<()> {
    client.execute("SELECT pg_terminate_backend($1)", &[&pid])?;
    for _ in 0..100 {
        if client.query("SELECT 1 FROM pg_locks WHERE pid = $1 LIMIT 1", &[&pid])?.is_empty() {
            return Ok(());
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    Err(Error::failed("unlock the state", format!("the database session {pid} does not end")))
}

impl Backend for Pg {
    fn workspaces(mut self: Box<Self>) -> Result<Vec<String>> {
        self.with_client(|pg, client| {
            let rows = client.query(&format!("SELECT name FROM {}", pg.table), &[])?;
            rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
        })
    }

    fn key(&self, workspace: &str) -> String {
        format!("{}/{}/{workspace}", self.connector.database(), self.table.replace('"', ""))
    }

    fn open(mut self: Box<Self>, workspace: &str) -> Result<Box<dyn ByteStore>> {
        workspace.clone_into(&mut self.workspace);
        Ok(self)
    }
}

impl ByteStore for Pg {
    fn read(&mut self) -> Result<Option<Vec<u8>>> {
        let text: Option<String> = self.with_client(|pg, client| {
            let row = client
                .query_opt(&format!("SELECT data FROM {} WHERE name = $1", pg.table), &[&pg.workspace])?;
            Ok(row.map(|row| row.try_get(0)).transpose()?.flatten())
        })?;
        let text = text.unwrap_or_default();
        self.expected.confirm(Expected::digest(text.as_bytes()));
        Ok(Some(text.into_bytes()))
    }

    fn write(&mut self, payload: &Payload) -> Result<()> {
        let text =
            str::from_utf8(payload.bytes).map_err(|error| Error::rejected("encode the state", error))?;
        let digest = Expected::digest(text.as_bytes());
        self.expected.attempt(&digest);
        self.with_client(|pg, client| {
            let Pg { table, workspace, .. } = pg;
            let mut transaction = client.transaction()?;
            let query = format!("SELECT md5(coalesce(data, '')) FROM {table} WHERE name = $1 FOR UPDATE");
            let found: Option<String> =
                transaction.query_opt(&query, &[workspace])?.map(|row| row.try_get(0)).transpose()?;
            if !pg.expected.allows(found.as_ref().unwrap_or(&Expected::digest(&[]))) {
                return Err(Error::Conflict(pg.key(workspace)));
            }
            if found.is_some() {
                transaction
                    .execute(&format!("UPDATE {table} SET data = $2 WHERE name = $1"), &[workspace, &text])?;
                return Ok(transaction.commit()?);
            }
            transaction
                .execute(&format!("INSERT INTO {table} (name, data) VALUES ($1, $2)"), &[workspace, &text])?;
            transaction.commit()?;
            // The creation lock keeps every workspace of the table locked: trade it for the new row's.
            if let (Some(_), Some(row)) = (&pg.held, pg.row_id(client)?) {
                client.execute("SELECT pg_advisory_lock($1)", &[&row])?;
                client.execute("SELECT pg_advisory_unlock($1)", &[&pg.creation_key])?;
            }
            Ok(())
        })?;
        self.expected.confirm(digest);
        self.lacks_row = false;
        Ok(())
    }

    fn delete(&mut self) -> Result<()> {
        self.with_client(|pg, client| {
            Ok(client
                .execute(&format!("DELETE FROM {} WHERE name = $1", pg.table), &[&pg.workspace])
                .map(drop)?)
        })
    }

    fn try_lock(&mut self, info: &LockInfo) -> Result<()> {
        self.with_client(|pg, client| {
            if pg.acquire(client, &info.id)? {
                return Ok(());
            }
            match pg.holder(client)? {
                // The run's earlier process is frozen, or the server has not noticed its death yet.
                Some((pid, holder)) if holder.id == info.id => {
                    end_session(client, pid)?;
                    if pg.acquire(client, &info.id)? { Ok(()) } else { Err(Error::Locked(None)) }
                }
                other => Err(Error::Locked(other.map(|(_, holder)| holder))),
            }
        })?;
        self.held = Some(info.id.clone());
        let (pid, row) = self.with_client(|pg, client| Ok((own_process(client)?, pg.row_id(client)?)))?;
        (self.session, self.lacks_row) = (Some((pid, info.id.clone())), row.is_none());
        Ok(())
    }

    fn awaits_first_write(&self) -> bool {
        self.lacks_row
    }

    fn unlock(&mut self) -> Result<()> {
        if self.held.take().is_none() {
            return Ok(());
        }
        self.with_client(|_, client| Ok(client.batch_execute("SELECT pg_advisory_unlock_all()")?))
    }

    fn force_unlock(&mut self, id: &str) -> Result<()> {
        self.with_client(|pg, client| {
            let (pid, holder) = pg.holder(client)?.unzip();
            expect_holder(holder, id)?;
            pid.into_iter().try_for_each(|pid| end_session(client, pid))
        })
    }
}
