//! The bytes that one frame carries, compressed or not.

use std::io::Read;

use bytes::Bytes;
use flate2::Compression;
use flate2::bufread::{DeflateDecoder, DeflateEncoder};
use tonic::Status;

use super::rpc::Frame;

/// The most that one frame holds. Each is a sign of life, so it has to cross a slow link in a fraction of a second.
pub(super) const PIECE: usize = 64 << 10;

impl Frame {
    pub(super) fn plain(piece: Bytes, remaining: u64) -> Self {
        Self { piece, remaining, deflated: false }
    }

    /// It stays plain if that is no larger.
    pub(super) fn compressed(piece: Bytes, remaining: u64) -> Self {
        let mut packed = Vec::new();
        match DeflateEncoder::new(&piece[..], Compression::fast()).read_to_end(&mut packed) {
            Ok(length) if length < piece.len() => Self { piece: packed.into(), remaining, deflated: true },
            _ => Self::plain(piece, remaining),
        }
    }

    /// The piece as it was before it was sent.
    pub(super) fn content(&self) -> Result<Bytes, Status> {
        if !self.deflated {
            return Ok(self.piece.clone());
        }
        let mut plain = Vec::with_capacity(PIECE + 1);
        match DeflateDecoder::new(&self.piece[..]).take(PIECE as u64 + 1).read_to_end(&mut plain) {
            Ok(..=PIECE) => Ok(plain.into()),
            _ => Err(Status::invalid_argument("a compressed frame is malformed or too large")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_expands_to_no_more_than_a_piece() {
        let frame = |length| Frame::compressed(vec![7; length].into(), 0);
        assert!(frame(PIECE).piece.len() < PIECE / 20);
        assert_eq!(frame(PIECE).content().unwrap(), vec![7; PIECE]);
        assert!(frame(PIECE + 1).content().is_err());
    }
}
