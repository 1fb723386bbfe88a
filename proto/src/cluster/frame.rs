//! Carries a [`Link`] over a gRPC stream: batches become MessagePack, cut into frames, between heartbeats.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tokio_stream::{Stream, StreamExt};
use tonic::{Code, Status};

use super::link::{Closed, Link, Receiver, Sender};
use super::piece::PIECE;
use super::rpc::Frame;
use super::{HEARTBEAT, SILENCE, Version};

/// The largest message, unless a coordinator is given a lower limit.
pub const MAX_MESSAGE: u64 = 1 << 30;
/// How many frames may wait for the network.
pub const BACKLOG: usize = 8;
/// A longer message is compressed. It is also encoded and decoded on another thread, where that delays no heartbeat.
const LARGE: usize = 256 << 10;
/// While more batches than this wait for their receiver, the network is not read, so the other end has to wait.
pub const UNREAD: usize = 256;

type Outgoing = mpsc::Sender<Result<Frame, Status>>;

/// Starts the tasks that move a link's batches to `outgoing` and from `incoming`.
///
/// A refusal by either end reaches both: this one through the link, the other as a status.
pub fn carry<Out, In>(
    outgoing: Outgoing,
    incoming: impl Stream<Item = Result<Frame, Status>> + Send + Unpin + 'static,
    limit: u64,
    version: Version,
) -> Link<Out, In>
where
    Out: Serialize + Send + 'static,
    In: DeserializeOwned + Send + 'static,
{
    let (near, far) = Link::pair();
    let refusals = outgoing.downgrade();
    let writing = tokio::spawn(async move {
        tokio::select! {
            () = write(far.receiver, &outgoing, version) => {}
            () = beat(&outgoing), if version == Version::Current => {}
        }
    });
    tokio::spawn(async move {
        let why = tokio::select! {
            why = read(incoming, &far.sender, limit, version) => why,
            () = far.sender.closed() => return,
        };
        match (&why, refusals.upgrade()) {
            (Closed::Refused(reason), Some(outgoing)) => {
                timeout(SILENCE, outgoing.send(Err(Status::invalid_argument(reason)))).await.ok();
            }
            // It may be waiting for an end that will never read again.
            _ => writing.abort(),
        }
        far.sender.close(why);
    });
    near
}

async fn beat(outgoing: &Outgoing) {
    while !outgoing.is_closed() {
        sleep(HEARTBEAT).await;
        // If there is no room, the frames that wait say as much.
        outgoing.try_send(Ok(Frame::default())).ok();
    }
}

async fn write<T: Serialize + Send + 'static>(
    mut batches: Receiver<T>,
    outgoing: &Outgoing,
    version: Version,
) {
    let status = loop {
        let encoded = match batches.recv().await {
            Ok(batch) => encode(batch, version).await,
            Err(Closed::Lost) => return,
            Err(Closed::Refused(reason)) => break Status::invalid_argument(reason),
        };
        let mut rest = match encoded {
            Ok(bytes) => Bytes::from(bytes),
            Err(error) => break Status::invalid_argument(format!("a message cannot be encoded: {error}")),
        };
        let compresses = version == Version::Current && rest.len() > LARGE;
        let frame = if compresses { Frame::compressed } else { Frame::plain };
        while !rest.is_empty() {
            let piece = rest.split_to(rest.len().min(PIECE));
            if outgoing.send(Ok(frame(piece, rest.len() as u64))).await.is_err() {
                return;
            }
        }
    };
    outgoing.send(Err(status)).await.ok();
}

async fn encode<T: Serialize + Send + 'static>(batch: Vec<T>, version: Version) -> io::Result<Vec<u8>> {
    let mut small = Small(Vec::new());
    if encode_into(&mut small, &batch, version).is_ok() {
        return Ok(small.0);
    }
    let mut large = Vec::new();
    spawn_blocking(move || encode_into(&mut large, &batch, version).map(|()| large)).await?
}

fn encode_into(bytes: &mut impl io::Write, batch: &impl Serialize, version: Version) -> io::Result<()> {
    let written = match version {
        Version::Current => rmp_serde::encode::write(bytes, batch),
        Version::Previous => rmp_serde::encode::write_named(bytes, batch),
    };
    written.map_err(io::Error::other)
}

/// Takes no more than a message that is not large.
struct Small(Vec<u8>);

