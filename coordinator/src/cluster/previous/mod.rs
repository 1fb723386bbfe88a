//! Translates for the clients and workers of the previous release, so that the machines see only today's messages.
//!
//! Most types serve both releases: a field that was added since has a default, and the peer passes over it. This
//! module has those that differ, and refuses what such a peer cannot do safely.

mod client;
mod plan;
mod questions;
#[cfg(test)]
mod tests;
mod worker;

use std::time::Duration;

use nigari_proto::cluster::frame::UNREAD;
use nigari_proto::cluster::{Closed, Link};
use nigari_state::State;

pub(super) use self::client::Client;
pub(super) use self::questions::answer;
pub(super) use self::worker::Worker;

/// One conversation's translation. An error ends the link, after what has been translated so far.
pub(super) trait Translation: Send + 'static {
    type FromPeer: Send + 'static;
    type ToPeer: Send + 'static;
    type ToLeader: Send + 'static;
    type FromLeader: Send + 'static;

    fn hear(&mut self, message: Self::FromPeer, batch: &mut Vec<Self::ToLeader>) -> Result<(), Closed>;

    fn say(&mut self, message: Self::FromLeader, batch: &mut Vec<Self::ToPeer>) -> Result<(), Closed>;
}

/// The leader's end of a link to such a peer.
pub(super) fn translate<T: Translation>(
    mut peer: Link<T::ToPeer, T::FromPeer>,
    mut translation: T,
) -> Link<T::FromLeader, T::ToLeader> {
    let (mut near, mut leader) = Link::<T::FromLeader, T::ToLeader>::pair();
    near.sender.relay_to(&peer.sender);
    tokio::spawn(async move {
        let why = loop {
            let (mut heard, mut said) = (Vec::new(), Vec::new());
            let from_peer = async {
                while leader.sender.backlog() > UNREAD {
                    tokio::time::sleep(Duration::from_millis(2)).await;
                }
                peer.receiver.recv().await
            };
            let outcome = tokio::select! {
                batch = from_peer => {
                    batch.and_then(|batch| batch.into_iter().try_for_each(|it| translation.hear(it, &mut heard)))
                }
                batch = leader.receiver.recv() => {
                    batch.and_then(|batch| batch.into_iter().try_for_each(|it| translation.say(it, &mut said)))
                }
            };
            leader.sender.send(heard);
            peer.sender.send(said);
            if let Err(why) = outcome {
                break why;
            }
        };
        leader.sender.close(why.clone());
        peer.sender.close(why);
    });
    near
}

fn needs_upgrade(why: &str) -> String {
    format!("{why}. This nigari is a release behind the coordinator's: upgrade it, and repeat the command.")
}

/// Such a client would drop the creates from a note, so its file lists them as doubts until the next snapshot.
fn with_doubts(mut state: State) -> State {
    state.notes.presume_begun();
    state
}
