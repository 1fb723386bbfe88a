//! Hands each gRPC call that has been let in to the term that leads.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nigari_proto::cluster::{Digest, FromWorker, Link, ToWorker};
use nigari_service::{Caller, Conversations};
use tempfile::NamedTempFile;

use super::site::Leader;
use super::term::Term;
use super::{follow, questions};
use crate::cluster::wire::{Answer, FromClient, Question, ToClient};
use crate::dispatcher::{Connect, Want};

impl Leader {
    /// Runs a conversation for no longer than the term lasts. Its client then finds the next leader.
    fn converse<F: Future<Output = ()> + Send + 'static>(&self, conversation: impl FnOnce(Arc<Term>) -> F) {
        let Ok(term) = self.term() else { return };
        let conversation = conversation(term.clone());
        tokio::spawn(async move {
            tokio::select! {
                () = conversation => {}
                () = term.ended() => {}
            }
        });
    }
}

impl Conversations for Leader {
    type ToClient = ToClient;
    type FromClient = FromClient;
    type Answer = Answer;
    type Question = Question;

    fn work(&self, link: Link<ToWorker, FromWorker>) {
        if let Ok(term) = self.term() {
            term.dispatcher.do_send(Connect(link));
        }
    }

    fn follow(&self, link: Link<ToClient, FromClient>, caller: Caller) {
        self.converse(|term| follow::serve(term, link, caller));
    }

    fn ask(&self, link: Link<Answer, Question>, caller: Caller) {
        self.converse(|term| questions::serve(term, link, caller));
    }

    fn find_blob(&self, digest: Digest) -> Option<PathBuf> {
        if self.blobs.has(digest) {
            return Some(self.blobs.path(digest));
        }
        self.term().ok()?.dispatcher.do_send(Want(digest));
        None
    }

    fn scratch_folder(&self) -> &Path {
        self.blobs.scratch_folder()
    }

    fn keep_blob(&self, digest: Digest, file: NamedTempFile) -> io::Result<()> {
        self.blobs.keep(digest, file)
    }
}
