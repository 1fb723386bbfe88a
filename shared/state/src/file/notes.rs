//! The file's top-level `nigari` key.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::read::{ReadError, parse};
use crate::{Doubt, Notes, UnfinishedRun};

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct NotesRecord {
    version: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unfinished: Option<UnfinishedRecord>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    doubts: Vec<DoubtRecord>,
}

#[derive(Serialize, Deserialize)]
struct UnfinishedRecord {
    run: String,
    journal: String,
    started: Timestamp,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    next: Vec<DoubtRecord>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    detached: bool,
}

#[derive(Serialize, Deserialize)]
struct DoubtRecord {
    address: String,
    provider: String,
    attempt: String,
    run: String,
    worker: String,
    time: Timestamp,
    planned: BTreeMap<String, String>,
    depose: Option<String>,
    dependencies: Vec<String>,
    create_before_destroy: bool,
}

pub(super) fn encode(notes: &Notes) -> NotesRecord {
    let unfinished = notes.unfinished.as_ref().map(|note| UnfinishedRecord {
        run: note.run.clone(),
        journal: note.journal.clone(),
        started: note.started,
        next: note.next.iter().map(encode_doubt).collect(),
        detached: note.detached,
    });
    NotesRecord { version: VERSION, unfinished, doubts: notes.doubts.values().map(encode_doubt).collect() }
}

fn encode_doubt(doubt: &Doubt) -> DoubtRecord {
    DoubtRecord {
        address: doubt.addr.to_string(),
        provider: doubt.provider.to_string(),
        attempt: doubt.attempt.clone(),
        run: doubt.run.clone(),
        worker: doubt.worker.clone(),
        time: doubt.time,
        planned: doubt.planned.clone(),
        depose: doubt.depose.as_ref().map(ToString::to_string),
        dependencies: doubt.dependencies.iter().map(ToString::to_string).collect(),
        create_before_destroy: doubt.create_before_destroy,
    }
}

pub(super) fn decode(json: &RawValue) -> Result<Notes, ReadError> {
    #[derive(Deserialize)]
    struct Header {
        version: u64,
    }
    let invalid = |cause: String| ReadError::Invalid { place: "the \"nigari\" key".to_owned(), cause };
    let Header { version } = serde_json::from_str(json.get()).map_err(|error| invalid(error.to_string()))?;
    if version != VERSION {
        return Err(ReadError::NotesVersion(version));
    }
    let record: NotesRecord = serde_json::from_str(json.get()).map_err(|error| invalid(error.to_string()))?;
    let doubts = record.doubts.into_iter().map(|doubt| decode_doubt(doubt).map(|d| (d.addr.clone(), d)));
    let unfinished = record.unfinished.map(decode_unfinished).transpose().map_err(invalid)?;
    Ok(Notes { unfinished, doubts: doubts.collect::<Result<_, _>>().map_err(invalid)? })
}

fn decode_unfinished(record: UnfinishedRecord) -> Result<UnfinishedRun, String> {
    let UnfinishedRecord { run, journal, started, next, detached } = record;
    Ok(UnfinishedRun {
        run,
        journal,
        started,
        detached,
        next: next.into_iter().map(decode_doubt).collect::<Result<_, _>>()?,
    })
}

fn decode_doubt(record: DoubtRecord) -> Result<Doubt, String> {
    Ok(Doubt {
        addr: parse(&record.address)?,
        provider: parse(&record.provider)?,
        attempt: record.attempt,
        run: record.run,
        worker: record.worker,
        time: record.time,
        planned: record.planned,
        depose: record.depose.as_deref().map(parse).transpose()?,
        dependencies: record.dependencies.iter().map(|text| parse(text)).collect::<Result<_, _>>()?,
        create_before_destroy: record.create_before_destroy,
    })
}
