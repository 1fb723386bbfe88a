//! A gzip writer whose bytes equal OpenTofu's.
//!
//! Any DEFLATE stream would decompress alike, but the result of `base64gzip` is stored, often as a server's user
//! data, and other bytes would replace that server. So this makes the same choice as Go's default level at every
//! point where the format leaves one: which matches to take, where blocks end, and how ties between codes fall.

mod block;
mod huffman;
mod matcher;

use self::block::BitWriter;

pub fn compress(data: &[u8]) -> Vec<u8> {
    const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
    let mut out = BitWriter::after(HEADER.to_vec());
    matcher::tokenize(data, |tokens, plain| out.block(tokens, plain));
    // OpenTofu flushes and then closes, and each writes an empty block.
    out.stored(&[], false);
    out.stored(&[], true);
    let mut checksum = flate2::Crc::new();
    checksum.update(data);
    [&out.into_bytes()[..], &checksum.sum().to_le_bytes(), &(data.len() as u32).to_le_bytes()].concat()
}