impl io::Write for Small {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > LARGE {
            Err(io::ErrorKind::FileTooLarge.into())
        } else {
            self.0.write(bytes)
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn read<T: DeserializeOwned + Send + 'static>(
    mut incoming: impl Stream<Item = Result<Frame, Status>> + Unpin,
    batches: &Sender<T>,
    limit: u64,
    version: Version,
) -> Closed {
    let patience = if version == Version::Current { SILENCE } else { Duration::MAX };
    let mut message = Vec::new();
    loop {
        while batches.backlog() > UNREAD {
            sleep(Duration::from_millis(2)).await;
        }
        let Ok(Some(frame)) = timeout(patience, incoming.next()).await else { return Closed::Lost };
        let (piece, remaining) = match frame.and_then(|frame| Ok((frame.content()?, frame.remaining))) {
            Ok((piece, _)) if piece.is_empty() => continue,
            Ok(frame) => frame,
            Err(status) if matches!(status.code(), Code::InvalidArgument | Code::OutOfRange) => {
                return Closed::Refused(status.message().to_owned());
            }
            Err(_) => return Closed::Lost,
        };
        let size = ((message.len() + piece.len()) as u64).saturating_add(remaining);
        if size > limit {
            return Closed::Refused(format!("a message of {size} bytes is over the limit of {limit} bytes"));
        }
        message.extend_from_slice(&piece);
        if remaining == 0 {
            match decode(std::mem::take(&mut message)).await {
                Some(batch) => batches.send(batch),
                None => {
                    return Closed::Refused(
                        "a message is malformed; do both ends run the same nigari?".into(),
                    );
                }
            }
        }
    }
}

/// It gives no reason, since the decoder's own words could quote a sensitive value.
async fn decode<T: DeserializeOwned + Send + 'static>(message: Vec<u8>) -> Option<Vec<T>> {
    let is_large = message.len() > LARGE;
    let decode = move || rmp_serde::from_slice(&message).ok();
    if is_large { spawn_blocking(decode).await.ok()? } else { decode() }
}

#[cfg(test)]
mod tests {
    use tokio_stream::wrappers::ReceiverStream;

    use super::*;

    fn wired(limit: u64) -> (Link<String, String>, Link<String, String>) {
        let (near_out, far_in) = mpsc::channel(BACKLOG);
        let (far_out, near_in) = mpsc::channel(BACKLOG);
        (
            carry(near_out, ReceiverStream::new(near_in), MAX_MESSAGE, Version::Current),
            carry(far_out, ReceiverStream::new(far_in), limit, Version::Current),
        )
    }

    #[tokio::test]
    async fn a_message_of_many_frames_arrives_whole_and_in_order() {
        let (near, mut far) = wired(MAX_MESSAGE);
        let large = "x".repeat(LARGE + PIECE + 1);
        near.sender.send(vec![large.clone()]);
        near.sender.send(vec!["after".into()]);
        assert_eq!(far.receiver.recv().await.unwrap(), [large]);
        assert_eq!(far.receiver.recv().await.unwrap(), ["after"]);
        drop(near);
        assert!(matches!(far.receiver.recv().await, Err(Closed::Lost)));
    }

    #[tokio::test]
    async fn heartbeats_keep_an_idle_link_and_silence_ends_one() {
        let (near, mut far) = wired(MAX_MESSAGE);
        let ((outgoing, _unread), (_mute, incoming)) = (mpsc::channel(BACKLOG), mpsc::channel(BACKLOG));
        let mut frozen: Link<String, String> =
            carry(outgoing, ReceiverStream::new(incoming), MAX_MESSAGE, Version::Current);
        assert!(matches!(frozen.receiver.recv().await, Err(Closed::Lost)));
        sleep(HEARTBEAT / 2).await;
        near.sender.send(vec!["still here".into()]);
        assert_eq!(far.receiver.recv().await.unwrap(), ["still here"]);
    }

    #[tokio::test]
    async fn the_previous_release_may_be_silent_and_gets_only_plain_frames_with_named_fields() {
        #[derive(Serialize)]
        struct Message {
            text: String,
        }
        let ((outgoing, mut sent), (peer, incoming)) = (mpsc::channel(BACKLOG), mpsc::channel(BACKLOG));
        let mut link: Link<Message, u8> =
            carry(outgoing, ReceiverStream::new(incoming), MAX_MESSAGE, Version::Previous);
        sleep(SILENCE + HEARTBEAT / 2).await;
        peer.send(Ok(Frame::plain(Bytes::from_static(&[0x91, 7]), 0))).await.unwrap();
        assert_eq!(link.receiver.recv().await.unwrap(), [7]);
        link.sender.send(vec![Message { text: "x".repeat(LARGE + 1) }]);
        let first = sent.recv().await.unwrap().unwrap();
        assert!(!first.deflated && first.piece.starts_with(b"\x91\x81\xa4text"));
    }

    #[tokio::test]
    async fn both_ends_learn_why_an_oversized_message_was_refused() {
        let (mut near, mut far) = wired(100);
        near.sender.send(vec!["x".repeat(200)]);
        for receiver in [&mut near.receiver, &mut far.receiver] {
            assert!(receiver.recv().await.unwrap_err().to_string().contains("over the limit of 100"));
        }
    }
}
