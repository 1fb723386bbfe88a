//! The file of a plan for many roots: a marker and a version; each root's saved plan, encrypted as that root says; an
//! index in JSON; the index's SHA-256; and the index's length as eight bytes, little-endian.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use nigari_encryption::{Encryption, Label};
use nigari_graph::Plan;
use nigari_roots::{Direction, Kind, Link, Links, RootId};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::spool::Spool;
use super::{Estate, Root};
use crate::error::{Error, OrFail, Result};
use crate::{encryption, plan_file};

pub const MARKER: &[u8] = b"nigari roots\n";
const VERSION: u8 = 1;
const HEAD: u64 = MARKER.len() as u64 + 1;
const TAIL: u64 = 40;

#[derive(Serialize, Deserialize)]
struct Index {
    destroy: bool,
    roots: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    path: String,
    offset: u64,
    length: u64,
    /// Positions in the index: of the roots that it reads, and of the others that it waits for.
    reads: Vec<RootId>,
    after: Vec<RootId>,
}

pub struct SavedPlan {
    file: File,
    index: Index,
    summary: String,
}

/// A pipe is not looked into, since that would take its first bytes.
pub fn is_for_many(path: &Path) -> bool {
    let mut start = [0; MARKER.len()];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == MARKER
}

/// A new file is for its owner alone, since a plan holds sensitive values.
pub(super) fn write(path: &Path, estate: &Estate, direction: Direction, spool: &Spool) -> Result {
    let summary = format!("Cannot save the plan as {}", path.display());
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path);
    let mut out = BufWriter::new(file.or_fail(&summary)?);
    out.write_all(&[MARKER, &[VERSION]].concat()).or_fail(&summary)?;
    let (mut index, mut offset) =
        (Index { destroy: direction == Direction::Reverse, roots: Vec::new() }, HEAD);
    for (id, Root { path, context, variables, .. }) in estate.roots.iter().map(|it| &it.root).enumerate() {
        let cipher = encryption::load(context, variables)?.plan;
        let bytes = cipher.encrypt(spool.encoded(id)?, Label::default()).or_fail(&summary)?;
        out.write_all(&bytes).or_fail(&summary)?;
        let targets = |reads| {
            estate
                .links
                .of(id)
                .filter(|link| (link.kind == Kind::Reads) == reads)
                .map(|link| link.target)
                .collect()
        };
        let length = bytes.len() as u64;
        index.roots.push(Entry {
            path: path.clone(),
            offset,
            length,
            reads: targets(true),
            after: targets(false),
        });
        offset += length;
    }
    let index = serde_json::to_vec(&index).or_fail(&summary)?;
    let tail = [&index[..], &Sha256::digest(&index), &(index.len() as u64).to_le_bytes()].concat();
    out.write_all(&tail).and_then(|()| out.flush()).or_fail(&summary)
}

impl SavedPlan {
    pub fn open(path: &Path) -> Result<Self> {
        let summary = format!("Cannot read the plan {}", path.display());
        let file = File::open(path).or_fail(&summary)?;
        let size = file.metadata().or_fail(&summary)?.len();
        if let Some([version @ (0 | 2..)]) = part(&file, HEAD - 1, 1).as_deref() {
            let detail = format!("It has format version {version}, and this nigari reads up to {VERSION}.");
            return Err(Error::new(summary, detail));
        }
        let index = || {
            let end = size.checked_sub(TAIL)?;
            let tail = part(&file, end, TAIL)?;
            let (digest, length) = tail.split_last_chunk()?;
            let length = u64::from_le_bytes(*length);
            let bytes = part(&file, end.checked_sub(length)?, length)?;
            serde_json::from_slice::<Index>(&bytes)
                .ok()
                .filter(|index| Sha256::digest(&bytes).as_slice() == digest && index.is_well_formed(size))
        };
        let index =
            index().ok_or_else(|| Error::new(&summary, "It is damaged or incomplete: make a new one."))?;
        Ok(Self { file, index, summary })
    }

    pub fn paths(&self) -> Vec<String> {
        self.index.roots.iter().map(|entry| entry.path.clone()).collect()
    }

    pub(super) fn direction(&self) -> Direction {
        if self.index.destroy { Direction::Reverse } else { Direction::Forward }
    }

    pub(super) fn links(&self) -> Links {
        self.index.links()
    }

    /// With the encryption that the root's directory has.
    pub(super) fn plan(&self, id: RootId, root: &Root) -> Result<(Plan, Encryption)> {
        let Entry { offset, length, .. } = self.index.roots[id];
        let bytes = part(&self.file, offset, length)
            .ok_or_else(|| Error::new(&self.summary, "It has been cut short."))?;
        plan_file::decode(&root.context, &bytes, &root.variables, &self.summary)
    }
}

impl Index {
    fn is_well_formed(&self, size: u64) -> bool {
        let fits = |entry: &Entry| {
            entry.offset.saturating_add(entry.length) <= size
                && entry.reads.iter().chain(&entry.after).all(|target| *target < self.roots.len())
        };
        self.roots.iter().all(fits) && self.links().find_cycle().is_none()
    }

    fn links(&self) -> Links {
        let mut links = Links::new(self.roots.len());
        for (root, entry) in self.roots.iter().enumerate() {
            for (targets, kind) in [(&entry.reads, Kind::Reads), (&entry.after, Kind::After)] {
                targets.iter().for_each(|&target| links.add(Link { root, target, kind }));
            }
        }
        links
    }
}

fn part(file: &File, offset: u64, length: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; usize::try_from(length).ok()?];
    file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
}
