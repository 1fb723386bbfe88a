//! Carries a [`Link`] over a gRPC stream: batches become MessagePack, cut into frames.

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio_stream::{Stream, StreamExt};
use tonic::{Code, Status};

use super::link::{Closed, Link, Receiver, Sender};
use super::rpc::Frame;

/// The most that one frame holds; well under gRPC's own limit of 4 MiB.
pub const PIECE: usize = 1 << 20;
/// The largest message, unless a coordinator is given a lower limit.
pub const MAX_MESSAGE: u64 = 1 << 30;
/// How many frames may wait for the network.
pub const BACKLOG: usize = 8;

/// Starts the tasks that move a link's batches to `outgoing` and from `incoming`.
///
/// A refusal by either end reaches both: this one through the link, the other as a status.
pub fn carry<Out, In>(
    outgoing: mpsc::Sender<Result<Frame, Status>>,
    incoming: impl Stream<Item = Result<Frame, Status>> + Send + Unpin + 'static,
    limit: u64,
) -> Link<Out, In>
where
    Out: Serialize + Send + 'static,
    In: DeserializeOwned + Send + 'static,
{
    let (near, far) = Link::pair();
    let refusals = outgoing.downgrade();
    tokio::spawn(write(far.receiver, outgoing));
    tokio::spawn(async move {
        let why = tokio::select! {
            why = read(incoming, &far.sender, limit) => why,
            () = far.sender.closed() => return,
        };
        if let (Closed::Refused(reason), Some(outgoing)) = (&why, refusals.upgrade()) {
            outgoing.send(Err(Status::invalid_argument(reason))).await.ok();
        }
        far.sender.close(why);
    });
    near
}

async fn write<T: Serialize>(mut batches: Receiver<T>, outgoing: mpsc::Sender<Result<Frame, Status>>) {
    let status = loop {
        let encoded = match batches.recv().await {
            Ok(batch) => rmp_serde::to_vec(&batch),
            Err(Closed::Lost) => return,
            Err(Closed::Refused(reason)) => break Status::invalid_argument(reason),
        };
        let mut rest = match encoded {
            Ok(bytes) => Bytes::from(bytes),
            Err(error) => break Status::invalid_argument(format!("a message cannot be encoded: {error}")),
        };
        while !rest.is_empty() {
            let piece = rest.split_to(rest.len().min(PIECE));
            if outgoing.send(Ok(Frame { piece, remaining: rest.len() as u64 })).await.is_err() {
                return;
            }
        }
    };
    outgoing.send(Err(status)).await.ok();
}

async fn read<T: DeserializeOwned>(
    mut incoming: impl Stream<Item = Result<Frame, Status>> + Unpin,
    batches: &Sender<T>,
    limit: u64,
) -> Closed {
    let mut message = Vec::new();
    loop {
        let frame = match incoming.next().await {
            Some(Ok(frame)) => frame,
            Some(Err(status)) if matches!(status.code(), Code::InvalidArgument | Code::OutOfRange) => {
                return Closed::Refused(status.message().to_owned());
            }
            Some(Err(_)) | None => return Closed::Lost,
        };
        let size = ((message.len() + frame.piece.len()) as u64).saturating_add(frame.remaining);
        if size > limit {
            return Closed::Refused(format!("a message of {size} bytes is over the limit of {limit} bytes"));
        }
        message.extend_from_slice(&frame.piece);
        if frame.remaining == 0 {
            match rmp_serde::from_slice(&std::mem::take(&mut message)) {
                Ok(batch) => batches.send(batch),
                // The decoder's own words could quote a sensitive value.
                Err(_) => {
                    return Closed::Refused(
                        "a message is malformed; do both ends run the same nigari?".into(),
                    );
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio_stream::wrappers::ReceiverStream;

    use super::*;

    fn wired(limit: u64) -> (Link<String, String>, Link<String, String>) {
        let (near_out, far_in) = mpsc::channel(BACKLOG);
        let (far_out, near_in) = mpsc::channel(BACKLOG);
        (
            carry(near_out, ReceiverStream::new(near_in), MAX_MESSAGE),
            carry(far_out, ReceiverStream::new(far_in), limit),
        )
    }

    #[tokio::test]
    async fn a_message_of_many_frames_arrives_whole_and_in_order() {
        let (near, mut far) = wired(MAX_MESSAGE);
        let large = "x".repeat(3 * PIECE + 1);
        near.sender.send(vec![large.clone()]);
        near.sender.send(vec!["after".into()]);
        assert_eq!(far.receiver.recv().await.unwrap(), [large]);
        assert_eq!(far.receiver.recv().await.unwrap(), ["after"]);
        drop(near);
        assert!(matches!(far.receiver.recv().await, Err(Closed::Lost)));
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
