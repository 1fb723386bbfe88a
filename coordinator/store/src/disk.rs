//! A journal in one append-only file: a header, then one checksummed frame for each commit.
//!
//! The file grows by whole blocks of zeros, so most syncs have no metadata to write, and a full disk usually
//! shows before a result needs the room.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nigari_scheduler::Record;

use crate::journal::{Sink, decode};
use crate::{Journal, StoreError};

const MAGIC: &[u8] = b"nigari journal\n";
const HEADER: usize = MAGIC.len() + 4;
/// Begins each frame, before the length and the checksum of its records.
const FRAME: [u8; 4] = *b"\xffNJ\xfe";
const GROWTH: usize = 64 * 1024;

/// Starts a journal. One that exists is never replaced: it has to be folded and removed first.
pub fn create(path: &Path) -> Result<Journal, StoreError> {
    let open = || {
        fs::create_dir_all(folder(path))?;
        // Results hold sensitive values, as the state does.
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
        File::open(folder(path))?.sync_all()?;
        Ok(file)
    };
    let file = open().map_err(|cause| error(path, cause))?;
    Journal::start(FileSink { path: path.to_owned(), file, end: 0, allocated: 0 })
}

/// The records of a journal, or `None` if there is no such file. A last frame that was written only in part is
/// left out: nothing has acted on it.
pub fn read(path: &Path) -> Result<Option<Vec<Record>>, StoreError> {
    let bytes = match fs::read(path) {
        Ok(bytes) => bytes,
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(cause) => return Err(error(path, cause)),
    };
    let mut records = Vec::new();
    let version =
        bytes.strip_prefix(MAGIC).and_then(<[u8]>::first_chunk).map(|bytes| u32::from_le_bytes(*bytes));
    let mut offset = match version {
        Some(Record::VERSION) => HEADER,
        _ if is_torn_header(&bytes) => 0,
        Some(found) => return Err(StoreError::Version { found }),
        None => return Err(StoreError::NotAJournal { path: path.to_owned() }),
    };
    while let Some((batch, size)) = frame(&bytes[offset..]) {
        decode(batch, &mut records)?;
        offset += size;
    }
    // A frame is begun only once the one before is durable, so an intact one proves that this was no torn write.
    if (offset + HEADER..bytes.len()).any(|later| offset > 0 && frame(&bytes[later..]).is_some()) {
        return Err(StoreError::Damaged { path: path.to_owned(), offset });
    }
    Ok(Some(records))
}

pub fn remove(path: &Path) -> Result<(), StoreError> {
    match fs::remove_file(path) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(error(path, cause)),
        _ => Ok(()),
    }
}

struct FileSink {
    path: PathBuf,
    file: File,
    /// Of the last frame.
    end: usize,
    allocated: usize,
}

impl Sink for FileSink {
    fn commit(&mut self, records: &[u8], _: &dyn Fn(String) -> bool) -> Result<(), StoreError> {
        let length = u32::try_from(records.len()).map_err(StoreError::encoding)?;
        let mut bytes = if self.end == 0 { header() } else { Vec::new() };
        bytes.extend([FRAME, length.to_le_bytes(), crc32fast::hash(records).to_le_bytes()].as_flattened());
        bytes.extend(records);
        let end = self.end + bytes.len();
        if end > self.allocated {
            self.allocated = end.next_multiple_of(GROWTH);
            bytes.resize(self.allocated - self.end, 0);
        }
        let written = self.file.write_all_at(&bytes, self.end as u64).and_then(|()| self.file.sync_data());
        self.end = end;
        written.map_err(|cause| error(&self.path, cause))
    }
}

fn header() -> Vec<u8> {
    [MAGIC, &Record::VERSION.to_le_bytes()].concat()
}

/// Whether the file ends, or turns to zeros, within its header.
fn is_torn_header(bytes: &[u8]) -> bool {
    let matching = bytes.iter().zip(header()).take_while(|(found, expected)| **found == *expected).count();
    bytes[matching..].iter().all(|&byte| byte == 0)
}

