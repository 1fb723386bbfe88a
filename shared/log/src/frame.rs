//! A frame is a marker, the length and the CRC-32 of its content, and that content.

use std::io;

/// Lets a reader find the frames that follow damage.
const MARKER: [u8; 4] = *b"\xffNJ\xfe";
/// What a frame takes beside its content.
pub(crate) const FRAME_OVERHEAD: usize = 12;

#[derive(Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    Frame {
        offset: usize,
        content: &'a [u8],
    },
    /// No intact frame begins from here to the next piece. If there is none, this may be a write that a crash tore.
    Damage {
        offset: usize,
    },
}

/// What a log's file holds from `offset` on, which is where its header ends.
pub fn pieces(file: &[u8], mut offset: usize) -> impl Iterator<Item = Piece<'_>> {
    std::iter::from_fn(move || {
        let (start, rest) = (offset, file.get(offset..)?);
        if let Some(content) = content(rest) {
            offset += FRAME_OVERHEAD + content.len();
            return Some(Piece::Frame { offset: start, content });
        }
        rest.iter().find(|&&byte| byte != 0)?;
        offset += (1..rest.len()).find(|&later| content(&rest[later..]).is_some()).unwrap_or(rest.len());
        Some(Piece::Damage { offset: start })
    })
}

pub(crate) fn put(content: &[u8], bytes: &mut Vec<u8>) -> io::Result<()> {
    let length = u32::try_from(content.len()).ok().filter(|&length| length > 0);
    let length = length.ok_or_else(|| io::Error::other("a frame holds from 1 byte to 4 GiB"))?;
    bytes.extend([MARKER, length.to_le_bytes(), crc32fast::hash(content).to_le_bytes()].as_flattened());
    bytes.extend(content);
    Ok(())
}

/// Of the intact frame at the start of `bytes`.
fn content(bytes: &[u8]) -> Option<&[u8]> {
    let (length, rest) = bytes.strip_prefix(&MARKER)?.split_first_chunk()?;
    let (checksum, rest) = rest.split_first_chunk()?;
    // A marker before zeros would pass for an empty frame.
    let content = rest.get(..u32::from_le_bytes(*length) as usize).filter(|content| !content.is_empty())?;
    (crc32fast::hash(content) == u32::from_le_bytes(*checksum)).then_some(content)
}
