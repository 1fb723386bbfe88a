//! A journal in a [`Log`], with one frame for each commit.
//!
//! An encrypted journal has a random key of its own. Its first frame holds that key, encrypted as the state is.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use nigari_log::{Log, Piece, pieces};
use nigari_scheduler::Record;

use crate::cipher::{Cipher, random};
use crate::format::{VERSION, decode, encode};
use crate::{Sink, StoreError};

const MAGIC: &[u8] = b"nigari journal\n";
const ENCRYPTED_MAGIC: &[u8] = b"nigari secrets\n";
const HEADER: usize = MAGIC.len() + 4;

/// Encrypts or decrypts a journal's key.
pub type KeyCipher<'a> = &'a dyn Fn(&[u8]) -> Result<Vec<u8>, String>;

/// Starts a journal. One that exists is never replaced: it has to be folded and removed first.
pub fn create(path: &Path, encrypt: Option<KeyCipher>) -> Result<Box<dyn Sink>, StoreError> {
    let secret = hex::encode(random::<32>()?);
    let key = encrypt.map(|encrypt| encrypt(secret.as_bytes())).transpose();
    let key = key.map_err(|cause| StoreError::Key { path: path.to_owned(), verb: "encrypted", cause })?;
    let header = header(if key.is_some() { ENCRYPTED_MAGIC } else { MAGIC });
    let log = Log::create(path, &header).map_err(|cause| error(path, cause))?;
    let mut sink = FileSink { path: path.to_owned(), log, cipher: None };
    if let Some(key) = key {
        sink.cipher = Some(Cipher::new(&secret)?);
        sink.write_frame(&key)?;
    }
    Ok(Box::new(sink))
}

/// The records of a journal, or `None` if there is no such file. A last frame that was written only in part is
/// left out: nothing has acted on it.
pub fn read(path: &Path, decrypt: KeyCipher) -> Result<Option<Vec<Record>>, StoreError> {
    let bytes = match fs::read(path) {
        Ok(bytes) => bytes,
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(cause) => return Err(error(path, cause)),
    };
    let mut records = Vec::new();
    let rest = [MAGIC, ENCRYPTED_MAGIC].into_iter().find_map(|magic| bytes.strip_prefix(magic));
    let version = rest.and_then(<[u8]>::first_chunk).map(|bytes| u32::from_le_bytes(*bytes));
    match version {
        Some(VERSION) => {}
        _ if is_torn_header(&bytes) => return Ok(Some(records)),
        Some(found) => return Err(StoreError::Version { found }),
        None => return Err(StoreError::NotAJournal { path: path.to_owned() }),
    }
    let damaged = |offset| StoreError::Damaged { path: path.to_owned(), offset };
    let (mut pieces, mut cipher) = (pieces(&bytes, HEADER), None::<Cipher>);
    while let Some(piece) = pieces.next() {
        let (offset, content) = match piece {
            Piece::Frame { offset, content } => (offset, content),
            // A frame is begun only once the one before is durable, so a later one proves that this is no torn write.
            Piece::Damage { offset } if pieces.next().is_some() => return Err(damaged(offset)),
            Piece::Damage { .. } => break,
        };
        if let Some(cipher) = &cipher {
            let opened = cipher.open("journal", &offset.to_string(), content.to_vec());
            decode(&opened.map_err(|_| damaged(offset))?, &mut records)?;
        } else if bytes.starts_with(ENCRYPTED_MAGIC) {
            let secret = decrypt(content).map_err(|cause| StoreError::Key {
                path: path.to_owned(),
                verb: "decrypted",
                cause,
            })?;
            cipher = Some(Cipher::new(&String::from_utf8_lossy(&secret))?);
        } else {
            decode(content, &mut records)?;
        }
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
    log: Log,
    cipher: Option<Cipher>,
}

impl Sink for FileSink {
    fn commit(&mut self, records: &[Record]) -> Result<(), StoreError> {
        let records = &encode(records)?;
        match &self.cipher {
            Some(cipher) => {
                self.write_frame(&cipher.seal("journal", &self.log.end().to_string(), records)?)
            }
            None => self.write_frame(records),
        }
    }
}

impl FileSink {
    fn write_frame(&mut self, records: &[u8]) -> Result<(), StoreError> {
        self.log.append([records]).map_err(|cause| error(&self.path, cause))
    }
}

fn header(magic: &[u8]) -> Vec<u8> {
    [magic, &VERSION.to_le_bytes()].concat()
}

/// Whether the file ends, or turns to zeros, within its header.
fn is_torn_header(bytes: &[u8]) -> bool {
    [MAGIC, ENCRYPTED_MAGIC].map(header).into_iter().any(|header| {
        let matching = bytes.iter().zip(header).take_while(|(found, expected)| **found == *expected).count();
        bytes[matching..].iter().all(|&byte| byte == 0)
    })
}

pub fn error(path: &Path, cause: io::Error) -> StoreError {
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            StoreError::DiskFull { path: path.to_owned() }
        }
        _ => StoreError::Disk { path: path.to_owned(), cause: Arc::new(cause) },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reverse(key: &[u8]) -> Result<Vec<u8>, String> {
        Ok(key.iter().rev().copied().collect())
    }

    fn read(path: &Path) -> Result<Option<Vec<Record>>, StoreError> {
        super::read(path, &reverse)
    }

    /// Writes each serial in a frame of its own, and gives the file without its zeros.
    fn written(path: &Path, serials: u64, encrypt: Option<KeyCipher>) -> Vec<u8> {
        let mut journal = create(path, encrypt).unwrap();
        for serial in 1..=serials {
            journal.commit(&[Record::Saving { serial, has_gap: false }]).unwrap();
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
        let mut journal = create(&path, None).unwrap();
        let records: Vec<_> = (0..20_000).map(|serial| Record::Saving { serial, has_gap: false }).collect();
        records.chunks(3000).for_each(|batch| journal.commit(batch).unwrap());
        assert!(create(&path, None).is_err());
        assert_eq!(serials(&path), (0..20_000).collect::<Vec<_>>());
        remove(&path).unwrap();
        assert!(read(&path).unwrap().is_none());
    }

    #[test]
    fn a_write_torn_at_any_byte_loses_only_its_own_frame() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let bytes = written(&path, 3, None);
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
        let bytes = written(&path, 3, None);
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

    #[test]
    fn an_encrypted_journal_needs_its_key_and_may_be_torn_at_any_byte() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let bytes = written(&path, 3, Some(&reverse));
        assert_eq!(serials(&path), [1, 2, 3]);
        assert!(matches!(super::read(&path, &|_| Err("no".into())), Err(StoreError::Key { .. })));
        assert!(matches!(super::read(&path, &|key| Ok(key.to_vec())), Err(StoreError::Damaged { .. })));
        let whole_at = |cut| {
            fs::write(&path, &bytes[..cut]).unwrap();
            serials(&path).len()
        };
        assert!((0..bytes.len()).map(whole_at).is_sorted());
        assert_eq!(whole_at(bytes.len() - 1), 2);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_full_disk_fails_the_journal() {
        let path = PathBuf::from("/dev/full");
        let log = Log::in_file(&path, fs::File::options().write(true).open(&path).unwrap(), MAGIC);
        let committed =
            FileSink { path, log, cipher: None }.commit(&[Record::Saving { serial: 1, has_gap: false }]);
        assert!(matches!(committed, Err(StoreError::DiskFull { .. })));
    }
}