/// The records of the intact frame at the start of `bytes`, and the frame's size.
fn frame(bytes: &[u8]) -> Option<(&[u8], usize)> {
    let (length, rest) = bytes.strip_prefix(&FRAME)?.split_first_chunk()?;
    let (checksum, rest) = rest.split_first_chunk()?;
    let records = rest.get(..u32::from_le_bytes(*length) as usize).filter(|records| !records.is_empty())?;
    let size = bytes.len() - rest.len() + records.len();
    (crc32fast::hash(records) == u32::from_le_bytes(*checksum)).then_some((records, size))
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn error(path: &Path, cause: io::Error) -> StoreError {
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            StoreError::DiskFull { path: path.to_owned() }
        }
        _ => StoreError::Disk { path: path.to_owned(), cause: Arc::new(cause) },
    }
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;

    use super::*;
    use crate::{Health, Urgency};

    /// Writes each serial in a frame of its own, and gives the file without its zeros.
    fn written(path: &Path, serials: u64) -> Vec<u8> {
        let journal = create(path).unwrap();
        for serial in 1..=serials {
            journal.append(&Record::Saving { serial, has_gap: false }, Urgency::Soon);
            block_on(journal.flush()).unwrap();
        }
        let mut bytes = fs::read(path).unwrap();
        bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).unwrap() + 1);
        bytes
    }

    fn serials(path: &Path) -> Vec<u64> {
        let serial = |record| match record {
            Record::Saving { serial, .. } => serial,
            other => panic!("{other:?}"),
        };
        read(path).unwrap().unwrap().into_iter().map(serial).collect()
    }

    #[test]
    fn keeps_the_order_of_many_appends_and_is_never_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/journal");
        assert!(read(&path).unwrap().is_none());
        let journal = create(&path).unwrap();
        for serial in 0..20_000 {
            journal.append(&Record::Saving { serial, has_gap: false }, Urgency::Now);
        }
        block_on(journal.flush()).unwrap();
        assert!(create(&path).is_err());
        assert_eq!(serials(&path), (0..20_000).collect::<Vec<_>>());
        remove(&path).unwrap();
        assert!(read(&path).unwrap().is_none());
    }

    #[test]
    fn a_write_torn_at_any_byte_loses_only_its_own_frame() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let bytes = written(&path, 3);
        let frame_size = (bytes.len() - HEADER) / 3;
        for cut in 0..=bytes.len() {
            for zeros in [0, 100] {
                fs::write(&path, [&bytes[..cut], &vec![0; zeros]].concat()).unwrap();
                let whole = cut.saturating_sub(HEADER) / frame_size;
                assert_eq!(serials(&path), (1..=whole as u64).collect::<Vec<_>>(), "cut at {cut}");
            }
        }
    }

    #[test]
    fn refuses_damage_before_the_end_and_other_formats() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let bytes = written(&path, 3);
        let with = |offset: usize, byte| {
            let mut bytes = bytes.clone();
            bytes[offset] = byte;
            fs::write(&path, bytes).unwrap();
            read(&path).unwrap_err()
        };
        assert!(matches!(with(HEADER + 14, 0), StoreError::Damaged { offset: HEADER, .. }));
        assert!(matches!(with(MAGIC.len(), 9), StoreError::Version { found: 9 }));
        assert!(matches!(with(0, b'x'), StoreError::NotAJournal { .. }));
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_full_disk_fails_the_journal() {
        let path = PathBuf::from("/dev/full");
        let file = OpenOptions::new().write(true).open(&path).unwrap();
        let journal = Journal::start(FileSink { path, file, end: 0, allocated: 0 }).unwrap();
        journal.append(&Record::Saving { serial: 1, has_gap: false }, Urgency::Now);
        assert!(matches!(block_on(journal.flush()), Err(StoreError::DiskFull { .. })));
        assert!(matches!(journal.progress().borrow().health, Health::Failed(_)));
    }
}
