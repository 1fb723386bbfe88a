//! Unpacks zip and tar archives. Nothing in one can reach outside its folder.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use bzip2::bufread::MultiBzDecoder;
use flate2::read::MultiGzDecoder;
use lzma_rust2::XzReader;
use nigari_config::clean_path;
use tar::EntryType;

use crate::error::{AtPath, Error, Result};
use crate::staging::create_parent;

/// For an archive, and for all that it holds.
pub(crate) const MAX_BYTES: u64 = 8 << 30;
pub(crate) const MAX_ENTRIES: usize = 200_000;
const MAX_LINK_BYTES: u64 = 4096;
const MAX_XZ_MEMORY_KIB: u32 = 1 << 20;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Format {
    Zip,
    TarGzip,
    TarBzip2,
    TarXz,
}

impl Format {
    /// The format that a file name or a bare extension names, if it names an archive.
    pub fn of(name: &str) -> Option<Self> {
        let is = |extension: &str| name == extension || name.ends_with(&format!(".{extension}"));
        let formats = [
            (Self::Zip, ["zip"].as_slice()),
            (Self::TarGzip, &["tar.gz", "tgz"]),
            (Self::TarBzip2, &["tar.bz2", "tar.tbz2"]),
            (Self::TarXz, &["tar.xz", "txz"]),
        ];
        let found = formats.into_iter().find(|(_, extensions)| extensions.iter().copied().any(is));
        found.map(|(format, _)| format)
    }

    /// For an archive whose address says nothing of its format.
    pub fn of_content(archive: &Path) -> Result<Self> {
        let mut start = [0; 2];
        File::open(archive).and_then(|mut file| file.read_exact(&mut start)).map_err(damaged)?;
        Ok(match &start {
            b"\x1f\x8b" => Self::TarGzip,
            b"BZ" => Self::TarBzip2,
            b"\xfd7" => Self::TarXz,
            _ => Self::Zip,
        })
    }
}

/// `folder` must not exist yet.
pub(crate) fn unpack(archive: &Path, format: Format, folder: &Path) -> Result<()> {
    let file = BufReader::new(File::open(archive).at(archive)?);
    fs::create_dir(folder).at(folder)?;
    let mut unpacker = Unpacker { folder, bytes: 0, entries: 0, links: Vec::new() };
    match format {
        Format::Zip => unpacker.zip(file),
        Format::TarGzip => unpacker.tar(MultiGzDecoder::new(file)),
        Format::TarBzip2 => unpacker.tar(MultiBzDecoder::new(file)),
        Format::TarXz => unpacker.tar(XzReader::new_mem_limit(file, true, MAX_XZ_MEMORY_KIB)),
    }?;
    unpacker.make_links()
}

struct Unpacker<'a> {
    folder: &'a Path,
    bytes: u64,
    entries: usize,
    /// Links are made last, so that nothing is written through one.
    links: Vec<(PathBuf, PathBuf)>,
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Archive(format!("it cannot be unpacked ({cause})"))
}

fn escapes(name: &Path) -> Error {
    Error::Archive(format!("{name:?} leads outside its folder"))
}

/// Where an entry goes, with the folders above it made.
pub(crate) fn place(folder: &Path, name: &Path) -> Result<PathBuf> {
    if !name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(escapes(name));
    }
    let path = folder.join(name);
    create_parent(&path)?;
    Ok(path)
}

impl Unpacker<'_> {
    fn zip(&mut self, file: BufReader<File>) -> Result<()> {
        let mut archive = zip::ZipArchive::new(file).map_err(damaged)?;
        for position in 0..archive.len() {
            let entry = archive.by_index(position).map_err(damaged)?;
            let name = PathBuf::from(entry.name().map_err(damaged)?.into_owned());
            if entry.is_dir() {
                self.subfolder(&name)?;
            } else if entry.is_symlink() {
                self.link(&name, io::read_to_string(entry.take(MAX_LINK_BYTES)).map_err(damaged)?.into())?;
            } else {
                self.file(&name, entry.unix_mode().unwrap_or(0o755), entry)?;
            }
        }
        Ok(())
    }

    fn tar(&mut self, stream: impl Read) -> Result<()> {
        for entry in tar::Archive::new(stream.take(MAX_BYTES)).entries().map_err(damaged)? {
            let entry = entry.map_err(damaged)?;
            let name = entry.path().map_err(damaged)?.into_owned();
            match entry.header().entry_type() {
                EntryType::Directory => self.subfolder(&name)?,
                EntryType::Regular => self.file(&name, entry.header().mode().map_err(damaged)?, entry)?,
                EntryType::Symlink => {
                    self.link(&name, entry.link_name().map_err(damaged)?.unwrap_or_default().into_owned())?;
                }
                EntryType::Link => {
                    self.copy(&name, &entry.link_name().map_err(damaged)?.unwrap_or_default())?
                }
                EntryType::XGlobalHeader => {}
                _ => {
                    return Err(Error::Archive(format!("{name:?} is not a file, a folder or a link")));
                }
            }
        }
        Ok(())
    }

    fn place(&mut self, name: &Path) -> Result<PathBuf> {
        self.entries += 1;
        if self.entries > MAX_ENTRIES {
            return Err(Error::Archive(format!("it has more than {MAX_ENTRIES} entries")));
        }
        place(self.folder, name)
    }

    fn subfolder(&mut self, name: &Path) -> Result<()> {
        fs::create_dir_all(self.place(name)?).at(name)
    }

    fn file(&mut self, name: &Path, mode: u32, content: impl Read) -> Result<()> {
        let mode = if mode & 0o111 == 0 { 0o644 } else { 0o755 };
        let path = self.place(name)?;
        let mut file =
            File::options().write(true).create(true).truncate(true).mode(mode).open(&path).at(name)?;
        self.bytes += io::copy(&mut content.take(MAX_BYTES + 1 - self.bytes), &mut file).map_err(damaged)?;
        if self.bytes > MAX_BYTES {
            return Err(Error::Archive(format!("it holds more than {} GiB", MAX_BYTES >> 30)));
        }
        Ok(())
    }

    /// A hard link becomes a copy of the earlier entry that it names.
    fn copy(&mut self, name: &Path, earlier: &Path) -> Result<()> {
        let path = place(self.folder, earlier)?;
        if path == self.folder.join(name) {
            return Ok(());
        }
        let content = File::open(&path).at(earlier)?;
        self.file(name, content.metadata().at(earlier)?.mode(), content)
    }

    fn link(&mut self, name: &Path, target: PathBuf) -> Result<()> {
        self.place(name)?;
        let reached = clean_path(&name.with_file_name("").join(&target).to_string_lossy());
        if target.is_absolute() || Path::new(&reached).starts_with("..") {
            return Err(escapes(name));
        }
        self.links.push((name.to_owned(), target));
        Ok(())
    }

    fn make_links(self) -> Result<()> {
        for (name, target) in &self.links {
            symlink(target, self.folder.join(name)).at(name)?;
        }
        // Links that each look harmless can lead out together.
        let root = self.folder.canonicalize().at(self.folder)?;
        for (name, _) in &self.links {
            match root.join(name).canonicalize() {
                Ok(reached) if reached.starts_with(&root) => {}
                Ok(_) => return Err(escapes(name)),
                // Where a broken link leads cannot be checked, and nothing can be read through it.
                Err(_) => fs::remove_file(root.join(name)).at(name)?,
            }
        }
        Ok(())
    }
}
